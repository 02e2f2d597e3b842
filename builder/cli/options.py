"""Options that several commands share."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from builder.facts import values
from builder.runtimes import choose
from builder.util import invocation

Command = TypeVar("Command", bound=Callable[..., Any])
RUNTIMES = click.Choice(list(choose.RUNTIMES))
FILE = click.Path(dir_okay=False, path_type=Path)


class Repository(click.types.StringParamType):
    name = "repository"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if not re.fullmatch(values.REPOSITORY, value, re.ASCII):
            self.fail(
                f"{value!r} is not a repository. Write it like ghcr.io/team/torch, in lower case and with no tag."
            )
        return str(value)


REPOSITORY = Repository()


def project(command: Command) -> Command:
    matrix = click.option(
        "--matrix",
        type=FILE,
        default="matrix.yaml",
        envvar="TORCHMATRIX_MATRIX",
        show_default=True,
        help="The matrix file.",
    )
    site = click.option(
        "--site",
        type=FILE,
        envvar="TORCHMATRIX_SITE",
        show_envvar=True,
        help="A file with the mirrors, substitute images and Slurm settings of this machine or cluster.",
    )
    return matrix(site(command))


def probing(command: Command) -> Command:
    target = click.option("--target", metavar="NAME", help="Insist on this target's GPU; `cpu` uses none.")
    force = click.option("--force", is_flag=True, help="Run every probe, even those that have evidence.")
    return only(target(force(command)))


def _set_verbose(context: click.Context, parameter: click.Parameter, value: bool) -> None:
    invocation.current().verbose |= value  # `nightly` runs other commands


verbose = click.option(
    "-v",
    "--verbose",
    is_flag=True,
    expose_value=False,
    callback=_set_verbose,
    help="Show each outside command and its output, on stderr.",
)
cells = click.option("--cell", "globs", metavar="GLOB", multiple=True, help="Only these cells. Repeatable.")
only = click.option("--only", metavar="GLOB", multiple=True, help="Only these probes. Repeatable.")
locked = click.option("--locked", is_flag=True, help="Refuse to change a lock.")
allow_ngc = click.option(
    "--allow-ngc",
    is_flag=True,
    envvar="TORCHMATRIX_ALLOW_NGC",
    show_envvar=True,
    help="Also push images made from NGC's. NVIDIA's licence limits passing them on, so read it first.",
)
jobs = click.option("--jobs", type=click.IntRange(1), default=4, show_default=True, help="Cells to work on at once.")
output = click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", help="How to print.")
runtime = click.option("--runtime", type=RUNTIMES, help="Where to build and run.  [default: a working engine]")
