"""`publish`: pushes the images that the evidence vouches for."""

from pathlib import Path

import click

from builder.cli import options
from builder.cli.output import print_json
from builder.matrix.project import Project
from builder.pipeline.push import Destination
from builder.pipeline.runner import CellRunner
from builder.publish.gate import check_readable
from builder.publish.publisher import Publisher
from builder.results.store import Store
from builder.verdicts.evidence import gather


@click.command("publish")
@options.project
@options.cells
@click.option("--to", type=options.REPOSITORY, required=True, help="Such as ghcr.io/team/torch.")
@click.option(
    "--require",
    metavar="TARGET",
    multiple=True,
    required=True,
    help="A target that the image must be good on; `cpu` accepts CPU evidence alone. Repeatable.",
)
@click.argument("more", metavar="[TARGET]...", nargs=-1)
@click.option("--force", is_flag=True, help="Move a tag even to an older build, or to one good on fewer targets.")
@options.allow_ngc
@click.option("--dry-run", is_flag=True, help="Say what would be published, and change nothing.")
@click.option("--runtime", type=options.RUNTIMES, help="The engine that holds the images.  [default: a working one]")
@options.output
@options.verbose
def command(
    matrix: Path,
    site: Path | None,
    globs: tuple[str, ...],
    to: str,
    require: tuple[str, ...],
    more: tuple[str, ...],
    force: bool,
    allow_ngc: bool,
    dry_run: bool,
    runtime: str | None,
    form: str,
) -> int:
    """Push the images that are good on every required target."""
    project = Project.load(matrix, site)
    cells = project.matrix.select(globs)
    store = Store.of(project)
    runner = CellRunner(project)
    targets = [project.matrix.target(name) for name in _target_names([*require, *more])]
    publisher = Publisher(project, store, Destination(to, allow_ngc), targets, runtime, force=force, dry_run=dry_run)
    evidence = gather(project, cells, store)
    check_readable(store.unreadable)
    entries = runner.each(cells, lambda cell, task: publisher.publish(cell, evidence[cell.name], task))
    if form == "json":
        print_json([entry.model_dump(mode="json") for entry in entries.values() if entry])
    else:
        for entry in filter(None, entries.values()):
            click.echo(f"{entry.repository}:{entry.cell}@{entry.digest}")
    return runner.exit_code


def _target_names(arguments: list[str]) -> list[str]:
    """An argument may list several, with commas or spaces. An empty one is kept, to be refused as a name."""
    names = []
    for argument in arguments:
        names += argument.replace(",", " ").split() or [argument]
    return list(dict.fromkeys(names))
