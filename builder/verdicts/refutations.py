"""What the probes have shown to fail on a target, which no prediction may then offer as the way out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from builder.facts import versions
from builder.matrix.cells import Target
from builder.results.standing import Outcome
from builder.results.suite import GPU_PROBE, is_own
from builder.verdicts.evidence import Evidence


@dataclass(frozen=True)
class Refuted:
    cells: frozenset[str] = frozenset()
    # Each is a torch series with its flavour, or with None where the failure is not about CUDA.
    wheels: frozenset[tuple[str, str | None]] = frozenset()

    def has_wheel(self, torch: str, flavour: str) -> bool:
        series = versions.minor(torch)
        return (series, None) in self.wheels or (series, flavour) in self.wheels


def refuted_on(target: Target, evidence: Mapping[str, Evidence]) -> Refuted:
    """`evidence` is by the cells' names."""
    cells = set()
    wheels = set()
    for name, of_cell in evidence.items():
        for failure in _failures(of_cell, target):
            cells.add(name)
            if not failure.is_doubt:
                wheels.add(_wheel_of(failure))
    return Refuted(frozenset(cells), frozenset(wheels))


def _failures(evidence: Evidence, target: Target) -> Iterator[Outcome]:
    for rulings in (evidence.rulings, *(image.rulings for image in evidence.published)):
        answer = rulings.answer(target)
        for failure in (*answer.failures, *answer.doubts):
            if failure.mark.id != GPU_PROBE:  # a GPU that does not start may well need another driver or base
                yield failure


def _wheel_of(failure: Outcome) -> tuple[str, str | None]:
    torch, _, flavour = (failure.run.torch or "").partition("+")
    is_about_cuda = failure.mark.device != "cpu" and not is_own(failure.mark.id)
    return versions.minor(torch), flavour if flavour and is_about_cuda else None
