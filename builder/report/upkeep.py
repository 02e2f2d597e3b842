"""Keeps the site in report/ current: drawn again only after a change, and without the pages of cells that left.

Drawing adds about a third to the CPU time of a `report` on the shipped matrix, and a `run` with nothing to do would pay
that too. So a memo in the cache records what the site was made from, and the size and time of each of its files.
"""

import contextlib
import itertools
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from builder.matrix.project import Project
from builder.report import signatures
from builder.report.carried.cells import on_site
from builder.report.table import Row, Table
from builder.util import files
from builder.verdicts.changes import Change
from probes.protocol.bundle import IMPORT_ROOT

PACKAGE = Path(__file__).parents[1]
PROBES = IMPORT_ROOT / "probes"


def update_site(project: Project, table: Table, table_data: dict[str, Any], changes: list[Change] | None) -> None:
    """Draws the site, unless the one in report/ was made from the same sources and is untouched."""
    folder = project.report
    memo = project.scratch / "site.json"
    sources = _hash_of_sources(project, table, table_data, changes)
    _remove_departed(folder, {cell.name for cell in project.matrix.cells})
    if _is_current(memo, sources, folder):
        return
    names = _draw(project, table, changes)
    with contextlib.suppress(OSError):  # without the memo, the next report is only slower
        files.write(memo, json.dumps([sources, names, _stamps(folder / name for name in names)]))


def _is_current(memo: Path, sources: str, folder: Path) -> bool:
    try:
        earlier_sources, names, stamps = json.loads(memo.read_bytes())
        return bool(earlier_sources == sources and stamps == _stamps(folder / name for name in names))
    except (OSError, ValueError, TypeError):
        return False


def _draw(project: Project, table: Table, changes: list[Change] | None) -> list[str]:
    """Writes the site's files, and returns their names."""
    from builder.report.site import site_files  # only now, since a site that is current needs none of it

    names = []
    for name, content in site_files(project, table, changes):
        path = project.report / name
        # An empty file, such as .nojekyll, only has to be there, and the user's own serves as well.
        if content or not os.path.lexists(path):
            files.write(path, content)
        names.append(name)
    return names


def _hash_of_sources(project: Project, table: Table, table_data: dict[str, Any], changes: list[Change] | None) -> str:
    """A hash of all that the site is made from, this program included."""
    rows = [_row_sources(row) for row in table.rows]
    own_faults = repr(project.matrix.faults)
    rows.append([cell.name for cell in on_site(project, table)])  # torchmatrix.pyz has them
    program = _stamps(_program_files())
    news = [repr(changes), repr(table.earlier), [reported.result.text() for reported in table.reported]]
    return files.fingerprint([table_data, rows, repr(project.matrix.gpus), own_faults, news, program])


def _row_sources(row: Row) -> list[Any]:
    """What a cell's page is made from, beside the table. Results are never rewritten, so their ids stand for them."""
    evidence = row.evidence
    published = []
    for image in evidence.published:
        published.append([image.entry.text(), [result.id for result in image.results]])
    return [
        repr(row.cell),
        evidence.lock.text(row.cell) if evidence.lock else None,
        [result.id for result in evidence.current],
        [[record.handle, record.built.timestamp(), record.digests] for record in evidence.records],
        published,
    ]


def _program_files() -> list[str]:
    paths = []
    for folder, subfolders, names in itertools.chain(os.walk(PACKAGE), os.walk(PROBES)):
        subfolders[:] = [name for name in subfolders if name != "__pycache__"]
        paths += [os.path.join(folder, name) for name in names]
    return sorted(paths)


def _stamps(paths: Iterable[str | Path]) -> list[list[int]]:
    return [[status.st_size, status.st_mtime_ns] for status in map(os.stat, paths)]


def _remove_departed(folder: Path, cells: set[str]) -> None:
    for name, suffix in signatures.PER_CELL.items():
        for path in (folder / name).glob(f"*.{suffix}"):
            if path.stem not in cells and signatures.is_page_of_its_cell(path):
                path.unlink(missing_ok=True)
