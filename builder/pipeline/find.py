"""Finds what there is to probe: built cells, pushed images, or one image by its name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from builder.errors import BadInput, Outage, Refused
from builder.facts.values import IMAGE
from builder.matrix.cells import Cell
from builder.matrix.project import Project
from builder.pipeline.build import build_cells, ready_build, runnable
from builder.pipeline.convert import staging_advice
from builder.pipeline.installation import Installation
from builder.pipeline.ngc_licence import note_withheld
from builder.pipeline.record import Recorder
from builder.pipeline.runner import CellRunner
from builder.recipe.identity import committed_inputs, identity
from builder.results import known_good
from builder.results.models import Record
from builder.results.store import Store
from builder.runtimes import choose, created
from builder.runtimes.base import Converter, Engine, ImageRuntime, LocalImage, Runtime
from builder.util import temporary
from builder.util.image_names import Reference
from builder.util.progress import Task, say


@dataclass(frozen=True)
class Source:
    """What `probe` was asked for: one image, the staged or the published images, or else the built cells."""

    image: str | None
    staged: bool
    published: bool
    names_cells: bool  # the user chose the cells

    def check(self) -> None:
        if self.image is not None and not re.fullmatch(IMAGE, self.image, re.ASCII):
            raise BadInput(f"{self.image!r} is not an image name. Write it like registry/name:tag or name@sha256:...")
        if sum(map(bool, (self.image, self.staged, self.published))) > 1:
            raise BadInput("--image, --staged and --published each name what to probe. Give one of them.")

    @property
    def is_images(self) -> bool:
        return bool(self.image or self.staged or self.published)

    def runtime(self, project: Project, store: Store, cells: Sequence[Cell], name: str | None) -> Runtime:
        can_pull = self.is_images or bool(staged_images(project, store, cells))
        return choose.for_probing(project, name, can_pull=can_pull, needs_images=self.is_images)

    def cells(self, project: Project, store: Store, cells: Sequence[Cell]) -> list[Cell | None]:
        """Those that have something to probe, as far as that shows without a runtime. None stands for the image."""
        if self.image:
            return [None]
        if not self.is_images:
            return list(cells)
        references = self._references(project, store, cells)
        return [cell for cell in cells if references.get(cell.name)]

    def find(
        self, cells: Sequence[Cell], runtime: Runtime, recorder: Recorder, runner: CellRunner
    ) -> list[Installation]:
        """Pulls what is not here yet."""
        temporary.sweep()
        if self.image:
            return [image(self.image, runtime, recorder.store, runner)]
        if self.is_images:
            references = self._references(runtime.project, recorder.store, cells)
            if self.published:
                return pushed(cells, references, "published", runtime, recorder, runner)
            kept_back = [
                cell for cell in withheld(runtime.project, recorder.store, cells) if cell.name not in references
            ]
            others = [cell for cell in cells if cell not in kept_back]
            pulled = pushed(others, references, "candidate", runtime, recorder, runner)
            return pulled + built_here(kept_back, runtime, recorder, runner)
        if self.names_cells:
            cells = runnable(cells, runtime, runner)
        return built(cells, runtime, recorder.store, runner, must_exist=self.names_cells)

    def _references(self, project: Project, store: Store, cells: Sequence[Cell]) -> dict[str, list[str]]:
        return published_images(project, cells) if self.published else staged_images(project, store, cells)


def of_records(project: Project, records: dict[str, Record]) -> list[Installation]:
    """The installations of `records`, which holds the current build of some cells by their names."""
    installations = []
    for cell in project.matrix.cells:
        if cell.name in records:
            record = records[cell.name]
            digest = record.digests[-1].partition("@")[2] if record.digests else None
            lock = identity(project, cell).lock
            installations.append(Installation(record.handle, record.image, digest, cell, record, lock))
    return installations


def built(
    cells: Sequence[Cell], runtime: Runtime, store: Store, runner: CellRunner, *, must_exist: bool
) -> list[Installation]:
    """The cells whose current build is here. With `must_exist`, each of the others is a failure."""
    all_records = store.records()
    builds = runner.each(cells, lambda cell, task: ready_build(all_records, runtime, cell, task))
    records = {name: record for name, record in builds.items() if record}
    missing = [name for name in builds if name not in records]
    next_step = f"Run `build --runtime {runtime.name}` first."
    if isinstance(runtime, Converter):
        next_step = f"Run `build` first. Without an engine: {staging_advice(runtime)}"
    if must_exist:
        for name in missing:
            runner.fail(runner.task(name), Refused(f"It has no current {runtime.name} build. {next_step}"))
    elif missing and not records:
        raise Refused(f"No cell has a current {runtime.name} build. {next_step}")
    elif missing:
        say(f"Not built, so not probed: {', '.join(missing)}")
    return of_records(runtime.project, records)


def image(reference: str, runtime: Runtime, store: Store, runner: CellRunner) -> Installation:
    task = runner.task("image")
    with runner.board.shown():
        installation = _fetch(reference, _for_images(runtime, "--image"), store, task)
        task.rest()
    return replace(installation, is_named_image=True)


def pushed(
    cells: Sequence[Cell],
    references: dict[str, list[str]],
    role: str,
    runtime: Runtime,
    recorder: Recorder,
    runner: CellRunner,
) -> list[Installation]:
    """Pulls the cells' images, whose digests `references` holds."""
    project = runtime.project
    engine = _for_images(runtime, "Probing a pushed image")
    installations = []

    def pull(cell: Cell, task: Task) -> None:
        for reference in references[cell.name]:
            try:
                was_here = engine.inspect(project.site.registry_mirror(reference))
                installation = _fetch(reference, engine, recorder.store, task)
            except Outage as outage:
                recorder.add_failure(cell, outage, runtime, role=role)
                raise
            if not was_here:
                created.enter(project, engine.name, installation.handle, cell.name)
            installations.append(replace(installation, role=role, cell=installation.cell or cell))

    usable = [cell for cell in cells if references.get(cell.name) and not engine.why_not(cell)]
    others = [cell.name for cell in cells if cell not in usable]
    if others:
        say(f"No {'published' if role == 'published' else 'staged'} image can run here for: {', '.join(others)}")
    runner.each(usable, pull)
    return installations


def built_here(cells: Sequence[Cell], runtime: Runtime, recorder: Recorder, runner: CellRunner) -> list[Installation]:
    """Builds the withheld cells from their locks, since there is no image to pull."""
    able = [cell for cell in cells if isinstance(runtime, Engine) and not runtime.why_not(cell)]
    for cell in cells:
        if cell in able:
            say(f"{cell.name} was not pushed because of NVIDIA's licence, so it is built here.")
        else:
            say(f"{cell.name} was not pushed because of NVIDIA's licence, and {runtime.name} cannot build it here.")
    if not able:
        return []
    records = build_cells(able, runtime, recorder, runner, locked=True, jobs=1)
    for record in records.values():
        note_withheld(recorder.store, record)
    return of_records(runtime.project, records)


def staged_images(project: Project, store: Store, cells: Sequence[Cell]) -> dict[str, list[str]]:
    """Where each cell's current build was pushed."""
    records = [record for record in store.records() if record.digests]
    return {record.cell: record.digests[:1] for record in _current(project, records, cells)}


def withheld(project: Project, store: Store, cells: Sequence[Cell]) -> list[Cell]:
    """The cells whose current build `build --push` did not push."""
    records = [record for record in store.records() if record.withheld]
    names = {record.cell for record in _current(project, records, cells)}
    return [cell for cell in cells if cell.name in names]


def _current(project: Project, records: list[Record], cells: Sequence[Cell]) -> list[Record]:
    with_records = {record.cell for record in records}
    inputs = {cell.name: committed_inputs(project, cell) for cell in cells if cell.name in with_records}
    return [record for record in records if (record.origin or record.inputs) == inputs.get(record.cell)]


def published_images(project: Project, cells: Sequence[Cell]) -> dict[str, list[str]]:
    entries = known_good.read(project.root).images
    return {cell.name: [entry.reference for entry in entries if entry.cell == cell.name] for cell in cells}


def _for_images(runtime: Runtime, purpose: str) -> ImageRuntime:
    if not isinstance(runtime, ImageRuntime):
        raise BadInput(f"{purpose} needs a container engine, which {runtime.name} is not. Drop --runtime.")
    return runtime


def _record_of(image: LocalImage, digest: str | None, records: list[Record]) -> Record | None:
    return next((record for record in records if record.covers(image.image, digest or image.id)), None)


def _fetch(reference: str, engine: ImageRuntime, store: Store, task: Task) -> Installation:
    """Gets the image, and ties it to its cell if a build record names it."""
    project = engine.project
    local = engine.fetch(project.site.registry_mirror(reference), None, task)
    if local.platform != engine.platform:
        raise Outage(f"{reference} is for {local.platform}. Probe it on a machine of that platform.")
    parsed = Reference.parse(reference)
    digest = parsed.digest or local.digest_in(parsed)
    cells = {cell.name: cell for cell in project.matrix.cells}
    extensions = tuple(local.labels.get("torchmatrix.extensions", "").split())
    newest_first = [record for record in reversed(store.records()) if record.cell in cells and record.image]
    record = _record_of(local, digest, newest_first)
    if record is None and local.image is None:
        local = engine.identified(local, task)
        record = _record_of(local, digest, newest_first)
    if record is None:
        say(f"{reference} has no build record here, so its result counts for no cell until it is merged with one.")
        # A label proves nothing. It only adds the cell's own probes, without which the result could never count.
        labelled = cells.get(local.labels.get("torchmatrix.cell", ""))
        return Installation(local.id, local.image, digest, labelled, extensions=extensions)

    cell = cells[record.cell]
    current = identity(project, cell)
    lock = current.lock if current.inputs == record.inputs else None
    newest = next(build for build in newest_first if build.cell == cell.name)
    is_published = any(entry.image == record.image for entry in known_good.read(project.root).images)
    role = "published" if is_published and newest.image != record.image else "candidate"
    return Installation(local.id, record.image, digest, cell, record, lock, role, extensions)
