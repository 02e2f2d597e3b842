"""`lock`: pins each cell."""

from pathlib import Path

import click

from builder.cli import options
from builder.errors import CellFailed, Outage
from builder.matrix.cells import Cell
from builder.matrix.project import Project
from builder.pipeline.lock.freeze import freeze
from builder.pipeline.lock.update import lock_cell
from builder.pipeline.record import Recorder
from builder.pipeline.runner import CellRunner
from builder.recipe.lock import ALL_PARTS
from builder.results.store import Store
from builder.runtimes import choose
from builder.runtimes.base import Builder
from builder.util.progress import Task


@click.command("lock")
@options.project
@options.cells
@click.option("--upgrade", is_flag=True, help="Take the newest torch releases, base, Python and wheels that fit.")
@click.option(
    "--releases",
    type=click.Choice(["only", "keep"]),
    help="`only` settles `latest` and ranges, and locks no cell. `keep` leaves them as they are under --upgrade.",
)
@click.option("--record", is_flag=True, help="Write a failure to results/, as `build` does, so that reports show it.")
@click.option("--runtime", type=options.RUNTIMES, help="Pin only what it needs: for venv, no base image.")
@options.jobs
@options.verbose
def command(
    matrix: Path,
    site: Path | None,
    globs: tuple[str, ...],
    upgrade: bool,
    releases: str | None,
    record: bool,
    runtime: str | None,
    jobs: int,
) -> int:
    """Pin each cell's base, Python and wheels."""
    project = Project.load(matrix, site)
    runner = CellRunner(project)
    project, cells = freeze(project, globs, runner, upgrade=upgrade and releases != "keep")
    if releases == "only":
        return runner.exit_code
    store = Store.of(project)
    recorder = Recorder(project, store, runner)
    engines = choose.EngineFinder(project)
    chosen = choose.named(runtime, project) if runtime else None
    parts = chosen.needs if isinstance(chosen, Builder) else ALL_PARTS

    def work(cell: Cell, task: Task) -> None:
        with project.exclusive_cell(cell.name, task):
            try:
                lock_cell(project, cell, parts, engines.find, task, upgrade=upgrade)
            except (CellFailed, Outage) as failure:
                if record:
                    recorder.add_failure(cell, failure, chosen)
                raise
        task.note(f"locked in {project.context(cell)}")

    runner.each(cells, work, jobs=jobs)
    return runner.exit_code
