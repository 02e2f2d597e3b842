"""What the probes have shown to fail on a target, which no prediction may then offer as the way out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from builder.facts import versions
from builder.matrix.cells import Target
from builder.results.places import Place
from builder.results.standing import Outcome, Rulings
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


class Refutations:
    """`evidence` is by the cells' names. The site asks about hundreds of targets, which share a few places."""

    def __init__(self, evidence: Mapping[str, Evidence]) -> None:
        self._rulings = [(cell, rulings) for cell, of_cell in evidence.items() for rulings in _all_rulings(of_cell)]
        self._all_places = Rulings([standing for _, rulings in self._rulings for standing in rulings.standings])
        self._by_places: dict[tuple[Place, ...], Refuted] = {}

    def on(self, target: Target) -> Refuted:
        places = self._all_places.places_of(target)
        if places not in self._by_places:
            self._by_places[places] = self._find(target)
        return self._by_places[places]

    def _find(self, target: Target) -> Refuted:
        cells = set()
        wheels = set()
        for cell, rulings in self._rulings:
            for failure in _failures(rulings, target):
                cells.add(cell)
                if not failure.is_doubt:
                    wheels.add(_wheel_of(failure))
        return Refuted(frozenset(cells), frozenset(wheels))


def _all_rulings(evidence: Evidence) -> list[Rulings]:
    return [evidence.rulings, *(image.rulings for image in evidence.published)]


def _failures(rulings: Rulings, target: Target) -> Iterator[Outcome]:
    answer = rulings.answer(target)
    for failure in (*answer.failures, *answer.doubts):
        if failure.mark.id != GPU_PROBE:  # a GPU that does not start may well need another driver or base
            yield failure


def _wheel_of(failure: Outcome) -> tuple[str, str | None]:
    torch, _, flavour = (failure.run.torch or "").partition("+")
    is_about_cuda = failure.mark.device != "cpu" and not is_own(failure.mark.id)
    return versions.minor(torch), flavour if flavour and is_about_cuda else None
