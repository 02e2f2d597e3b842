"""Pooling and interpolation between two lengths whose product passes a limit, although both tensors are small.

The input is a ramp, so each output says where it was read from, whatever the method.
"""

from __future__ import annotations

import functools
import itertools
import math
from typing import Callable, Iterator

from probes.api import Run
from probes.families.large import limits
from probes.families.sweep.case import evaluate
from probes.families.sweep.comparison import fetched
from probes.lazy import Tensor, torch

SLACK = 4
"""In steps of the coarser side. A window is up to two wide, and some kernels find its edges in float32."""

# With each call, the number of its spatial dimensions.
METHODS = {
    "average": {f"F.adaptive_avg_pool{rank}d(x, size)": rank for rank in (1, 2, 3)},
    "maximum": {f"F.adaptive_max_pool{rank}d(x, size)": rank for rank in (1, 2, 3)},
    "interpolation": {
        "F.interpolate(x, size, mode='nearest')": 2,
        "F.interpolate(x, size, mode='nearest-exact')": 1,
        "F.interpolate(x, size, mode='linear')": 1,
        "F.interpolate(x, size, mode='bilinear')": 2,
        "F.interpolate(x, size, mode='bicubic')": 2,
        "F.interpolate(x, size, mode='trilinear')": 3,
    },
}


def resamplings(run: Run, method: str) -> Iterator[tuple[str, Callable[[], None]]]:
    """Each call along each of its dimensions, down and up."""
    for limit, (call, rank) in itertools.product(limits.COUNTS, METHODS[method].items()):
        lengths = (int(math.sqrt(limit) * 1.37), int(math.sqrt(limit) * 0.83))
        for axis, (before, after) in itertools.product(range(rank), (lengths, lengths[::-1])):
            shape, size = ([length if dim == axis else 1 for dim in range(rank)] for length in (before, after))
            check = functools.partial(_resampled, run, call, shape, size)
            yield f"{call} from {shape} to {size}", functools.partial(limits.guarded, run, check)


def _resampled(run: Run, call: str, shape: list[int], size: list[int]) -> None:
    before, after = max(shape), max(size)
    tolerance = SLACK / min(before, after)
    # An index that wraps lands within about one length of the input, where it finds NaN and does no harm.
    memory = torch.full((5, before), math.nan)
    memory[2] = 1 + _centres(before)
    x = memory.to(run.device)[2].view(1, 1, *shape).requires_grad_()
    result = evaluate(call, {"x": x, "size": size})
    run.require(list(result.shape[2:]) == size, f"the result has shape {list(result.shape)}")
    places = fetched(result.detach()).flatten().double() - 1
    run.within((places - _centres(after)).abs().max(), tolerance, "where it read, as a share of the length")
    # Each output hands back a total of 1, so the running sum of the gradient counts the outputs so far.
    (gradient,) = torch.autograd.grad(result.sum(), x)
    places = fetched(gradient).flatten().double().cumsum(0) / after
    run.within((places - _centres(before)).abs().max(), tolerance, "where the gradient went, as a share of the length")


def _centres(length: int) -> Tensor:
    return (torch.arange(length, dtype=torch.float64) + 0.5) / length
