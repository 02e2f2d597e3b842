"""`init`: writes a first matrix."""

import os
import shlex
from pathlib import Path

import click

from builder.cli import options
from builder.errors import BadInput
from builder.matrix.project import Project
from builder.nightly import workflow
from builder.starter.draft import draft
from builder.util import files
from builder.util.progress import say
from builder.util.text import printable


@click.command("init")
@options.project
@click.option("--ci", is_flag=True, help="Add a nightly for GitHub Actions that tests and reports.")
@click.option(
    "--runtime",
    type=click.Choice(["venv", "docker"]),
    help="Where the nightly tests.  [default: venv, unless something needs an image]",
)
@click.option("--publish", is_flag=True, help="The nightly also pushes the good images to ghcr.io.")
@click.option("--pages", is_flag=True, help="The nightly also makes the report the repository's Pages site.")
@options.verbose
def command(matrix: Path, site: Path | None, ci: bool, runtime: str | None, publish: bool, pages: bool) -> None:
    """Write a starter matrix."""
    if (runtime or publish or pages) and not ci:
        raise BadInput("--runtime, --publish and --pages are options of the nightly. Add --ci.")
    if os.path.lexists(matrix) and not ci:
        raise BadInput(f"{matrix} already exists. Edit it, or name a new file with --matrix.")
    # The draft comes first, so that a project which cannot be read leaves nothing behind.
    first = None if os.path.lexists(matrix) else draft(Project.load(matrix, site, needs_matrix=False))
    lines: list[str] = []
    if first:
        files.write(matrix, first.text)
        option = "" if matrix == Path("matrix.yaml") else f" --matrix {shlex.quote(str(matrix))}"
        lines += map(printable, first.findings)
        next_steps = f"`torchmatrix plan{option}` lists its cells, and `torchmatrix run{option}` tests them."
        lines.append(f"Wrote {matrix}. {next_steps}")
    if ci:
        try:
            cells = Project.load(matrix, site).matrix.cells
            lines += workflow.add(matrix, cells, runtime, publish=publish, pages=pages)
        except BadInput:
            if first:
                matrix.unlink()
            raise
    say("\n".join(lines))
