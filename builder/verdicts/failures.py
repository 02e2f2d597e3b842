"""The blocking failures of a cell that were measured and have not ended."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from builder.matrix.cells import Cell, Target
from builder.results import wording
from builder.results.places import ON_CPU, Place
from builder.results.standing import Outcome, Rulings
from builder.results.summaries import Summary
from builder.verdicts.evidence import Evidence


@dataclass(frozen=True)
class CellFailure:
    """A probe that failed at one place. Without an `outcome`, the cell did not lock or build."""

    cell: str
    role: str  # candidate or published
    run: Summary
    outcome: Outcome | None = None

    @property
    def name(self) -> str:
        return self.outcome.mark.id if self.outcome else self.run.outcome

    @property
    def place(self) -> Place:
        if self.outcome and self.outcome.mark.device != "cpu":
            return self.outcome.slot.place
        return ON_CPU

    @property
    def stands(self) -> bool:
        """Else it is another build's failure, whose probe this build has yet to pass."""
        return not (self.outcome and self.outcome.is_doubt)


def failures_of(cell: Cell, evidence: Evidence, all_targets: Sequence[Target]) -> list[CellFailure]:
    """Those of the cell and of its published images. `all_targets` are the matrix's."""
    failures = _of_role(cell, "candidate", evidence.rulings, all_targets)
    # The cell's build may be its published image too.
    told = {(failure.run.id, failure.name) for failure in failures if failure.stands}
    for image in evidence.published:
        of_image = _of_role(cell, "published", image.rulings, all_targets)
        failures += [failure for failure in of_image if (failure.run.id, failure.name) not in told]
    return failures


def _of_role(cell: Cell, role: str, rulings: Rulings, all_targets: Sequence[Target]) -> list[CellFailure]:
    """One for each probe and place. One that stands goes before another build's."""
    if rulings.failed_build:
        return [CellFailure(cell.name, role, rulings.failed_build)]
    outcomes = list(_outcomes(cell, rulings, all_targets))
    standing = [outcome for outcome in outcomes if not outcome.is_doubt]
    failures: dict[tuple[str, Place], CellFailure] = {}
    for outcome in wording.newest_of_each(standing) + wording.newest_of_each(outcomes):
        failure = CellFailure(cell.name, role, outcome.run, outcome)
        failures.setdefault((failure.name, failure.place), failure)
    return list(failures.values())


def _outcomes(cell: Cell, rulings: Rulings, all_targets: Sequence[Target]) -> Iterator[Outcome]:
    """A GPU counts even if no target names it. Only one that the cell's `targets` leave out does not."""
    for target in cell.targets:
        answer = rulings.answer(target)
        yield from answer.failures
        yield from answer.doubts
    unnamed = [place for place in rulings.gpu_places if not any(map(place.belongs_to, all_targets))]
    for standing in rulings.standings:
        yield from standing.blocking_failures(unnamed)
        yield from standing.doubts(unnamed)
