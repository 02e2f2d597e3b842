"""Compares the disk that builds will need with what is free, before they start."""

import os
import shutil
import threading
from pathlib import Path

from builder.errors import Outage
from builder.recipe.layers import layers
from builder.recipe.lock import Lock
from builder.runtimes import created
from builder.runtimes.base import Runtime
from builder.util.files import fingerprint

UNPACKED = 1.9  # times the download, which is the low end for torch and CUDA's libraries
SKIP = "TORCHMATRIX_SKIP_DISK_CHECK"


def sizes(lock: Lock) -> dict[str, float]:
    """Gigabytes, by a name for each layer that is the same wherever the layer can be shared."""
    gigabytes = {}
    parent = fingerprint([lock.base and lock.base.identity, lock.python and lock.python.version])
    for layer in layers(lock.wheels.packages if lock.wheels else []):
        parent = fingerprint([parent, [wheel.hashes for wheel in layer.wheels]])[:16]
        gigabytes[parent] = sum(wheel.megabytes for wheel in layer.wheels) * UNPACKED / 1000
    return gigabytes


class Budget:
    """One run's builds, which may go on at once and share layers."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._free: float | None = None
        self._counted: set[str] = set()

    def claim(self, runtime: Runtime, lock: Lock) -> None:
        """Sets aside the space for the lock's new layers, or refuses the build. A run has one runtime that builds."""
        folder = runtime.storage()
        if folder is None or os.environ.get(SKIP):
            return
        with self._turn:
            if self._free is None:
                self._free = _free_gigabytes(folder)
                for entry in created.entries(runtime.project):
                    if entry.runtime == runtime.name:
                        self._counted.update(entry.layers)
            new = {name: size for name, size in sizes(lock).items() if name not in self._counted}
            needed = sum(new.values()) * runtime.disk_factor()
            if needed > self._free:
                raise Outage(
                    f"The build needs at least {needed:.1f} GB in {folder}, which has {self._free:.1f} GB free for it. "
                    f"Run `torchmatrix prune` or free some space, or set {SKIP}=1."
                )
            self._free -= needed
            self._counted |= new.keys()


def _free_gigabytes(folder: Path) -> float:
    existing = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    return shutil.disk_usage(existing).free / 1e9
