"""Fused attention: every back end of `scaled_dot_product_attention`, forward and backward, against float64."""
