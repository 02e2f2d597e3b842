"""The kinds of variation. Each yields the trials of one call."""

from __future__ import annotations

import functools
import itertools
from typing import Callable, Iterator, Sequence

from probes.sweep import layouts
from probes.sweep.case import field_of
from probes.sweep.comparison import is_inexact
from probes.sweep.subject import COMMON, Subject, arrangements, by_numbers, moved
from probes.sweep.trial import Trial
from probes.sweep.values import nan, precision, tails

BROADCAST = "expanded along the last dimension"
"""For an index, this selects a parallel kernel of its own."""


def layout(subject: Subject) -> Iterator[Trial]:
    every = [*layouts.DISTINCT, *layouts.CONJUGATE]
    for dtype in subject.dtypes:
        case, first = subject.usual(dtype), dtype == subject.dtypes[0]
        singly = every if first else [*COMMON, *layouts.CONJUGATE] if dtype in subject.main_dtypes else COMMON[:1]
        for arrangement in arrangements(case, every if dtype in subject.main_dtypes else COMMON, singly):
            yield Trial(case, dtype, arrangement)
        for arrangement in arrangements(case, ("contiguous", *COMMON)):
            if first and case.backward:  # inference has kernels of its own
                yield Trial(case, dtype, arrangement, backward=False, note="no gradients")
            if dtype in subject.main_dtypes and False in subject.libraries:
                yield Trial(case, dtype, arrangement, library=False)


def shared(subject: Subject, among: Sequence[str]) -> Iterator[Trial]:
    """Repeated values have no spread, and in 16 bits an operation that centres them is left with only rounding."""
    for _, dtypes in by_numbers(subject.among("float32") if subject.operation.centres else subject.main_dtypes):
        case = subject.usual(dtypes[0])
        for arrangement in arrangements(case, (), among):
            values = {name: layouts.repeated(case.values[name], each) for name, each in arrangement.items()}
            repetitive = case.changed(**values)
            yield from (Trial(repetitive, dtype, arrangement) for dtype in dtypes)


def small_sizes(subject: Subject) -> Iterator[Trial]:
    """Each dimension at size 1, where strides stop telling layouts apart, and the sizes with other kernels."""
    numbers, dtypes = next(by_numbers(subject.main_dtypes))
    for case in subject.resized(subject.operation.inputs.small, numbers):
        together = ("contiguous", *COMMON, *layouts.UNIT)
        for arrangement in arrangements(case, together, COMMON[:2]):
            yield Trial(case, dtypes[0], arrangement)
        for dtype, arrangement in itertools.product(dtypes[1:], arrangements(case, together[:2] + together[-4:-1])):
            yield Trial(case, dtype, arrangement)


def batching(subject: Subject) -> Iterator[Trial]:
    for dtype in subject.dtypes:
        case = subject.usual(dtype)
        if case.batched:
            for arrangement in arrangements(case, ("contiguous", "channels_last")[: 1 + (dtype == "float32")]):
                yield Trial(case, dtype, arrangement, split="in pieces")
            if subject.operation.inputs.unbatched and dtype in subject.main_dtypes:
                yield Trial(case, dtype, split="unbatched")


def threads(subject: Subject) -> Iterator[Trial]:
    """In pieces, threads outnumber samples. A GPU gets the large sizes too."""
    large = subject.resized(subject.operation.inputs.large, field_of(subject.dtypes[0]))
    cases = [(subject.usual(dtype), dtype, COMMON[1:2]) for dtype in subject.main_dtypes]
    for case, dtype, others in cases + [(case, subject.dtypes[0], COMMON) for case in large]:
        for arrangement in arrangements(case, ("contiguous", *others)):
            yield Trial(case, dtype, arrangement, threaded=True)
        if case.batched and len(case.values[case.batched[0]]) > 2:
            yield Trial(case, dtype, split="in pieces", threaded=True)
        for name in [name for name in moved(case, BROADCAST) if not is_inexact(case.values[name])]:
            broadcast = case.changed(**{name: layouts.repeated(case.values[name], BROADCAST)})
            yield Trial(broadcast, dtype, {name: BROADCAST}, threaded=True)


def out(subject: Subject) -> Iterator[Trial]:
    if not subject.usual(subject.dtypes[0]).takes_out():
        return
    for dtype in subject.dtypes:
        for buffer in layouts.DISTINCT if dtype == subject.dtypes[0] else ("contiguous", *COMMON):
            yield Trial(subject.usual(dtype), dtype, backward=False, out=buffer)
    case, dtype = subject.usual(subject.dtypes[0]), subject.dtypes[0]
    for arrangement, buffer in itertools.product(arrangements(case, COMMON[:2]), ("contiguous", *COMMON[:2])):
        yield Trial(case, dtype, arrangement, backward=False, out=buffer)
    numbers, dtypes = next(by_numbers(subject.main_dtypes))
    for case in subject.resized(subject.operation.inputs.small, numbers):
        for dtype, buffer in itertools.product(dtypes, ("contiguous", "transposed", "sliced")):
            yield Trial(case, dtype, backward=False, out=buffer)


Kind = Callable[[Subject], Iterator[Trial]]
KINDS: dict[str, Kind] = {
    "layout": layout,
    "small": small_sizes,
    "expanded": functools.partial(shared, among=list(layouts.EXPANDED)),
    "overlap": functools.partial(shared, among=list(layouts.OVERLAPPING)),
    "batching": batching,
    "nan": nan,
    "tails": tails,
    "precision": precision,
    "threads": threads,
    "out": out,
}
