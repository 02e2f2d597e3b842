"""An upgrade in words, which the terminal and the report only lay out."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from builder.report.machines import hardware_of
from builder.report.own_sheets import NOTHING, Comparison, OwnSheet
from builder.report.upgrades.on_hardware import OnHardware, named
from builder.report.upgrades.sides import Side
from builder.report.upgrades.upgrade import Upgrade
from builder.results.reasons import short
from builder.results.suite import is_own
from builder.util.text import counted
from builder.verdicts.differences import Difference

ANSWERS = {"safe": "Safe", "no-worse": "No worse", "unsafe": "Not safe", "unknown": "Not known"}


class Change(NamedTuple):
    """A difference, as it is shown."""

    name: str
    before: str
    after: str


def reasons(comparison: OnHardware) -> list[str]:
    """The sentences that follow the answer."""
    sentences = [*comparison.harms, *comparison.gaps]
    compared = [pair for pair in comparison.pairs if pair.both]
    if not sentences:
        sentences.append(f"{counted(len(compared), 'probe')} ran on both sides, and no blocking one got worse.")
        sentences += _narrowed_runs(comparison)
    groups = {
        "Fails in both": comparison.failing_in_both,
        "Better in B": [pair for pair in compared if pair.got_better and pair.blocks],
        "Worse in B, but advisory or waived": [pair for pair in compared if pair.got_worse and not pair.blocks],
    }
    sentences += [f"{title}: {named(pairs)}." for title, pairs in groups.items() if pairs]
    for probe_id, costs in comparison.costs.items():
        grown = [f"{cost.growth:.0%} more {cost.measure.name}" for cost in costs if cost.change == "more"]
        if grown:
            sentences.append(f"{probe_id} takes {' and '.join(grown)} in B.")
    return sentences


def _narrowed_runs(comparison: OnHardware) -> Iterator[str]:
    """A file does not say what else has to pass, so its answer is only about what it ran."""
    side = comparison.after
    if not side.source.row and side.result and side.result.selection:
        yield f"B ran only {' '.join(side.result.selection)}, so the answer is only about those."


def caveat(upgrade: Upgrade) -> str:
    """On what nothing was compared."""
    if upgrade.untried:
        return f"Neither has run on {', '.join(upgrade.untried)}."
    return "No GPU was compared, and the CPU says nothing about one." if len(upgrade.comparisons) == 1 else ""


def differences(upgrade: Upgrade) -> list[Change]:
    """torch and what it stands on, then the packages whose versions differ, then those that only one side has."""
    told = {part.name for part in upgrade.software}
    packages = [package for package in upgrade.packages if package.name not in told]
    packages.sort(key=lambda package: (not (package.before and package.after), not package.before))
    return [_shown(difference) for difference in [*upgrade.software, *packages]]


def _shown(difference: Difference) -> Change:
    before, after = (_without_long_digest(version or NOTHING) for version in (difference.before, difference.after))
    return Change(difference.name, before, after)


def _without_long_digest(text: str) -> str:
    return re.sub(r"(@sha256:[0-9a-f]{12})[0-9a-f]+", r"\1", text)


def runs(comparison: OnHardware) -> Iterator[str]:
    """Which run speaks for each side."""
    for letter, side in (("A", comparison.before), ("B", comparison.after)):
        text = _run_of(side)
        if text:
            yield f"{letter}: {text}."


def _run_of(side: Side) -> str:
    result = side.result
    if result is None:
        return ""
    text = f"run {short(result.id)} of {result.started:%Y-%m-%d}"
    if result.probes:
        text += f" on {hardware_of(result)}"
    if side.source.row:
        return text  # its other runs fill in the rest
    if result.selection:
        text += f". It ran only {' '.join(result.selection)}"
    if result.reused:
        text += f". It left out {counted(result.reused, 'probe')} that had run before; name its cell to count those"
    return text


def own_sheet(comparison: OnHardware) -> OwnSheet | None:
    """The user's probes side by side."""
    lines = []
    for pair in comparison.pairs:
        if is_own(pair.id) and pair.kind != "neither":
            probes = [observed.probe if observed else None for observed in (pair.before, pair.after)]
            lines.append(Comparison(pair.id, probes))
    return OwnSheet(comparison.hardware.name, ["A", "B"], lines) if lines else None
