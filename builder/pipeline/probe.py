"""Probes what lacks evidence, and says which failures stand."""

from collections.abc import Sequence
from dataclasses import dataclass

from builder.errors import Failure, Outage
from builder.matrix.cells import Cell, Target
from builder.matrix.probe_ids import check_selection
from builder.matrix.project import Project
from builder.pipeline.installation import Installation
from builder.pipeline.installation_evidence import InstallationEvidence, passed_note, places_of, unchanged_note
from builder.pipeline.record import Recorder
from builder.pipeline.run_suite import run_suite
from builder.pipeline.runner import CellRunner
from builder.results.models import Result
from builder.results.standing import Work
from builder.runtimes.base import Runtime
from builder.runtimes.gpus import Device, device_groups, devices
from builder.util.progress import Task


@dataclass(frozen=True)
class ProbeOptions:
    only: list[str]
    target: Target | None
    force: bool

    @classmethod
    def checked(
        cls, project: Project, cells: Sequence[Cell], only: Sequence[str], target: str | None, *, force: bool
    ) -> "ProbeOptions":
        for glob in only:
            # Without a matrix there is only an image, which may name extensions in its label.
            if cells or not glob.startswith("extensions"):
                check_selection("--only", glob, cells or [None])
        return cls(list(only), project.matrix.target(target) if target else None, force)


def probe_all(
    installations: Sequence[Installation],
    runtime: Runtime,
    options: ProbeOptions,
    recorder: Recorder,
    runner: CellRunner,
) -> None:
    """Probes one installation at a time: several would compete for the GPU, and a busy one looks like a timeout."""

    def probe_installation(installation: Installation, task: Task) -> None:
        cpu_only = options.target is not None and options.target.gpu is None
        for gpus in device_groups([] if cpu_only else devices(), options.target):
            _probe_with(gpus, installation, runtime, options, recorder, runner, task)

    def probe_cell(cell: Cell, task: Task) -> None:
        for installation in by_cell[cell.name]:
            try:
                probe_installation(installation, task)
            except Outage as outage:
                recorder.add_failure(cell, outage, runtime, role=installation.role)
                raise

    by_cell: dict[str, list[Installation]] = {}
    for installation in installations:
        if installation.cell and not installation.is_named_image:
            by_cell.setdefault(installation.cell.name, []).append(installation)
        else:
            with runner.board.shown():
                probe_installation(installation, runner.task("image"))
                runner.task("image").rest()
    runner.each([cell for cell in runtime.project.matrix.cells if cell.name in by_cell], probe_cell)


def _probe_with(
    gpus: list[Device],
    installation: Installation,
    runtime: Runtime,
    options: ProbeOptions,
    recorder: Recorder,
    runner: CellRunner,
    task: Task,
) -> None:
    """Probes on these GPUs, which are of one model, and on the CPU."""
    project, store = runtime.project, recorder.store
    globs = installation.globs_for(options.only)
    places = places_of(project, installation, gpus)
    evidence = InstallationEvidence.read(project, store, installation)
    work = Work() if options.force else evidence.standing.work_at(places, globs)
    if work.is_needed:
        store.check_writable()
        result = run_suite(runtime, installation, gpus, options.only, task, done=work.done)
        recorder.add(result, task)
        conclude(InstallationEvidence.read(project, store, installation), result, options.target, runner, task)
        return
    earlier = evidence.last_result(places[-1], globs)
    conclude_unchanged(earlier, evidence.failure(places, options.target, runner.tracebacks), recorder, runner, task)


def conclude_unchanged(
    earlier: Result | None, failure: Failure | None, recorder: Recorder, runner: CellRunner, task: Task
) -> None:
    """Lets an earlier result stand in for a run that is not needed, and fails while a failure stands."""
    task.note(unchanged_note(earlier))
    if earlier:
        recorder.results.append(earlier)
    if failure:
        runner.fail(task, failure)


def conclude(
    evidence: InstallationEvidence,
    result: Result,
    target: Target | None,
    runner: CellRunner,
    task: Task,
    *,
    hardware: str = "",
    footnote: str = "",
) -> None:
    """Says how a run went, and fails while a failure stands, be it from this run or an earlier one."""
    places = evidence.places_probed(result)
    if result.outcome == "outage":
        runner.fail(task, Outage(f"{result.message}{footnote}"))
    elif not any(probe.blocking and probe.failed for probe in result.probes):
        task.note(passed_note(result, hardware))
    failure = evidence.failure(places, target, runner.tracebacks)
    if failure:
        runner.fail(task, failure.followed_by(footnote))
    elif result.outcome == "probed" and not result.selection:
        for line in evidence.waiting(places):
            task.note(line)
