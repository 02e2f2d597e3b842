"""The reasons under the verdicts on a terminal, where each failure is told once."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from builder.errors import BuildFailed, ResolveFailed
from builder.report.table import Row, Table
from builder.results.models import Probe
from builder.results.probe_text import with_message
from builder.results.reasons import FAILED_AS, Reason, failure
from builder.results.tracebacks import Tracebacks
from builder.util.text import printable
from probes.protocol import messages

HEADINGS = {
    "no-kernels": "There are no kernels for the GPU.",
    "driver-too-old": "The driver is too old.",
    "through-library": "The driver is too old, unless the base image's own libcuda stands in.",
    "base-requirement": "The base image refuses the driver.",
    "forward-compatibility": "The base image's own libcuda gets in the way.",
    "driver-too-new": "The driver no longer supports the GPU.",
}
FAILED_BUILDS = {
    ResolveFailed.outcome: "Its packages do not resolve, as told above.",
    BuildFailed.outcome: "Its build failed, as told above.",
}


@dataclass(frozen=True)
class Told:
    """What the command has printed already."""

    reasons: Collection[tuple[str, Reason]] = ()  # each with its cell
    failed_builds: Collection[str] = ()


def every_reason(table: Table, told: Told) -> Iterator[str]:
    """Those that make a verdict bad or risky come first."""
    writer = _Writer(table, told)
    entries = []
    for row in table.rows:
        for reason, targets in row.targets_by_reason().items():
            if (row.cell.name, reason) not in told.reasons:
                entries.append((row, writer.without_told_build(row, reason), targets))
    entries.sort(key=lambda entry: not writer.is_failure(entry[1]))
    for row, reason, targets in entries:
        yield f"{row.cell.name} on {', '.join(targets)}: {writer.text(reason)}"


def leading_reasons(table: Table, told: Told) -> Iterator[str]:
    """The first reason of each verdict that needs attention, above the cells and targets that it holds for."""
    writer = _Writer(table, told)
    places: dict[Reason, dict[str, list[str]]] = {}
    for row in table.rows:
        for target, verdict in row.verdicts.items():
            if not verdict.reasons or (row.cell.name, verdict.reasons[0]) in told.reasons:
                continue
            first = writer.without_told_build(row, verdict.reasons[0])
            if first.id in HEADINGS:
                first = Reason(first.id, HEADINGS[first.id])
            if verdict.verdict in ("bad", "risky") or first.id == "waiting":
                places.setdefault(first, {}).setdefault(row.cell.name, []).append(target)
    for reason, cells in places.items():
        yield writer.text(reason)
        by_targets: dict[str, list[str]] = {}
        for cell, targets in cells.items():
            by_targets.setdefault(", ".join(targets), []).append(cell)
        yield from (f"  {', '.join(names)} on {targets}" for targets, names in by_targets.items())
    if places:
        yield "`plan --cell NAME` gives every reason."


class _Writer:
    """Puts reasons into words. A reason holds a probe's message cut to one line, so the probe is looked up."""

    def __init__(self, table: Table, told: Told) -> None:
        self._told = told
        self._failed: dict[str, list[Probe]] = {}
        for row in table.rows:
            for result in row.evidence.current:
                for probe in result.probes:
                    if probe.failed and probe.blocking:
                        self._failed.setdefault(probe.id, []).append(probe)
        self._first_with: dict[str, str] = {}  # for each error that has been told, the probe that it was told for
        self._advice_told: set[tuple[str, str]] = set()  # a line of advice with its error
        self._tracebacks = Tracebacks()
        for _, reason in told.reasons:
            told_probe = self._probe_behind(reason)
            if told_probe:
                self._tell(told_probe)

    def is_failure(self, reason: Reason) -> bool:
        return reason.id in self._failed or reason.id in FAILED_BUILDS or reason.id == "run"

    def without_told_build(self, row: Row, reason: Reason) -> Reason:
        if reason.id in FAILED_BUILDS and row.cell.name in self._told.failed_builds:
            return Reason(reason.id, FAILED_BUILDS[reason.id])
        return reason

    def text(self, reason: Reason) -> str:
        probe = self._probe_behind(reason)
        if probe is None:
            return printable(f"{reason.text} {reason.url or ''}").rstrip()
        where = reason.text.removesuffix(failure(probe).text)  # such as "On the CPU, "
        heading = f"{where}{probe.id} {FAILED_AS[probe.status]}"
        first = self._first_with.get(messages.cause(probe.id, probe.message))
        if first:
            heading += ", as told above" if first == probe.id else f", as told above for {first}"
        return with_message(heading, self._tell(probe))

    def _probe_behind(self, reason: Reason) -> Probe | None:
        failed = self._failed.get(reason.id, ())
        return next((probe for probe in failed if reason.text.endswith(failure(probe).text)), None)

    def _tell(self, probe: Probe) -> str:
        """What has yet to be told of its message. Two cells may meet one error, and need different cures."""
        cause = messages.cause(probe.id, probe.message)
        error, advice = messages.split(messages.tidied(probe.message))
        lines = [] if cause in self._first_with else [self._tracebacks.added_to(error, [probe])]
        lines += [line for line in advice if (cause, line) not in self._advice_told]
        if cause:
            self._first_with.setdefault(cause, probe.id)
        self._advice_told.update((cause, line) for line in advice)
        return "\n".join(lines)
