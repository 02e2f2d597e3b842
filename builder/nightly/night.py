"""What a night found: the failures, and what it could not test."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from builder.matrix.cells import Target
from builder.matrix.project import Project
from builder.report.table import Row, Table
from builder.results.places import ON_CPU
from builder.results.summaries import Summary
from builder.results.wording import NAMED_PROBES
from builder.util.text import listed
from builder.verdicts.evidence import Evidence
from builder.verdicts.failures import CellFailure, failures_of


@dataclass(frozen=True)
class Night:
    table: Table
    failures: list[CellFailure]
    unanswered: list[CellFailure]  # of earlier builds, where an outage may have hidden that they go on
    outages: list[str]  # a line for each cell or job that did not get through

    @classmethod
    def of(
        cls, project: Project, table: Table, started: datetime, broken_jobs: list[str], unreadable: Collection[str] = ()
    ) -> "Night":
        failures = []
        unanswered = []
        outages = []
        for row in table.rows:
            reason = why_untested(row.evidence, started) or _why_untested_on_gpu(row, project.matrix.targets, started)
            if reason:
                outages.append(f"{row.cell.name}: {reason}")
            elif broken_jobs:
                outages += [f"{row.cell.name}: {line}" for line in _outage_lines(row.evidence, started)]
            for failure in failures_of(row.cell, row.evidence, project.matrix.targets):
                # Another build's failure counts if a GPU runner built that tonight.
                if failure.stands or failure.run.started >= started:
                    failures.append(failure)
                elif reason or broken_jobs:
                    unanswered.append(failure)
        outages += [f"{job}: This part of the workflow broke. Its log says why." for job in broken_jobs]
        if unreadable:
            names = listed([Path(path).name for path in unreadable], NAMED_PROBES)
            outages.append(f"These files in results/ cannot be read: {names}. Restore them, or move them away.")
        return cls(table, failures, unanswered, outages)

    def failures_in(self, row: Row) -> list[CellFailure]:
        """The unanswered ones too."""
        return [failure for failure in self.failures + self.unanswered if failure.cell == row.cell.name]


def why_untested(evidence: Evidence, started: datetime) -> str | None:
    """None if the night got an answer for the cell as it is now: it failed, or it passed all that blocks."""
    rulings = evidence.rulings
    if rulings.failed_build and rulings.failed_build.started >= started:
        return None
    for standing in rulings.standings:
        if not any(run.started >= started and run.is_whole for run in standing.runs):
            continue
        missing = standing.missing_at(ON_CPU)
        if missing and not standing.blocking_failures([ON_CPU]):
            return f"These blocking probes did not run: {listed(missing, NAMED_PROBES)}."
        return None
    outages = _outage_lines(evidence, started)
    if outages:
        return outages[-1]
    if any(run.started >= started and run.role == "candidate" for run in evidence.history):
        return "Tonight's results are of other files than this job's checkout, or of another build."
    return "It sent no result."


def _why_untested_on_gpu(row: Row, all_targets: Sequence[Target], started: datetime) -> str | None:
    """None unless a GPU that ran the cell tonight, and that its `targets` do not leave out, skipped what blocks."""
    for standing in row.evidence.rulings.standings:
        tonight = {standing.history.place_of(run) for run in standing.runs if run.gpu and run.started >= started}
        for place in sorted(filter(standing.has_run_at, tonight)):
            is_left_out = any(map(place.belongs_to, all_targets)) and not any(map(place.belongs_to, row.cell.targets))
            missing = standing.missing_at(place)
            if missing and not is_left_out and not standing.blocking_failures([ON_CPU, place]):
                return f"These blocking probes did not run on {place}: {listed(missing, NAMED_PROBES)}."
    return None


def _outage_lines(evidence: Evidence, started: datetime) -> list[str]:
    runs = [run for run in evidence.history if run.outcome == "outage" and run.started >= started]
    return list(dict.fromkeys(run.message.partition("\n")[0] for run in runs))


def onset(failure: CellFailure, evidence: Evidence) -> tuple[Summary | None, Summary]:
    """The last run in which this worked, if there is one, and the first one after that in which it failed."""
    first = failure.run
    earlier = [run for run in evidence.history if run.started < first.started and _is_comparable(run, failure)]
    for run in reversed(earlier):
        has_failed = _has_failed(run, failure)
        if has_failed:
            first = run
        elif has_failed is not None:
            return run, first
    return None, first


def _is_comparable(run: Summary, failure: CellFailure) -> bool:
    if failure.role == "published":
        return run.image == failure.run.image
    return run.scope == failure.run.scope and run.role == "candidate"


def _has_failed(run: Summary, failure: CellFailure) -> bool | None:
    """Whether the run failed in that way too. None if it does not tell."""
    if failure.outcome is None:
        return None if run.outcome == "outage" else run.failed_to_build
    mark = run.marks.by_probe.get(failure.outcome.slot.key)
    is_on_other_gpu = failure.place != ON_CPU and run.gpu != failure.run.gpu
    if mark is None or mark.status == "skipped" or is_on_other_gpu:
        return None
    return mark.failed
