"""Sorts results into evidence about a cell as it is today, and history."""

from collections import defaultdict
from dataclasses import dataclass, replace

from builder.blocking import judged
from builder.cells import Cell
from builder.lock.model import Lock
from builder.lock.state import committed_state
from builder.own_probes import suite_of
from builder.project import Project
from builder.render import render
from builder.results import Record, Result, Store


@dataclass(frozen=True)
class Evidence:
    current: list[Result]  # oldest first, and without outages
    history: list[Result]
    records: list[Record]  # builds of the current inputs
    lock: Lock | None = None


def current_evidence(results: list[Result], records: list[Record], inputs: str, suite: str) -> Evidence:
    records = [record for record in records if (record.origin or record.inputs) == inputs]
    candidates = [
        result for result in results if (result.origin or result.inputs) == inputs and _counts(result, records, suite)
    ]
    # A substitute's lock can be upgraded while the committed one stands still. Only its newest state counts.
    newest = {(result.scope, str(result.substitutes)): result.inputs for result in candidates}
    current = [result for result in candidates if result.inputs == newest[result.scope, str(result.substitutes)]]
    return Evidence(current, results, records)


def _counts(result: Result, records: list[Record], suite: str) -> bool:
    if result.outcome == "outage":
        return False
    same = [record for record in records if record.inputs == result.inputs]
    if result.outcome != "probed":
        # A later build of the same kind shows that the failure has passed.
        is_image = result.scope != "wheels"
        return not any(record.built > result.started and bool(record.image) == is_image for record in same)
    if result.suite != suite:
        return False
    if result.scope == "wheels":
        return True
    substituted = result.scope == "substitute"
    return any(
        record.covers(result.image, result.digest) and bool(record.substitutes) == substituted for record in same
    )


def gather(project: Project, cells: list[Cell], store: Store) -> dict[str, Evidence]:
    results, records = defaultdict(list), defaultdict(list)
    for result in store.results():
        results[result.cell].append(result)
    for record in store.records():
        records[record.cell].append(record)

    def of(cell: Cell) -> Evidence:
        lock = committed_state(project, cell).current
        if not (results[cell.name] or records[cell.name]):
            return Evidence([], [], [], lock)
        own = [judged(result, cell) for result in results[cell.name]]
        found = current_evidence(own, records[cell.name], render(cell, lock).inputs, suite_of(project.root, cell))
        return replace(found, lock=lock)

    return {cell.name: of(cell) for cell in cells}
