"""`report`: writes report/, and says what changed."""

import gc
from pathlib import Path

import click

from builder.cli import options
from builder.cli.output import print_json
from builder.cli.tables import print_table
from builder.errors import Outage
from builder.matrix.project import Project
from builder.report import news
from builder.report.readme import Readme
from builder.report.table import Table
from builder.report.write import changes_data, compared, tabulate, write_report
from builder.results.store import Store
from builder.results.wording import NAMED_PROBES
from builder.util.progress import say
from builder.util.text import listed, printable
from builder.verdicts.changes import Change
from builder.verdicts.failures import failures_of
from builder.verdicts.new_results import parse_since


@click.command("report")
@options.project
@options.cells
@click.option("--since", metavar="RUN", help="List only what changed: `previous`, a time, or an earlier table.json.")
@click.option(
    "--fail-on",
    type=click.Choice(["failure", "regression", "outage"]),
    multiple=True,
    help="Exit 1 while a blocking failure stands or a result cannot be read; or, since that run, 1 on a regression "
    "or 3 on an outage (a machine or network failed). Repeatable.",
)
@click.option("--readme", type=options.FILE, help="Keep the table current between this file's markers.")
@options.output
@options.verbose
def command(
    matrix: Path,
    site: Path | None,
    globs: tuple[str, ...],
    since: str | None,
    fail_on: tuple[str, ...],
    readme: Path | None,
    form: str,
) -> int:
    """Merge results/ into report/."""
    gc.set_threshold(2_000_000)  # above what a year of results allocates, nearly none of which becomes garbage
    project = Project.load(matrix, site)
    cells = project.matrix.select(globs)
    store = Store.of(project)
    if readme:
        Readme.read(readme)  # refused before years of results are read
    compares = since or "regression" in fail_on or "outage" in fail_on
    is_new = parse_since(since or "previous", project.report) if compares else None
    table = tabulate(project, store, cells)
    changes: list[Change] = []
    if is_new is None:
        write_report(project, table, readme=readme)
        print_table(table, form)
    else:
        table, changes = compared(table, is_new)
        write_report(project, table, changes, readme)
        _print_changes(table, changes, form)

    happened = {event.kind for change in changes for event in change.events}
    has_failure = "failure" in fail_on and _tell_standing_failures(project, table)
    may_hide_failure = "failure" in fail_on and _tell_unreadable(store)
    has_regression = "regression" in fail_on and "regression" in happened
    if "outage" in fail_on and "outage" in happened:
        return Outage.exit_code
    return int(has_failure or may_hide_failure or has_regression)


def _print_changes(table: Table, changes: list[Change], form: str) -> None:
    if form == "json":
        print_json(table.data() | changes_data(changes))
    else:
        click.echo(news.for_terminal(changes, table.waiver_notes))


def _tell_standing_failures(project: Project, table: Table) -> bool:
    """Names them, since a list of changes leaves out the old ones. Returns whether there are any."""
    lines = []
    for row in table.rows:
        failures = failures_of(row.cell, row.evidence, project.matrix.targets)
        names = dict.fromkeys(failure.name for failure in failures if failure.stands)
        if names:
            lines.append(printable(f"  {row.cell.name}: {listed(list(names), NAMED_PROBES)}"))
    if lines:
        say("\n".join(["These blocking failures stand. `plan --cell CELL` says what would end them.", *lines]))
    return bool(lines)


def _tell_unreadable(store: Store) -> bool:
    """Returns whether any file in results/ was skipped."""
    if store.unreadable:
        lines = [printable(f"  {path}") for path in store.unreadable]
        heading = "These cannot be read, and may hold a failure. Restore them, or move away what is no result."
        say("\n".join([heading, *lines]))
    return bool(store.unreadable)
