"""What changed between an earlier run and the runs since, and which packages changed with it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from builder.blocking import judged
from builder.cells import Cell
from builder.evidence import distinct
from builder.reasons import failure
from builder.results import Probe, Result
from builder.store import Store, Summary

# An error has grown when it is this many times what it was, and no longer negligible beside its tolerance.
GROWTH, NEGLIGIBLE = 4, 0.01
Kind = Literal["regression", "failure", "fix", "growth", "outage", "new", "missing"]
# Given one cell's results, oldest first, it tells which are new.
Since = Callable[[list[Summary]], list[Summary]]


@dataclass(frozen=True)
class Event:
    """A `regression` is a blocking probe or a build that worked before. Any other new failure is a `failure`."""

    kind: Kind
    text: str
    probe: str | None = None
    url: str | None = None


@dataclass(frozen=True)
class Difference:
    name: str
    before: str | None
    after: str | None


@dataclass(frozen=True)
class Change:
    cell: str
    role: str  # candidate or published
    scope: str
    events: list[Event]
    differences: list[Difference] = field(default_factory=list)


def changes_of(cell: Cell, history: list[Summary], since: Since, store: Store) -> Iterator[Change]:
    new = since(history)
    new_ids = {one.id for one in new}
    old = [one for one in history if one.id not in new_ids and one.outcome != "outage"]
    if old and not any(one.role == "candidate" for one in new):
        silence = Event("missing", f"It has not reported since {old[-1].started:%Y-%m-%d}.")
        yield Change(cell.name, "candidate", old[-1].scope, [silence])

    def load(summaries: list[Summary]) -> list[Result]:
        return [judged(result, cell) for result in map(store.load, summaries) if result]

    tracks: dict[tuple[str, str], list[Summary]] = defaultdict(list)
    for one in new:
        tracks[one.role, one.scope].append(one)
    for (role, scope), runs in tracks.items():
        images = {one.image for one in runs}
        same = (one for one in old if (one.image in images if role == "published" else one.role == role))
        change = _compare([one for one in same if one.scope == scope], runs, load)
        if change[0]:
            yield Change(cell.name, role, scope, *change)


def _compare(
    old: list[Summary], new: list[Summary], load: Callable[[list[Summary]], list[Result]]
) -> tuple[list[Event], list[Difference]]:
    outages = (one.message.partition("\n")[0] for one in new if one.outcome == "outage")
    events = [Event("outage", message) for message in dict.fromkeys(outages)]
    new = [one for one in new if one.outcome != "outage"]
    if not new:
        return events, []
    worked = [one for one in old if one.outcome == "probed"]
    was_broken = bool(old) and old[-1].outcome != "probed"
    if new[-1].outcome != "probed":
        if was_broken:
            return events, []
        text = f"{new[-1].outcome}: {' '.join(new[-1].message.split())[:500]}"
        return [*events, Event("regression" if old else "failure", text)], _differences(load(old[-1:] + new[-1:]))
    if was_broken:
        events.append(Event("fix", "It resolves and builds again."))
    differences: list[Difference] = []
    for machine, runs in sorted(_by_machine([one for one in new if one.outcome == "probed"]).items()):
        before = load(_latest(_nearest(machine, _by_machine(worked))))
        after = load(distinct([one for one in runs if one.image == runs[-1].image]))
        # Every machine runs the CPU's probes, and what several of them find there is said once.
        on_cpu = _probe_events(_probes(before, "cpu"), _probes(after, "cpu"), "cpu")
        found = [one for one in on_cpu if one not in events]
        found += _probe_events(_probes(before, "cuda"), _probes(after, "cuda"), "{}, driver {}".format(*machine))
        if found and before and after:
            differences += [one for one in _differences([before[-1], after[-1]]) if one not in differences]
        events += found
    return events, differences or (_differences(load(old[-1:] + new[-1:])) if was_broken else [])


def _by_machine(summaries: list[Summary]) -> dict[tuple[str, str], list[Summary]]:
    """By GPU and driver branch, which are empty for a machine without one."""
    grouped = defaultdict(list)
    for one in summaries:
        grouped[one.gpu or "", (one.driver or "").partition(".")[0]].append(one)
    return grouped


def _nearest(machine: tuple[str, str], earlier: dict[tuple[str, str], list[Summary]]) -> list[Summary]:
    """The same kind of machine, or else the same GPU under the driver that it last had."""
    alike = (runs for (gpu, _), runs in earlier.items() if gpu == machine[0])
    return earlier.get(machine) or max(alike, key=lambda runs: runs[-1].started, default=[])


def _latest(summaries: list[Summary]) -> list[Summary]:
    """The last unfiltered run, and the filtered ones after it."""
    whole = [index for index, one in enumerate(summaries) if one.selection is None]
    return summaries[whole[-1] :] if whole else summaries[-10:]


def _probes(results: list[Result], device: str) -> dict[str, Probe]:
    """The last of each, unless an earlier one was wrong or crashed, which no retry undoes."""
    ran = [
        probe for result in results for probe in result.probes if probe.status != "skipped" and probe.device == device
    ]
    return {probe.id: probe for probe in ran} | {probe.id: probe for probe in ran if probe.status in ("wrong", "crash")}


def _probe_events(before: dict[str, Probe], after: dict[str, Probe], device: str) -> Iterator[Event]:
    if after and not before:
        failed = sum(probe.failed and probe.blocking for probe in after.values())
        yield Event("new", f"First run on {device}: {failed or 'none'} of its blocking probes failed.")
    for probe in after.values():
        earlier = before.get(probe.id)
        if probe.failed and not (earlier and earlier.failed) and (before or probe.blocking):
            reason, kind = failure(probe), "" if probe.blocking else ", advisory"
            # A user's file that stops loading fails under an id of its own.
            is_regression = probe.blocking and (earlier is not None or (bool(before) and probe.family == "user"))
            yield Event(
                "regression" if is_regression else "failure", f"({device}{kind}) {reason.text}", probe.id, reason.url
            )
        elif earlier and earlier.failed and not probe.failed:
            yield Event("fix", f"({device}) {probe.id} passes again.", probe.id)
        elif earlier and not probe.failed and _has_grown(earlier, probe):
            text = f"the error of {probe.id} grew from {earlier.error:.2g} to {probe.error:.2g}"
            yield Event("growth", f"({device}) {text}, against a tolerance of {probe.tolerance:.2g}.", probe.id)


def _has_grown(before: Probe, after: Probe) -> bool:
    if before.error is None or not (before.tolerance and after.error and after.tolerance):
        return False
    # As shares of the tolerance, since a probe reports whichever of its checks came closest.
    return after.error / after.tolerance >= max(GROWTH * before.error / before.tolerance, NEGLIGIBLE)


def _differences(pair: list[Result]) -> list[Difference]:
    if len(pair) < 2:
        return []
    before, after = (result.environment for result in pair)
    names = ("base", "python", "driver", "cpu")
    found = [Difference(name, getattr(before, name), getattr(after, name)) for name in names]
    found = [one for one in found if one.before and one.after]
    # A failed build lists only what was locked, so a package's absence from it means nothing.
    both_ran = all(result.outcome == "probed" for result in pair)
    listed = before.packages.keys() | after.packages.keys() if both_ran else after.packages.keys()
    found += [Difference(name, before.packages.get(name), after.packages.get(name)) for name in sorted(listed)]
    if pair[0].suite != pair[1].suite:
        found.append(Difference("the probes", *((result.suite or "")[:12] for result in pair)))
    return [one for one in found if one.before != one.after]
