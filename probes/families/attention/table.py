"""The problems. GPU kernels work in tiles of 16 to 256 positions, and the CPU's in tiles of up to 512."""

from __future__ import annotations

from probes.families.attention import masks
from probes.families.attention.problem import Problem

ORDINARY = (
    Problem(384, 384, causal=True, layout="packed"),  # a language model
    Problem(136, 136, causal=True, head_size=128, layout="transposed"),
    Problem(197, 197, layout="packed"),  # a vision transformer
    Problem(128, 128, batch=2, mask=masks.right_padding),  # an encoder
    Problem(64, 77, batch=2, head_size=40, layout="transposed"),  # an image that attends to a text
)

SHAPES = (
    Problem(1, 1),
    Problem(15, 17, head_size=16),
    Problem(33, 31, head_size=32),
    Problem(63, 65, head_size=80),
    Problem(64, 64, head_size=96, causal=True),
    Problem(127, 129),
    Problem(129, 127, head_size=128),
    Problem(65, 65, head_size=160),
    Problem(72, 72, head_size=256, causal=True),
    Problem(48, 80, head_size=192, value_size=128),
    Problem(50, 50, head_size=20),  # no multiple of 8, so that some kernels pad it
    Problem(257, 257, head_size=32, heads=1, causal=True),
    Problem(769, 769, head_size=32, heads=1, causal=True),
    Problem(40, 130, causal=True),
    Problem(130, 40, causal=True),
    Problem(1025, 24, heads=1),
    Problem(24, 1025, heads=1),
    Problem(1, 513),
    Problem(1, 1100, head_size=128, training=False),  # decoding, for which kernels split the keys
    Problem(129, 129, causal=True, training=False),
    Problem(65, 65, scale=0.05),
)

MASKS = (
    Problem(65, 131, batch=2, mask=masks.right_padding),
    Problem(64, 77, batch=2, mask=masks.one_row_of_padding),
    Problem(40, 192, mask=masks.left_padding),
    Problem(63, 65, batch=2, mask=masks.scattered_mask),
    Problem(160, 160, heads=1, mask=masks.window_of_two_dimensions),
    Problem(64, 128, mask=masks.bias),
    Problem(33, 129, batch=2, mask=masks.bias_shared_by_the_batch, layout="transposed"),
    Problem(1, 129, batch=2, mask=masks.right_padding, training=False),
    Problem(64, 128, mask=masks.bias, learned_mask=True),
    Problem(49, 49, batch=3, head_size=32, mask=masks.bias_shared_by_the_batch, learned_mask=True),
)

LAYOUTS = (
    Problem(65, 65, heads=4, key_heads=2, causal=True, layout="transposed"),
    Problem(33, 70, batch=2, heads=3, key_heads=1),
    Problem(33, 64, heads=6, key_heads=2, mask=masks.scattered_mask),
    Problem(1, 200, batch=2, heads=8, key_heads=2, training=False),
    Problem(33, 70, batch=2, heads=3, layout="expanded"),
    Problem(65, 65, batch=2, layout="packed"),
    Problem(65, 65, batch=2, layout="packed", mask=masks.right_padding),
    Problem(40, 70, batch=2, layout="with a transposed gradient"),
    Problem(40, 70, batch=2, layout="cached"),
    Problem(1, 150, batch=2, layout="cached", training=False),
)

# The exponential overflows float32 above 88, and is zero below -104. Keys that end inside a tile leave padding, which
# a kernel must not score as 0.
EXTREMES = (
    Problem(64, 192, heads=1, shift=-128, mask=masks.right_padding),
    Problem(40, 77, shift=-128, mask=masks.scattered_mask),
    Problem(64, 192, heads=1, shift=-128),
    Problem(77, 77, shift=-128, causal=True),
    Problem(1, 128, shift=-128),
    Problem(64, 192, heads=1, shift=128, mask=masks.left_padding),
    Problem(40, 77, shift=128),
    Problem(40, 150, mask=masks.very_low_bias),
    Problem(40, 150, scale=4),  # one key takes nearly all of each row's weight
    Problem(40, 192, mask=masks.left_padding_by_the_lowest_number),
    Problem(40, 200, mask=masks.left_padding_by_the_lowest_number),
)

DROPOUT = (
    Problem(64, 192, batch=2, dropout=0.25),
    Problem(75, 150, batch=2, dropout=0.1),
    Problem(192, 192, causal=True, dropout=0.5),
)
