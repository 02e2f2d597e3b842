"""Do the packages beside torch import, and do their own kernels give right answers?"""
