"""An upgrade on the CPU or on one kind of GPU, and the answer to whether it is safe there."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from builder.report.upgrades import environments
from builder.report.upgrades.costs import Cost, costs_of
from builder.report.upgrades.hardware import Hardware
from builder.report.upgrades.outcomes import Pair
from builder.report.upgrades.sides import Side
from builder.results.suite import is_own
from builder.util.text import listed
from builder.verdicts.differences import Difference
from probes.protocol.details import FAILED_TESTS

Answer = Literal["unsafe", "unknown", "no-worse", "safe"]  # the worst first
NAMED_PROBES = 3
NOT_RUN_IN_B = "Not run in B"


@dataclass(frozen=True)
class OnHardware:
    hardware: Hardware
    before: Side
    after: Side
    is_unsafe_on_cpu: bool = False  # for a GPU, whose programs use the CPU too

    @cached_property
    def pairs(self) -> list[Pair]:
        """Every probe of either side, the user's first."""
        old, new, required = self.before.probes, self.after.probes, self.after.required
        ids = sorted(dict.fromkeys([*new, *old, *sorted(required)]), key=lambda probe_id: not is_own(probe_id))
        return [Pair(probe_id, old.get(probe_id), new.get(probe_id), probe_id in required) for probe_id in ids]

    @cached_property
    def machine(self) -> list[Difference]:
        parts_of = environments.cpu_of if self.hardware.is_cpu else environments.gpu_of
        return environments.differing(parts_of, self.before.result, self.after.result)

    @cached_property
    def costs(self) -> dict[str, list[Cost]]:
        """Of the user's probes, by id. A built-in probe shares the machine with others, so its time means little."""
        sources = self.before.source, self.after.source
        return {pair.id: costs_of(*pair.both, sources) for pair in self.pairs if is_own(pair.id) and pair.both}

    @property
    def costs_more(self) -> bool:
        return any(cost.change == "more" for costs in self.costs.values() for cost in costs)

    @cached_property
    def harms(self) -> list[str]:
        """What makes it unsafe, in sentences."""
        failed_build = self.after.source.failed_build
        if failed_build and not self.before.source.failed_build:
            return [f"B does not resolve or build: {_cause(failed_build.message)}."]
        worse = [pair for pair in self.pairs if pair.blocks and pair.got_worse]
        return [f"Worse in B: {named(worse)}."] if worse else []

    @cached_property
    def gaps(self) -> list[str]:
        """What keeps it from being called safe, in sentences."""
        of_sides = [*self._gaps_of_side("A", self.before), *self._gaps_of_side("B", self.after)]
        if of_sides or self.after.source.failed_build:
            return of_sides
        by_gap: dict[str, list[Pair]] = {}
        for pair in self.pairs:
            gap = _gap_of(pair) if pair.blocks else None
            if gap:
                by_gap.setdefault(gap, []).append(pair)
        sentences = [f"{gap}: {named(pairs)}." for gap, pairs in by_gap.items()]
        if NOT_RUN_IN_B in by_gap and self.after.source.row:
            sentences.append(f"`torchmatrix run --cell {self.after.source.name}` runs what is left.")
        if self.is_unsafe_on_cpu and not self.harms:
            sentences.append("It is not safe on the CPU, which a program on a GPU uses too.")
        return sentences

    def _gaps_of_side(self, letter: str, side: Side) -> Iterator[str]:
        source = side.source
        if source.failed_build:
            if self.before.source.failed_build:  # otherwise it is a harm
                yield f"{letter} does not resolve or build."
        elif not source.row and source.results[-1].outcome == "outage":
            yield f"The machine got in the way of {letter}'s run: {_cause(source.results[-1].message)}."
        elif not side.has_run and source.row:
            yield f"{letter} has not run there as it is now; run `torchmatrix run --cell {source.name}` there."
        elif not side.has_run:
            yield f"{letter} has not run there."

    @cached_property
    def failing_in_both(self) -> list[Pair]:
        """The blocking probes that do."""
        failing = [pair for pair in self.pairs if pair.blocks and pair.kind == "same" and pair.fails_in_b]
        return [pair for pair in failing if not pair.got_worse]

    @property
    def answer(self) -> Answer:
        if self.harms:
            return "unsafe"
        if self.gaps:
            return "unknown"
        return "no-worse" if self.failing_in_both else "safe"


def named(pairs: list[Pair]) -> str:
    return listed([pair.id for pair in pairs], NAMED_PROBES)


def _cause(message: str) -> str:
    return message.partition("\n")[0].rstrip(":.")


def _gap_of(pair: Pair) -> str | None:
    """Why a blocking probe leaves the answer open."""
    if pair.kind in ("only-a", "neither"):
        return NOT_RUN_IN_B if _is_missing(pair) else None
    if pair.kind == "only-b":
        return "Fails in B, and not run in A" if pair.fails_in_b else None
    if pair.got_worse:
        return None  # that is a harm
    if pair.other_question and pair.fails_in_b:
        return f"Fails in B, but {pair.other_question}"
    if pair.kind == "changed" or any(_is_new_failure(test.kind, test.after) for test in pair.tests):
        return "Fails in both, but in different ways"
    if any(change.kind == "only-b" for change in pair.findings):
        return "Has a finding in B that A did not look for"
    if any(change.kind == "only-a" for change in pair.findings):
        return "Has a finding in A that B did not look for"
    if any(test.kind == "only-a" for test in pair.tests):
        return "Left out tests in B that ran in A"
    return None


def _is_new_failure(kind: str, outcome: str) -> bool:
    return kind in ("only-b", "changed") and outcome in FAILED_TESTS


def _is_missing(pair: Pair) -> bool:
    """A skip because the probe does not apply leaves nothing open. A result of edition 1 cannot say why it skipped."""
    if pair.after is None:
        return pair.is_required or pair.kind == "only-a"
    if pair.after.result.edition == 1:
        return pair.kind == "only-a"
    return pair.after.probe.unmet
