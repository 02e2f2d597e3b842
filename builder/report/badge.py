"""The badges: one for each cell, and one of the torch releases. They tell only what was measured."""

from builder.report import release_badge
from builder.report.markup import render
from builder.report.table import Row, Table

NAMED_TARGETS = 3
COLOURS = {"good": "#17753a", "bad": "#b4232a", "mixed": "#8a5a00", "none": "#5f6875"}
VERDICTS = {"works": "good", "mixed": "mixed", "fails": "bad"}
LETTER_WIDTHS = dict.fromkeys("ijlft.,;() -", 3.8) | dict.fromkeys("mwMW", 10.0)
USUAL_WIDTH = 6.8


def badge(row: Row) -> str:
    """The SVG."""
    name = row.cell.name
    measured = _measured_targets(row)
    phrases = [_phrase(verdict, scope, targets) for (verdict, scope), targets in measured.items()]
    text = "; ".join(phrases) or "not measured"
    return _drawn(name, text, _colour({verdict for verdict, _ in measured}))


def of_releases(table: Table) -> tuple[str, str]:
    """The words of the torch releases' badge, and its SVG."""
    states = release_badge.measured_releases(table)
    text = "; ".join(release_badge.phrases(states)) or "not measured"
    verdicts = {VERDICTS[state] for by_hardware in states.values() for state in by_hardware.values()}
    return text, _drawn("torch", text, _colour(verdicts))


def _drawn(name: str, text: str, colour: str) -> str:
    return render("badge.svg", name=name, text=text, colour=colour, left=_width(name), right=_width(text))


def _measured_targets(row: Row) -> dict[tuple[str, str], list[str]]:
    """The targets' names by verdict and scope, the best first."""
    groups: dict[tuple[str, str], list[str]] = {}
    for name, verdict in sorted(row.verdicts.items(), key=lambda pair: pair[1].rank):
        if verdict.evidence == "measured":
            groups.setdefault((verdict.verdict, verdict.scope), []).append(name)
    return groups


def _phrase(verdict: str, scope: str, targets: list[str]) -> str:
    where = ", ".join(targets) if len(targets) <= NAMED_TARGETS else f"{len(targets)} targets"
    note = "" if scope == "image" else f" ({scope})"
    return f"{verdict} on {where}{note}"


def _colour(verdicts: set[str]) -> str:
    if len(verdicts) > 1:
        return COLOURS["mixed"]
    return COLOURS[next(iter(verdicts), "none")]


def _width(text: str) -> int:
    """About its width in Verdana at 11 px. The SVG fits the text to that, so any font serves."""
    return round(sum(LETTER_WIDTHS.get(letter, USUAL_WIDTH) for letter in text))
