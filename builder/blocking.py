"""Which probes block a cell today: their own default, changed by the matrix's `require` and `waive`."""

from collections.abc import Sequence
from datetime import date
from functools import cache

from builder.cells import Cell, Waiver
from builder.errors import BadInput
from builder.results import Probe, Result, now
from probes.selection import matches, nearest


def today() -> date:
    return now().date()


@cache
def built_in() -> dict[str, bool]:
    """Each built-in probe's id, and whether it blocks by default."""
    from probes import catalog

    return {probe.id: probe.blocking for probe in catalog.built_in()}


@cache
def _named_by(glob: str) -> dict[str, bool]:
    return {name: blocking for name, blocking in built_in().items() if matches(glob, name)} or {glob: True}


def any_blocks(cell: Cell | None, glob: str) -> bool:
    return any(blocks_today(cell, name, usual) if cell else usual for name, usual in _named_by(glob).items())


def blocks_today(cell: Cell, probe_id: str, usual: bool) -> bool:
    return (usual or is_required(cell, probe_id)) and waiver_for(cell, probe_id) is None


def waiver_for(cell: Cell, probe_id: str) -> Waiver | None:
    return next((one for one in cell.waivers if matches(one.probe, probe_id) and one.holds_on(today())), None)


def is_required(cell: Cell, probe_id: str) -> bool:
    return any(matches(glob, probe_id) for glob in cell.require)


def judged(result: Result, cell: Cell | None) -> Result:
    """The result with `blocking` as the matrix now has it, whatever it was when the probes ran."""
    if cell is None or not (cell.require or cell.waivers or any(p.by_default is not None for p in result.probes)):
        return result
    return result.model_copy(update={"probes": [_judged(probe, cell) for probe in result.probes]})


def _judged(probe: Probe, cell: Cell) -> Probe:
    usual = probe.blocking if probe.by_default is None else probe.by_default
    blocking = blocks_today(cell, probe.id, usual)
    return probe.model_copy(update={"blocking": blocking, "by_default": None if blocking == usual else usual})


def describe(waiver: Waiver) -> str:
    reason = " ".join(waiver.reason.split()).rstrip(".")
    if not waiver.holds_on(today()):
        return f"The waiver of {waiver.probe} expired on {waiver.until}: {reason}."
    return f"{waiver.probe} is waived{f' until {waiver.until}' if waiver.until else ''}: {reason}."


def can_match(glob: str, cell: Cell | None) -> bool:
    """Whether the cell may have such a probe. The ids in a user's file are known only when it runs."""
    in_a_file = cell and any(one.file for one in cell.probes) and glob.startswith(("user", "*"))
    return bool(in_a_file) or any(matches(glob, name) for name in known_ids(cell))


def known_ids(cell: Cell | None) -> list[str]:
    own = [f"user/{one.name}" for one in cell.probes if one.name] if cell else []
    return [*built_in(), *own, *(f"extensions/import[{one.name}]" for one in (cell.extensions if cell else ()))]


def check_selection(option: str, glob: str, cells: Sequence[Cell | None]) -> None:
    if not any(can_match(glob, cell) for cell in cells):
        hint = nearest(glob, {name for cell in cells for name in known_ids(cell)})
        raise BadInput(f"{option} {glob!r} matches no probe. Did you mean {hint!r}?")
