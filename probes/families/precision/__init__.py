"""Products in TF32, bfloat16, float16 and FP8, on inputs whose answers are exact or bounded by the format."""
