"""The variations of values: long sums in 16 bits, values far from zero, and NaN."""

from __future__ import annotations

import functools
import itertools
import math
from typing import Iterator

from probes.lazy import Tensor
from probes.sweep import layouts
from probes.sweep.arguments import coarse
from probes.sweep.case import GRADIENT, Case, Tensors
from probes.sweep.comparison import is_inexact
from probes.sweep.operation import HALF
from probes.sweep.subject import COMMON, Subject, arrangements
from probes.sweep.trial import Trial


def _long_cases(subject: Subject) -> Iterator[tuple[Case, bool]]:
    """Positive values, so that sums grow. With each case, whether its gradients are checked."""
    for case in subject.resized(subject.operation.inputs.long, "positive"):
        yield case, not subject.operation.centres
        if subject.operation.centres and GRADIENT in case.values:
            yield _centred(case), True


def _centred(case: Case) -> Case:
    """For a backward pass that subtracts a mean: stored in 16 bits, the mean is exact enough only near zero."""
    values = {name: case.values[name] * 8 - 5 for name, each in case.arguments.items() if each.make is None}
    first, gradient = next(iter(values.values())), case.values[GRADIENT]
    if first.shape == gradient.shape:  # correlated, so that sums of their products grow too
        values[GRADIENT] = coarse(gradient + first / 2)
    return case.changed(**values)


def precision(subject: Subject) -> Iterator[Trial]:
    operation, dtypes = subject.operation, subject.among(*HALF)
    for case, backward in _long_cases(subject) if dtypes and operation.accumulates else ():
        trial = functools.partial(Trial, case, backward=backward, strict=True, note="long sums")
        for dtype, library in itertools.product(dtypes, subject.libraries):
            singly = COMMON[:1] if False in subject.libraries else ()
            for arrangement in arrangements(case, ("contiguous", *COMMON[:2], "with padded rows"), singly):
                yield trial(dtype, arrangement, library=library)
        yield trial(dtypes[0], threaded=True)
    if operation.centres:
        case = subject.usual("float32")
        first = next(iter(case.arguments))
        case = case.changed(**{first: (case.values[first] + 1024).float().double()})
        for arrangement in arrangements(case, ("contiguous", *COMMON)):
            yield Trial(case, "float32", arrangement, backward=False, strict=True, note=f"{first} near 1024")


def nan(subject: Subject) -> Iterator[Trial]:
    """One NaN at a time: at the start, in a vector's body, and in the tail."""
    rule, dtypes = subject.operation.nan, subject.among("float32", "float64", *HALF)
    if rule == "undefined" or not dtypes:
        return
    clean = subject.usual(dtypes[0])
    for name, values in clean.values.items():
        if (name in clean.arguments and clean.arguments[name].make) or not is_inexact(values):
            continue
        backward, count = name == GRADIENT, values.numel()
        body = count * 3 // 7
        for place in sorted({body} if backward else {0, body, count - 1}):
            case = clean.changed(**{name: _with(values, place, math.nan)})
            poisoned = None if rule == "rule" and not backward else _dependents(clean, name, place)
            where = f"NaN in {name} at {'the start' if place == 0 else 'the end' if place == count - 1 else place}"
            for dtype in dtypes if place == body else subject.among("float32", "bfloat16"):
                for arrangement in arrangements(case, ("contiguous", "channels_last")[: 1 + (dtype == "float32")]):
                    yield Trial(case, dtype, arrangement, backward=backward, note=where, poisoned=poisoned)
    for large in subject.resized(subject.operation.inputs.large[-1:] if rule == "spreads" else (), "real"):
        for name in [name for name, argument in large.arguments.items() if argument.make is None][:1]:
            place = large.values[name].numel() * 3 // 7
            case, poisoned = (
                large.changed(**{name: _with(large.values[name], place, math.nan)}),
                _dependents(large, name, place),
            )
            yield Trial(
                case, dtypes[0], backward=False, threaded=True, note=f"NaN in {name} at {place}", poisoned=poisoned
            )


def tails(subject: Subject) -> Iterator[Trial]:
    """The gradient at NaN is a convention, but a kernel's vector body and its scalar tail have to share it."""
    if subject.operation.nan == "pointwise" and "x" in subject.usual("float32").values:
        clean = subject.usual("float32")
        holed = clean.values["x"].masked_fill(clean.values["x"] > 1, math.nan)
        # Strides send the reference through the scalar code.
        case = clean.changed(x=layouts.laid_out(holed, "sliced", holed.dtype, "cpu"))
        yield from (Trial(case, dtype, note="NaN in x, against sliced x") for dtype in subject.among("float32", *HALF))


def _with(values: Tensor, place: int, value: float) -> Tensor:
    changed = values.clone()
    changed.view(-1)[place] = value
    return changed


def _dependents(case: Case, name: str, place: int) -> Tensors:
    """The answers that differ when one element is very low and very high. No kernel's view of NaN is trusted."""
    low, high = (
        case.reference(name == GRADIENT, **{name: _with(case.values[name], place, value)}) for value in (-64, 64)
    )
    return {key: (high[key] - low[key]).abs() > 1e-6 * case.scales[key] for key in low if is_inexact(low[key])}
