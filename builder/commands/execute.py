"""Commands that build and probe."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from builder.commands import options
from builder.errors import BadInput

if TYPE_CHECKING:
    from builder.session import Session
    from builder.stages import Pipeline, ProbeOptions


def _probe_options(session: "Session", only: tuple[str, ...], target: str | None, force: bool) -> "ProbeOptions":
    from builder.stages import ProbeOptions

    return ProbeOptions(list(only), session.project.matrix.target(target) if target else None, force)


def _print_results(pipeline: "Pipeline", form: str) -> None:
    from builder.report.text import for_result, for_terminal
    from builder.reporting import tabulate
    from builder.session import print_json

    if form == "json":
        print_json([result.model_dump(mode="json", by_alias=True) for result in pipeline.results])
        return
    names = {result.cell for result in pipeline.results}
    if cells := [cell for cell in pipeline.session.cells if cell.name in names]:
        click.echo(for_terminal(tabulate(pipeline.session, cells)))
    for result in pipeline.results:
        if result.cell is None:
            click.echo(for_result(result))


@click.command()
@options.project
@options.cells
@options.runtime
@options.locked
@options.jobs
@click.option("--push", type=options.REPOSITORY, help="Stage each image there, for other machines to probe.")
@options.output
def build(
    matrix: Path,
    site: Path | None,
    globs: tuple[str, ...],
    runtime: str | None,
    locked: bool,
    jobs: int,
    push: str | None,
    form: str,
) -> int:
    """Lock and render if needed, then build torchmatrix:<cell>."""
    from builder.session import Session, print_json
    from builder.stages import Pipeline

    session = Session(matrix, site, globs)
    pipeline = Pipeline(session, session.runtime(runtime, or_venv=False))
    records = pipeline.build(pipeline.runnable(session.cells, build_only=True), locked, jobs, push)
    if form == "json":
        print_json([record.model_dump(mode="json", by_alias=True) for record in records.values()])
    return session.exit_code


@click.command()
@options.project
@options.cells
@click.option("--image", metavar="REF", help="Probe this image instead of the built cells.")
@click.option("--staged", is_flag=True, help="Pull and probe what `build --push` staged.")
@click.option("--published", is_flag=True, help="Pull and probe the images of known-good.json.")
@options.runtime
@options.probing
@options.output
def probe(
    matrix: Path,
    site: Path | None,
    globs: tuple[str, ...],
    image: str | None,
    staged: bool,
    published: bool,
    runtime: str | None,
    only: tuple[str, ...],
    target: str | None,
    force: bool,
    form: str,
) -> int:
    """Run the probes in built cells, or in any image."""
    from builder import subjects
    from builder.config.values import IMAGE
    from builder.session import Session
    from builder.stages import Pipeline

    if image is not None and not re.fullmatch(IMAGE, image, re.ASCII):
        raise BadInput(f"{image!r} is not an image name. Write it like registry/name:tag or name@sha256:...")
    if sum(map(bool, (image, staged, published))) > 1:
        raise BadInput("--image, --staged and --published each name what to probe. Give one of them.")
    session = Session(matrix, site, globs, needs_matrix=not image)
    chosen = _probe_options(session, only, target, force)
    pipeline = Pipeline(session, session.runtime(runtime, or_venv=not (image or staged or published)))
    if image:
        pipeline.probe_image(image, chosen)
    elif staged:
        pipeline.probe_pushed(subjects.staged(session), "candidate", chosen)
    elif published:
        pipeline.probe_pushed(subjects.published(session), "published", chosen)
    else:
        cells = pipeline.runnable(session.cells) if globs else session.cells
        pipeline.probe(pipeline.built(cells, named=bool(globs)), chosen)
    _print_results(pipeline, form)
    return session.exit_code


@click.command()
@options.project
@options.cells
@options.runtime
@options.locked
@options.jobs
@options.probing
@options.output
def run(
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
    from builder.reporting import tabulate, write_report
    from builder.session import Session
    from builder.stages import Pipeline

    session = Session(matrix, site, globs)
    chosen = _probe_options(session, only, target, force)
    pipeline = Pipeline(session, session.runtime(runtime, or_venv=True))
    pipeline.probe(pipeline.build(pipeline.runnable(session.cells), locked, jobs), chosen)
    if pipeline.results:
        write_report(session, tabulate(session, session.project.matrix.cells))
    _print_results(pipeline, form)
    return session.exit_code
