"""Compares the disk that builds will need with what is free, before they start."""

import os
import shutil
import threading
from pathlib import Path

from builder import ledger
from builder.cells import Cell
from builder.errors import Outage
from builder.files import fingerprint
from builder.lock.model import Lock
from builder.render import layers
from builder.runtimes import Runtime

# Gigabytes once installed, at the low end of torch 1.13 to 2.16. A lock holds no sizes, since not every index has them.
USUAL = {"cuda": 1.0, "cudnn": 0.6, "nccl": 0.2, "triton": 0.3, "torch": 1.1}
CPU_TORCH, OTHER = 0.6, 0.02
SKIP = "TORCHMATRIX_SKIP_DISK_CHECK"


def sizes(cell: Cell, lock: Lock) -> dict[str, float]:
    """By a name for each layer that is the same wherever the layer can be shared."""
    found, parent = {}, fingerprint([lock.base and lock.base.identity, lock.python and lock.python.version])
    for layer in layers(lock.wheels.packages if lock.wheels else []):
        parent = fingerprint([parent, [wheel.hashes for wheel in layer.wheels]])[:16]
        found[parent] = CPU_TORCH if (layer.name, cell.cuda) == ("torch", "cpu") else USUAL.get(layer.name, OTHER)
    return found


class Budget:
    """One run's builds, which may go on at once and share layers."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._turn = threading.Lock()
        self._free: float | None = None
        self._counted: set[str] = set()

    def claim(self, cell: Cell, lock: Lock) -> None:
        folder = self._runtime.storage()
        if folder is None or os.environ.get(SKIP):
            return
        with self._turn:
            if self._free is None:
                self._free = _free_gigabytes(folder)
                made = (one for one in ledger.entries(self._runtime.project) if one.runtime == self._runtime.name)
                self._counted = {layer for one in made for layer in one.layers}
            new = {name: size for name, size in sizes(cell, lock).items() if name not in self._counted}
            if (needed := sum(new.values())) > self._free:
                raise Outage(
                    f"The build needs at least {needed:.1f} GB in {folder}, which has {self._free:.1f} GB free for it. "
                    f"Free some space, with `torchmatrix prune` for one, or set {SKIP}=1."
                )
            self._free -= needed
            self._counted |= new.keys()


def _free_gigabytes(folder: Path) -> float:
    existing = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    return shutil.disk_usage(existing).free / 1e9
