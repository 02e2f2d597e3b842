"""Pins a base image."""

import contextlib
import re
import tarfile

from urllib3.exceptions import HTTPError

from builder.errors import Outage, ResolveFailed
from builder.matrix.project import Project
from builder.recipe.lock import ImagePin
from builder.runtimes import base_glibc
from builder.runtimes.base import Engine, LocalImage
from builder.runtimes.registry import Repository
from builder.util import files
from builder.util.image_names import Reference
from builder.util.progress import Task

# Besides an outage: a layer that breaks off or has an unknown compression, and a manifest of another shape.
UNREADABLE = (Outage, HTTPError, OSError, tarfile.TarError, ValueError, KeyError, TypeError)


def pin_image(
    project: Project, image: str, engine: Engine | None, task: Task, *, before: ImagePin | None, upgrade: bool
) -> ImagePin:
    """Pins an image by its digest in the registry, or by its config digest if only the engine has it.

    While the registry is out, the digest of a copy that was pulled earlier will do, unless this is an `upgrade`.
    `before` is the pin that an upgrade replaces.
    """
    reference = Reference.parse(image)
    if reference.digest:
        return ImagePin(image=image, digest=reference.digest)
    local = engine.inspect(image) if engine else None
    pulled = None
    if engine and local:
        pulled = _registry_digest(engine, local, image, before, task)
        if not pulled:
            return ImagePin(image=image, id=engine.identified(local, task).image)

    remote = Reference.parse(project.site.registry_mirror(image))
    try:
        manifest = Repository(remote, project.site.certificates).manifest(remote.tag or "latest")
    except Outage as outage:
        if pulled and not upgrade:
            return ImagePin(image=image, digest=pulled)
        raise Outage(f"The base {image} stays unpinned: {outage}") from outage
    if manifest is None:
        raise ResolveFailed(f"{remote.registry} has no {image}. Check the tag; NVIDIA deletes old ones.")
    return ImagePin(image=image, digest=manifest.digest)


def _registry_digest(engine: Engine, local: LocalImage, image: str, before: ImagePin | None, task: Task) -> str | None:
    """Where nobody can say if an image is a registry's, it stays what it was. A new one counts as local."""
    reference = Reference.parse(image)
    try:
        return engine.registry_digest(local, reference)
    except Outage as outage:
        # Docker Hub refuses access to a repository that does not exist, so that is no sign of a private one.
        if before and before.digest:
            advice = "If only this engine has it, delete the cell's lock.json and lock again."
            raise Outage(f"The base {image} stays unpinned: {outage} {advice}") from outage
        task.log(str(outage))
        task.note(f"{reference.registry} does not confirm that it has {image}, so that is pinned as a local image")
        return None


def name_in_engine(project: Project, pin: ImagePin) -> str:
    """The name by which an engine finds or pulls a pinned image. A local one has only its tag, and no mirror."""
    return project.site.registry_mirror(pin.reference) if pin.digest else pin.image


def read_glibc(project: Project, pin: ImagePin, platform: str, engine: Engine | None, task: Task) -> str | None:
    """The glibc of a pinned image, or None if it cannot be read. Cells share the answer through the cache folder."""
    key = f"glibc-{files.fingerprint([pin.digest or pin.id, platform])[:16]}"
    remembered = project.cache / "bases" / key
    with project.exclusive(key, task):
        with contextlib.suppress(OSError):
            glibc: str | None = remembered.read_text("ascii", "replace")
            if glibc and re.fullmatch(r"2\.\d+", glibc):
                return glibc
        try:
            glibc = _in_engine(project, pin, platform, engine, task) or _in_registry(project, pin, platform)
        except UNREADABLE as error:
            task.log(f"The glibc of {pin.image} cannot be read: {error}")
            return None
        if glibc:
            files.write(remembered, glibc)
        return glibc


def _in_engine(project: Project, pin: ImagePin, platform: str, engine: Engine | None, task: Task) -> str | None:
    if engine is None or engine.platform != platform:
        return None
    local = engine.inspect(name_in_engine(project, pin))
    return base_glibc.in_engine(engine, local.id, task) if local and local.platform == platform else None


def _in_registry(project: Project, pin: ImagePin, platform: str) -> str | None:
    remote = Reference.parse(project.site.registry_mirror(pin.image))
    if pin.digest is None or remote.is_nowhere:
        return None
    return base_glibc.in_registry(Repository(remote, project.site.certificates), pin.digest, platform)
