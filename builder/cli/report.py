"""`report`: writes report/, and says what changed."""

from pathlib import Path

import click

from builder.cli import options
from builder.cli.output import print_json
from builder.cli.tables import print_table
from builder.errors import Outage
from builder.matrix.project import Project
from builder.report import news
from builder.report.readme import Readme
from builder.report.write import changes_data, compared, tabulate, write_report
from builder.results.store import Store
from builder.verdicts.new_results import parse_since


@click.command("report")
@options.project
@options.cells
@click.option("--since", metavar="RUN", help="List only what changed: `previous`, a time, or an earlier table.json.")
@click.option(
    "--fail-on",
    type=click.Choice(["regression", "outage"]),
    multiple=True,
    help="Exit 1 on a regression, or 3 on an outage (a machine or network failed), since that run. Repeatable.",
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
    project = Project.load(matrix, site)
    cells = project.matrix.select(globs)
    store = Store.of(project)
    if readme:
        Readme.read(readme)  # refused before years of results are read
    is_new = parse_since(since or "previous", project.report) if since or fail_on else None
    table = tabulate(project, store, cells)
    if is_new is None:
        write_report(project, table, readme=readme)
        print_table(table, form)
        return 0
    table, changes = compared(table, is_new)
    write_report(project, table, changes, readme)
    if form == "json":
        print_json(table.data() | changes_data(changes))
    else:
        click.echo(news.for_terminal(changes, table.waiver_notes))
    happened = {event.kind for change in changes for event in change.events}
    if "outage" in fail_on and "outage" in happened:
        return Outage.exit_code
    return int("regression" in fail_on and "regression" in happened)
