"""Finds the image of a build record, in a registry or in an engine, so that it can be sent on."""

from collections.abc import Iterable
from dataclasses import dataclass

from builder.errors import Outage, Refused
from builder.matrix.project import Project
from builder.results.models import Record
from builder.runtimes import remote_images
from builder.runtimes.base import Engine, LocalImage
from builder.runtimes.build_options import tag_of
from builder.runtimes.registry import Manifest, Repository
from builder.util.image_names import Reference
from builder.util.progress import Task


@dataclass(frozen=True)
class InRegistry:
    repository: Repository
    manifest: Manifest

    def describe(self) -> LocalImage:
        return remote_images.of_manifest(self.repository, self.manifest)

    def send(self, target: Repository, tag: str, task: Task) -> None:
        for blob in self.manifest.blobs:
            target.copy_blob(self.repository, blob["digest"], blob["size"])
        target.put_manifest(tag, self.manifest)


@dataclass(frozen=True)
class InEngine:
    engine: Engine
    handle: str
    image: LocalImage
    to: str  # the target's name as the user wrote it

    def describe(self) -> LocalImage:
        return self.image

    def send(self, target: Repository, tag: str, task: Task) -> None:
        self.engine.push(self.handle, f"{self.to}:{tag}", task)


def locate(project: Project, engines: Iterable[Engine], record: Record, to: str, task: Task) -> InRegistry | InEngine:
    """A copy that was pushed before is preferred, since other machines probed its digest."""
    for reference in map(Reference.parse, record.digests):
        repository = Repository(reference, project.site.certificates)
        manifest = repository.manifest(reference.digest or "")
        if manifest and manifest.config == record.image:
            return InRegistry(repository, manifest)
    working = list(engines)
    if not working:
        raise Outage("The image was never pushed, and no container engine works here. Start the one that has it.")
    for engine in working:
        image = engine.inspect(record.handle) or _under_the_cells_tag(engine, record, task)
        if image:
            return InEngine(engine, image.id, image, to)
    raise Refused("The image that was probed is neither here nor in a registry. Build and probe it again.")


def _under_the_cells_tag(engine: Engine, record: Record, task: Task) -> LocalImage | None:
    """Docker's two image stores give one image different ids, and the record may come from the other store."""
    image = engine.inspect(tag_of(record.cell))
    return image if image and engine.identified(image, task).image == record.image else None
