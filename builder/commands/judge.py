"""Commands that turn evidence into verdicts."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from builder.commands import options

if TYPE_CHECKING:
    from builder.report.table import Table


def _print_table(table: "Table", form: str) -> None:
    from builder.report.text import for_terminal
    from builder.session import print_json

    if form == "json":
        print_json(table.data())
    else:
        click.echo(for_terminal(table))


@click.command()
@options.project
@options.cells
@options.output
def plan(matrix: Path, site: Path | None, globs: tuple[str, ...], form: str) -> None:
    """List the cells and their verdicts so far, offline."""
    from builder.session import Session
    from builder.stages import tabulate

    session = Session(matrix, site, globs)
    _print_table(tabulate(session, session.cells), form)


@click.command()
@options.project
@options.cells
@options.output
def report(matrix: Path, site: Path | None, globs: tuple[str, ...], form: str) -> None:
    """Merge results/ into report/."""
    from builder.session import Session
    from builder.stages import tabulate, write_report

    session = Session(matrix, site, globs)
    table = tabulate(session, session.cells)
    write_report(session, table)
    _print_table(table, form)
