"""The zipapp: the launcher, this program as a wheel, and a matrix and lock for each cell that needs nothing else."""

import contextlib
from collections.abc import Mapping
from pathlib import Path

from builder.errors import BadInput
from builder.matrix.cells import Cell
from builder.matrix.project import Project
from builder.recipe.lock import Lock
from builder.recipe.lock_state import committed_state
from builder.report.carried import cells, wheel
from builder.report.carried.zips import zipped
from builder.report.table import Table

LAUNCHER = Path(__file__).with_name("launcher.py")
# Python skips whatever stands before a zip file.
HEAD = b"#!/usr/bin/env python3\n// Written by torchmatrix.\n"


def archive(project: Project, table: Table) -> bytes:
    contents = {"__main__.py": LAUNCHER.read_text("utf-8").encode(), wheel.NAME: wheel.content()}
    locks = {row.cell.name: row.evidence.lock for row in table.rows}
    for cell in filter(cells.is_carried, cells.on_site(project, table)):
        for name, text in cells.files(cell, _lock(project, cell, locks), project.matrix.gpus).items():
            contents[f"cells/{cell.name}/{name}"] = text.encode()
    return zipped(contents, HEAD)


def _lock(project: Project, cell: Cell, locks: Mapping[str, Lock | None]) -> Lock | None:
    if cell.name in locks:
        return locks[cell.name]
    with contextlib.suppress(BadInput):  # a damaged lock does not stop a report of other cells
        return committed_state(project, cell).current
    return None
