"""How far a result may be from the float64 reference."""

from __future__ import annotations

import functools
import math

from probes.families._numerics import epsilon
from probes.lazy import DType, Tensor, torch

NUDGE = 2.0**-30
"""The relative change of the inputs with which conditioning is measured."""
_JUMP = 1e5
"""A result that moves this many times further than the inputs has crossed a tie or a kink."""
_CANCELLED = 1e-12
"""A result this small is zero by cancellation, and is judged by the size of the inputs, which is about 1."""


def is_inexact(tensor: Tensor) -> bool:
    dtype = tensor.dtype
    return bool(dtype.is_floating_point or dtype.is_complex)


@functools.lru_cache(maxsize=None)
def tolerance(dtype: DType, terms: int, *, strict: bool) -> float:
    """The relative error that is allowed in a sum of `terms` terms.

    Roundings add like a random walk. A 16-bit result is summed in float32, then rounded a few times.

    Unless `strict`, it may be rounded at each of 64 steps: poor accumulation is one fault, not one for each layout.
    """
    if not (dtype.is_floating_point or dtype.is_complex):
        return 0.0
    if torch.finfo(dtype).bits == 16:
        return (8 if strict else 16) * epsilon(dtype)
    return 64 * epsilon(dtype) if strict else 4 * math.sqrt(max(terms, 64)) * epsilon(dtype)


def magnitude(values: Tensor) -> Tensor:
    """Each element's size plus the mean size, so that one that happens to cancel is not held to more digits."""
    size = (values if is_inexact(values) else values.double()).abs().double().nan_to_num_(0, 0, 0)
    mean = float(size.mean())
    return size.add_(mean if mean > _CANCELLED else 1)


def conditioned(expected: Tensor, nudged: Tensor) -> Tensor:
    """The magnitude, plus how far each element moves for a relative change of 1 in the inputs."""
    if not is_inexact(expected) or nudged.shape != expected.shape:
        return magnitude(expected)
    moves = ((nudged - expected).abs() / NUDGE).nan_to_num_(0, 0, 0)
    scale = magnitude(expected)
    moves.masked_fill_(moves > _JUMP * (1 + scale), 0)
    return scale + moves + moves.mean()


def fetched(tensor: Tensor) -> Tensor:
    """A tensor's values on the host. It crosses as a plain block, for the reason that `layouts.laid_out` gives."""
    if tensor.is_cuda:
        return tensor.resolve_conj().resolve_neg().contiguous().cpu()
    return tensor


def error(actual: Tensor, expected: Tensor, scale: Tensor) -> float:
    """The largest difference relative to `scale`. It is infinite if only one side is NaN."""
    if not actual.numel():
        return 0.0
    if not is_inexact(expected):
        expected = expected.double()
    actual = fetched(actual).to(expected.dtype)
    errors = (actual - expected).abs().div_(scale)
    largest = float(errors.max())
    if math.isfinite(largest):
        return largest
    same = (actual == expected) | (actual.isnan() & expected.isnan())
    return float(errors.masked_fill_(same, 0).nan_to_num_(math.inf, math.inf).max())
