"""The options that adapt a rendered Dockerfile to this site, as container builders spell them."""

from pathlib import Path

from builder.errors import Refused
from builder.matrix.cells import Cell
from builder.matrix.own_project import OwnProject
from builder.matrix.project import Project
from builder.matrix.site import folder_python
from builder.recipe.lock import Lock
from builder.runtimes import created, uv
from builder.runtimes.base import Engine
from builder.runtimes.build_secret import site_script
from builder.runtimes.sources import source_contexts
from builder.util.progress import Task

# The date that site.sh gives to files. Zip files cannot hold one before 1980.
EPOCH = 946684800


def tag(cell: Cell) -> str:
    """The name of the cell's current image in an engine."""
    return tag_of(cell.name)


def tag_of(cell_name: str) -> str:
    return f"torchmatrix:{cell_name}"


def tag_from_labels(labels: dict[str, str]) -> str:
    """The one tag that this tool gives to an image with these labels. Any other is the user's."""
    return tag_of(labels.get("torchmatrix.cell", ""))


def check_tag_holder(engine: Engine, cell: Cell, holder: str, last_step: str) -> None:
    """Refuses to take the cell's tag from an image of the user's, which would be left without a name.

    An image built on one of ours inherits its labels, but does not end with the step that sets them.
    """
    if "LABEL " in last_step and "torchmatrix.lock=" in last_step:
        return
    if any((entry.runtime, entry.handle) == (engine.name, holder) for entry in created.entries(engine.project)):
        return
    name = tag(cell)
    raise Refused(
        f"{name} names an image that torchmatrix did not build. Give it another name with "
        f"`{engine.name} tag {name} NAME && {engine.name} rmi {name}`, or rename the cell."
    )


def check_local_base(engine: Engine, cell: Cell, lock: Lock, task: Task) -> None:
    """Refuses a local base whose tag no longer names the image that was locked.

    It has to go by its tag, since BuildKit takes no image id after FROM: https://github.com/moby/buildkit/issues/2204
    """
    for pin in (lock.base, lock.build):
        if pin is None or not pin.id:
            continue
        local = engine.inspect(pin.image)
        if local is None or engine.identified(local, task).image != pin.id:
            state = "is not the image that was locked" if local else "is not in this engine"
            raise Refused(f"The local base {pin.image} {state}. Run `lock --upgrade --cell {cell.name}`.")


def build_options(
    project: Project, cell: Cell, lock: Lock, scratch: Path, task: Task, *, hashes_mounts: bool = False
) -> list[str]:
    """The options of a cell's build. `scratch` is a private folder that lasts as long as the build.

    `hashes_mounts` says that the engine's cache notices every change in a mounted folder.
    """
    site = project.site
    script = scratch / "site"
    script.write_text(site_script(site, cell, lock), "utf-8", newline="\n")
    options = [f"--platform={cell.platform}", f"--build-arg=SOURCE_DATE_EPOCH={EPOCH}"]
    if site.network != "default":
        options.append(f"--network={site.network}")
    options.append(f"--secret=id=site,src={script}")
    if site.certificates:
        options.append(f"--secret=id=ca-bundle,src={site.certificates}")
    contexts = _build_contexts(project, cell, lock, task) | source_contexts(project, cell, lock, scratch, task)
    for stage, source in contexts.items():
        options.append(f"--build-context={stage}={source}")
    if cell.project and cell.project.is_package:
        options += _project_options(cell.project, scratch / "project", hashes_mounts=hashes_mounts)
    return options


def _project_options(own: OwnProject, folder: Path, *, hashes_mounts: bool) -> list[str]:
    """Writes the project's snapshot to `folder`, and hands it to the build."""
    from builder.matrix.project_snapshot import snapshot_of

    snapshot = snapshot_of(own)
    snapshot.write(folder)
    options = [f"--build-context=project={folder}"]
    if snapshot.version:
        options.append(f"--build-arg=PROJECT_VERSION={snapshot.version}")
    if not hashes_mounts:  # https://github.com/podman-container-tools/buildah/issues/6609
        options.append(f"--build-arg=PROJECT_HASH={snapshot.digest}")
    return options


def _build_contexts(project: Project, cell: Cell, lock: Lock, task: Task) -> dict[str, str | Path]:
    """What stands in for stages of the Dockerfile at this site."""
    site = project.site
    contexts: dict[str, str | Path] = {"uv": uv.binary_folder(project, task, lock.uv, cell.platform)}
    if site.python_folder and lock.python and lock.python.source == "folder":
        contexts["python"] = folder_python(site.python_folder, cell.python or "")
    for stage, pin in (("base", lock.base), ("toolkit", lock.build)):
        if pin and pin.digest:
            mirror = site.registry_mirror(pin.reference)
            if mirror != pin.reference:
                contexts[stage] = f"docker-image://{mirror}"
    return contexts
