"""The sweep's operations as cases: each call, along each dimension in which it is independent, past each limit."""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass
from typing import Callable, Iterator, Sequence

from probes.api import Run
from probes.families import _cases
from probes.families.large import limits
from probes.families.large.calls import Call
from probes.families.large.limits import Budget, written
from probes.families.large.tiling import FEW, HEADROOM, Tiling
from probes.families.sweep.case import Case
from probes.protocol.outcomes import Ended, Finding

_FAILS_WHEN_SMALL = Finding("skipped", "it fails at small sizes too, so size is not the cause; see the sweep")


def past_lengths(budget: Budget, calls: Sequence[Call]) -> Iterator[_cases.Case]:
    """Every call passes the first limit before any tries the second, in case time runs out."""
    run = budget.run
    dtypes = ("float32",) if run.device == "cpu" else ("float32", "float16")  # flash attention needs 16 bits
    dimensions = [(call, call.independent()) for call in calls]
    samples = []
    for dtype, (call, letters) in itertools.product(dtypes, dimensions):
        if dtype == dtypes[0] or dtype in call.operation.dtypes:
            samples += [Sample(run, call, letter, call.narrow, call.dtypes(dtype)) for letter in letters]
    for limit, sample in itertools.product(limits.LENGTHS, samples):
        name = f"{sample.call.source} in {sample.dtypes[0]} with {sample.letter} past {written(limit)}"
        yield name, functools.partial(_past_length, budget, sample, limit)
    yield from _untiled(run, dimensions)


def past_counts(budget: Budget, calls: Sequence[Call]) -> Iterator[_cases.Case]:
    """Along each call's outermost independent dimension, in 16 bits if it has them, which halves the memory."""
    dimensions = [(call, call.independent()) for call in calls]
    samples = [
        Sample(budget.run, call, letters[0], call.wide, call.dtypes("float16", "float32"))
        for call, letters in dimensions
        if letters
    ]
    for limit, sample in itertools.product(limits.COUNTS, samples):
        name = f"{sample.call.source} past {written(limit)} elements along {sample.letter}"
        yield name, functools.partial(_past_count, budget, sample, limit)
    yield from _untiled(budget.run, dimensions)


def _untiled(run: Run, dimensions: Sequence[tuple[Call, str]]) -> Iterator[_cases.Case]:
    for call, letters in dimensions:
        if not letters:
            yield call.source, functools.partial(run.skip, "it has no independent dimension, or this torch lacks it")


@dataclass
class Sample:
    run: Run
    call: Call
    letter: str
    make: Callable[[str], Case]
    dtypes: Sequence[str]

    @functools.cached_property
    def tiling(self) -> Tiling:
        """In the first dtype that is right with a few copies. Without one, the case is left out."""
        case = self.make(self.letter)
        _ = case.expected  # draws the incoming gradient
        obstacles = []
        for dtype in self.dtypes:
            tiling = Tiling(case, self.letter, dtype, self.run.device)
            obstacle = _obstacle(self.run, tiling)
            if obstacle is None:
                return tiling
            obstacles.append(obstacle)
        raise Ended(obstacles[-1])


def _past_length(budget: Budget, sample: Sample, limit: int) -> None:
    budget.need(limit)  # before the reference, which takes time too
    _check(budget, sample.tiling, _copies(limit, sample.tiling.period))


def _past_count(budget: Budget, sample: Sample, limit: int) -> None:
    budget.need(limit)
    largest = max(tensor.numel() for tensor in sample.tiling.growing())
    _check(budget, sample.tiling, _copies(limit, largest))


def _copies(limit: int, per_copy: int) -> int:
    """Past the limit by a sixteenth, so that a tensor that is a little smaller than the largest passes it too."""
    return max(limit * 17 // 16 // per_copy + 2, FEW + 1)


def _check(budget: Budget, tiling: Tiling, copies: int) -> None:
    budget.need(tiling.bytes_per_copy() * copies)

    def attempt(count: int) -> None:
        shapes = f"with {tiling.dtype} {_shapes(tiling, count)}"
        try:
            problem = tiling.problem(count)
        except RuntimeError as error:
            cause, _, _ = str(error).partition("\n")
            error.args = (f"{cause}\n  {shapes}",)
            raise
        budget.run.require(problem.error <= problem.tolerance, f"{problem.text}\n  {shapes}")
        budget.run.within(problem.error, problem.tolerance, problem.text)

    budget.climb(attempt, copies, least=64)


def _obstacle(run: Run, tiling: Tiling) -> Finding | None:
    """Why size cannot be blamed for a failure: the call is declined, or fails, with a few copies too."""

    def attempt() -> None:
        problem = tiling.problem(FEW)
        if problem.error * HEADROOM > problem.tolerance:
            raise Ended(_FAILS_WHEN_SMALL)

    try:
        limits.guarded(run, attempt, tiling.case.operation)
    except Ended as ended:
        return ended.finding
    except RuntimeError:
        if _cases.context_is_lost(run.device):
            raise
        return _FAILS_WHEN_SMALL
    return None


def _shapes(tiling: Tiling, copies: int) -> str:
    sizes = {**tiling.case.sizes, tiling.letter: tiling.period * copies}
    return ", ".join(f"{name} {list(argument.shape(sizes))}" for name, argument in tiling.case.arguments.items())
