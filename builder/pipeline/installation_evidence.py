"""What `run` and `probe` ask the rules about an image: what is left to run, and which failures stand."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace

from builder.matrix import own_probes
from builder.matrix.cells import Target
from builder.matrix.project import Project
from builder.pipeline.installation import Installation
from builder.pipeline.runner import ProbesFailed
from builder.results import known_good, probe_text, reasons, wording
from builder.results.blocking import Load, loader
from builder.results.models import Probe, Result, now
from builder.results.places import ON_CPU, Place, gpu_place
from builder.results.standing import History, Rulings, Standing
from builder.results.store import Store
from builder.results.suite import Suite
from builder.results.summaries import Summary
from builder.results.tracebacks import Tracebacks
from builder.runtimes.gpus import Device
from builder.util.text import counted, listed, printable
from probes.protocol import messages
from probes.protocol.selection import matches

SHOWN_FAILURES = 10
NAMED_PROBES = 4  # of those that fail with one message


def places_of(project: Project, installation: Installation, gpus: Sequence[Device]) -> list[Place]:
    """Where a run with these GPUs would probe. A CPU build leaves them alone."""
    if not gpus or (installation.cell and installation.cell.cuda == "cpu"):
        return [ON_CPU]
    return [ON_CPU, gpu_place(gpus[0].name, gpus[0].capability, gpus[0].driver, project.matrix.gpus)]


@dataclass(frozen=True)
class InstallationEvidence:
    installation: Installation
    standing: Standing
    load: Load

    @classmethod
    def read(cls, project: Project, store: Store, installation: Installation) -> "InstallationEvidence":
        record, cell = installation.record, installation.cell
        name = record.cell if record else None
        runs = [run for run in store.summaries() if run.cell == name or (run.image and run.image == installation.image)]
        entries = [entry for entry in known_good.read(project.root).images if entry.cell == name]
        # Only their failures: a second look at a published image is meant to run.
        published_failures = [run for run in known_good.runs_in(entries, {run.id for run in runs}) if run.marks.failed]
        pins = installation.lock.wheels if installation.lock else None
        suite = Suite.of(cell, own_probes.versions(project.file, cell), now().date(), project.matrix.cells, pins=pins)
        mounts = tuple(entry.key for entry in project.site.mounts)
        history = History(
            runs + published_failures,
            [build for build in store.records() if build.cell == name],
            replace(suite, extensions=installation.extension_names, unset=installation.unset_variables, mounts=mounts),
            now=now(),
            inputs=(record.origin or record.inputs) if record else None,
            published={entry.image for entry in entries},
            own_models=project.matrix.gpus,
        )
        if record:
            build = history.build_of(record)
        else:
            image = installation.image or installation.digest or installation.handle
            build = history.image(image, digest=installation.digest)
        return cls(installation, history.standing(build), loader(cell, store.load))

    def last_result(self, place: Place, only: Sequence[str]) -> Result | None:
        """The newest run there, of those that ran what is asked for. On the CPU, one without a GPU comes first."""
        runs = [run for run in self.standing.runs if run.path and _ran_any(run, only)]
        if place == ON_CPU:
            runs = [run for run in runs if not run.gpu] or runs
        else:
            runs = [run for run in runs if self.standing.history.place_of(run) == place]
        return self.load(runs[-1]) if runs else None

    def places_probed(self, result: Result) -> list[Place]:
        runs = [run for run in self.standing.runs if run.id == result.id]
        on_gpu = [run for run in runs if any(device == "cuda" for _, device in run.marks.by_probe)]
        return [ON_CPU, *map(self.standing.history.place_of, on_gpu[:1])]

    def failure(self, places: Sequence[Place], target: Target | None, tracebacks: Tracebacks) -> ProbesFailed | None:
        """The failures that stand at `places` and on `target`. Without a target, on any of the cell's."""
        cell = self.installation.cell
        targets = list(cell.targets) if cell else []
        if target:
            targets = [target]
        rulings = Rulings([self.standing])
        # Each by itself: a later driver's pass excuses a failure only for a target that has both places.
        asked = dict.fromkeys([tuple(places), *map(rulings.places_of, targets)])
        standing = (failure for group in asked for failure in self.standing.blocking_failures(group))
        failures = list({(failure.slot, failure.run.id): failure for failure in standing}.values())
        if not failures:
            return None
        probes = [wording.probe_of(outcome, self.load) for outcome in wording.newest_of_each(failures)]
        return _probes_failed(cell.name if cell else None, probes, wording.sources(failures), tracebacks)

    def waiting(self, places: Sequence[Place]) -> list[str]:
        """A line for each place where blocking probes have yet to pass."""
        missing = {place: self.standing.missing_at(place) for place in places}
        return [
            printable(f"yet to pass on {place}: {listed(probes, wording.NAMED_PROBES)}")
            for place, probes in missing.items()
            if probes
        ]


def _ran_any(run: Summary, globs: Sequence[str]) -> bool:
    return not globs or any(matches(glob, name) for glob in globs for name, _ in run.marks.by_probe)


def unchanged_note(result: Result | None) -> str:
    since = f" since run {reasons.short(result.id)} of {result.started:%Y-%m-%d %H:%M} UTC" if result else ""
    return f"unchanged{since}; --force probes it again"


def passed_note(result: Result, hardware: str = "") -> str:
    reused = f"; {result.reused} had run before" if result.reused else ""
    return probe_text.counts(result.probes, hardware=hardware) + reused


def _probes_failed(
    cell: str | None, probes: Sequence[Probe], sources: Sequence[reasons.Reason], tracebacks: Tracebacks | None = None
) -> ProbesFailed:
    """Each error once, and then the runs that found the failures, with what would end them."""
    by_cause: dict[str, dict[tuple[str, str], Probe]] = {}
    for probe in probes:
        by_cause.setdefault(messages.cause(probe.id, probe.message), {})[probe.id, probe.device] = probe
    groups = [list(alike.values()) for alike in by_cause.values()]

    tracebacks = tracebacks or Tracebacks()
    paragraphs, told = [], list(sources[:SHOWN_FAILURES])
    for alike in groups[:SHOWN_FAILURES]:
        message = tracebacks.added_to(messages.merged([probe.message for probe in alike]), alike)
        paragraphs.append(probe_text.with_message(_heading(alike), message))
        told += map(reasons.failure, alike)
    paragraphs += [printable(source.text) for source in sources[:SHOWN_FAILURES]]
    details = textwrap.indent("\n".join(paragraphs), "  ")
    return ProbesFailed(f"{counted(sum(map(len, groups)), 'blocking probe')} failed:\n{details}", cell, told)


def _heading(probes: Sequence[Probe]) -> str:
    """Which probes failed, how and on which device."""
    ids_by_ending: dict[str, list[str]] = {}
    for probe in probes:
        ids_by_ending.setdefault(f"{reasons.FAILED_AS[probe.status]} on {probe.device}", []).append(probe.id)
    return "; ".join(f"{listed(ids, NAMED_PROBES)} {ending}" for ending, ids in ids_by_ending.items())
