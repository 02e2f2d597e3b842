"""`run`: builds, probes and reports."""

from pathlib import Path

import click

from builder.cli import options
from builder.cli.tables import print_results
from builder.matrix.project import Project
from builder.pipeline import find
from builder.pipeline.build import build_cells, runnable
from builder.pipeline.lock.freeze import freeze
from builder.pipeline.probe import ProbeOptions, probe_all
from builder.pipeline.record import Recorder
from builder.pipeline.runner import CellRunner
from builder.report.write import check_report, tabulate, write_report
from builder.results.store import Store
from builder.runtimes import choose, in_use


@click.command("run")
@options.project
@options.cells
@options.runtime
@options.locked
@options.jobs
@options.probing
@options.output
@options.verbose
def command(
    matrix: Path,
    site: Path | None,
    globs: tuple[str, ...],
    runtime: str | None,
    locked: bool,
    jobs: int,
    only: tuple[str, ...],
    target: str | None,
    force: bool,
    form: str,
) -> int:
    """Build, probe and report in one go."""
    project = Project.load(matrix, site)
    runner = CellRunner(project, holds_back=form == "text")
    project, cells = freeze(project, globs, runner, locked=locked)
    if not cells:
        print_results(project, Store.of(project), [], runner, form)
        return runner.exit_code
    probing = ProbeOptions.checked(project, cells, only, target, force=force)
    check_report(project)
    store = Store.of(project)
    recorder = Recorder(project, store, runner)
    chosen = choose.for_building(project, runtime, or_venv=True)
    with in_use.working(project, runner.task("run")):
        records = build_cells(runnable(cells, chosen, runner), chosen, recorder, runner, locked=locked, jobs=jobs)
        probe_all(find.of_records(project, records), chosen, probing, recorder, runner)
    if recorder.results:
        write_report(project, tabulate(project, store, project.matrix.cells))
    print_results(project, store, recorder.results, runner, form)
    return runner.exit_code
