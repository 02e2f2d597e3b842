"""Carries results and locks from job to job, and from night to night.

A job that ran the project's code may have put anything in its artifact, and a later job may be able to write.
So an artifact is never unpacked into the checkout: only the files named here are copied from it.
"""

import shutil
import uuid
from collections.abc import Collection, Iterable
from pathlib import Path

from builder.matrix import frozen_releases
from builder.matrix.own_output import RESULT_NAME, without_output
from builder.nightly import actions
from builder.util import files

KNOWN_GOOD = "known-good.json"
RELEASES = frozen_releases.PLACE


def plan_parcel() -> Path:
    """The folder in which the job `plan` leaves what all others need."""
    return actions.folder("outgoing") / "plan"


def new_parcel() -> Path:
    """A folder for this job's artifact. Its name is its own, since all artifacts are unpacked side by side."""
    return actions.folder("outgoing") / uuid.uuid4().hex


def received_parcels() -> list[Path]:
    return sorted(actions.folder("received").glob("*"))


def receive_plan(root: Path, *names: str) -> None:
    for name in names:
        copy_file(name, actions.folder("received") / "plan", root)


def receive(root: Path, cells: Collection[str], parcels: Iterable[Path]) -> set[str]:
    """Copies their results, and their locks of these cells, beside the matrix. Returns the cells that got a lock."""
    locked = set()
    for parcel in parcels:
        copy_results(result_names(parcel) - result_names(root), parcel, root)
        locked.update(copy_locks(cells, parcel, root))
    return locked


def result_names(root: Path) -> set[str]:
    """The results and build records that torchmatrix named, as paths from `root`. The user's own files are not."""
    paths = [*root.glob("results/*.json"), *root.glob("results/builds/*.record")]
    return {path.relative_to(root).as_posix() for path in paths if RESULT_NAME.fullmatch(path.name)}


def copy_results(names: Iterable[str], source: Path, destination: Path) -> None:
    for name in names:
        copy_file(name, source, destination)


def copy_locks(cells: Iterable[str], source: Path, destination: Path) -> list[str]:
    """Replaces each cell's folder, if the source has one. Returns those cells."""
    copied = [cell for cell in cells if (source / "images" / cell / "lock.json").is_file()]
    for cell in copied:
        folder = destination / "images" / cell
        if folder.exists():
            shutil.rmtree(folder)
        # Git would obey the settings in a .git folder.
        shutil.copytree(source / "images" / cell, folder, ignore=shutil.ignore_patterns(".git"))
    return copied


def copy_report(source: Path, destination: Path) -> None:
    """The user's own files in report/ stay behind, since Pages would show them to everyone."""
    names = {path.relative_to(source).as_posix() for path in (source / "report").rglob("*")}
    for name in names.difference(without_output(source, names)):
        copy_file(name, source, destination)


def copy_file(name: str, source: Path, destination: Path) -> None:
    if (source / name).is_file():
        files.write(destination / name, (source / name).read_bytes())
