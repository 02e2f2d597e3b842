"""Sorts results into evidence about a cell as it is today, evidence about its published images, and history."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from builder import known_good
from builder.blocking import judged
from builder.cells import Cell
from builder.known_good import KnownGood
from builder.lock.model import Lock
from builder.lock.state import committed_state
from builder.own_probes import suite_of
from builder.project import Project
from builder.render import render
from builder.results import Record, Result
from builder.store import Store, Summary

# Of the rebuilds of one `inputs`, how many are kept as evidence on each kind of hardware.
RECENT_IMAGES = 3

Run = TypeVar("Run", Result, Summary)


@dataclass(frozen=True)
class Published:
    entry: KnownGood
    results: list[Result]  # of that very image, with today's suite
    suite: str


@dataclass(frozen=True)
class Evidence:
    current: list[Result]  # oldest first, and without outages
    history: list[Summary]  # everything, oldest first
    records: list[Record]  # builds of the current inputs
    lock: Lock | None = None
    published: list[Published] = field(default_factory=list)


def current_of(results: list[Run], records: list[Record], inputs: str, suite: str) -> list[Run]:
    """`records` are the builds of `inputs`."""
    recorded = {
        (record.inputs, name, "substitute" if record.substitutes else "image")
        for record in records
        for name in record.names
    }
    last_built = {(record.inputs, bool(record.image)): record.built for record in records}

    def counts(one: Run) -> bool:
        if (one.origin or one.inputs) != inputs or one.outcome == "outage":
            return False
        if one.outcome != "probed":
            # A later build of the same kind shows that the failure has passed.
            return last_built.get((one.inputs or "", one.scope != "wheels"), one.started) <= one.started
        return one.suite == suite and (
            one.scope == "wheels" or (one.inputs, one.image or one.digest, one.scope) in recorded
        )

    counted = [one for one in results if counts(one)]
    # A substitute's lock can be upgraded while the committed one stands still. Only its newest state counts.
    newest = {(one.scope, str(one.substitutes)): one.inputs for one in counted}
    candidate = next((one.image for one in reversed(counted) if one.role == "candidate" and one.scope == "image"), "")
    return [
        one
        for one in counted
        if one.inputs == newest[one.scope, str(one.substitutes)]
        and (one.role == "candidate" or candidate in (one.image, ""))
    ]


def distinct(summaries: list[Summary]) -> list[Summary]:
    """Leaves out what cannot change a verdict: repeats of a later run, and long superseded rebuilds."""
    images: dict[object, list[str | None]] = defaultdict(list)
    kept: dict[object, Summary] = {}
    for one in reversed(summaries):
        place = (one.scope, one.gpu, one.driver, one.selection, one.outcome)
        if one.image not in images[place]:
            images[place].append(one.image)
        if one.image in images[place][:RECENT_IMAGES]:
            kept.setdefault((place, one.image, one.machine, one.passed, one.failed), one)
    return list(reversed(kept.values()))


def loaded(store: Store, cell: Cell, summaries: list[Summary]) -> list[Result]:
    return [judged(result, cell) for result in map(store.load, distinct(summaries)) if result]


def gather(project: Project, cells: list[Cell], store: Store) -> dict[str, Evidence]:
    history, records, entries = defaultdict(list), defaultdict(list), defaultdict(list)
    for summary in store.summaries():
        history[summary.cell].append(summary)
    for record in store.records():
        records[record.cell].append(record)
    for entry in known_good.read(project.root).images:
        entries[entry.cell].append(entry)

    def published(cell: Cell) -> Iterator[Published]:
        suite = suite_of(project.root, cell)
        for entry in entries[cell.name]:
            runs = sorted(history[cell.name] + history[None], key=lambda one: one.started)
            own = [one for one in runs if one.image == entry.image or (not one.image and one.digest == entry.digest)]
            own = [one for one in own if (one.outcome, one.scope) == ("probed", "image")]
            rerun = {one.gpu for one in own if one.suite == suite and not one.selection}
            # An earlier suite's failure stands until today's has run there. As a filtered run, it earns no `good`.
            failed = [one for one in own if one.gpu not in rerun and any(each.blocking for each in one.failed)]
            earlier = loaded(store, cell, [one for one in failed if one.suite != suite])
            results = [one.model_copy(update={"selection": ["*"]}) for one in earlier]
            yield Published(entry, results + loaded(store, cell, [one for one in own if one.suite == suite]), suite)

    def of(cell: Cell) -> Evidence:
        lock = committed_state(project, cell).current
        if not (history[cell.name] or records[cell.name] or entries[cell.name]):
            return Evidence([], [], [], lock)
        inputs = render(cell, lock).inputs
        builds = [record for record in records[cell.name] if (record.origin or record.inputs) == inputs]
        current = current_of(history[cell.name], builds, inputs, suite_of(project.root, cell))
        return Evidence(loaded(store, cell, current), history[cell.name], builds, lock, list(published(cell)))

    return {cell.name: of(cell) for cell in cells}
