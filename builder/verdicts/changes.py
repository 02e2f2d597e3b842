"""What changed between an earlier run and the runs since, and what came with it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Literal, NamedTuple

from builder.matrix.cells import Cell
from builder.results import wording
from builder.results.blocking import Load
from builder.results.models import Probe, Result
from builder.results.places import ON_CPU
from builder.results.reasons import failure
from builder.results.standing import NEWEST, History, Outcome, Slot, Standing
from builder.results.summaries import Summary
from builder.verdicts.differences import Comparison, Difference, Pair, comparison_of, differences_of
from builder.verdicts.evidence import Evidence, latest_runs

# An error has grown when it is this many times what it was, and no longer negligible beside its tolerance.
GROWTH = 4
NEGLIGIBLE = 0.01

Kind = Literal["regression", "failure", "fix", "growth", "outage", "new", "missing"]
# Given one cell's results, oldest first, it tells which are new.
Since = Callable[[list[Summary], History], list[Summary]]


@dataclass(frozen=True)
class Event:
    """One piece of news. A new failure is a `regression` if it blocks and worked before, and else a `failure`."""

    kind: Kind
    text: str
    probe: str | None = None
    url: str | None = None
    advisory: bool = False  # a `failure` that changes no verdict

    @property
    def group(self) -> str:
        """Its kind, with a `failure` told apart as `blocking` or `advisory`."""
        if self.kind != "failure":
            return self.kind
        return "advisory" if self.advisory else "blocking"


@dataclass(frozen=True)
class Change:
    """What happened to a cell in one role and scope, and what differs that may have caused it."""

    cell: str
    role: str  # candidate or published
    scope: str
    events: list[Event]
    differences: list[Difference] = field(default_factory=list)
    compared: Comparison | None = None  # None where there is no earlier run to compare with

    @property
    def earlier(self) -> datetime | None:
        return datetime.fromisoformat(self.compared.earlier) if self.compared else None


class _Machine(NamedTuple):
    """A kind of machine. Both fields are empty for one without a GPU."""

    gpu: str
    branch: str

    def __str__(self) -> str:
        return f"{self.gpu}, driver {self.branch}"


_WITHOUT_GPU = _Machine("", "")


def changes_of(cell: Cell, evidence: Evidence, since: Since) -> Iterator[Change]:
    """One change for each role and scope in which the cell's new runs differ from its old ones."""
    history = evidence.rules
    if history is None:
        return
    new = since(evidence.history, history)
    new_ids = set(map(id, new))
    old = [run for run in evidence.history if id(run) not in new_ids and _tells_something(run)]
    if old and not any(run.role == "candidate" for run in new):
        silence = Event("missing", f"It has not reported since {old[-1].started:%Y-%m-%d}.")
        yield Change(cell.name, "candidate", old[-1].scope, [silence])

    tracks: dict[tuple[str, str], list[Summary]] = defaultdict(list)
    for run in new:
        tracks[run.role, run.scope].append(run)
    for (role, scope), runs in tracks.items():
        events = _outages(runs)
        pairs: list[Pair] = []
        telling = list(filter(_tells_something, runs))
        if telling:
            track = _Track(history, evidence.load, _predecessors(runs, old), telling)
            track_events, pairs = track.compare()
            events += track_events
        if events:
            yield Change(cell.name, role, scope, events, differences_of(pairs), comparison_of(pairs))


def last_old_run(evidence: Evidence, since: Since) -> datetime | None:
    """When the newest of the cell's runs that are not new started."""
    if evidence.rules is None:
        return None
    new_ids = set(map(id, since(evidence.history, evidence.rules)))
    old = (run for run in reversed(evidence.history) if id(run) not in new_ids and _tells_something(run))
    return next((run.started for run in old if not evidence.rules.is_misdated(run)), None)


def _tells_something(run: Summary) -> bool:
    """Whether it is more than an outage. The probes that finished before one count."""
    return run.outcome != "outage" or bool(run.marks.passed or run.marks.failed)


def _outages(runs: list[Summary]) -> list[Event]:
    first_lines = (run.message.partition("\n")[0] for run in runs if run.outcome == "outage")
    return [Event("outage", line) for line in dict.fromkeys(first_lines)]


def _predecessors(new: list[Summary], old: list[Summary]) -> list[Summary]:
    """The old runs to compare a track with. A published image is compared with itself, in whatever role it ran."""
    in_scope = [run for run in old if run.scope == new[0].scope]
    if new[0].role == "published":
        images = {run.image for run in new}
        return [run for run in in_scope if run.image in images]
    return [run for run in in_scope if run.role == new[0].role]


@dataclass(frozen=True)
class _Track:
    """A cell's old and new runs in one role and scope, oldest first. At least one is new."""

    history: History
    load: Load
    old: list[Summary]
    new: list[Summary]

    def compare(self) -> tuple[list[Event], list[Pair]]:
        """What happened, and the runs between which it did."""
        last_runs = self.old[-1:] + self.new[-1:]
        if self._is_broken(self.new[-1]):
            was_broken = bool(self.old) and self._is_broken(self.old[-1], until=self.history.moment(self.new[0]))
            if was_broken:
                return [], []
            return [self._broken_build()], _paired(self.results(last_runs))

        events, pairs = self._compare_probes()
        if any(run.failed_to_build for run in last_runs):
            events.insert(0, Event("fix", "It resolves and builds again."))
            pairs = pairs or _paired(self.results(last_runs))
        return events, pairs

    def results(self, runs: list[Summary]) -> list[Result]:
        return list(filter(None, map(self.load, runs)))

    def _is_broken(self, run: Summary, *, until: datetime = NEWEST) -> bool:
        """Whether it failed to build, with no build since. One whose probes have evidence leaves only a record."""
        return run.failed_to_build and not self.history.was_built_between(run.scope, self.history.moment(run), until)

    def _broken_build(self) -> Event:
        run = self.new[-1]
        message = " ".join(run.message.split())[:500]
        return Event("regression" if self.old else "failure", f"{run.outcome}: {message}")

    def _compare_probes(self) -> tuple[list[Event], list[Pair]]:
        events: list[Event] = []
        pairs: list[Pair] = []
        old_by_machine = _by_machine(self.old)
        for machine, runs in sorted(_by_machine(self.new).items()):
            earlier = self.results(latest_runs(_nearest(machine, old_by_machine)))
            of_last_image = [run for run in runs if run.image == runs[-1].image]
            machine_runs = _MachineRuns(self, of_last_image)
            earlier_on_cpu = earlier
            if earlier and machine.gpu:
                # Its earlier runs left out the CPU's probes that another machine had run in that image.
                earlier_on_cpu = self.results(latest_runs(old_by_machine.get(_WITHOUT_GPU, []))) + earlier
            # Every machine runs the CPU's probes, and what several of them find there is said once.
            on_cpu = [event for event in machine_runs.events(earlier_on_cpu, "cpu", "cpu") if event not in events]
            on_gpu = list(machine_runs.events(earlier, "cuda", str(machine)))
            events += on_cpu + on_gpu
            if earlier and (on_cpu or on_gpu):
                pairs += _paired([_baseline(earlier, on_cpu + on_gpu), *self.results(runs[-1:])])
        return events, pairs


@dataclass(frozen=True)
class _MachineRuns:
    """The new runs of one build on one kind of machine."""

    track: _Track
    runs: list[Summary]

    @cached_property
    def _standing(self) -> Standing:
        history = self.track.history
        return history.standing(history.build_probed_by(self.runs[-1]))

    def events(self, earlier: list[Result], device: str, label: str) -> Iterator[Event]:
        """How the probes of one device differ from the `earlier` results. `label` names it in the events."""
        before = _latest_probes(earlier, device)
        after, outlasting = self._probes_that_stand(device)
        if after and not before:
            failed = sum(probe.failed and probe.blocking for probe in after.values())
            yield Event("new", f"First run on {label}: {failed or 'none'} of its blocking probes failed.")
        for probe in after.values():
            if probe.failed:
                event = self._new_failure(probe, before, label)
            else:
                event = _fix_or_growth(before.get(probe.id), probe, label)
            if event:
                yield event
        for outcome in wording.newest_of_each(outlasting):
            source = wording.sources([outcome])[0].text
            text = f"({label}) {outcome.mark.id} passed, but it has failed too. {source}"
            yield Event("regression", text, outcome.mark.id)

    def _probes_that_stand(self, device: str) -> tuple[dict[str, Probe], list[Outcome]]:
        """Each probe as the rules see it after these runs, and the old blocking failures that outlast its pass."""
        probes = _latest_probes(self.track.results(latest_runs(self.runs)), device)
        passed = [probe for probe in probes.values() if not probe.failed]
        outlasting: list[Outcome] = []
        for probe in passed:
            failures = self._standing_failures(probe)
            new_failures = [outcome for outcome in failures if self._is_new(outcome.run)]
            if new_failures:
                probes[probe.id] = wording.probe_of(new_failures[-1], self.track.load)
            elif failures:
                del probes[probe.id]  # a pass that ends nothing is no fix
                outlasting += filter(self._standing.blocks, failures)
        return probes, outlasting

    def _is_new(self, run: Summary) -> bool:
        return any(run is new_run for new_run in self.track.new)

    def _standing_failures(self, probe: Probe) -> list[Outcome]:
        if (probe.id, probe.device) not in self._standing.ever_failed:
            return []
        place = ON_CPU if probe.device == "cpu" else self.track.history.place_of(self.runs[-1])
        return self._standing.failures_of(Slot(place, probe.id, probe.device)).standing

    def _new_failure(self, probe: Probe, before: dict[str, Probe], label: str) -> Event | None:
        """None if it failed before too, or is an advisory failure of a first run."""
        earlier = before.get(probe.id)
        if earlier and earlier.failed:
            return None
        if not (before or probe.blocking):
            return None
        reason = failure(probe)
        if not probe.blocking:
            return Event("failure", f"({label}, advisory) {reason.text}", probe.id, reason.url, advisory=True)
        # A user's file that stops loading fails under an id of its own.
        may_be_renamed = bool(before) and probe.family == "user"
        worked = earlier is not None or may_be_renamed or self._passed_before(probe)
        return Event("regression" if worked else "failure", f"({label}) {reason.text}", probe.id, reason.url)

    def _passed_before(self, probe: Probe) -> bool:
        """Whether a pass is the old runs' last word on it, from any machine's CPU or from this GPU."""
        for run in reversed(self.track.old):
            mark = run.marks.by_probe.get((probe.id, probe.device))
            is_same_hardware = probe.device == "cpu" or run.gpu == self.runs[-1].gpu
            if mark and not mark.unmet and is_same_hardware:
                return not mark.failed
        return False


def _paired(results: list[Result]) -> list[Pair]:
    """Nothing if one of the two is missing."""
    return [Pair(*results)] if len(results) == 2 else []


def _baseline(earlier: list[Result], events: list[Event]) -> Result:
    """The run since which all of these probes may have changed. A later one that left them out would hide commits."""
    unseen = {event.probe for event in events}
    baseline = earlier[-1]
    for result in reversed(earlier):
        ran = unseen.intersection(probe.id for probe in result.probes if probe.status != "skipped")
        if ran:
            baseline = result
            unseen -= ran
    return baseline


def _by_machine(runs: list[Summary]) -> dict[_Machine, list[Summary]]:
    """Groups the runs that probed anything."""
    grouped = defaultdict(list)
    for run in runs:
        if run.marks.by_probe:
            grouped[_Machine(run.gpu or "", run.branch)].append(run)
    return grouped


def _nearest(machine: _Machine, by_machine: dict[_Machine, list[Summary]]) -> list[Summary]:
    """The runs of the same kind of machine, or else of the same GPU under the driver that it last had."""
    if machine in by_machine:
        return by_machine[machine]
    with_same_gpu = (runs for other, runs in by_machine.items() if other.gpu == machine.gpu)
    return max(with_same_gpu, key=lambda runs: runs[-1].started, default=[])


def _latest_probes(results: list[Result], device: str) -> dict[str, Probe]:
    probes = (probe for result in results for probe in result.probes)
    return {probe.id: probe for probe in probes if probe.status != "skipped" and probe.device == device}


def _fix_or_growth(earlier: Probe | None, passed: Probe, label: str) -> Event | None:
    if earlier is None:
        return None
    if earlier.failed:
        return Event("fix", f"({label}) {passed.id} passes again.", passed.id)
    if _has_grown(earlier, passed):
        text = f"the error of {passed.id} grew from {earlier.error:.2g} to {passed.error:.2g}"
        return Event("growth", f"({label}) {text}, against a tolerance of {passed.tolerance:.2g}.", passed.id)
    return None


def _has_grown(before: Probe, after: Probe) -> bool:
    if before.error is None or not (before.tolerance and after.error and after.tolerance):
        return False
    # As shares of the tolerance, since a probe reports whichever of its checks came closest.
    return after.error / after.tolerance >= max(GROWTH * before.error / before.tolerance, NEGLIGIBLE)
