"""Which torch releases lie between two, and the cell that each of them makes."""

from dataclasses import dataclass, field, replace

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from builder.facts import bases, releases, versions
from builder.matrix.blocks import PYTORCH_INDEX
from builder.matrix.cells import Base, Cell
from builder.matrix.project import Project
from builder.pipeline.lock.platforms import uv_platform
from builder.pipeline.lock.torch_index import TorchIndex
from builder.util.progress import Task


@dataclass
class Candidates:
    """The releases between two `ends`, from the facts and from what the cell's index offers."""

    project: Project
    cell: Cell
    flavour: str | None  # None takes each release's PyPI build
    ends: tuple[str, str]
    task: Task
    _offered: dict[str | None, set[str]] = field(default_factory=dict)  # by index; None is PyPI
    _new_flavours: dict[str, str] = field(default_factory=dict)  # of PyPI's releases that the facts do not know

    def between(self) -> list[str]:
        """The releases from the first end to the second. An end such as 2.4 is the newest 2.4.x."""
        known = self._in_facts()
        indexes = {self._index_for(version) for version in (*known, *self.ends)}
        every_release = known.union(*map(self._offered_by, indexes))

        start, stop = (_newest_matching(end, every_release) for end in self.ends)
        oldest, newest = sorted([Version(start), Version(stop)])
        inside = {version for version in every_release if oldest <= Version(version) <= newest}
        runs_backwards = Version(start) > Version(stop)
        return sorted(inside | {start, stop}, key=Version, reverse=runs_backwards)

    def cell_of(self, version: str) -> Cell | None:
        """The cell with that torch. None when its index has no wheel of that flavour, Python and platform."""
        index = self._index_for(version)
        if version not in self._offered_by(index):
            return None
        flavour = self.flavour or self._pypi_flavour(version)
        assert flavour
        name = f"bisect-{self.cell.name[:80]}"
        return replace(self.cell, name=name, base=self._base(flavour), torch=version, cuda=flavour, index_url=index)

    def _base(self, flavour: str) -> Base:
        """A built-in base follows the flavour, so that extensions find their toolkit. The user's own stays."""
        base = self.cell.base
        is_built_in = (base.image, base.build) == bases.built_in(self.cell.cuda or "cpu") and not base.python
        return Base(flavour, *bases.built_in(flavour)) if is_built_in else base

    def _in_facts(self) -> set[str]:
        """Every release that torchmatrix knows, in the two ends' series and those between."""
        low, high = sorted(map(versions.numbers, self.ends))
        known: set[str] = set()
        for series, release in releases.releases().items():
            if low[:2] <= versions.numbers(series) <= high[:2]:
                known.update(f"{series}.{patch}" for patch in release.patches or [0])
        return known

    def _pypi_flavour(self, version: str) -> str | None:
        release = releases.release(version)
        if release:
            return release.pypi_flavour(self.cell.platform)
        if version not in self._new_flavours and version in self._offered_by(None):
            self._new_flavours[version] = self._index(None).flavour(Version(version), self.cell.python or "")
        return self._new_flavours.get(version)

    def _index_for(self, version: str) -> str | None:
        """Where that release comes from: the cell's own index, PyTorch's, or None for PyPI."""
        if self.flavour is None:
            return None
        pytorch_index = f"{PYTORCH_INDEX}/{self.flavour}"
        has_other_index = bool(self.cell.index_url) and self.cell.index_url != pytorch_index
        if has_other_index and self.flavour == self.cell.cuda:
            return self.cell.index_url
        return None if self._pypi_flavour(version) == self.flavour else pytorch_index

    def _offered_by(self, index: str | None) -> set[str]:
        if index not in self._offered:
            low, high = sorted(map(versions.numbers, self.ends))
            wanted = SpecifierSet(f">={low[0]}.{low[1]},<{high[0]}.{high[1] + 1}")
            offered = self._index(index).releases(wanted, self.cell.python or "")
            self._offered[index] = {version.base_version for version in offered}
        return self._offered[index]

    def _index(self, url: str | None) -> TorchIndex:
        return TorchIndex(self.project, url, uv_platform(self.cell), self.task)


def _newest_matching(prefix: str, available: set[str]) -> str:
    matching = (version for version in available if versions.starts_with(version, prefix))
    return max(matching, key=Version, default=prefix)
