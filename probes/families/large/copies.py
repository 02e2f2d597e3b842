"""Tensors that repeat a small one along an axis.

They are written and read in pieces, so that no fault of a size that is under test can get into the test itself.
"""

from __future__ import annotations

from typing import Iterator

from probes.families.sweep.comparison import fetched
from probes.lazy import Tensor, torch

PIECE = 2**28
"""The most elements that one kernel gets."""
_RUN = 4096
"""Kernels are slow over short runs, so several small copies are taken as one of about this many elements."""


def tiled(small: Tensor, axis: int, copies: int) -> Tensor:
    """`copies` copies of `small`, one after another along `axis`."""
    shape = list(small.shape)
    shape[axis] *= copies
    whole = small.new_empty(shape)
    for piece, bundled in _pieces(whole, axis, small.shape[axis]):
        bundle = small.repeat([bundled if dim == axis else 1 for dim in range(small.dim())])
        piece.copy_(bundle.unsqueeze(axis))
    return whole


def extremes(whole: Tensor, axis: int, period: int) -> tuple[Tensor, Tensor]:
    """The lowest and the highest value that any copy has in each place, on the host. NaN counts as both."""
    if whole.is_complex():
        lowest, highest = extremes(torch.view_as_real(whole.resolve_conj()), axis, period)
        return torch.view_as_complex(lowest.contiguous()), torch.view_as_complex(highest.contiguous())
    lows = []
    highs = []
    for piece, bundled in _pieces(whole, axis, period):
        lows.append(piece.amin(axis).unflatten(axis, (bundled, period)).amin(axis))
        highs.append(piece.amax(axis).unflatten(axis, (bundled, period)).amax(axis))
    return fetched(torch.stack(lows).amin(0)), fetched(torch.stack(highs).amax(0))


def _pieces(whole: Tensor, axis: int, period: int) -> Iterator[tuple[Tensor, int]]:
    """Views whose `axis` counts bundles of copies, each with the number of copies in a bundle."""
    copies = whole.shape[axis] // period
    per_copy = whole.numel() // copies
    start = 0
    while start < copies:
        bundled = min(max(_RUN // per_copy, 1), copies - start)
        bundles = min((copies - start) // bundled, max(PIECE // (per_copy * bundled), 1))
        piece = whole.narrow(axis, start * period, bundles * bundled * period)
        yield piece.unflatten(axis, (bundles, bundled * period)), bundled
        start += bundles * bundled
