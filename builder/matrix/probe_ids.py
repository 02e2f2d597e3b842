"""The ids of the probes that a cell has, against which globs are checked."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Protocol

from builder.errors import BadInput
from builder.matrix.cells import Cell
from probes.protocol.packages import CHECKS, UNNAMED_PROJECT, PackageProbe, package_probes
from probes.protocol.selection import matches, nearest


class Pins(Protocol):
    """What a lock knows of a cell's packages."""

    @property
    def versions(self) -> Mapping[str, str]: ...

    @property
    def named(self) -> Sequence[str]: ...


@cache
def built_in() -> dict[str, bool]:
    """Each built-in probe's id, and whether it blocks by default."""
    from probes import catalog  # only some commands need it

    return {probe.id: probe.blocking for probe in catalog.built_in()}


@cache
def of_known_packages() -> dict[str, bool]:
    """The same for the probes that a known package has wherever it is installed. They block only if it is named."""
    return {probe.id: probe.blocking for probe in package_probes(CHECKS, ())}


def named_packages(cell: Cell, pins: Pins | None = None) -> list[str]:
    """The packages that the user asked for. A marker may leave one out, and its probes are then skipped."""
    names = {*cell.needs.named, *(pins.named if pins else ())}
    names.update(extension.name for extension in cell.extensions if extension.name in CHECKS)
    if cell.project and cell.project.is_package:
        names.add(cell.project.name or UNNAMED_PROJECT)
    return sorted(names)


def probes_of_packages(cell: Cell, pins: Pins | None) -> list[PackageProbe]:
    """The cell's `packages` probes. Only its lock tells which packages are left out, and which are pulled in."""
    named = set(named_packages(cell, pins))
    if pins is None:
        return package_probes(named, ())
    named -= set(cell.needs.named) - pins.versions.keys()
    return package_probes(named, pins.versions)


def can_match(glob: str, cell: Cell | None) -> bool:
    """Whether the cell may have such a probe. The ids in a user's file are known only when it runs."""
    has_probe_file = cell is not None and any(probe.file for probe in cell.probes)
    if has_probe_file and glob.startswith(("user", "*")):
        return True
    if cell is not None and may_be_named_later(glob, cell):
        return True
    return any(matches(glob, probe_id) for probe_id in known_ids(cell))


def may_be_named_later(glob: str, cell: Cell) -> bool:
    """Whether it may be for a package whose name only locking finds, as in a bare git URL or a setup.py."""
    has_unknown_names = bool(cell.needs.computed) or any(link.name is None for link in cell.needs.links)
    return has_unknown_names and glob.startswith(("packages/import[", "packages/*["))


def known_ids(cell: Cell | None) -> list[str]:
    """The ids that are known before anything runs."""
    ids = [*built_in(), *of_known_packages()]
    if cell:
        ids += [f"user/{probe.name}" for probe in cell.probes if probe.name]
        ids += [f"extensions/import[{extension.name}]" for extension in cell.extensions]
        ids += [probe.id for probe in probes_of_packages(cell, None)]
    return ids


def check_selection(option: str, glob: str, cells: Sequence[Cell | None]) -> None:
    """Refuses an option's glob that can match no probe of these cells."""
    if any(can_match(glob, cell) for cell in cells):
        return
    ids: set[str] = set()
    for cell in cells:
        ids.update(known_ids(cell))
    raise BadInput(f"{option} {glob!r} matches no probe. Did you mean {nearest(glob, ids)!r}?")
