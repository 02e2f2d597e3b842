"""The kinds of variation. Each yields the trials of one call."""

from __future__ import annotations

import functools
import itertools
from dataclasses import replace
from typing import Callable, Iterator, Sequence

from probes.families.sweep import layouts
from probes.families.sweep.case import field_of
from probes.families.sweep.comparison import is_inexact
from probes.families.sweep.subject import COMMON, Subject, arrangements, by_numbers, moved
from probes.families.sweep.trial import Trial
from probes.families.sweep.values import nan, precision, sign, tails

BROADCAST = "expanded along the last dimension"
"""For an index, this selects a parallel kernel of its own."""


def repeat(subject: Subject) -> Iterator[Trial]:
    """The plain call again and again: libraries keep plans and workspaces from one call to the next."""
    for dtype in subject.main_dtypes:
        for number in (2, 3):  # the first call showed that this torch has the dtype
            yield Trial(subject.usual(dtype), dtype, note=f"call {number}", littered=True)
    if subject.device == "cuda":
        yield from crowded(subject)


def crowded(subject: Subject) -> Iterator[Trial]:
    """Repeated calls with many matrices. The gradients are left out, since their reference would take seconds."""
    forward = Subject(replace(subject.operation, backward=False), subject.call, subject.device)
    for dtype in subject.main_dtypes:
        for case in forward.resized(subject.operation.inputs.crowded, field_of(dtype)):
            for number in (1, 2, 3, 4):
                yield Trial(case, dtype, note=f"many matrices, call {number}", littered=True)


def layout(subject: Subject) -> Iterator[Trial]:
    """The first dtype gets every layout for every tensor. The others share most of its code, and get the usual ones."""
    first = subject.dtypes[0]
    common = [*COMMON, *layouts.CONJUGATE]
    every = [*layouts.DISTINCT, *layouts.CONJUGATE]
    for dtype in subject.dtypes:
        case = subject.usual(dtype)
        if dtype == first:
            together, singly = every, every
        elif dtype in subject.own_kernels:
            together, singly = every, common
        else:
            together, singly = ["contiguous", *common], []
        for arrangement in arrangements(case, together, singly):
            yield Trial(case, dtype, arrangement)
        for arrangement in arrangements(case, ("contiguous", *COMMON)):
            if dtype == first and case.backward:  # inference has kernels of its own
                yield Trial(case, dtype, arrangement, backward=False, note="no gradients")
            if dtype in ("float32", "bfloat16") and False in subject.libraries:
                yield Trial(case, dtype, arrangement, library=False)


def shared(subject: Subject, among: Sequence[str]) -> Iterator[Trial]:
    """Layouts in which elements share memory. The values change with them, so each needs its own reference."""
    _, dtypes = next(by_numbers(subject.own_kernels))
    case = subject.usual(dtypes[0])
    for arrangement in arrangements(case, (), among):
        values = {name: layouts.repeated(case.values[name], placing) for name, placing in arrangement.items()}
        repetitive = case.changed(**values)
        yield from (Trial(repetitive, dtype, arrangement) for dtype in dtypes)


def small(subject: Subject, together: Sequence[str], singly: Sequence[str] = ()) -> Iterator[Trial]:
    """Each dimension at size 1, where strides stop telling layouts apart, and the sizes with other kernels."""
    numbers, dtypes = next(by_numbers(subject.own_kernels))
    for case, dtype in itertools.product(subject.resized(subject.operation.inputs.small, numbers), dtypes):
        for arrangement in arrangements(case, together, singly if dtype == dtypes[0] else ()):
            yield Trial(case, dtype, arrangement)


def batching(subject: Subject) -> Iterator[Trial]:
    """Samples go through in pieces, or one at a time, and must give what the whole batch gives."""
    for dtype in subject.dtypes:
        case = subject.usual(dtype)
        if case.batched:
            together = ("contiguous", "channels_last") if dtype == "float32" else ("contiguous",)
            for arrangement in arrangements(case, together):
                yield Trial(case, dtype, arrangement, split="in pieces")
            if subject.operation.inputs.unbatched and dtype in subject.main_dtypes:
                yield Trial(case, dtype, split="unbatched")


def threads(subject: Subject) -> Iterator[Trial]:
    """Several threads, at the usual and the large sizes. In pieces, threads outnumber samples."""
    first = subject.dtypes[0]
    usual = [(subject.usual(dtype), dtype, "") for dtype in subject.main_dtypes]
    large = [(case, first, "large") for case in subject.resized(subject.operation.inputs.large, field_of(first))]
    for case, dtype, note in usual + large:
        trial = functools.partial(Trial, dtype=dtype, threaded=True, note=note)
        together = ("contiguous", "transposed", "channels_last") if dtype == first else ("contiguous",)
        for arrangement in arrangements(case, together):
            yield trial(case, layouts=arrangement)
        if case.batched and not note:
            yield trial(case, split="in pieces")
        indices = [name for name in moved(case, BROADCAST) if not is_inexact(case.values[name])]
        for name in indices:
            broadcast = case.changed(**{name: layouts.repeated(case.values[name], BROADCAST)})
            yield trial(broadcast, layouts={name: BROADCAST})


def out(subject: Subject) -> Iterator[Trial]:
    """`out=` buffers in each layout, filled beforehand so that a read of them shows."""
    first = subject.dtypes[0]
    case = subject.usual(first)
    trial = functools.partial(Trial, backward=False)
    if not case.takes_out():
        return
    for dtype in subject.dtypes:
        buffers = list(layouts.DISTINCT) if dtype == first else ["contiguous", "transposed", "sliced"]
        for buffer in buffers:
            yield trial(subject.usual(dtype), dtype, out=buffer)
    for arrangement, buffer in itertools.product(arrangements(case, ["transposed"]), ("contiguous", "transposed")):
        yield trial(case, first, arrangement, out=buffer)
    numbers, dtypes = next(by_numbers(subject.own_kernels))
    for case in subject.resized(subject.operation.inputs.small, numbers):
        for dtype, buffer in itertools.product(dtypes, ("contiguous", "sliced")):
            yield trial(case, dtype, out=buffer)


Kind = Callable[[Subject], Iterator[Trial]]
KINDS: dict[str, Kind] = {
    "repeat": repeat,  # first, so that a fault that needs no variation is not put down to one
    "layout": layout,
    "small": functools.partial(small, together=("contiguous", *COMMON), singly=("transposed", "channels_last")),
    "unit": functools.partial(small, together=list(layouts.UNIT)),
    "expanded": functools.partial(shared, among=list(layouts.EXPANDED)),
    "overlap": functools.partial(shared, among=list(layouts.OVERLAPPING)),
    "batching": batching,
    "nan": nan,
    "sign": sign,
    "tails": tails,
    "precision": precision,
    "threads": threads,
    "out": out,
}
