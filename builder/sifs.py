"""The cache of SIF files. Each is named by the config digest of its source, which a file beside it describes."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from builder import files, leftovers
from builder.errors import Outage
from builder.references import Reference
from builder.runtimes import LocalImage


class Sifs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, handle: str, suffix: str = ".sif") -> Path:
        # A handle may come from a record that another machine wrote, so it is not trusted as a path.
        return self.folder / (Path(handle.removeprefix("sha256:")).name + suffix)

    def images(self) -> Iterator[LocalImage]:
        for path in self.folder.glob("*.json"):
            with contextlib.suppress(OSError, ValueError, TypeError):
                if path.with_suffix(".sif").exists():
                    yield LocalImage(**json.loads(path.read_bytes()))

    def find(self, name: str) -> LocalImage | None:
        """By its handle, or by a reference with a digest. A tag may have moved, so it finds nothing."""
        digest = Reference.parse(name).digest
        for image in self.images():
            if name == image.id or any(digest == text.partition("@")[2] for text in image.repo_digests):
                return image
        return None

    def note(self, image: LocalImage) -> None:
        """Adds to the names that the SIF's source is known by."""
        known = self.find(image.id)
        names = list(dict.fromkeys([*image.repo_digests, *(known.repo_digests if known else [])]))
        files.write(self.path(image.id, ".json"), json.dumps(vars(replace(image, repo_digests=names))))

    @contextlib.contextmanager
    def draft(self, handle: str) -> Iterator[Path]:
        """Where to write a SIF, so that it appears whole or not at all."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with leftovers.folder(self.folder) as drafts:
            yield drafts / "image.sif"
            (drafts / "image.sif").replace(self.path(handle))

    @contextlib.contextmanager
    def in_use(self, handle: str) -> Iterator[tuple[Path, LocalImage]]:
        if (image := self.find(handle)) is None:
            raise Outage(
                f"The SIF of {handle} is not in {self.folder}. Run again; on a cluster, "
                "set TORCHMATRIX_CACHE to a folder that all nodes share."
            )
        with self.path(handle).open("rb") as file:
            _lock(file, shared=True)
            yield self.path(handle), image

    def remove(self, handle: str) -> bool:
        with contextlib.suppress(FileNotFoundError), self.path(handle).open("r+b") as file:
            if not _lock(file, shared=False):
                return False
            self.path(handle).unlink()
        self.path(handle, ".json").unlink(missing_ok=True)
        return True


def _lock(file: BinaryIO, shared: bool) -> bool:
    """False if another process stands in the way. Some cluster file systems have no locks."""
    import fcntl

    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True
