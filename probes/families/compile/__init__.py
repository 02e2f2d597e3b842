"""Does torch.compile work here, and does what it generates give right numbers?"""
