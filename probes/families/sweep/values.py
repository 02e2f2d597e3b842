"""The variations of values: long sums in 16 bits, values far from zero, and NaN."""

from __future__ import annotations

import functools
import itertools
import math
from typing import Callable, Iterator

from probes.families.sweep import layouts
from probes.families.sweep.arguments import coarse
from probes.families.sweep.case import GRADIENT, Case, Tensors
from probes.families.sweep.comparison import is_inexact, magnitude
from probes.families.sweep.operation import HALF, REAL
from probes.families.sweep.subject import COMMON, Subject, arrangements
from probes.families.sweep.trial import Trial
from probes.lazy import Tensor


def _long_cases(subject: Subject) -> Iterator[tuple[Case, bool]]:
    """Positive values, so that sums grow. With each case, whether its gradients are checked."""
    for case in subject.resized(subject.operation.inputs.long, "positive"):
        yield case, not subject.operation.centres
        if subject.operation.centres and GRADIENT in case.values:
            yield _centred(case), True


def _centred(case: Case) -> Case:
    """For a backward pass that subtracts a mean: stored in 16 bits, the mean is exact enough only near zero."""
    values = {name: case.values[name] * 8 - 5 for name, argument in case.arguments.items() if argument.make is None}
    first = next(iter(values.values()))
    gradient = case.values[GRADIENT]
    if first.shape == gradient.shape:  # correlated, so that sums of their products grow too
        values[GRADIENT] = coarse(gradient + first / 2)
    return case.changed(**values)


def precision(subject: Subject) -> Iterator[Trial]:
    """Long sums in 16 bits, and values far from zero."""
    dtypes = subject.among(*HALF)
    if dtypes and subject.operation.accumulates:
        yield from _long_sums(subject, dtypes)
    if subject.operation.centres:
        yield from _far_from_zero(subject)


def _long_sums(subject: Subject, dtypes: list[str]) -> Iterator[Trial]:
    for case, backward in _long_cases(subject):
        trial = functools.partial(Trial, case, backward=backward, strict=True, note="long sums")
        for dtype, library in itertools.product(dtypes, subject.libraries):
            # torch's own products have a loop for each way to transpose their factors.
            together = ["contiguous", "transposed"]
            if dtype == dtypes[0]:
                together += ["channels_last", "with padded rows"]
            singly = [] if library else ["transposed"]
            for arrangement in arrangements(case, together, singly):
                yield trial(dtype, arrangement, library=library)
        yield trial(dtypes[0], threaded=True)


def _far_from_zero(subject: Subject) -> Iterator[Trial]:
    case = subject.usual("float32")
    first = next(iter(case.arguments))
    case = case.changed(**{first: (case.values[first] + 1024).float().double()})
    for arrangement in arrangements(case, ("contiguous", *COMMON)):
        yield Trial(case, "float32", arrangement, backward=False, strict=True, note=f"{first} near 1024")


def nan(subject: Subject) -> Iterator[Trial]:
    """One NaN at a time: at the start, in a vector's body, in the tail, and in one thread's share."""
    operation = subject.operation
    dtypes = subject.among(*REAL)
    if operation.nan == "undefined" or not dtypes:
        return
    clean = subject.usual(dtypes[0])
    for name in _free(clean):
        trial = _poisoned(clean, name, 3 / 7)
        for dtype in dtypes:
            yield trial(dtype)
        for arrangement in arrangements(clean, ["channels_last"]):
            yield trial(dtypes[0], arrangement)
        if name != GRADIENT:
            for fraction in (0, 1):
                at_an_end = _poisoned(clean, name, fraction)
                for dtype in subject.among("float32", "bfloat16"):
                    yield at_an_end(dtype)
    if operation.nan == "spreads":
        for large in subject.resized(operation.inputs.large[-1:], "real"):
            for name in _free(large)[:1]:
                trial = _poisoned(large, name, 3 / 7)
                yield trial(dtypes[0], threaded=True)


def sign(subject: Subject) -> Iterator[Trial]:
    """A NaN with its sign bit set, as x86 processors make it. Code that orders bits takes it for the lowest value."""
    dtypes = subject.among(*REAL)
    if subject.operation.nan != "rule" or not dtypes:
        return
    usual = subject.usual(dtypes[0])
    for clean in (usual, *subject.resized(subject.operation.inputs.large[-1:], "real")):
        for name in _free(clean)[:1]:
            place = clean.values[name].numel() * 3 // 7
            case = clean.changed(**{name: _with(clean.values[name], place, -math.nan)})
            for dtype in dtypes if clean is usual else dtypes[:1]:
                yield Trial(case, dtype, backward=False, note=f"negative NaN in {name} at {place}")


def _free(case: Case) -> list[str]:
    return [name for name in case.values if name == GRADIENT or case.arguments[name].make is None]


def _poisoned(clean: Case, name: str, fraction: float) -> Callable[..., Trial]:
    """Makes trials with one NaN, `fraction` of the way through a tensor."""
    place = int((clean.values[name].numel() - 1) * fraction)
    backward = name == GRADIENT
    case = clean.changed(**{name: _with(clean.values[name], place, math.nan)})
    poisoned = None if clean.operation.nan == "rule" and not backward else _dependents(clean, name, place)
    return functools.partial(Trial, case, backward=backward, note=f"NaN in {name} at {place}", poisoned=poisoned)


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
    values = case.values[name]
    low = case.reference({name: _with(values, place, -64)}, backward=name == GRADIENT)
    high = case.reference({name: _with(values, place, 64)}, backward=name == GRADIENT)
    return {key: (high[key] - low[key]).abs() > 1e-6 * magnitude(low[key]) for key in low if is_inexact(low[key])}
