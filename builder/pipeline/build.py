"""Builds cells, locking and rendering them first where that is needed, and records each build."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from builder.errors import BadInput, CellFailed, Outage, TokenExpired
from builder.matrix.cells import Cell
from builder.matrix.project import Project
from builder.pipeline import disk_budget, system_packages
from builder.pipeline.convert import converted, staging_advice
from builder.pipeline.known_causes import explained
from builder.pipeline.lock.update import check_locked, lock_cell
from builder.pipeline.nvcc_check import check_toolkit
from builder.pipeline.record import Recorder
from builder.pipeline.runner import CellRunner
from builder.recipe.identity import Identity, identity
from builder.recipe.lock import Lock
from builder.results.models import Record, now
from builder.results.store import Store
from builder.runtimes import created
from builder.runtimes.base import Builder, Built, Converter, Engine, Runtime
from builder.runtimes.choose import EngineFinder
from builder.util import temporary
from builder.util.progress import Task

if TYPE_CHECKING:
    from builder.pipeline.push import Destination


class Shared:
    """What the cells of one command have in common, since they may be built at once."""

    def __init__(self, project: Project, store: Store) -> None:
        self.store = store
        self.budget = disk_budget.Budget()
        self.engines = EngineFinder(project)  # for a runtime that cannot build by itself


def runnable(cells: Sequence[Cell], runtime: Runtime, runner: CellRunner) -> list[Cell]:
    """The cells that this machine can run. Each of the others fails, naming what can."""
    able = [cell.name for cell in runtime.project.matrix.cells if not runtime.why_not(cell)]
    if able:
        alternative = f"These cells can run here: {', '.join(able)}."
    elif runtime.platform.startswith("linux/"):
        alternative = f"A block with `platform: {runtime.platform}` and a torch version can run here."
    else:
        alternative = "`plan`, `lock`, `render` and `report` work here."
    for cell in cells:
        reason = runtime.why_not(cell)
        if reason:
            outage = Outage(f"{reason} Run it on a {cell.platform} machine with an engine. {alternative}")
            runner.fail(runner.task(cell.name), outage)
    return [cell for cell in cells if cell.name in able]


def build_cells(
    cells: Sequence[Cell],
    runtime: Runtime,
    recorder: Recorder,
    runner: CellRunner,
    *,
    locked: bool,
    jobs: int,
    push_to: "Destination | None" = None,
) -> dict[str, Record]:
    """The build records of the cells that did not fail, by name. A failure is recorded as a result."""
    if push_to and not isinstance(runtime, Engine):
        raise BadInput(f"--push needs a container engine, which {runtime.name} is not. Drop --runtime.")
    project = runtime.project
    store = recorder.store
    temporary.sweep()
    store.check_writable()
    shared = Shared(project, store)

    def build_one(cell: Cell, task: Task) -> Record:
        with project.exclusive_cell(cell.name, task):
            try:
                record = build_cell(cell, runtime, shared, task, locked=locked)
                if push_to and isinstance(runtime, Engine):
                    from builder.pipeline.push import stage  # the registry's client is slow to import

                    record = stage(store, runtime, cell, record, push_to, task)
                return record
            except (CellFailed, Outage) as failure:
                recorder.add_failure(cell, failure, runtime)
                raise

    return runner.each(cells, build_one, jobs=jobs)


def _renewed(record: Record, store: Store) -> Record:
    """Records a build again if the cell has failed to build since, which shows that the failure has passed."""
    failures = [run for run in store.summaries() if run.cell == record.cell and run.outcome.endswith("failed")]
    if any(failure.started > record.built for failure in failures):
        record = record.model_copy(update={"built": now()})
        store.add_record(record)
    return record


def find_build(records: list[Record], runtime: Runtime, cell: Cell, current: Identity) -> Record | None:
    wanted = (cell.name, runtime.name, current.inputs, current.origin)
    for record in reversed(records):
        if isinstance(runtime, Engine) and not record.image:
            continue  # no result can count for an image without its config digest, so it is recorded anew
        if (record.cell, record.runtime, record.inputs, record.origin) == wanted and runtime.reuse(cell, record.handle):
            return record
    return None


def ready_build(records: list[Record], runtime: Runtime, cell: Cell, task: Task) -> Record | None:
    """The cell's current build. A runtime that runs copies of images makes its copy now."""
    current = identity(runtime.project, cell)
    if not isinstance(runtime, Converter):
        return find_build(records, runtime, cell, current)
    wanted = (cell.name, current.inputs, current.origin)
    builds = [record for record in records if (record.cell, record.inputs, record.origin) == wanted]
    return None if runtime.why_not(cell) else converted(runtime, builds, task)


def _build_and_convert(cell: Cell, runtime: Converter, shared: Shared, task: Task, *, locked: bool) -> Record:
    store = shared.store
    if locked:
        check_locked(runtime.project, cell, Engine.needs)
    record = ready_build(store.records(), runtime, cell, task)
    if record:
        original = next(build for build in reversed(store.records()) if build.image == record.image)
        _renewed(original, store)
        task.note("already built")
        return record
    try:
        engine = shared.engines.require()
    except Outage as outage:
        raise Outage(f"No engine here can build the image. {outage} {staging_advice(runtime)}") from outage
    original = build_cell(cell, engine, shared, task, locked=locked)
    record = converted(runtime, [original], task)
    if record is None:
        raise Outage("The image vanished right after its build. Run again.")
    return record


def _build(cell: Cell, lock: Lock, runtime: Builder, task: Task) -> Built:
    context = runtime.project.context(cell)
    try:
        return runtime.build(cell, lock, context, task)
    except TokenExpired:
        if not isinstance(runtime, Engine):
            raise
    # BuildKit remembers the token server that refused it, from one build to the next. A pull starts afresh.
    task.note("the registry's token ran out; pulling the base first")
    for pin in (lock.base, lock.build):
        if pin and pin.digest:
            runtime.fetch(runtime.project.site.registry_mirror(pin.reference), cell.platform, task)
    task.begin("building the image")
    return runtime.build(cell, lock, context, task)


def build_cell(cell: Cell, runtime: Runtime, shared: Shared, task: Task, *, locked: bool) -> Record:
    """Locks the cell, and builds it unless its current build is here."""
    if isinstance(runtime, Converter):
        return _build_and_convert(cell, runtime, shared, task, locked=locked)
    assert isinstance(runtime, Builder)
    project, store = runtime.project, shared.store
    if locked:
        check_locked(project, cell, runtime.needs)
    engine = runtime if isinstance(runtime, Engine) else None
    lock = lock_cell(project, cell, runtime.needs, lambda: engine, task)
    current = identity(project, cell)
    record = find_build(store.records(), runtime, cell, current)
    if record:
        record = _renewed(record, store)
        # A copy of a project finds the original's build, which the original's `prune` must then keep.
        created.enter(project, runtime.name, record.handle, cell.name, list(disk_budget.sizes(lock)))
        task.note("already built")
        return record
    shared.budget.claim(runtime, lock)
    if engine:
        check_toolkit(project, engine, cell, lock, task)
    task.begin("building the image" if engine else "installing the wheels")
    try:
        built = _build(cell, lock, runtime, task)
    except (CellFailed, Outage) as failure:
        raise explained(failure, cell, lock, in_container=engine is not None) from None
    created.enter(project, runtime.name, built.handle, cell.name, list(disk_budget.sizes(lock)))
    added = system_packages.SystemPackages()
    if engine:
        added = system_packages.added_to(engine, cell, built.handle, task)
    record = Record(
        cell=cell.name,
        built=now(),
        runtime=runtime.name,
        inputs=current.inputs,
        origin=current.origin,
        substitutes=current.substitutes,
        handle=built.handle,
        image=built.image,
        size=built.size,
        base=lock.base.identity if engine and lock.base else None,
        lock=lock.digest(cell),
        system_packages=added.versions,
        distribution=added.distribution,
    )
    store.add_record(record)
    task.note(f"built {built.image or 'the environment'}")
    return record
