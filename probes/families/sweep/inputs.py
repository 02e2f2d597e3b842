"""The arguments and sizes that the table's calls draw on."""

from __future__ import annotations

from dataclasses import replace

from probes.families.sweep.arguments import (
    ascending,
    ignored,
    index,
    mask,
    matrix,
    near_one,
    permutation,
    positive,
    window,
)
from probes.families.sweep.operation import Inputs

PRODUCTS = Inputs(
    {"A": "Mk", "B": "kn", "C": "Mn", "v": "k", "w": "M", "bias": "n", "nans": ignored("Mn"), "nan": ignored("M")},
    usual="m=19 k=37 n=21",
    other=("m=3 k=4 n=5", "m=3 k=0 n=5"),
    large=("m=131 k=67 n=259",),
    long=("m=5 k=4099 n=3", "m=4099 k=3 n=5"),
    library=True,
    wide="k=264 n=264",
)
# CUDA's integer product needs more than 16 rows, and multiples of 8 elsewhere.
ALIGNED_PRODUCTS = Inputs(
    {"A": "mk", "W": "nk"},  # a single row is too few, so the rows never go in pieces
    usual="m=19 k=48 n=24",
    other=("m=17 k=8 n=8",),
    large=("m=131 k=64 n=264",),
    plural="mkn",
    narrow="m=17 k=16 n=24",
    wide="k=272 n=272",
)
VECTORS = Inputs({"u": "k", "v": "k"}, usual="k=77", large=("k=70001",), long=("k=70001",), library=True)
BATCHED_PRODUCTS = Inputs(
    {
        "A": "Bmk",
        "B": "Bkn",
        "C": "Bmn",
        "nans": ignored("Bmn"),
        "W": "nk",
        "M": "kn",
        "v": "k",
        "bias": "n",
        "P": "bmk",
        "Q": "bkn",
        "S": "mn",
    },
    usual="b=3 m=11 k=37 n=13",
    other=("m=2 k=4 n=5", "m=2 k=0 n=5"),
    large=("b=5 m=67 k=35 n=131",),
    long=("b=2 m=3 k=4099 n=2",),
    wide="m=264 k=264 n=264",
    library=True,
)
FOLDED_PRODUCTS = replace(BATCHED_PRODUCTS, long=(*BATCHED_PRODUCTS.long, "b=521 m=5 k=2 n=2"))
DISTANCES = Inputs(
    {"x": "Bmk", "y": "Bnk", "z": "Bmk"},
    usual="b=3 m=5 k=19 n=7",
    other=("m=27",),
    large=("m=67 k=17 n=23",),
    long=("b=1 m=2 k=4099 n=3",),
    plural="k",
    wide="m=19 k=1031 n=19",
    unbatched=True,
)
# x has independent samples; t is for calls that mix them.
ROWS = Inputs(
    {
        "x": "Bmn",
        "y": "Bmn",
        "t": "bmn",
        "row": "n",
        "factors": near_one("Bmn"),
        "p": positive("Bmn"),
        "chosen": mask("Bmn"),
        "picked": mask("mn", rigid=2),
        "edges": ascending("Bmn"),
    },
    usual="b=3 m=5 n=77",
    large=("m=131 n=101", "b=1 m=1 n=40001"),
    long=("b=1 m=3 n=8209", "b=1 m=2053 n=9"),
    wide="m=67 n=1031",
    unbatched=True,
)
POINTS = replace(ROWS, large=ROWS.large[:1], long=(), plural="m")
SORTED = replace(ROWS, large=("m=37 n=101",), long=())
KEYS = Inputs({"keys": "n"}, usual="n=77", large=("n=33001",))
INDEXED = Inputs(
    {
        "x": "mn",
        "rows": "kn",
        "columns": "mk",
        "y": "mn",
        "i": index("k", "m"),
        "j": index("k", "n"),
        "I": index("kn", "m"),
        "J": index("mk", "n"),
        "order": permutation("m"),
        "orders": permutation("mn"),
        "bags": index("Bk", "m"),
        "shares": "Bk",
    },
    usual="b=3 m=7 k=11 n=37",
    large=("m=67 k=521 n=65",),
    long=("b=2 m=2 k=2053 n=17",),
    wide="n=1031",
)
MATRICES = Inputs(
    {
        "A": matrix("Bnn"),
        "S": matrix("Bnn", "definite"),
        "L": matrix("Bnn", "triangular"),
        "T": matrix("Bmn"),
        "D": matrix("Bmn", "deficient"),
        "R": "Bnk",
        "Y": "Bmk",
        "Z": "Bkn",
    },
    usual="b=3 m=11 n=7 k=5",
    large=("m=71 n=67",),
    crowded=("b=521 m=37 n=35",),
    unbatched=True,
)
SQUARES = replace(MATRICES, large=("n=163",))
TALL = replace(MATRICES, plural="m")
SIGNALS = Inputs(
    {"x": "Bmn"}, usual="b=3 m=6 n=35", other=("m=8 n=64",), large=("m=48 n=256",), unbatched=True, wide="m=72 n=1024"
)
SEQUENCES = Inputs(
    {"x": "Bcw", "K": "ocs", "bias": "o"},
    usual="b=3 c=5 w=19 o=7 s=3",
    large=("b=17 c=9 w=229",),
    long=("b=2 c=2 w=2053 o=2",),
    wide="c=24 w=3001 o=24",
    unbatched=True,
    library=True,
)
IMAGES = Inputs(
    {"x": "Bchw", "K": "ocrs", "T": "cors", "D": "c1rs", "G": "ogrs", "bias": "o", "grid": positive("Brs2")},
    usual="b=3 c=19 h=7 w=9 o=5 r=3 s=2",
    other=("h=1 w=1 r=1 s=1", "r=1 s=1"),
    large=("b=17 c=9 h=17 w=15",),
    long=("b=2 c=2 h=47 w=45 o=2", "b=2 c=401 h=3 w=3 o=2"),
    narrow="c=2 o=2 r=2",
    wide="c=24 h=56 w=56 o=24",
    unbatched=True,
    library=True,
)
DEPTHWISE = replace(IMAGES, long=IMAGES.long[:1])
GROUPED = replace(
    IMAGES,
    usual="b=3 c=18 h=7 w=9 o=6 g=9 r=3 s=2",
    large=(),
    long=(),
    plural="cog",
    narrow="c=4 g=2 o=2 r=2",
    wide="c=32 g=16 h=48 w=48 o=32",
)
POOLED = replace(IMAGES, other=("h=1 w=1",), long=("b=1 c=3 h=67 w=65",), library=False)
RESAMPLED = replace(POOLED, long=(), unbatched=False)
VOLUMES = Inputs(
    {"x": "Bcdhw", "K": "oc222", "bias": "o"},
    usual="b=3 c=9 d=4 h=3 w=5 o=5",
    large=("b=3 c=9 d=11 h=11 w=11",),
    long=("b=1 c=2 d=17 h=17 w=15 o=2",),
    narrow="c=2 d=2 h=2 w=2 o=2",
    wide="c=8 d=20 h=20 w=22 o=8",
    unbatched=True,
    library=True,
)
POOLED_SEQUENCES = replace(SEQUENCES, library=False)
POOLED_VOLUMES = replace(VOLUMES, library=False)
RESAMPLED_VOLUMES = replace(POOLED_VOLUMES, unbatched=False)
NORMALISED = Inputs(
    {
        "x": "Bchw",
        "t": "bchw",
        "scale": "c",
        "shift": "c",
        "mean": positive("c", differentiable=False),
        "variance": positive("c", differentiable=False),
    },
    usual="b=3 c=18 h=5 w=7",
    other=("h=1 w=1",),
    large=("b=5 h=19 w=21", "b=2 c=6 h=53 w=55"),
    long=("b=2 c=2 h=67 w=65", "b=1031 c=2 h=3 w=4"),
    narrow="c=2 h=2",
    wide="c=24 h=56 w=56",
)
FEATURES = replace(ROWS, arguments={"x": "Bmn", "scale": "n", "shift": "n"}, plural="n")
CLASSES = Inputs(
    {
        "x": "bc",
        "label": index("b", "c"),
        "maps": "Bchw",
        "labels": index("Bhw", "c"),
        "t": "bchw",
        "targets": index("bhw", "c"),
        "weight": positive("c", differentiable=False),
        "p": positive("bc"),
    },
    usual="b=5 c=19 h=3 w=4",
    large=("b=1031 c=37 h=1 w=2",),
    long=("b=4099 c=3 h=1 w=2", "b=2 c=4099 h=1 w=2"),
    narrow="h=2 w=2",
    wide="c=4099 h=4 w=5",
)
LOSSES = replace(ROWS, arguments={"x": "bmn", "y": "bmn", "p": positive("bmn"), "q": positive("bmn")})
ATTENTION = Inputs(
    {
        "Q": "Bhle",
        "K": "Bhse",
        "V": "Bhse",
        "bias": window("B1ls", additive=True),
        "seen": window("ls", additive=False),
        "K1": "B1se",
        "V1": "B1se",
    },
    usual="b=3 h=2 l=7 s=19 e=8",
    large=("b=1 l=67 s=601",),
    long=("b=1 h=1 l=2 s=4099", "b=1 h=1 l=2053 s=3"),
    narrow="b=1 h=1 l=2 e=8",  # the fused kernels need that head size
    wide="h=9 l=128 s=128 e=64",
)
