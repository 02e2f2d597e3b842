"""The probes that a cell has today, and which of them block."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cache

from builder.matrix.cells import Cell, Waiver
from builder.matrix.own_probes import OwnVersions
from builder.matrix.probe_ids import Pins, probes_of_packages
from builder.results.summaries import Declared
from probes.protocol.editions import edition_of
from probes.protocol.selection import matches

IMPORT_PROBE = "identity/import"
GPU_PROBE = "identity/gpu"
NEED_A_COMPILER = ("compile/kernel", "compile/training")


@dataclass(frozen=True)
class Policy:
    """The matrix's `require`, and those of its waivers that hold."""

    require: tuple[str, ...] = ()
    waivers: tuple[Waiver, ...] = ()
    advisory: tuple[str, ...] = ()  # probes that block other cells, but not this one

    @classmethod
    def of(cls, cell: Cell | None, day: date) -> "Policy":
        if cell is None:
            return cls()
        waivers = tuple(waiver for waiver in cell.waivers if waiver.holds_on(day))
        return cls(cell.require, waivers, () if cell.compiler else NEED_A_COMPILER)

    def waiver(self, probe_id: str, result: str | None = None) -> Waiver | None:
        """The waiver of that probe in that run. Without a `result`, only a waiver of every run will do."""
        for waiver in self.waivers:
            covers_run = waiver.result is None or (result is not None and result.startswith(waiver.result))
            if covers_run and matches(waiver.probe, probe_id):
                return waiver
        return None

    def waives_run(self, result: str) -> bool:
        return any(waiver.result and result.startswith(waiver.result) for waiver in self.waivers)

    def wants(self, probe_id: str, by_default: bool) -> bool:
        """Whether it would block without a waiver."""
        if by_default and probe_id not in self.advisory:
            return True
        return any(matches(glob, probe_id) for glob in self.require)

    def blocks(self, probe_id: str, by_default: bool, result: str | None = None) -> bool:
        return self.wants(probe_id, by_default) and self.waiver(probe_id, result) is None


@dataclass(frozen=True)
class Suite:
    """What the rules need to know of a cell's probes."""

    built_in: Mapping[str, Declared] = field(default_factory=dict)
    editions: Mapping[str, int] = field(default_factory=dict)
    extensions: tuple[str, ...] = ()  # the names of the packages that were compiled
    own: OwnVersions = field(default_factory=OwnVersions)
    policy: Policy = Policy()
    must_match: tuple[str, ...] = ()  # globs of `require` that are meant for this very cell's files
    unset: tuple[str, ...] = ()  # the variables of `pass-env` that a run here would lack
    mounts: tuple[str, ...] = ()  # hashes of the site's mounts that a run here would have
    packages: tuple[Declared, ...] = ()  # the probes of the packages that it names or pulls in

    @classmethod
    def of(
        cls, cell: Cell | None, own: OwnVersions, day: date, cells: Sequence[Cell] = (), *, pins: Pins | None = None
    ) -> "Suite":
        """The cell's suite on that day. `cells` are those of the whole matrix, and `pins` those of its lock."""
        extensions = tuple(extension.name for extension in cell.extensions) if cell else ()
        probes = probes_of_packages(cell, pins) if cell else []
        packages = tuple(Declared(probe.id, probe.devices, probe.blocking) for probe in probes)
        editions = built_in_editions() | {probe.id: edition_of(probe.id) for probe in packages}
        policy = Policy.of(cell, day)
        return cls(built_in_probes(), editions, extensions, own, policy, _must_match(cell, cells), packages=packages)


def _must_match(cell: Cell | None, cells: Sequence[Cell]) -> tuple[str, ...]:
    """The cell's globs of `require`, less those that it shares with cells of other probes and may be meant for them."""
    if cell is None or not cell.require or not any(probe.file for probe in cell.probes):
        return ()
    unlike = (other for other in cells if (other.probes, other.extensions) != (cell.probes, cell.extensions))
    shared = {glob for other in unlike for glob in other.require}
    return tuple(glob for glob in cell.require if glob not in shared)


@cache
def built_in_probes() -> dict[str, Declared]:
    from probes import catalog

    return {probe.id: Declared(probe.id, probe.devices, probe.blocking) for probe in catalog.built_in()}


@cache
def built_in_editions() -> dict[str, int]:
    return {probe_id: edition_of(probe_id) for probe_id in built_in_probes()}


def is_own(probe_id: str) -> bool:
    return probe_id.startswith("user/")


def is_about_environment(probe_id: str) -> bool:
    """Whether it judges what is installed and not the device, so that a GPU depends on it too."""
    starts = ("identity/", "extensions/", "binaries/", "packages/import", "packages/answer", "packages/files")
    return probe_id.startswith(starts) or probe_id == "fast_jl/import"


def is_fatal(probe_id: str) -> bool:
    """Whether its failure on the CPU means that the image works on no GPU either."""
    return probe_id == IMPORT_PROBE or probe_id.startswith(("extensions/", "binaries/", "packages/import"))
