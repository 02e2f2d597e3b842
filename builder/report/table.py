"""The table as data: cells by targets, and cells by probe families."""

from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from builder.matrix.cells import Cell, Target, Waiver
from builder.matrix.origin import Commit, Origin
from builder.report.reported_data import reported_data
from builder.results.blocking import describe, today
from builder.results.known_good import KnownGood
from builder.results.models import SCOPES, Audit, Probe, Result
from builder.results.reasons import Reason
from builder.results.reported import Reported
from builder.results.summaries import Summary
from builder.verdicts.evidence import Evidence
from builder.verdicts.judge import Judge, published_judge
from builder.verdicts.software import Stack
from builder.verdicts.verdict import Verdict
from probes.protocol.faults.conditions import LIBRARIES
from probes.protocol.faults.model import Fault

MARKS = {"measured": "", "inspected": "+", "predicted": "?"}
LEGEND = "? is predicted from version numbers, + inspected in the binaries, and the rest measured."
SCOPE_NOTES = {
    "wheels": "wheels: ran in a virtual environment, which tests the wheels and not the base image.",
    "substitute": "substitute: ran in an image with a stand-in for its base or its Python.",
}
FINDING_FIELDS = {"kind", "operator", "device", "where", "message", "cure", "url"}


@dataclass(frozen=True)
class Run:
    """A cell's newest results on one kind of device, in its strongest scope."""

    device: str
    result: Result
    probes: list[Probe]
    found_in: dict[str, str]  # the id of the result that each probe comes from

    def families(self) -> dict[str, list[Probe]]:
        grouped: dict[str, list[Probe]] = {}
        for probe in self.probes:
            grouped.setdefault(probe.family, []).append(probe)
        return grouped


@dataclass(frozen=True)
class PublishedRow:
    """A published image, judged on its own evidence."""

    entry: KnownGood
    verdicts: dict[str, Verdict]


@dataclass(frozen=True)
class Row:
    cell: Cell
    verdicts: dict[str, Verdict]
    runs: list[Run]
    evidence: Evidence
    stack: Stack
    published: list[PublishedRow]

    @property
    def is_stale(self) -> bool:
        """It has been probed, but not in its newest build."""
        return not self.evidence.current and any(run.outcome == "probed" for run in self.evidence.history)

    @property
    def last_run(self) -> datetime | None:
        """When it last ran, leaving out runs whose date is impossible."""
        rules = self.evidence.rules
        if rules is None:
            return None
        return next((run.started for run in reversed(self.evidence.history) if not rules.is_misdated(run)), None)

    @property
    def outage(self) -> Summary | None:
        """The newest run, if the machine got in its way."""
        history = self.evidence.history
        return history[-1] if history and history[-1].outcome == "outage" else None

    @property
    def tested(self) -> list[Commit]:
        return _commits_of(self.evidence.current)

    def targets_by_reason(self) -> dict[Reason, list[str]]:
        """Each reason once, with the targets that it holds for."""
        grouped: dict[Reason, list[str]] = {}
        for target, verdict in self.verdicts.items():
            for reason in verdict.reasons:
                if reason.id != "not-run":  # the legend says so
                    grouped.setdefault(reason, []).append(target)
        return grouped


@dataclass(frozen=True)
class Table:
    targets: list[Target]
    rows: list[Row]
    origin: Origin | None = None
    earlier: datetime | None = None  # with `--since`: when the last run started that is not new
    read_reported: Callable[[], list[Reported]] = list

    @cached_property
    def reported(self) -> list[Reported]:
        """The reported environments. They are read only by what shows them."""
        return self.read_reported()

    @property
    def tested(self) -> list[Commit]:
        return _commits_of([result for row in self.rows for result in row.evidence.current])

    @property
    def as_of(self) -> datetime | None:
        """When any cell last ran."""
        return max(filter(None, (row.last_run for row in self.rows)), default=None)

    @property
    def families(self) -> list[str]:
        return list(dict.fromkeys(family for row in self.rows for run in row.runs for family in run.families()))

    @property
    def notes(self) -> list[str]:
        scopes = {verdict.scope for row in self.rows for verdict in row.verdicts.values()}
        scopes |= {run.result.scope for row in self.rows for run in row.runs}
        return [LEGEND, *(note for scope, note in SCOPE_NOTES.items() if scope in scopes), *self.waiver_notes]

    @property
    def waiver_notes(self) -> list[str]:
        waived: dict[str, list[str]] = {}
        for row in self.rows:
            for waiver in row.cell.waivers:
                waived.setdefault(describe(waiver), []).append(row.cell.name)
        return [f"{', '.join(cells)}: {text}" for text, cells in waived.items()]

    def verdict_grid(self) -> list[list[str]]:
        grid = [["cell", *(target.name for target in self.targets)]]
        for row in self.rows:
            grid.append(self._line(row.cell.name, row.verdicts))
            for image in row.published:
                grid.append(self._line(f"{row.cell.name}, published {image.entry.built:%Y-%m-%d}", image.verdicts))
        return grid

    def _line(self, name: str, verdicts: dict[str, Verdict]) -> list[str]:
        """A scope that the whole line shares stands once, beside the name."""
        scopes = {verdict.scope for verdict in verdicts.values()}
        shared = scopes.pop() if len(scopes) == 1 else "image"
        labels = [_label(verdicts.get(target.name), shared) for target in self.targets]
        return [name if shared == "image" else f"{name} ({shared})", *labels]

    def family_grid(self) -> list[list[str]]:
        families = self.families
        grid = [["cell", "device", "scope", *families]]
        for row in self.rows:
            for run in row.runs:
                by_family = run.families()
                tallies = [tally(by_family.get(family)) for family in families]
                grid.append([row.cell.name, run.device, run.result.scope, *tallies])
        return grid

    def data(self) -> dict[str, Any]:
        as_of = self.as_of.isoformat() if self.as_of else None
        cells = [_row_data(row) for row in self.rows]
        reported = [reported_data(each.result) for each in self.reported]
        return {"schema": 1, "as_of": as_of, **self.origin_data(), "cells": cells, "reported": reported}

    def origin_data(self) -> dict[str, Any]:
        if self.origin is None:
            return {}
        return {"project": asdict(self.origin) | {"tested": list(map(asdict, self.tested))}}


def _commits_of(results: list[Result]) -> list[Commit]:
    """The commits that these results tested, the newest result's first."""
    commits: dict[tuple[str, bool], Commit] = {}
    for result in sorted(results, key=lambda result: result.started, reverse=True):
        if result.commit:
            commits.setdefault((result.commit.id, result.commit.dirty), result.commit)
    return list(commits.values())


def make_table(
    cells: list[Cell], targets: tuple[Target, ...], evidence: dict[str, Evidence], faults: tuple[Fault, ...] = ()
) -> Table:
    rows = [_make_row(cell, evidence[cell.name], faults) for cell in cells]
    judged = {name for row in rows for name in row.verdicts}
    return Table([target for target in targets if target.name in judged], rows)


def _make_row(cell: Cell, evidence: Evidence, faults: tuple[Fault, ...]) -> Row:
    def verdicts_by(judge: Judge) -> dict[str, Verdict]:
        return {target.name: judge.verdict(target) for target in cell.targets}

    judge = Judge(cell, evidence, faults)
    verdicts = verdicts_by(judge)
    published = [
        PublishedRow(image.entry, verdicts_by(published_judge(cell, evidence, image, faults)))
        for image in evidence.published
    ]
    return Row(cell, verdicts, runs_of(evidence.current), evidence, judge.stack, published)


def runs_of(results: list[Result]) -> list[Run]:
    """One for each kind of device. A result updates the probes that it ran, and leaves the image's others standing."""
    runs: dict[str, Run] = {}
    for result in sorted(results, key=lambda result: -SCOPES.index(result.scope)):
        for device in dict.fromkeys(probe.device for probe in result.probes):
            gpus = result.environment.gpus
            name = gpus[0].name if device == "cuda" and gpus else device
            probes: dict[str, Probe] = {}
            found_in: dict[str, str] = {}
            before = runs.get(name)
            if before and (before.result.scope, before.result.image) == (result.scope, result.image):
                probes = {probe.id: probe for probe in before.probes}
                found_in = dict(before.found_in)
            for probe in result.probes:
                if probe.device == device and not (probe.unmet and probe.id in probes):
                    probes[probe.id] = probe
                    found_in[probe.id] = result.id
            runs[name] = Run(name, result, list(probes.values()), found_in)
    return list(runs.values())


def _label(verdict: Verdict | None, implied_scope: str) -> str:
    if verdict is None:
        return "-"
    return verdict.verdict + MARKS[verdict.evidence] + ("" if verdict.scope == implied_scope else f" ({verdict.scope})")


def tally(probes: list[Probe] | None) -> str:
    """A family's outcome, such as "14 pass" or "29 wrong (advisory) of 120"."""
    if not probes:
        return "-"
    ran = [probe for probe in probes if probe.status != "skipped"]
    failed = Counter(probe.status if probe.blocking else f"{probe.status} (advisory)" for probe in ran if probe.failed)
    if failed:
        return ", ".join(f"{count} {status}" for status, count in failed.items()) + f" of {len(ran)}"
    return f"{len(ran)} pass" if ran else "not tested"


def _row_data(row: Row) -> dict[str, Any]:
    cell, build = row.cell, row.evidence.newest_image
    return {
        "name": cell.name,
        "base": cell.base.image,
        "torch": cell.torch or "preinstalled",
        "cuda": cell.cuda,
        "python": cell.python,
        "platform": cell.platform,
        "image": build.image if build else None,
        "targets": {name: verdict.data() for name, verdict in row.verdicts.items()},
        "uses": {"torch": row.stack.torch, "cuda": row.stack.cuda, "base_cuda": row.stack.base_cuda}
        | {name: row.stack.libraries.get(name) or None for name in LIBRARIES},
        "published": [_published_data(image) for image in row.published],
        "waivers": [_waiver_data(waiver) for waiver in cell.waivers],
        "runs": [_run_data(run) for run in row.runs],
        "tested": list(map(asdict, row.tested)),
        "results": [run.id for run in row.evidence.history],
    }


def _published_data(image: PublishedRow) -> dict[str, Any]:
    targets = {name: verdict.data() for name, verdict in image.verdicts.items()}
    return {"reference": image.entry.reference, "targets": targets}


def _waiver_data(waiver: Waiver) -> dict[str, Any]:
    return {
        "probe": waiver.probe,
        "reason": waiver.reason,
        "until": str(waiver.until) if waiver.until else None,
        "result": waiver.result,
        "expired": not waiver.holds_on(today()),
    }


def _run_data(run: Run) -> dict[str, Any]:
    families = {family: dict(Counter(probe.status for probe in probes)) for family, probes in run.families().items()}
    data: dict[str, Any] = {"device": run.device, "scope": run.result.scope, "result": run.result.id}
    data["families"] = families
    audits = {probe.id: audit_data(probe.audit) for probe in run.probes if probe.audit}
    if audits:
        data["audits"] = audits
    return data


def audit_data(audit: Audit) -> dict[str, Any]:
    """An audit in short. The result has the rest."""
    findings = [finding.model_dump(include=FINDING_FIELDS) for finding in audit.findings]
    return {"checked": audit.checked, "unchecked": audit.unchecked_calls, "findings": findings}
