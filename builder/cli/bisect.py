"""`bisect`: finds the torch release where a fault came, or where it was fixed."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from builder.cli import options
from builder.cli.output import print_json
from builder.diagnose.bisect.candidates import Candidates
from builder.diagnose.bisect.search import Boundary, Trial, paragraph, search
from builder.diagnose.bisect.trials import Sandbox, Trials
from builder.errors import BadInput, Outage
from builder.facts import versions
from builder.facts.values import DEFAULT
from builder.matrix.cells import Cell
from builder.matrix.probe_ids import check_selection
from builder.matrix.project import Project
from builder.pipeline.runner import CellRunner
from builder.recipe.lock import FILE_NAME
from builder.runtimes import choose
from builder.runtimes.gpus import device_groups, devices
from builder.util import temporary
from builder.util.text import columns, fitted, printable


@click.command("bisect")
@options.project
@click.option("--cell", "glob", metavar="NAME", required=True, help="The cell whose torch is varied.")
@click.option("--probe", metavar="ID", required=True, help="A built-in probe, or one of yours as user/<name>.")
@click.option("--good", metavar="VERSION", required=True, help="A release where it passes.")
@click.option("--bad", metavar="VERSION", required=True, help="An older or newer release where it fails.")
@click.option("--cuda", metavar="FLAVOUR", help="`default` takes each release's PyPI build.  [default: the cell's]")
@click.option("--repeat", type=click.IntRange(1), default=1, help="Passes that a release needs to count as good.")
@click.option("--target", metavar="NAME", help="Insist on this target's GPU; `cpu` uses none.")
@options.runtime
@options.output
@options.verbose
def command(
    matrix: Path,
    site: Path | None,
    glob: str,
    probe: str,
    good: str,
    bad: str,
    cuda: str | None,
    repeat: int,
    target: str | None,
    runtime: str | None,
    form: str,
) -> None:
    """Find the torch release in which a probe changes."""
    project = Project.load(matrix, site)
    runner = CellRunner(project)
    cell = _checked(project.matrix.select([glob]), probe, good, bad)
    if cuda is None:
        cuda = DEFAULT if cell.follows_default_flavour else str(cell.cuda)
    flavour = versions.flavour(cuda)
    if flavour is None and cuda.lower() != DEFAULT:
        raise BadInput(f"--cuda {cuda!r} is not a flavour. Write it like cu121, or `default` for PyPI's builds.")
    wanted = project.matrix.target(target) if target else None
    cpu_only = wanted is not None and wanted.gpu is None
    gpus = device_groups([] if cpu_only else devices(), wanted)[0]
    chosen = choose.for_building(project, runtime, or_venv=True)
    reason = chosen.why_not(cell)
    if reason:
        raise Outage(f"{reason} Bisect it on a machine that can run it.")
    lock = project.committed_context(cell) / FILE_NAME
    task = runner.task(cell.name)
    (project.cache / "bisect").mkdir(parents=True, exist_ok=True)
    with runner.board.shown(), temporary.folder(project.cache / "bisect") as folder:
        sandbox = Sandbox.of(project, folder)
        candidates = Candidates(sandbox, cell, flavour, (good, bad), task)
        seed = lock.read_bytes() if lock.exists() else None
        trials = Trials(choose.named(chosen.name, sandbox), candidates, seed, probe, repeat, gpus, task)
        task.begin("listing the releases")
        releases = candidates.between()
        if len(releases) < 2:
            raise BadInput(f"--good and --bad are both torch {releases[0]}. Name two releases.")
        boundary = search(releases, trials.attempt)
        trials.runtime.tidy(task)
        task.rest()
    _print(boundary, trials.done, paragraph(boundary, repeat), form)


def _checked(cells: Sequence[Cell], probe: str, *ends: str) -> Cell:
    cell, *others = cells
    if others:
        raise BadInput(f"--cell matches {len(cells)} cells. Name one.")
    if cell.preinstalled:
        raise BadInput(f"{cell.name} keeps its base's torch, so there are no releases to search. Name another cell.")
    for end in ends:
        if not re.fullmatch(r"\d{1,2}\.\d{1,3}(\.\d{1,3})?", end, re.ASCII) or versions.numbers(end) < (1, 13):
            raise BadInput(f"{end!r} is not a torch release from 1.13 on. Write it like 2.4 or 2.4.1.")
    check_selection("--probe", probe, [cell])
    return cell


def _print(boundary: Boundary, trials: list[Trial], report: str, form: str) -> None:
    if form == "json":
        data: dict[str, Any] = {"schema": 1, "good": boundary.good.version, "bad": boundary.bad.version}
        data |= {"change": "fixed" if boundary.is_fix else "broke", "skipped": boundary.skipped}
        data["packages"] = {name: {"good": good, "bad": bad} for name, (good, bad) in boundary.differences.items()}
        data["tried"] = {trial.version: "bad" if trial.failure else "good" for trial in trials}
        print_json(data | {"report": report})
        return
    older, newer = (boundary.bad, boundary.good) if boundary.is_fix else (boundary.good, boundary.bad)
    when = f"after {older.version}, by {newer.version}" if boundary.skipped else f"in {newer.version}"
    click.echo(f"It {'was fixed' if boundary.is_fix else 'broke'} {when}.\n")
    grid = [["package", f"{boundary.good.version} (good)", f"{boundary.bad.version} (bad)"]]
    grid += [[name, good or "-", bad or "-"] for name, (good, bad) in boundary.differences.items()]
    click.echo(f"{columns(grid)}\n\n{fitted(printable(report))}")
