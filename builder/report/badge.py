"""A cell's badge. It tells only what was measured."""

from builder.report.markup import render
from builder.report.table import Row

NAMED_TARGETS = 3
COLOURS = {"good": "#17753a", "bad": "#b4232a", "mixed": "#8a5a00", "none": "#5f6875"}


def message(row: Row) -> tuple[str, str]:
    """The text, and its colour."""
    groups: dict[tuple[str, str], list[str]] = {}
    for name, verdict in sorted(row.verdicts.items(), key=lambda pair: pair[1].rank):
        if verdict.evidence == "measured":
            groups.setdefault((verdict.verdict, verdict.scope), []).append(name)
    parts = [
        f"{verdict} on {', '.join(names) if len(names) <= NAMED_TARGETS else f'{len(names)} targets'}"
        + ("" if scope == "image" else f" ({scope})")
        for (verdict, scope), names in groups.items()
    ]
    kinds = {verdict for verdict, _ in groups}
    return "; ".join(parts) or "not measured", COLOURS["mixed" if len(kinds) > 1 else next(iter(kinds), "none")]


def _width(text: str) -> int:
    """About that of Verdana at 11 px. The SVG fits the text to it, so any font serves."""
    return round(sum(3.8 if one in "ijlft.,;() -" else 10 if one in "mwMW" else 6.8 for one in text))


def badge(row: Row) -> str:
    text, colour = message(row)
    name = row.cell.name
    return render("badge.svg", name=name, text=text, colour=colour, left=_width(name), right=_width(text))
