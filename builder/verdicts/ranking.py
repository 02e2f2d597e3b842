"""Ranks a matrix's images for one GPU and driver."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from builder.facts import versions
from builder.facts.run_flags import run_command
from builder.matrix.cells import Cell, Target
from builder.results.known_good import KnownGood
from builder.results.models import Record
from builder.verdicts import lag
from builder.verdicts.cures import Cures
from builder.verdicts.evidence import Evidence
from builder.verdicts.judge import Judge, published_judge
from builder.verdicts.verdict import Verdict
from probes.protocol.faults.model import Fault


@dataclass(frozen=True)
class Choice:
    """An image that a user could run, with its verdict on their hardware."""

    cell: str
    verdict: Verdict
    torch: str | None
    cuda: str | None
    image: str
    digest: str | None  # only a published image has one
    built: datetime | None
    command: str
    platform: str
    compiler: bool = True
    named: dict[str, str] = field(default_factory=dict)  # the versions of the packages that the user named
    behind: tuple[str, ...] = ()  # those of them that another image has much newer
    cures: tuple[str | None, ...] = ()  # one for each of the verdict's reasons

    @property
    def rank(self) -> tuple[Any, ...]:
        """By verdict and evidence; then what lags least, can be pulled and can compile, its day, and the release."""
        release = (*versions.numbers(self.torch or ""), 0, 0, 0)[:3]
        newest = [-number for number in release]
        return (
            *self.verdict.rank,
            self.platform,
            len(self.behind),
            self.digest is None,
            not self.compiler,
            -self.built.toordinal() if self.built else 0,
            newest,
            self.cell,
        )

    def data(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name != "verdict"}
        return fields | self.verdict.data() | {"built": self.built.isoformat() if self.built else None}


def choices(cell: Cell, evidence: Evidence, target: Target, own_faults: Sequence[Fault] = ()) -> Iterator[Choice]:
    """Each published image of the cell on its own evidence, and today's build unless it is one of them."""
    for published in evidence.published:
        judge = published_judge(cell, evidence, published, own_faults)
        choice = _published_choice(cell, published.entry, judge.verdict_of_image(target), target)
        cures = Cures(judge.stack, published.results, own_faults).of(choice.verdict, target)
        yield replace(choice, named=lag.named_versions(cell, judge.stack.packages), cures=cures)
    newest = evidence.newest_image
    is_published = newest is not None and any(newest.image == other.entry.image for other in evidence.published)
    if not is_published:
        judge = Judge(cell, evidence, own_faults)
        choice = _todays_choice(cell, newest, judge, target)
        yield replace(choice, cures=Cures(judge.stack, evidence.current, own_faults).of(choice.verdict, target))


def _published_choice(cell: Cell, entry: KnownGood, verdict: Verdict, target: Target) -> Choice:
    uses_gpu = target.gpu is not None
    return Choice(
        cell=cell.name,
        verdict=verdict,
        torch=entry.torch,
        cuda=entry.cuda,
        image=f"{entry.repository}:{entry.tag}",
        digest=entry.digest,
        built=entry.built,
        command=run_command(entry.reference, entry.base, uses_gpu=uses_gpu),
        platform=entry.platform,
        compiler=cell.compiler,
    )


def _todays_choice(cell: Cell, record: Record | None, judge: Judge, target: Target) -> Choice:
    uses_gpu = target.gpu is not None
    image = record.digests[0] if record and record.digests else f"torchmatrix:{cell.name}"
    command = run_command(image, cell.base.image, uses_gpu=uses_gpu)
    if record is None or (record.withheld and not record.digests):  # no registry has it
        command = f"torchmatrix build --cell {cell.name} && {command}"
    return Choice(
        cell=cell.name,
        verdict=judge.verdict_of_image(target),
        torch=judge.stack.torch,
        cuda=judge.stack.cuda,
        image=image,
        digest=None,
        built=record.built if record else None,
        command=command,
        platform=cell.platform,
        compiler=cell.compiler,
        named=lag.named_versions(cell, judge.stack.packages),
    )


def compared(rivals: Sequence[Choice]) -> list[Choice]:
    """The same choices, each knowing in which packages it is far behind the others."""
    lags = lag.far_behind([choice.named for choice in rivals])
    return [replace(choice, behind=behind) for choice, behind in zip(rivals, lags, strict=True)]


def ranked(
    cells: Sequence[Cell], evidence: dict[str, Evidence], target: Target, torch: str | None, own_faults: Sequence[Fault]
) -> list[Choice]:
    """The images of these cells, or those with one release of `torch`, the best first."""
    wanted = versions.numbers(torch or "")
    fitting = []
    for cell in cells:
        for choice in choices(cell, evidence[cell.name], target, own_faults):
            if versions.numbers(choice.torch or "")[: len(wanted)] == wanted:
                fitting.append(choice)
    return sorted(compared(fitting), key=lambda choice: choice.rank)
