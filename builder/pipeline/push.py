"""Gets one particular image into a repository, and checks there that it is that image. All pushes come this way."""

from collections.abc import Iterable
from dataclasses import dataclass

from builder.errors import Outage, Refused
from builder.matrix.cells import Cell
from builder.matrix.project import Project
from builder.pipeline import ngc_licence
from builder.pipeline.image_sources import InEngine, InRegistry, locate
from builder.results.models import Record
from builder.results.store import Store
from builder.runtimes.base import Engine
from builder.runtimes.push_target import PushTarget
from builder.runtimes.registry import Manifest
from builder.util.image_names import Reference
from builder.util.progress import Task


@dataclass(frozen=True)
class Destination:
    """A repository, and what the user lets go there."""

    name: str
    allow_ngc: bool = False

    def open(self, project: Project, *, dry_run: bool = False) -> PushTarget:
        return PushTarget(Reference.parse(self.name), project.site.certificates, may_write=not dry_run)

    def check(self, ngc_sign: str | None) -> None:
        """Refuses an image that shows a sign of being made from NGC's, unless the user has allowed those."""
        if ngc_sign and not self.allow_ngc:
            raise Withheld(f"Not pushed: {ngc_licence.why_withheld(ngc_sign)}")


class Withheld(Refused):
    """The image's licence keeps it here."""


@dataclass(frozen=True)
class Delivery:
    """An image that has been found, and that may go under `tag`. Preparing one pushes nothing."""

    record: Record
    source: InRegistry | InEngine
    target: PushTarget
    to: str
    tag: str
    is_there: bool

    def complete(self, task: Task) -> Manifest:
        name = f"{self.to}:{self.tag}"
        if not self.is_there:
            task.begin(f"pushing {name}")
            self.source.send(self.target, self.tag, task)
        manifest = self.target.manifest(self.tag)
        if manifest is None:
            raise Outage(f"{name} is missing right after its push. Check the registry, and that your login may pull.")
        _check_image(manifest, self.record, name)
        if not all(self.target.has_blob(blob["digest"]) for blob in manifest.blobs):
            raise Outage(f"{name} lacks some of its layers. Delete that tag and run again.")
        return manifest


def prepare(
    project: Project,
    engines: Iterable[Engine],
    cell: Cell,
    record: Record,
    to: Destination,
    target: PushTarget,
    tag: str,
    task: Task,
) -> Delivery:
    """Finds the image, and raises Withheld if it may not go."""
    present = target.manifest(tag)
    source: InRegistry | InEngine
    if present:
        _check_image(present, record, f"{to.name}:{tag}")
        source = InRegistry(target, present)
    else:
        source = locate(project, engines, record, to.name, task)
    sign = ngc_licence.sign(cell, record, source.describe())
    to.check(sign)
    if sign:
        task.note(ngc_licence.reminder(sign))
    return Delivery(record, source, target, to.name, tag, is_there=present is not None)


def _check_image(manifest: Manifest, record: Record, name: str) -> None:
    if manifest.config != record.image:
        raise Refused(f"{name} holds another image than the one that was built. Delete that tag and run again.")


def short_hash(record: Record) -> str:
    return (record.image or "").removeprefix("sha256:")[:12]


def stage(store: Store, engine: Engine, cell: Cell, record: Record, to: Destination, task: Task) -> Record:
    """Pushes the image as a candidate. One that is withheld is no failure, and its record says so."""
    project = engine.project
    tag = f"candidate-{record.cell}-{short_hash(record)}"
    try:
        # First without the registry, since an image that stays here needs no login.
        to.check(ngc_licence.sign(cell, record, engine.inspect(record.handle)))
        delivery = prepare(project, [engine], cell, record, to, to.open(project), tag, task)
    except Withheld as withheld:
        task.note(str(withheld))
        return ngc_licence.note_withheld(store, record)
    manifest = delivery.complete(task)
    task.note(f"staged as {to.name}@{manifest.digest}")
    return note_digest(store, record, f"{to.name}@{manifest.digest}")


def note_digest(store: Store, record: Record, reference: str) -> Record:
    record = record.model_copy(update={"withheld": None})
    if reference not in record.digests:
        record = record.model_copy(update={"digests": [*record.digests, reference]})
        store.add_record(record)
    return record
