"""`recommend`: names the best image for a GPU."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

import click

from builder.cli import options
from builder.cli.output import print_json
from builder.errors import BadInput
from builder.facts import gpus
from builder.matrix.cells import CPU, Matrix, Target
from builder.matrix.project import Project
from builder.results.reasons import Reason
from builder.results.store import Store
from builder.runtimes.gpus import devices
from builder.util.progress import say
from builder.util.text import fitted, printable
from builder.verdicts.cures import without_cure
from builder.verdicts.evidence import gather
from builder.verdicts.ranking import Choice, ranked
from builder.verdicts.refutations import Refutations, Refuted
from builder.verdicts.remedies import Remedy, best_of, remedies
from builder.verdicts.suggestions import Suggestion, Wheels
from builder.verdicts.verdict import Verdict

RUNNERS_UP = 4


@click.command("recommend")
@options.project
@options.cells
@click.option("--gpu", metavar="NAME", help="Such as V100, 'RTX 4090', sm_86 or cpu.  [default: this machine's]")
@click.option("--driver", metavar="VERSION", help="The driver's version, as nvidia-smi shows it.")
@click.option("--torch", metavar="VERSION", help="Only this torch, such as 2.4.")
@click.option("--platform", type=click.Choice(["linux/amd64", "linux/arm64"]), help="The machine's.  [default: by GPU]")
@options.output
@options.verbose
def command(
    matrix: Path,
    site: Path | None,
    globs: tuple[str, ...],
    gpu: str | None,
    driver: str | None,
    torch: str | None,
    platform: str | None,
    form: str,
) -> int:
    """Name the best image for a GPU, and the command that runs it."""
    if torch and not re.fullmatch(r"\d+(\.\d+){0,2}", torch, re.ASCII):
        raise BadInput(f"--torch {torch!r} is not a version. Write it like 2.4 or 2.4.1.")
    project = Project.load(matrix, site, needs_matrix=matrix != Path("matrix.yaml"))
    store = Store.of(project)
    faults = project.matrix.faults
    target = _target(project.matrix, gpu, driver)
    if platform is None and target.gpu:
        platform = target.gpu.platform
    cells = [cell for cell in project.matrix.select(globs) if platform in (None, cell.platform)]
    evidence = gather(project, cells, store)

    def best_with(driver: str, refuted: Refuted) -> tuple[str, Verdict] | None:
        rivals = ranked(cells, evidence, replace(target, driver=driver), torch, faults)
        return best_of(((rival.cell, rival.verdict) for rival in rivals), refuted)

    choices = ranked(cells, evidence, target, torch, faults)
    usable = _usable(choices)
    wheels = Wheels(torch, faults, platform or "linux/amd64")
    changes = remedies(
        target, usable[0].verdict if usable else None, best_with, wheels, Refutations(evidence).on(target)
    )
    addition = next((change.wheel for change in changes if change.wheel and not change.driver), None)
    why_not = [] if usable or addition else _why_not(target, wheels, choices, torch)
    block = addition.block(project.matrix.cells) if addition else ""
    if form == "json":
        print_json(
            {
                "schema": 1,
                "gpu": str(target.gpu or "cpu"),
                "driver": target.driver,
                "cells": [choice.data() for choice in usable],
                "add": {"block": block} | addition.verdict.data() if addition else None,
                "reasons": [vars(reason) for reason in why_not],
                "remedies": [change.data() for change in changes],
            }
        )
    else:
        click.echo("\n".join([*_lines(target, usable, addition, block, why_not), *_remedy_lines(changes, addition)]))
        if not matrix.exists():
            say("There is no matrix.yaml here. `torchmatrix init` writes one.")
    return 0 if usable else 1


def _usable(choices: list[Choice]) -> list[Choice]:
    return [choice for choice in choices if choice.verdict.verdict != "bad"]


def _target(matrix: Matrix, name: str | None, driver: str | None) -> Target:
    if driver and not re.fullmatch(r"\d{3}(\.\d{1,3}){0,2}", driver, re.ASCII):
        raise BadInput(f"--driver {driver!r} is not a driver version. Write it like 535 or 535.216.01.")
    if name is None:
        present = devices()
        if not present:
            raise BadInput("This machine has no GPU to recommend for. Name one with --gpu, or pass --gpu cpu.")
        local = gpus.find_model(present[0].name, matrix.gpus) or gpus.Gpu(None, present[0].capability)
        return Target(str(local), local, driver or present[0].driver)
    if name.lower() == CPU.name:
        return CPU
    gpu = gpus.parse(name, matrix.gpus)
    if gpu is None:
        raise BadInput(f"--gpu: {gpus.unknown(name, matrix.gpus)}")
    return Target(name, gpu, driver)


def _why_not(target: Target, wheels: Wheels, cells: list[Choice], torch: str | None) -> list[Reason]:
    """The newest wheel's word for each kind of obstacle. Those that have kernels come closest."""
    verdicts = [wheels.judged(wheel, target).verdict for wheel in wheels.made_for(target.gpu)]
    # Where the facts allow a wheel, it is left out since it has failed in a cell, whose verdict tells how.
    if not verdicts or (cells and any(verdict.verdict != "bad" for verdict in verdicts)):
        verdicts = [choice.verdict for choice in cells]
    if not verdicts:
        return [Reason("no-facts", f"torchmatrix has no data on torch {torch}, and no cell has it.")]
    with_kernels = [verdict for verdict in verdicts if all(reason.id != "no-kernels" for reason in verdict.reasons)]
    if with_kernels:
        return [with_kernels[-1].reasons[0]]
    return list(dict.fromkeys([verdicts[0].reasons[0], verdicts[-1].reasons[0]]))


def _lines(
    target: Target, usable: list[Choice], addition: Suggestion | None, block: str, why_not: list[Reason]
) -> Iterator[str]:
    """Sentences are wrapped. The image, the command and the block are there to be copied, so they are not."""
    if usable:
        best = usable[0]
        yield fitted(f"For {target.hardware}, {_heading(best)}")
        yield from _explained(best.verdict.reasons, best.cures)
        yield ""
        yield printable(f"Image:  {best.image} ({best.platform})")
        yield printable(f"Digest: {best.digest or 'none, since it is not published'}")
        yield ""
        yield printable(f"  {best.command}")
    if usable[1:]:
        yield "\nNext best:"
        yield from (fitted(f"  {_heading(choice)}") for choice in usable[1 : 1 + RUNNERS_UP])
    if addition:
        lead = "\nThis has nothing against it" if usable else f"No cell fits {target.hardware}"
        yield fitted(f"{lead}. Merge this into the matrix ({addition.verdict.verdict}, predicted):")
        yield from ("", *map(printable, block.splitlines()), "")
        yield from _explained(addition.verdict.reasons)
    if why_not:
        has_data = why_not[0].id != "no-facts"
        yield fitted(f"No torch wheel can work on {target.hardware}:" if has_data else "Nothing can be said:")
        yield from _explained(why_not)


def _remedy_lines(changes: list[Remedy], addition: Suggestion | None) -> Iterator[str]:
    """Those that the block for the matrix has not told."""
    untold = [change for change in changes if addition is None or change.wheel != addition]
    if untold:
        yield "\nWhat would work:"
        yield from (fitted(printable(f"  {change.text}")) for change in untold)


def _heading(choice: Choice) -> str:
    verdict = choice.verdict
    name = f"{choice.cell}, published" if choice.digest else choice.cell
    basis = verdict.evidence if verdict.scope == "image" else f"{verdict.evidence}, {verdict.scope} only"
    return f"{name}: {verdict.verdict} ({basis})"


def _explained(reasons: list[Reason], cures: Sequence[str | None] = ()) -> Iterator[str]:
    for reason, cure in zip_longest(reasons, cures):
        yield fitted(printable(f"  {without_cure(reason.text, cure)} {reason.url or ''}").rstrip())
        if cure:
            yield fitted(printable(f"    Cure: {cure}"))
