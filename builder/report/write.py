"""The last stage: from the evidence to the table, and from the table to report/."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from builder.matrix.cells import Cell
from builder.matrix.origin import origin_of
from builder.matrix.project import Project
from builder.report import news, signatures
from builder.report.markup import minute
from builder.report.readme import Readme
from builder.report.table import Table, make_table
from builder.report.text import for_markdown, markdown_origin
from builder.report.upkeep import update_site
from builder.results.reported import reported_in
from builder.results.store import Store
from builder.util import files
from builder.util.progress import say
from builder.util.text import counted, listed, printable
from builder.verdicts.changes import Change, Since, changes_of, last_old_run
from builder.verdicts.evidence import gather


def tabulate(project: Project, store: Store, cells: Sequence[Cell]) -> Table:
    """Judges the cells by what is stored of them."""
    evidence = gather(project, list(cells), store)
    table = make_table(list(cells), project.matrix.targets, evidence, project.matrix.faults)
    return replace(table, origin=origin_of(project), read_reported=partial(reported_in, store))


def compared(table: Table, is_new: Since) -> tuple[Table, list[Change]]:
    """The table with the date of the earlier run, and what has changed since."""
    changes = [change for row in table.rows for change in changes_of(row.cell, row.evidence, is_new)]
    dates = [change.earlier for change in changes if change.earlier]
    if not dates:
        dates = list(filter(None, (last_old_run(row.evidence, is_new) for row in table.rows)))
    return replace(table, earlier=max(dates, default=None)), changes


def changes_data(changes: list[Change]) -> dict[str, Any]:
    return {"schema": 1, "changes": [asdict(change) for change in changes]}


def check_report(project: Project) -> None:
    """Refuses if a file of the user's is in the report's way, so that `run` can stop before its long work."""
    signatures.check(project.report, [cell.name for cell in project.matrix.cells], with_changes=False)


def write_report(
    project: Project, table: Table, changes: list[Change] | None = None, readme: Path | None = None
) -> None:
    """Writes report/, and the table in `readme`. Nothing is written if a file of the user's is in the way."""
    if readme:
        Readme.read(readme)  # refuses a file without markers
    folder = project.report
    signatures.check(folder, [row.cell.name for row in table.rows], with_changes=changes is not None)
    data = table.data()
    files.write(folder / "table.json", json.dumps(data, indent=2) + "\n")
    files.write(folder / "table.md", f"{signatures.COMMENT}\n{for_markdown(table)}")
    if changes is None:
        _remove_changes(folder)
    else:
        _write_changes(folder, changes, table)
    update_site(project, table, data, changes)
    if readme:
        Readme.read(readme).write(table)  # read again, since the user may have saved it meanwhile
    if table.reported:
        say(_found(table))
    say(f"The report is in {folder}")


def _found(table: Table) -> str:
    names = printable(listed(list(dict.fromkeys(reported.file for reported in table.reported)), 3))
    count = counted(len(table.reported), "reported environment")
    return f"Found {count} ({names}). That changes no verdict; see reported.html."


def _write_changes(folder: Path, changes: list[Change], table: Table) -> None:
    preface = markdown_origin(table)
    if table.earlier:
        preface.append(f"Since the run of {minute(table.earlier)}:")
    text = news.for_markdown(changes, table.waiver_notes, preface)
    files.write(folder / "changes.md", f"{signatures.COMMENT}\n{text}")
    files.write(folder / "changes.json", json.dumps(changes_data(changes) | table.origin_data(), indent=2) + "\n")


def _remove_changes(folder: Path) -> None:
    for name in signatures.CHANGES:
        if signatures.is_ours(folder / name):
            (folder / name).unlink(missing_ok=True)
