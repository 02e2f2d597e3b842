"""`plan --packages`: package by cell, from the locks."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import click

from builder.cli.output import print_json
from builder.matrix.cells import Cell
from builder.matrix.project import Project
from builder.recipe.lock_state import working_state
from builder.recipe.package_versions import named_in, versions_in
from builder.util.text import columns, counted, fitted, listed

NAMED_CELLS = 6
FIRST = ("torch", "python")


@dataclass(frozen=True)
class Row:
    name: str
    named: bool  # the user asked for it in some cell
    differs: bool
    versions: dict[str, str | None]  # by cell; None where it has no such package
    source_only: list[str]  # the cells that build it from a source archive


@dataclass(frozen=True)
class PackageTable:
    cells: list[str]
    unlocked: list[str]  # their wheels are not locked, or no longer match the matrix
    packages: list[Row]


def package_table(project: Project, cells: Sequence[Cell]) -> PackageTable:
    """torch and Python lead. Then come the versions that differ, and within each half the named packages."""
    versions: dict[str, dict[str, str]] = {}
    from_source: dict[str, list[str]] = {}
    named: set[str] = set()
    for cell in cells:
        lock = working_state(project, cell).current
        if lock.wheels is None:
            continue
        versions[cell.name] = versions_in(lock)
        if cell.preinstalled:
            versions[cell.name].setdefault("torch", "(base)")
        named.update(named_in(cell, lock))
        for wheel in lock.wheels.packages:
            if wheel.source_only:
                from_source.setdefault(wheel.name, []).append(cell.name)

    rows = []
    for name in {name for held in versions.values() for name in held}:
        by_cell = {cell_name: held.get(name) for cell_name, held in versions.items()}
        differs = len(set(by_cell.values())) > 1
        rows.append(Row(name, name in named, differs, by_cell, from_source.get(name, [])))
    unlocked = [cell.name for cell in cells if cell.name not in versions]
    return PackageTable(list(versions), unlocked, sorted(rows, key=_place))


def _place(row: Row) -> tuple[int, bool, bool, str]:
    return FIRST.index(row.name) if row.name in FIRST else len(FIRST), not row.differs, not row.named, row.name


def print_packages(table: PackageTable, form: str) -> None:
    if form == "json":
        print_json(asdict(table))
        return
    shown = [row for row in table.packages if len(table.cells) == 1 or row.name in FIRST or row.differs or row.named]
    sections = []
    if shown:
        grid = [[row.name, *(_entry(row, cell) for cell in table.cells)] for row in shown]
        sections.append(columns([["package", *table.cells], *grid]))
    notes = []
    left_out = len(table.packages) - len(shown)
    if left_out:
        notes.append(f"Not shown: {counted(left_out, 'package')} that all cells share. `--cell NAME` lists them.")
    if table.unlocked:
        notes.append(f"Not locked, or out of date: {listed(table.unlocked, NAMED_CELLS)}. Run `torchmatrix lock`.")
    if notes:
        sections.append(fitted("\n".join(notes)))
    click.echo("\n\n".join(sections))


def _entry(row: Row, cell: str) -> str:
    version = row.versions[cell] or "-"
    return f"{version} (source)" if cell in row.source_only else version
