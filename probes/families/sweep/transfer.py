"""Copies between the host and the device that cast, stride or conjugate on the way.

The sweep's other probes avoid these, so a bad transfer is reported here, and nowhere else.
"""

from __future__ import annotations

import functools
import itertools
from typing import Callable, Iterator, Sequence

from probes.api import Run
from probes.families.sweep import comparison, layouts
from probes.families.sweep.arguments import coarse
from probes.lazy import Tensor, torch

SHAPE = (3, 5, 7, 9)
PLAIN = ("contiguous", "transposed", "channels_last", "sliced", "at an offset")
LAZY = tuple(layouts.CONJUGATE)
COMPLEX_CASTS = (("complex64", "complex64"), ("complex128", "complex64"), ("complex64", "complex128"))
CASTS = (
    *((dtype, dtype) for dtype in ("float32", "float64", "bfloat16", "float16", "int64", "int8", "bool")),
    ("float64", "float32"),
    ("float32", "bfloat16"),
    ("float16", "float32"),
    ("int64", "float32"),
    *COMPLEX_CASTS,
)


def transfers(run: Run, *, lazy: bool) -> Iterator[tuple[str, Callable[[], None]]]:
    """A case for each cast and direction. With `lazy`, one side or both are conjugated lazily."""
    pairs = list(itertools.product(PLAIN, repeat=2))
    if lazy:
        pairs = [pair for pair in itertools.product((*LAZY, *PLAIN), repeat=2) if pair not in pairs]
    directions = dict.fromkeys([("cpu", run.device), (run.device, "cpu")])
    for dtypes, devices in itertools.product(COMPLEX_CASTS if lazy else CASTS, directions):
        name = f"copy_ from {dtypes[0]} on {devices[0]} to {dtypes[1]} on {devices[1]}"
        yield name, functools.partial(_copies, run, dtypes, devices, pairs)


def _copies(run: Run, dtypes: Sequence[str], devices: Sequence[str], pairs: Sequence[Sequence[str]]) -> None:
    values = _values(dtypes[0])
    source_dtype, target_dtype = (getattr(torch, dtype) for dtype in dtypes)
    ways = (False,) if run.device == "cpu" else (False, True)  # the two cast on different sides
    wrong = []
    for (source_layout, target_layout), non_blocking in itertools.product(pairs, ways):
        try:
            source = layouts.laid_out(values, source_layout, source_dtype, devices[0])
            target = layouts.laid_out(torch.zeros_like(values), target_layout, target_dtype, devices[1])
        except layouts.Misplaced as error:
            run.require(False, f"even in a plain block, {error}")
        target.copy_(source, non_blocking=non_blocking)
        if non_blocking:
            torch.cuda.synchronize()
        if comparison.error(target, values, 1):
            wrong.append(f"{source_layout} into {target_layout}" + ", non_blocking" * non_blocking)
    run.require(
        not wrong, f"{len(wrong)} of {len(pairs) * len(ways)} copies changed the values: {'; '.join(wrong[:3])}"
    )


def _values(dtype: str) -> Tensor:
    """Values that both sides of each cast hold exactly."""
    if dtype == "bool":
        return torch.randint(2, SHAPE).double()
    if "int" in dtype:
        return torch.randint(-100, 100, SHAPE).double()
    real = coarse(torch.randn(SHAPE))
    return torch.complex(real, coarse(torch.randn(SHAPE))) if "complex" in dtype else real
