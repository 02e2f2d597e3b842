"""The zipapp: the launcher, this program as a wheel, and each cell's lock, with its matrix or its commit's address."""

import contextlib
import zipfile
from collections.abc import Mapping
from pathlib import Path

from builder.errors import BadInput
from builder.matrix.cells import Cell
from builder.matrix.project import Project
from builder.matrix.source_archive import NOTE
from builder.recipe.lock import Lock
from builder.recipe.lock_state import committed_state
from builder.report.carried import FILE_NAME, cells, wheel
from builder.report.carried.sources import Sources
from builder.report.carried.zips import zipped
from builder.report.table import Table

LAUNCHER = Path(__file__).with_name("launcher.py")
# What the launcher imports.
MODULES = ("failure.py", "unpacking.py")
PACKAGES = ("builder", "builder/report", "builder/report/carried")
# Python skips whatever stands before a zip file.
HEAD = b"#!/usr/bin/env python3\n// Written by torchmatrix.\n"


def archive(project: Project, table: Table, sources: Sources) -> bytes:
    contents = {"__main__.py": LAUNCHER.read_text("utf-8").encode(), wheel.NAME: wheel.content()}
    contents |= {f"{package}/__init__.py": b"" for package in PACKAGES}
    contents |= {f"{PACKAGES[-1]}/{name}": LAUNCHER.with_name(name).read_text("utf-8").encode() for name in MODULES}
    locks = {row.cell.name: row.evidence.lock for row in table.rows}
    rows = {row.cell.name: row for row in table.rows}
    for cell in cells.on_site(project, table):
        texts = {}
        if cells.is_carried(cell):
            texts = cells.files(cell, _lock(project, cell, locks), project.matrix.gpus)
        elif cell.name not in rows:
            texts = _as_before(project, cell)
        elif not sources.obstacle(cell):
            texts = sources.files(rows[cell.name])
        contents |= {f"cells/{cell.name}/{name}": text.encode() for name, text in texts.items()}
    return zipped(contents, HEAD)


def _as_before(project: Project, cell: Cell) -> dict[str, str]:
    """The page that `report --cell` leaves in place names an earlier commit, so its command keeps that."""
    prefix = f"cells/{cell.name}/"
    with contextlib.suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(project.report / FILE_NAME) as earlier:
        names = [name for name in earlier.namelist() if name.startswith(prefix)]
        if prefix + NOTE in names:
            return {name.removeprefix(prefix): earlier.read(name).decode() for name in names}
    return {}


def _lock(project: Project, cell: Cell, locks: Mapping[str, Lock | None]) -> Lock | None:
    if cell.name in locks:
        return locks[cell.name]
    with contextlib.suppress(BadInput):  # a damaged lock does not stop a report of other cells
        return committed_state(project, cell).current
    return None
