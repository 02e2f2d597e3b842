"""Things that last only as long as one run. Each names its owner, so that the next run can clear a killed one's."""

import contextlib
import os
import shutil
import socket
import stat
import tempfile
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from builder.files import fingerprint

PREFIX = "torchmatrix-"
DRAFT_SECONDS = 60


@cache
def _place() -> str:
    """Process ids mean something only on one machine, in one namespace."""
    namespace = Path("/proc/self/ns/pid")
    return fingerprint([socket.gethostname(), os.readlink(namespace) if namespace.is_symlink() else ""])[:6]


def owner() -> str:
    return f"{_place()}.{os.getpid()}"


def is_abandoned(name: str) -> bool:
    place, _, pid = name.partition(".")
    if place != _place() or not pid.isdigit() or os.name != "posix":
        return False
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return True
    except PermissionError:
        pass
    return False


@contextlib.contextmanager
def folder(parent: Path | None = None) -> Iterator[Path]:
    """A private temporary folder."""
    sweep(parent)
    made = Path(tempfile.mkdtemp(prefix=f"{PREFIX}{owner()}-", dir=parent))
    try:
        yield made
    finally:
        remove(made)


@cache
def sweep(parent: Path | None = None) -> None:
    """Removes the folders of killed runs."""
    for path in (parent or Path(tempfile.gettempdir())).glob(f"{PREFIX}*-*"):
        if is_abandoned(path.name.split("-")[1]) and not path.is_symlink():
            remove(path)


def remove(tree: Path) -> None:
    """Also where its folders are read-only."""
    shutil.rmtree(tree, ignore_errors=True)
    for parent, folders, _ in os.walk(tree):
        for path in (Path(parent, name) for name in folders):
            with contextlib.suppress(OSError):
                if not path.is_symlink():
                    path.chmod(stat.S_IRWXU)
    shutil.rmtree(tree, ignore_errors=True)


def remove_drafts(*folders: Path) -> None:
    """A write takes a moment, so a draft that is older was cut off."""
    for path in (path for one in folders for path in one.glob(".*.????????.tmp")):
        with contextlib.suppress(OSError):
            if time.time() - path.stat().st_mtime > DRAFT_SECONDS:
                path.unlink()
