"""What the probes are told to expect of a cell's environment."""

from typing import Any

from builder.facts import versions
from builder.matrix.cells import Cell
from builder.matrix.probe_ids import named_packages
from builder.recipe.lock import Lock


def expectations(cell: Cell, lock: Lock) -> dict[str, Any]:
    pinned = lock.wheels.versions if lock.wheels else {}
    expected = {
        "torch": pinned.get("torch"),
        "cuda": versions.toolkit(cell.cuda) if cell.cuda else None,
        "python": cell.python,
        "packages": pinned,
        "extensions": [extension.name for extension in cell.extensions],
        "named": named_packages(cell, lock.wheels),
    }
    return {key: value for key, value in expected.items() if value}
