"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from builder import runtimes

Command = TypeVar("Command", bound=Callable[..., Any])
FILE = click.Path(dir_okay=False, path_type=Path)


def project(command: Command) -> Command:
    matrix = click.option("--matrix", type=FILE, default="matrix.yaml", show_default=True, help="The matrix file.")
    site = click.option(
        "--site", type=FILE, envvar="TORCHMATRIX_SITE", show_envvar=True, help="Mirrors and substitutes of this place."
    )
    return matrix(site(command))


def probing(command: Command) -> Command:
    target = click.option("--target", metavar="NAME", help="Insist on this target's GPU; `cpu` uses none.")
    force = click.option("--force", is_flag=True, help="Probe again what is unchanged.")
    return only(target(force(command)))


cells = click.option("--cell", "globs", metavar="GLOB", multiple=True, help="Only these cells. Repeatable.")
only = click.option("--only", metavar="GLOB", multiple=True, help="Only these probes. Repeatable.")
locked = click.option("--locked", is_flag=True, help="Refuse to change a lock.")
jobs = click.option("--jobs", type=click.IntRange(1), default=4, show_default=True, help="Cells to work on at once.")
output = click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", help="How to print.")
runtime = click.option(
    "--runtime", type=click.Choice(runtimes.names()), help="Where to build and run.  [default: a working engine]"
)
