"""`init`: writes a first matrix."""

import os
import shlex
from pathlib import Path

import click

from builder.cli import options
from builder.errors import BadInput
from builder.matrix.project import Project
from builder.report import nightly
from builder.starter.draft import draft
from builder.util import files
from builder.util.progress import say
from builder.util.text import printable


@click.command("init")
@options.project
@click.option("--ci", is_flag=True, help="Add the nightly workflow for GitHub Actions, to a new matrix or to yours.")
@options.verbose
def command(matrix: Path, site: Path | None, ci: bool) -> None:
    """Write a starter matrix."""
    if os.path.lexists(matrix) and not ci:
        raise BadInput(f"{matrix} already exists. Edit it, or name a new file with --matrix.")
    # The draft comes first, so that a project which cannot be read leaves nothing behind.
    first = None if os.path.lexists(matrix) else draft(Project.load(matrix, site, needs_matrix=False))
    if ci:
        say(nightly.add(matrix))
    if first:
        files.write(matrix, first.text)
        say("\n".join(map(printable, first.findings)))
        option = "" if matrix == Path("matrix.yaml") else f" --matrix {shlex.quote(str(matrix))}"
        say(f"Wrote {matrix}. `torchmatrix plan{option}` lists its cells, and `torchmatrix run{option}` tests them.")
