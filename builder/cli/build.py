"""`build`: builds the images."""

from pathlib import Path

import click

from builder.cli import options
from builder.cli.output import print_json
from builder.matrix.project import Project
from builder.pipeline.build import build_cells, runnable
from builder.pipeline.lock.freeze import freeze
from builder.pipeline.record import Recorder
from builder.pipeline.runner import CellRunner
from builder.results.store import Store
from builder.runtimes import choose, in_use
from builder.runtimes.base import Engine


@click.command("build")
@options.project
@options.cells
@options.runtime
@options.locked
@options.jobs
@click.option("--push", type=options.REPOSITORY, help="Stage each image there, for other machines to probe.")
@options.allow_ngc
@options.output
@options.verbose
def command(
    matrix: Path,
    site: Path | None,
    globs: tuple[str, ...],
    runtime: str | None,
    locked: bool,
    jobs: int,
    push: str | None,
    allow_ngc: bool,
    form: str,
) -> int:
    """Lock and render if needed, then build torchmatrix:<cell>."""
    project = Project.load(matrix, site)
    runner = CellRunner(project)
    project, cells = freeze(project, globs, runner, locked=locked)
    store = Store.of(project)
    recorder = Recorder(project, store, runner)
    chosen = choose.for_building(project, runtime, or_venv=False)
    if not isinstance(chosen, Engine):  # an engine may build other platforms through emulation
        cells = runnable(cells, chosen, runner)
    to = None
    if push:
        from builder.pipeline.push import Destination  # the registry's client is slow to import

        to = Destination(push, allow_ngc)
    with in_use.working(project, runner.task("build")):
        records = build_cells(cells, chosen, recorder, runner, locked=locked, jobs=jobs, push_to=to)
    if form == "json":
        print_json([record.model_dump(mode="json", by_alias=True) for record in records.values()])
    return runner.exit_code
