"""Refuses a glob of `require` or `waive` that can match no probe, since it would turn a gate off in silence."""

from builder.matrix.blocks import Expansion
from builder.matrix.cells import Cell
from builder.matrix.own_code import names_a_built_in
from builder.matrix.probe_ids import known_ids, may_be_named_later
from probes.protocol.selection import matches, may_match, nearest


def check_globs(expansions: list[Expansion], cells: list[Cell]) -> None:
    """Checks against the whole matrix, since `defaults` or an anchor may name a probe that only some cells have."""
    unmatched = _unmatched(cells)
    if not unmatched:
        return
    ids = _ids(cells)
    for expansion in expansions:
        waived = [waiver.probe for waiver in expansion.block.waive if not waiver.result]  # its probe may be gone
        for key, globs in (("require", expansion.block.require), ("waive", waived)):
            for glob in sorted(unmatched.intersection(globs)):
                expansion.complain(key, _problem(glob, ids))


def _unmatched(cells: list[Cell]) -> set[str]:
    globs: set[str] = set()
    beside_a_file: set[str] = set()
    for cell in cells:
        waived = [waiver.probe for waiver in cell.waivers if not waiver.result]
        globs.update(cell.require, waived)
        if any(probe.file for probe in cell.probes):
            beside_a_file.update(cell.require, waived)
    # The ids in a user's file are known only when it runs.
    globs -= {glob for glob in beside_a_file if may_match(glob, "user")}
    globs = {glob for glob in globs if not names_a_built_in(glob)}
    globs = {glob for glob in globs if not any(may_be_named_later(glob, cell) for cell in cells)}
    if not globs:
        return globs
    ids = _ids(cells)
    return {glob for glob in globs if not any(matches(glob, probe_id) for probe_id in ids)}


def _ids(cells: list[Cell]) -> set[str]:
    ids: set[str] = set()
    for cell in cells:
        ids.update(known_ids(cell))
    return ids


def _problem(glob: str, ids: set[str]) -> str:
    if glob.startswith("user"):
        return f"{glob!r} matches none of the matrix's `probes`. Correct it or remove it."
    if glob.startswith("extensions"):
        return f"{glob!r} matches none of the matrix's `extensions`. Write extensions/import[<name>], or remove it."
    if glob.startswith("packages/"):
        return f"{glob!r} matches no probe of the matrix's packages. Did you mean {nearest(glob, ids)!r}?"
    return f"{glob!r} matches no probe. Did you mean {nearest(glob.strip('*'), ids)!r}?"
