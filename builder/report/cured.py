"""A verdict on one of the matrix's targets as the pages show it: each reason with its cure, and the way out."""

from dataclasses import dataclass
from urllib.parse import urlencode

from builder.matrix.cells import Target
from builder.report.markup import anchor
from builder.report.picker import Picker
from builder.report.picker_images import Image
from builder.results.reasons import Reason
from builder.verdicts.cures import Cures, without_cure
from builder.verdicts.remedies import Remedy
from builder.verdicts.verdict import Verdict


@dataclass(frozen=True)
class Line:
    reason: Reason
    text: str
    cure: str | None


@dataclass(frozen=True)
class WayOut:
    """The best image for a target, and what would work where that is none or a doubtful one."""

    best: Image | None
    verdict: Verdict | None
    link: str | None  # from the site's top
    remedies: list[tuple[Remedy, str | None]]  # each with a link to the cell that it names


def lines(verdict: Verdict, target: Target, cures: Cures) -> list[Line]:
    cured = zip(verdict.reasons, cures.of(verdict, target), strict=True)
    return [Line(reason, without_cure(reason.text, cure), cure) for reason, cure in cured]


def way_out(picker: Picker, target: Target) -> WayOut:
    answer = picker.answer(target)
    remedies = []
    for remedy in answer.remedies:
        link = _picked(remedy.cell, target, remedy.driver) if remedy.cell else None
        remedies.append((remedy, link))
    if not answer.best:
        return WayOut(None, None, None, remedies)
    number, verdict = answer.best[0]
    image = picker.images[number]
    return WayOut(image, verdict, _link(image, target), remedies)


def _link(image: Image, target: Target) -> str:
    """To the image's own verdict on the target."""
    row = image.row
    if target.name not in row.verdicts:
        return _picked(row.cell.name, target, target.driver)
    digests = [other.entry.digest for other in row.published]
    prefix = f"published{digests.index(image.choice.digest) + 1}" if image.choice.digest else "on"
    return f"cells/{row.cell.name}.html#{anchor(prefix, target.name)}"


def _picked(cell: str, target: Target, driver: str | None) -> str:
    query = urlencode({"gpu": str(target.gpu or "cpu"), "driver": driver or ""})
    return f"cells/{cell}.html?{query}#picked"
