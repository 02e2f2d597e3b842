"""`plan`: lists the cells and their verdicts."""

import json
from pathlib import Path

import click

from builder.cli import options
from builder.cli.tables import print_table
from builder.errors import BadInput
from builder.matrix.project import Project
from builder.nightly.job_matrix import job_matrix
from builder.report.write import tabulate
from builder.results.store import Store
from builder.util.progress import say_once


@click.command("plan")
@options.project
@options.cells
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json", "github"]),
    default="text",
    help="How to print; github is a job matrix for GitHub Actions.",
)
@click.option("--packages", is_flag=True, help="Show the locked versions, package by cell, in place of the verdicts.")
@options.verbose
def command(matrix: Path, site: Path | None, globs: tuple[str, ...], form: str, packages: bool) -> None:
    """List the cells and their verdicts so far, offline."""
    if packages and form == "github":
        raise BadInput("--packages has no github format. Use `--format json`.")
    project = Project.load(matrix, site)
    cells = project.matrix.select(globs)
    for question in project.matrix.open_questions:
        say_once(question.caveat)
    store = Store.of(project)
    if packages:
        from builder.cli.package_table import package_table, print_packages

        print_packages(package_table(project, cells), form)
    elif form == "github":
        click.echo(json.dumps(job_matrix(cells)))
    else:
        print_table(tabulate(project, store, cells), form)
