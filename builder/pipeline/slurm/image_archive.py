"""Brings a build to a compute node with no network. Most lie in the shared cache; an engine's store is per node."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from builder.errors import Outage
from builder.pipeline.installation import Installation
from builder.runtimes.base import Engine, ImageRuntime, Runtime
from builder.util import processes
from builder.util.files import fingerprint
from builder.util.progress import Task
from builder.util.tool_failures import diagnose


def archive_name(runtime: Runtime, installation: Installation) -> str | None:
    """The name of the archive that carries a build to the nodes. Only an engine's image needs one."""
    return f"{fingerprint([runtime.name, installation.handle])[:16]}.tar" if isinstance(runtime, Engine) else None


def pack(runtime: Runtime, installation: Installation, archive: Path, task: Task) -> None:
    """Saves an engine's image as `archive`, unless an earlier job has."""
    if archive.exists() or not isinstance(runtime, Engine):
        return
    task.begin("saving the image for the compute nodes")
    draft = archive.with_suffix(".part")
    try:
        runtime.save(installation.handle, draft, task)
        draft.replace(archive)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def unpacked(runtime: Runtime, installation: Installation, archive: Path | None, task: Task) -> Iterator[Installation]:
    """Has the build on this node meanwhile. One that is missing is an outage, and not a build that cannot start."""
    if installation.image and isinstance(runtime, Engine) and runtime.holds(installation.image):
        # The login node may know the image by another id, if it has Docker's containerd store and this one does not.
        installation = replace(installation, handle=installation.image)
    borrowed = archive is not None and not _is_here(runtime, installation)
    if archive and borrowed:
        installation = replace(installation, handle=_load(runtime, archive, task) or installation.handle)
    if not _is_here(runtime, installation):
        raise Outage(
            "The compute node cannot reach the build. Keep TORCHMATRIX_CACHE and the cell's Python "
            "where every node sees them, and do not prune while jobs wait."
        )
    try:
        yield installation
    finally:
        if borrowed:
            with contextlib.suppress(Outage):
                runtime.remove(installation.handle)


def _load(runtime: Runtime, archive: Path, task: Task) -> str | None:
    """Loads the image, and returns the id that this node's engine gives it."""
    task.begin("loading the image")
    done = processes.run([runtime.name, "load", "--input", archive], task.log)
    if done.code:
        raise diagnose(done.output, Outage("The image cannot be loaded on the compute node. Run it again."))
    loaded = re.search(r"^Loaded image ID: (sha256:\w+)", done.output, re.MULTILINE)
    return loaded[1] if loaded else None


def _is_here(runtime: Runtime, installation: Installation) -> bool:
    if isinstance(runtime, ImageRuntime):
        return runtime.inspect(installation.handle) is not None
    return installation.cell is not None and runtime.reuse(installation.cell, installation.handle)
