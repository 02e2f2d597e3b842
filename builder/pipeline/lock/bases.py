"""Pins a base image."""

import contextlib
import re
import tarfile

from urllib3.exceptions import HTTPError

from builder.errors import Outage, ResolveFailed
from builder.matrix.project import Project
from builder.recipe.lock import ImagePin
from builder.runtimes import base_glibc
from builder.runtimes.base import Engine
from builder.runtimes.registry import Repository
from builder.util import files
from builder.util.image_names import Reference
from builder.util.progress import Task

# Besides an outage: a layer that breaks off or has an unknown compression, and a manifest of another shape.
UNREADABLE = (Outage, HTTPError, OSError, tarfile.TarError, ValueError, KeyError, TypeError)


def pin_image(project: Project, image: str, engine: Engine | None, *, upgrade: bool) -> ImagePin:
    """Pins an image by its digest in the registry, or by its id if only the engine has it.

    While the registry is out, the digest of a copy that was pulled earlier will do, unless this is an `upgrade`.
    """
    reference = Reference.parse(image)
    if reference.digest:
        return ImagePin(image=image, digest=reference.digest)
    local = engine.inspect(image) if engine else None
    pulled = local.digest_in(reference) if local else None
    if local and not pulled:
        return ImagePin(image=image, id=local.id)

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
    local = engine.inspect(pin.id or project.site.registry_mirror(pin.reference))
    return base_glibc.in_engine(engine, local.id, task) if local and local.platform == platform else None


def _in_registry(project: Project, pin: ImagePin, platform: str) -> str | None:
    remote = Reference.parse(project.site.registry_mirror(pin.image))
    if pin.digest is None or remote.registry.endswith(".invalid"):  # such a name is reserved for no host at all
        return None
    return base_glibc.in_registry(Repository(remote, project.site.certificates), pin.digest, platform)
