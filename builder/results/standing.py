"""Which outcomes stand: the rules of evidence, numbered as in docs/verdicts.md. No other module has a copy of one.

It is pure: the runs, the probes and the time are all arguments. Rule 10 is about files, so `publish` holds it.

    History   all runs and builds of one cell
    Standing  what they say about one build
    Rulings   what the builds of each scope say about a target, as an `Answer`

A run has a *mark* for each probe and device. A *slot* is a probe at a place, and an *outcome* is a mark in its slot. A
failure is *ended* by a later pass (rules 3 to 5), and until then it *stands*. Against another build it is only a
*doubt*, which that build *answers* by passing the probe (rule 6). *Own* probes are the user's.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from functools import cache, cached_property
from itertools import takewhile
from typing import Literal, NamedTuple

from builder.matrix.cells import CPU, Target
from builder.matrix.own_probes import OwnVersions
from builder.results.models import SCOPES, Record, Scope
from builder.results.places import ON_CPU, UNNAMED_GPU, Place, gpu_place
from builder.results.suite import GPU_PROBE, Suite, is_about_environment, is_fatal, is_own
from builder.results.summaries import Declared, Mark, Summary
from probes.protocol.selection import matches, may_match

CLOCK_SLACK = timedelta(days=1)
OLDEST = datetime.min.replace(tzinfo=timezone.utc)
NEWEST = datetime.max.replace(tzinfo=timezone.utc)
LASTING = ("wrong", "crash")  # an `error` or a `timeout` can be the machine's doing, and these cannot


class Slot(NamedTuple):
    """One probe at one place. A probe about the environment runs on the device `cpu` at a GPU's place too."""

    place: Place
    probe: str
    device: str

    @property
    def key(self) -> tuple[str, str]:
        """What its mark goes by in a run."""
        return self.probe, self.device


class Outcome(NamedTuple):
    """How one run ended in one slot."""

    slot: Slot
    run: Summary
    mark: Mark
    time: datetime  # as the rules order it
    against: "Standing"  # the build that it bears on
    is_doubt: bool = False  # it is another build's failure, which only makes this one risky (rule 6)


@dataclass(frozen=True)
class Build:
    """What a verdict is about (rule 1). A virtual environment has no image, and goes by its inputs."""

    scope: Scope
    name: str | None  # the image's config digest, or the environment's inputs; None if nothing is built
    inputs: frozenset[str] = frozenset()  # one image can come from several
    digests: frozenset[str] = frozenset()


class History:
    """All runs and builds of one cell, oldest first.

    `inputs` are the cell's today, and `published` holds the config digests of its published images.
    """

    def __init__(
        self,
        runs: Sequence[Summary],
        records: Sequence[Record],
        suite: Suite,
        *,
        now: datetime,
        inputs: str | None = None,
        published: Collection[str] = (),
        own_models: Mapping[str, str] | None = None,
    ) -> None:
        self.suite = suite
        self.inputs = inputs
        self.published = published
        self._latest_possible = now + CLOCK_SLACK
        self._own_models = own_models or {}
        self.records = sorted(records, key=self._built)
        self.first_built: dict[str, datetime] = {}
        for record in self.records:
            if record.image:
                self.first_built[record.image] = min(record.built, self.first_built.get(record.image, NEWEST))
        self._misdated = {id(run) for run in runs if self._is_impossible(run)}
        self.runs = sorted(runs, key=self.moment)
        self.standing = cache(self._standing)

    # Dates (rule 9)

    def _is_impossible(self, run: Summary) -> bool:
        if not run.path:
            return False  # known-good.json gives only the day
        if run.started > self._latest_possible:
            return True
        built = self.first_built.get(run.image or "")
        # A record from the future is itself wrong, and bounds nothing.
        if built is None or built > self._latest_possible:
            return False
        return built - run.started > CLOCK_SLACK

    def is_misdated(self, run: Summary) -> bool:
        """Whether it is dated over a day in the future, or over a day before its image was first built."""
        return id(run) in self._misdated

    def time_of(self, run: Summary, *, failed: bool) -> datetime:
        """When the run's failures, or its passes, count as having happened."""
        if self.is_misdated(run):
            return NEWEST if failed else OLDEST
        # known-good.json gives only the day of a pass, so that ends no failure.
        return run.started if run.path or failed else OLDEST

    def moment(self, run: Summary) -> datetime:
        """Where a whole run belongs among the others."""
        if not self.is_misdated(run):
            return run.started
        return self.time_of(run, failed=self.has_failed(run) or run.failed_to_build)

    def has_failed(self, run: Summary) -> bool:
        """Whether a probe that blocks failed in it."""
        return any(self.suite.policy.blocks(mark.id, mark.blocks_by_default, run.id) for mark in run.marks.failed)

    def _built(self, record: Record) -> datetime:
        return OLDEST if record.built > self._latest_possible else record.built

    # Builds (rule 1)

    def is_of_today(self, made: Summary | Record) -> bool:
        """Whether it comes from the inputs that the cell has today."""
        return self.inputs is not None and (made.origin or made.inputs) == self.inputs

    def records_in(self, scope: Scope) -> list[Record]:
        """The builds of today's inputs, oldest first."""
        return [record for record in self.records if record.scope == scope and self.is_of_today(record)]

    def newest_build(self, scope: Scope) -> Build:
        """The last build of today's inputs. A virtual environment is known from its runs too, without a record."""
        records = self.records_in(scope)
        if records:
            return self.build_of(records[-1])
        runs = [run for run in self.runs if run.scope == scope and self.is_of_today(run)]
        probed_inputs = [run.inputs for run in runs if run.inputs and run.marks.by_probe]
        if scope == "wheels" and probed_inputs:
            return Build(scope, probed_inputs[-1], frozenset(probed_inputs[-1:]))
        return Build(scope, None, frozenset(probed_inputs))

    def build_of(self, record: Record) -> Build:
        if record.image is None:
            return Build("wheels", record.inputs, frozenset([record.inputs]))
        return self.image(record.image, record.scope)

    def build_probed_by(self, run: Summary) -> Build:
        inputs = frozenset([run.inputs] if run.inputs else [])
        if run.scope == "wheels":
            return Build("wheels", run.inputs, inputs)
        build = self.image(run.image or run.digest or "", run.scope, digest=run.digest)
        return build if build.inputs else replace(build, inputs=inputs)

    def image(self, name: str, scope: Scope = "image", digest: str | None = None) -> Build:
        """The build whose config digest is `name`, with all the inputs and digests that its records give."""
        records = [record for record in self.records if record.image == name]
        digests = {known for record in records for known in record.names} | {digest or name}
        return Build(scope, name, frozenset(record.inputs for record in records), frozenset(digests))

    def lacks_record(self, run: Summary) -> bool:
        """Whether it probed an image of today's inputs that no record names. Its failures count; its passes wait."""
        probed_an_image = run.scope != "wheels" and bool(run.marks.by_probe)
        return probed_an_image and self.is_of_today(run) and run.image not in self.first_built

    def failed_build(self, scope: Scope) -> Summary | None:
        """The last failure to resolve or build today's inputs, unless they have been built since."""
        failed = [run for run in self.runs if run.failed_to_build and run.scope == scope and self.is_of_today(run)]
        unwaived = [run for run in failed if not self.suite.policy.waives_run(run.id)]
        if not unwaived:
            return None
        last = unwaived[-1]
        is_built_since = any(self._built(record) > self.moment(last) for record in self.records_in(scope))
        return None if is_built_since else last

    def was_built_between(self, scope: Scope, start: datetime, end: datetime) -> bool:
        return any(record.scope == scope and start < self._built(record) <= end for record in self.records)

    def place_of(self, run: Summary) -> Place:
        """The place of the run's GPU."""
        return gpu_place(run.gpu, run.capability, run.driver, self._own_models) if run.gpu else UNNAMED_GPU

    def _standing(self, build: Build) -> "Standing":
        return Standing(self, build)

    def today(self) -> "Rulings":
        """The rulings about the cell, from its newest build in each scope."""
        used = {run.scope for run in self.runs} | {record.scope for record in self.records}
        scopes = [scope for scope in SCOPES if scope in used]
        standings = [self.standing(self.newest_build(scope)) for scope in scopes]
        for scope, standing in zip(scopes, standings, strict=True):
            failed = self.failed_build(scope)
            if failed:
                return Rulings(standings, failed)
            if standing.build.name:
                break  # a venv that does not install says nothing against an image that was built
        return Rulings(standings)

    def about(self, build: Build) -> "Rulings":
        """The rulings about that build alone."""
        return Rulings([self.standing(build)])


class Failures(NamedTuple):
    """The failures of one slot that have not ended, whether they block or not. Each list has the newest last."""

    standing: list[Outcome]
    doubts: list[Outcome]  # other builds' failures that this one has not answered (rule 6)


@dataclass(frozen=True)
class Work:
    """What a run at some places would add."""

    is_needed: bool = True
    done: frozenset[tuple[str, str]] = frozenset()  # the ids and devices that it can leave out


class Standing:
    """What a history says about one build."""

    def __init__(self, history: History, build: Build) -> None:
        self.history = history
        self.build = build
        self._suite = history.suite
        runs = [run for run in history.runs if run.scope == build.scope and run.marks.by_probe]
        self.runs = [run for run in runs if self._ran_on_it(run)]
        # A published image answers only for its own runs (rule 5).
        self._related = self.runs if build.name in history.published else runs
        self._run_ids = {id(run) for run in self.runs}
        self.failures_of = cache(self._find_failures)
        self.missing_at = cache(self._find_missing)

    def _ran_on_it(self, run: Summary) -> bool:
        if self.build.name is None:
            return False
        if self.build.scope == "wheels":
            return run.inputs == self.build.name
        return run.image == self.build.name if run.image else run.digest in self.build.digests

    def _is_of_this_build(self, run: Summary) -> bool:
        return id(run) in self._run_ids

    # The probes, as they are today

    @cached_property
    def probes(self) -> dict[str, Declared]:
        """By id: the built-in probes, those of the extensions and packages, and the user's."""
        probes = dict(self._suite.built_in)
        if self._has_todays_extensions():
            for extension in self._suite.extensions:
                probe_id = f"extensions/import[{extension}]"
                probes[probe_id] = Declared(probe_id, ("cpu",))
        probes |= {probe.id: probe for probe in self._suite.packages}
        for source, version in self._suite.own.by_source.items():
            probes |= {probe.id: probe for probe in self._declared_by(source, version)}
        return probes

    def _has_todays_extensions(self) -> bool:
        """Those of an image that was published from other inputs are not known."""
        if self.build.name not in self.history.published:
            return True
        return any(record.inputs in self.build.inputs for record in self.history.records_in(self.build.scope))

    def _declared_by(self, source: str, version: str) -> Sequence[Declared]:
        """The probes of one of the user's commands or files. A file's are known only from runs that loaded it."""
        is_file = source.startswith("./")
        if not is_file:
            return [Declared(f"user/{source}")]
        listings = [run.own[source] for run in self.runs if run.own and source in run.own]
        listings = [listing for listing in listings if listing.version == version]
        complete = [listing for listing in listings if listing.complete]
        probes = [probe for listing in complete or listings for probe in listing.probes]
        # Until a file has loaded, nobody knows its probes. It then stands for them itself, and never passes.
        if not complete:
            probes.append(Declared(self._name_of_file(source), ()))
        return probes

    def _name_of_file(self, source: str) -> str:
        name = source.removeprefix("./")
        return f"user/{name}[file]" if name in self._suite.own.by_source else f"user/{name}"

    def slots_at(self, place: Place) -> Iterator[Slot]:
        """What a run there has to fill. A GPU's place needs the probes about the environment too."""
        for probe in self.probes.values():
            needs_cpu_slot = "cpu" in probe.devices and (place == ON_CPU or is_about_environment(probe.id))
            if needs_cpu_slot or _is_unloaded_file(probe):
                yield Slot(place, probe.id, "cpu")
            if place != ON_CPU and "cuda" in probe.devices:
                yield Slot(place, probe.id, "cuda")

    def is_required(self, probe_id: str) -> bool:
        """Whether `good` needs a pass of it."""
        return self._suite.policy.blocks(probe_id, self.probes[probe_id].blocking)

    def blocks(self, failure: Outcome) -> bool:
        """Whether its probe blocks today, and no waiver covers that run."""
        return self._suite.policy.blocks(failure.mark.id, self._by_default(failure.mark), failure.run.id)

    def _by_default(self, mark: Mark) -> bool:
        today = self.probes.get(mark.id)
        return today.blocking if today else mark.blocks_by_default

    # Single outcomes

    def _outcomes(self, slot: Slot, runs: Iterable[Summary]) -> Iterator[Outcome]:
        key = slot.key
        for run in runs:
            mark = run.marks.by_probe.get(key)
            if mark is None and _has_dropped(run, slot):
                mark = Mark(slot.probe, "skipped", slot.device)
            if mark and self._was_at(slot, run):
                yield Outcome(slot, run, mark, self.history.time_of(run, failed=mark.failed), self)

    def _was_at(self, slot: Slot, run: Summary) -> bool:
        had_a_gpu = run.gpu is not None or slot.device == "cuda"
        return slot.place == ON_CPU or (had_a_gpu and self.history.place_of(run) == slot.place)

    def is_current(self, run: Summary, mark: Mark) -> bool:
        """Whether it is an outcome of the probe as it is today (rule 8)."""
        if is_own(mark.id):
            source = run.source_of(mark.id)
            return source is not None and self._suite.own.is_current(source, run.version_of(mark.id), run.edition)
        return mark.edition >= self._suite.editions.get(mark.id, 1)

    def current_pass(self, slot: Slot) -> Outcome | None:
        """This build's newest pass of the probe as it is today."""
        for outcome in self._outcomes(slot, reversed(self.runs)):
            if _is_pass(outcome) and self.is_current(outcome.run, outcome.mark):
                return outcome
        return None

    def is_unchanged(self, failure: Outcome) -> bool:
        """Whether the probe is today what it was when it failed."""
        if is_own(failure.mark.id):
            return failure.run.version_of(failure.mark.id) in self._suite.own
        return self.is_current(failure.run, failure.mark)

    # Failures (rules 3 to 6)

    def _find_failures(self, slot: Slot) -> Failures:
        outcomes = sorted(self._outcomes(slot, self._related), key=_by_time)
        passes_by_build: dict[str | None, list[Outcome]] = {}
        passes_by_inputs: dict[str | None, list[Outcome]] = {}
        for outcome in filter(_is_pass, outcomes):
            passes_by_build.setdefault(self._build_name(outcome.run), []).append(outcome)
            passes_by_inputs.setdefault(outcome.run.inputs, []).append(outcome)
        passes_here = passes_by_build.get(self.build.name, []) if self.runs else []

        standing = []
        doubts = []
        for failure in outcomes:
            if not failure.mark.failed:
                continue
            run = failure.run
            is_of_this_build = self._is_of_this_build(run) or self.history.lacks_record(run)
            is_lasting = failure.mark.status in LASTING

            # A pass of the build that failed can end it (rule 4), and if it is lasting one of the same inputs (rule 5).
            pass_lists = [passes_by_build.get(self._build_name(run), [])]
            if is_of_this_build:
                pass_lists.append(passes_here)
            if is_lasting and run.inputs:
                pass_lists.append(passes_by_inputs.get(run.inputs, []))
            if any(self._is_ended(failure, passes) for passes in pass_lists):
                continue

            if is_of_this_build or (is_lasting and run.inputs in self.build.inputs):
                standing.append(failure)
            elif self._still_exists(run, failure.mark) and not _is_answered(failure, passes_here):
                doubts.append(failure._replace(is_doubt=True))
        return Failures(standing, doubts)

    def stands(self, run: Summary, mark: Mark) -> bool:
        """Whether that failure of that run stands against this build."""
        place = ON_CPU if mark.device == "cpu" else self.history.place_of(run)
        return any(failure.run is run for failure in self.failures_of(Slot(place, mark.id, mark.device)).standing)

    def _build_name(self, run: Summary) -> str | None:
        if self._is_of_this_build(run):
            return self.build.name
        return run.image or run.digest or run.inputs

    def _is_ended(self, failure: Outcome, passes: Sequence[Outcome]) -> bool:
        """Whether one of `passes`, which has the newest last, ends the failure. A tie goes to the failure."""
        if not passes:
            return False
        later_passes = takewhile(lambda outcome: outcome.time > failure.time, reversed(passes))
        if failure.mark.status not in LASTING:
            return next(later_passes, None) is not None

        # A lasting failure needs the pass of a changed probe, and stands again if the change is undone (rule 5).
        is_unchanged = self.is_unchanged(failure)
        if not is_own(failure.mark.id):
            return not is_unchanged and any(later.mark.edition > failure.mark.edition for later in later_passes)
        for later in later_passes:
            if _gained_something(failure, later.run.unset, later.run.mounts):
                return True
            if not is_unchanged and _has_changed(failure, later):
                return True
        return False

    def _still_exists(self, run: Summary, mark: Mark) -> bool:
        """Whether the probe is one of today's, or may be one of a file that has yet to load."""
        if mark.id in self.probes:
            return True
        if not is_own(mark.id):
            return False
        unloaded = {probe.id for probe in self.probes.values() if _is_unloaded_file(probe)}
        source = run.source_of(mark.id)
        return self._name_of_file(source) in unloaded if source else bool(unloaded)

    def answers(self, failure: Outcome, places: Iterable[Place]) -> bool:
        """Whether this build has passed, at one of `places`, the probe that failed in another."""
        slots = (failure.slot._replace(place=place) for place in places)
        outcomes = (outcome for slot in slots for outcome in self._outcomes(slot, self.runs))
        return _is_answered(failure, list(filter(_is_pass, outcomes)))

    @cached_property
    def ever_failed(self) -> set[tuple[str, str]]:
        """The ids and devices of the probes that have failed in any run that bears on this build."""
        distinct = {id(run.marks): run.marks for run in self._related}
        return {(mark.id, mark.device) for marks in distinct.values() for mark in marks.failed}

    @cached_property
    def _failed_slots(self) -> list[Slot]:
        """Where a probe failed that blocks unless it is waived."""
        policy = self._suite.policy
        wanted_by_marks: dict[int, list[Mark]] = {}  # most runs share their marks
        slots: dict[Slot, None] = {}  # an ordered set
        for run in self._related:
            wanted = wanted_by_marks.get(id(run.marks))
            if wanted is None:
                wanted = [mark for mark in run.marks.failed if policy.wants(mark.id, self._by_default(mark))]
                wanted_by_marks[id(run.marks)] = wanted
            for mark in wanted:
                if mark.device == "cpu":
                    slots[Slot(ON_CPU, mark.id, mark.device)] = None
                if mark.device != "cpu" or (run.gpu and is_about_environment(mark.id)):
                    slots[Slot(self.history.place_of(run), mark.id, mark.device)] = None
        return list(slots)

    def _failures_at(self, places: Collection[Place]) -> Failures:
        combined = Failures([], [])
        for slot in self._failed_slots:
            if slot.place in places:
                failures = self.failures_of(slot)
                combined.standing.extend(each for each in failures.standing if not self._is_outgrown(each, places))
                combined.doubts.extend(failures.doubts)
        return combined

    def _is_outgrown(self, failure: Outcome, places: Collection[Place]) -> bool:
        """Whether the GPU did not start, and does so at one of `places` with a later driver (rule 4)."""
        if failure.mark.id != GPU_PROBE or failure.mark.status != "error":
            return False
        later = (place for place in places if place.is_upgrade_of(failure.slot.place))
        return any(self.current_pass(failure.slot._replace(place=place)) for place in later)

    def blocking_failures(self, places: Collection[Place]) -> list[Outcome]:
        """What makes the build `bad` there (rule 3)."""
        return [failure for failure in self._failures_at(places).standing if self.blocks(failure)]

    def waived_failures(self, places: Collection[Place]) -> list[Outcome]:
        """What would make it `bad` there without a waiver."""
        return [failure for failure in self._failures_at(places).standing if not self.blocks(failure)]

    def doubts(self, places: Collection[Place]) -> list[Outcome]:
        """What makes it `risky` there (rule 6)."""
        return [failure for failure in self._failures_at(places).doubts if self.blocks(failure)]

    # Passes (rules 2 and 7)

    @cached_property
    def gpu_places(self) -> list[Place]:
        return sorted({self.history.place_of(run) for run in self._related if run.gpu})

    def _find_missing(self, place: Place) -> list[str]:
        """The blocking probes that have not passed there."""
        required = (slot for slot in self.slots_at(place) if self.is_required(slot.probe))
        missing = list(dict.fromkeys(slot.probe for slot in required if not self.current_pass(slot)))
        return missing + self._idle_requirements()

    def _idle_requirements(self) -> list[str]:
        """The globs of `require` that match no probe, since a misspelt one must not turn a gate off."""
        # That shows only once the user's files have loaded.
        if any(map(_is_unloaded_file, self.probes.values())):
            return []
        idle = (glob for glob in self._suite.must_match if not any(matches(glob, name) for name in self.probes))
        return [f"{glob} (in `require`, but it matches no probe)" for glob in idle]

    def has_passed_at(self, place: Place) -> bool:
        """Whether every blocking probe has a current pass there. Failures are not looked at."""
        return self.has_run_at(place) and not self.missing_at(place)

    def has_run_at(self, place: Place) -> bool:
        """Whether a blocking probe really passed on that device. Skips and waivers alone earn nothing."""
        return self._holds_a_real_pass(self.runs, place)

    def has_worked_at(self, place: Place) -> bool:
        """Whether that happened in a whole run."""
        return self._holds_a_real_pass([run for run in self.runs if run.is_whole], place)

    def _holds_a_real_pass(self, runs: Sequence[Summary], place: Place) -> bool:
        if not runs:
            return False
        device = "cpu" if place == ON_CPU else "cuda"
        slots = (slot for slot in self.slots_at(place) if slot.device == device and self.is_required(slot.probe))
        return any(outcome.mark.status == "pass" for slot in slots for outcome in self._outcomes(slot, runs))

    def others_ran_at(self, places: Collection[Place]) -> bool:
        """Whether another image of the cell was probed at one of the places."""
        if not places:
            return False
        others = (run for run in self._related if run.image and not self._is_of_this_build(run))
        return any(ON_CPU in places or self.history.place_of(run) in places for run in others)

    def settles(self, glob: str, place: Place) -> bool | None:
        """Whether the probes of a known fault have passed there. None if that is open.

        No skip settles a fault, and no pass that left out cases: the fault may lie in one of those.
        """
        if not self.runs:
            return None
        slots = [slot for slot in self.slots_at(place) if matches(glob, slot.probe)]
        if any(self.failures_of(slot).standing for slot in slots if slot.key in self.ever_failed):
            return False
        if not all(map(self.current_pass, slots)):
            return None
        passes_by_slot = [self._real_passes(slot) for slot in slots]
        ran = [passes for passes in passes_by_slot if passes]
        if ran and all(any(not mark.partial for mark in passes) for passes in ran):
            return True
        return None

    def _real_passes(self, slot: Slot) -> list[Mark]:
        """This build's passes of the probe as it is today, without its skips."""
        passes = (outcome for outcome in self._outcomes(slot, self.runs) if outcome.mark.status == "pass")
        return [outcome.mark for outcome in passes if self.is_current(outcome.run, outcome.mark)]

    # What a run would add

    def work_at(self, places: Collection[Place], only: Sequence[str] = ()) -> Work:
        """What a run on one machine would add. Its places are the CPU and at most one GPU's."""
        slots = [slot for place in places for slot in self.slots_at(place)]
        lacking = [slot for slot in slots if self._lacks_evidence(slot)]
        done = frozenset(slot.key for slot in slots) - {slot.key for slot in lacking}
        if only:
            return Work(any(self._is_selected(slot.probe, only) for slot in lacking), done)
        has_untried = any(not self._was_tried(slot) for slot in lacking)
        # Only a whole run can show that one of the user's probes is gone.
        failed_probes = {failure.mark.id for failure in self.blocking_failures(places)}
        has_vanished = any(is_own(probe_id) and probe_id not in self.probes for probe_id in failed_probes)
        return Work(has_untried or has_vanished, done)

    def _is_selected(self, probe_id: str, only: Sequence[str]) -> bool:
        if _is_unloaded_file(self.probes[probe_id]):
            return any(may_match(glob, "user") for glob in only)
        return any(matches(glob, probe_id) for glob in only)

    def _lacks_evidence(self, slot: Slot) -> bool:
        """Whether running the probe there could tell anything new."""
        if slot.key not in self.ever_failed:
            return self.current_pass(slot) is None
        # A failure that only known-good.json tells of is no run of this probe.
        stored = [outcome for outcome in self._outcomes(slot, self.runs) if outcome.run.path]
        ran = [outcome for outcome in stored if outcome.mark.failed or _is_pass(outcome)]
        current = [outcome for outcome in ran if self.is_current(outcome.run, outcome.mark)]
        if not current:
            return True
        if not self.is_required(slot.probe):
            return False
        standing = list(filter(self.blocks, self.failures_of(slot).standing))
        if any(map(self._outlasts_a_retry, standing)):
            # No retry ends it. But when the probe was changed and changed back, the last word should be today's.
            return max(ran, key=_by_time) not in current
        return bool(standing) or not any(map(_is_pass, current))

    def _outlasts_a_retry(self, failure: Outcome) -> bool:
        has_gained = _gained_something(failure, self._suite.unset, self._suite.mounts)
        is_unchanged = self.is_unchanged(failure) and not has_gained
        return failure.mark.status in LASTING and is_unchanged

    def _was_tried(self, slot: Slot) -> bool:
        """Whether it does not block, and a run that got to its end could not run it. That is not worth another."""
        if self.is_required(slot.probe):
            return False
        tries = (outcome for outcome in self._outcomes(slot, self.runs) if outcome.run.outcome == "probed")
        return any(self.is_current(outcome.run, outcome.mark) for outcome in tries)


def _is_unloaded_file(probe: Declared) -> bool:
    """Whether it only stands for a file of the user's whose probes are not known yet."""
    return not probe.devices


def _by_time(outcome: Outcome) -> tuple[datetime, bool, str]:
    return outcome.time, outcome.mark.failed, outcome.run.id


def _is_pass(outcome: Outcome) -> bool:
    """Whether it passed, or did not apply (rule 7)."""
    mark = outcome.mark
    if outcome.run.edition == 1:
        # Such a result cannot say why it skipped a probe, or which of the user's files it ran.
        return mark.status == "pass" and not is_own(mark.id)
    return mark.status == "pass" or (mark.status == "skipped" and not mark.unmet)


def _has_dropped(run: Summary, slot: Slot) -> bool:
    """Whether this whole run no longer had that probe of the user's, which counts as a pass of it."""
    if not (is_own(slot.probe) and run.is_whole and run.own is not None):
        return False
    if not all(source.complete for source in run.own.values()):
        return False
    declared = (probe for source in run.own.values() for probe in source.probes if probe.id == slot.probe)
    return not any(slot.device in probe.devices for probe in declared)


def _own_versions(run: Summary) -> OwnVersions:
    return OwnVersions({name: source.version for name, source in (run.own or {}).items()}, run.own_code)


def _has_changed(failure: Outcome, later: Outcome) -> bool:
    """Whether the later outcome of an own probe is of another version of it."""
    return failure.run.version_of(failure.mark.id) not in _own_versions(later.run)


def _gained_something(failure: Outcome, unset: Collection[str], mounts: Collection[str]) -> bool:
    """Whether an own probe failed without a variable or a mount that it has now. That makes it another probe."""
    if not is_own(failure.mark.id):
        return False
    has_new_variable = not set(failure.run.unset) <= set(unset)
    return has_new_variable or not set(mounts) <= set(failure.run.mounts)


def _is_answered(failure: Outcome, passes: Iterable[Outcome]) -> bool:
    """Whether another build's failure gives way: to a pass of the same probe, or of a later version of it."""
    if is_own(failure.mark.id):
        return any(passed.time > failure.time or not _has_changed(failure, passed) for passed in passes)
    return any(passed.mark.edition >= failure.mark.edition for passed in passes)


@dataclass(frozen=True)
class Answer:
    """What the runs say about one target. Where they give no verdict, inspection and prediction do."""

    verdict: Literal["good", "bad"] | None = None
    standing: Standing | None = None  # of the build that it is about
    failed_build: Summary | None = None
    failures: Sequence[Outcome] = ()  # what makes it bad
    doubts: Sequence[Outcome] = ()  # what makes it risky, unless it is good
    waived: Sequence[Outcome] = ()
    missing: Sequence[str] = ()  # the probes that it waits for, if some have run there
    has_worked: bool = False  # a whole run got through there, which overrules any prediction
    is_rebuilt: bool = False  # nothing has run there in this build, but it has in an earlier one
    passed_at: Sequence[Place] = ()


class Rulings:
    """Answers for any target, from one build in each scope, the strongest first."""

    def __init__(self, standings: Sequence[Standing] = (), failed_build: Summary | None = None) -> None:
        self.standings = standings
        self.failed_build = failed_build
        self.gpu_places = sorted({place for standing in standings for place in standing.gpu_places})
        self._answers: dict[tuple[Place, ...], Answer] = {}
        self._settled: dict[tuple[object, ...], bool] = {}

    def places_of(self, target: Target) -> tuple[Place, ...]:
        """The places that belong to the target, of those where something has run."""
        if target.gpu is None:
            return (ON_CPU,)
        alike = (place for place in self.gpu_places if place.capability == target.gpu.capability)
        return tuple(place for place in alike if place.belongs_to(target))

    def answer(self, target: Target) -> Answer:
        """Targets with the same places get the same object."""
        places = self.places_of(target)
        if places not in self._answers:
            answer = self._answer_at(places)
            self._answers[places] = self._with_cpu(answer) if target.gpu else answer
        return self._answers[places]

    def _answer_at(self, places: Sequence[Place]) -> Answer:
        if self.failed_build:
            return Answer("bad", failed_build=self.failed_build)
        failures: list[Outcome] = []
        doubts: list[Outcome] = []
        blamed = None
        for index, standing in enumerate(self.standings):
            failures_here = standing.blocking_failures(places)
            passed_at = [place for place in places if standing.has_passed_at(place)]
            if passed_at and not (failures_here or failures or doubts):
                return Answer("good", standing, waived=standing.waived_failures(places), passed_at=passed_at)
            # What a stronger scope has passed, a weaker one cannot hold against it.
            failures += _unanswered(failures_here, self.standings[:index], places)
            doubts += _unanswered(standing.doubts(places), self.standings[: index + 1], places)
            if failures and blamed is None:
                blamed = standing
        if failures:
            return Answer("bad", blamed, failures=failures)
        return replace(self._waiting_at(places), doubts=doubts)

    def _waiting_at(self, places: Sequence[Place]) -> Answer:
        """No verdict, but how far the strongest scope has come there."""
        for standing in self.standings:
            begun = [place for place in places if standing.has_run_at(place)]
            if begun:
                has_worked = any(map(standing.has_worked_at, begun))
                missing = min(map(standing.missing_at, begun), key=len)
                return Answer(None, standing, missing=missing, has_worked=has_worked)
        built = next((standing for standing in self.standings if standing.build.name), None)
        return Answer(None, built, is_rebuilt=built is not None and built.others_ran_at(places))

    def _with_cpu(self, answer: Answer) -> Answer:
        """A GPU's answer with the CPU's failures added (rule 11)."""
        on_cpu = self.answer(CPU)
        known = {(id(failure.run), failure.mark.id) for failure in (*answer.failures, *answer.doubts)}
        failures = [failure for failure in on_cpu.failures if (id(failure.run), failure.mark.id) not in known]
        fatal = [failure for failure in failures if is_fatal(failure.mark.id)]
        others = [failure for failure in failures if not is_fatal(failure.mark.id)]
        doubts = [*answer.doubts, *others, *on_cpu.doubts]
        if fatal:
            blamed = answer.standing if answer.failures else on_cpu.standing
            return Answer("bad", blamed, failures=[*fatal, *answer.failures], doubts=doubts)
        if answer.verdict == "good" and any(is_about_environment(failure.mark.id) for failure in others):
            return Answer(None, answer.standing, doubts=doubts, has_worked=True)
        return replace(answer, doubts=doubts)

    def settles(self, globs: Sequence[str], target: Target, *, on_any_device: bool) -> bool:
        """Whether a known fault's probes have passed on the target, in the strongest scope that can tell."""
        if not (globs and self.standings):
            return False
        places = self.places_of(target)
        key = (*globs, places, on_any_device)
        if key not in self._settled:
            self._settled[key] = all(self._settles(glob, places, on_any_device=on_any_device) for glob in globs)
        return self._settled[key]

    def _settles(self, glob: str, places: Sequence[Place], *, on_any_device: bool) -> bool:
        as_probe_id = glob if "/" in glob else f"{glob}/"
        if on_any_device and is_about_environment(as_probe_id):
            places = [*places, ON_CPU]
        for standing in self.standings:
            answers = {standing.settles(glob, place) for place in places} - {None}
            if answers:
                return False not in answers
        return False


def _unanswered(failures: Iterable[Outcome], by: Sequence[Standing], places: Sequence[Place]) -> list[Outcome]:
    """The failures whose probes none of those builds has passed at `places`."""
    return [failure for failure in failures if not any(standing.answers(failure, places) for standing in by)]
