"""Which torch releases lie between two, and the cell that each of them makes."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from packaging.version import Version

from builder.errors import Outage
from builder.facts import releases, versions
from builder.matrix.blocks import PYTORCH_INDEX
from builder.matrix.cells import Cell
from builder.matrix.project import Project
from builder.pipeline.lock.platforms import uv_platform
from builder.runtimes import uv
from builder.util import temporary
from builder.util.progress import Task
from builder.util.tool_failures import diagnose


@dataclass
class Candidates:
    """The releases between two `ends`, from the facts and from what the cell's index offers."""

    project: Project
    cell: Cell
    flavour: str | None  # None takes each release's PyPI build
    ends: tuple[str, str]
    task: Task
    _offered: dict[str | None, set[str]] = field(default_factory=dict)  # by index; None is PyPI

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
        return replace(self.cell, name=f"bisect-{self.cell.name[:80]}", torch=version, cuda=flavour, index_url=index)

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
        return release.pypi_flavour(self.cell.platform) if release else None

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
            self._offered[index] = set(self._list_releases(index))
        return self._offered[index]

    def _list_releases(self, index: str | None) -> Iterator[str]:
        """uv has no listing, so it is asked for the newest release, then for the newest below that."""
        low, high = sorted(map(versions.numbers, self.ends))
        ceiling = f"{high[0]}.{high[1] + 1}"
        while True:
            newest = self._newest(index, f"torch>={low[0]}.{low[1]},<{ceiling}")
            if not newest:
                return
            yield newest
            ceiling = newest

    def _newest(self, index: str | None, requirement: str) -> str | None:
        """The newest release that meets the requirement, and has a wheel for the cell."""
        options = ["--python", sys.executable, "--python-version", self.cell.python or ""]
        options += ["--python-platform", uv_platform(self.cell), "--only-binary=:all:", "--prerelease=disallow"]
        with temporary.folder() as folder:
            (folder / "torch.in").write_text(requirement)
            url = self.project.site.index_mirror(index) if index else None
            done = uv.run(
                self.project, self.task, "pip", "compile", "--no-deps", *options, folder / "torch.in", index=url
            )
        pin = re.search(r"^torch==([\d.]+)", done.output, re.MULTILINE)
        if pin:
            return pin[1].rstrip(".")
        if "No solution found" not in done.output or re.search("401 Unauthorized|403 Forbidden", done.output):
            raise diagnose(done.output, Outage("The index's torch releases cannot be listed. Check the index."))
        return None


def _newest_matching(prefix: str, available: set[str]) -> str:
    matching = (version for version in available if versions.starts_with(version, prefix))
    return max(matching, key=Version, default=prefix)
