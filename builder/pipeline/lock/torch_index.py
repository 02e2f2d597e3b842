"""Asks an index about its torch wheels, through uv, so that the answers are those that a lock will get."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from builder.errors import Outage
from builder.facts import versions
from builder.matrix.project import Project
from builder.runtimes import uv
from builder.util import indexes, processes, temporary
from builder.util.progress import Task
from builder.util.tool_failures import REFUSED, diagnose

# The first of these that torch needs has the version of its CUDA.
TOOLKIT_PACKAGES = (r"cuda-toolkit", r"nvidia-cuda-runtime(?:-cu\d+)?", r"nvidia-cuda-nvrtc(?:-cu\d+)?")


@dataclass
class TorchIndex:
    project: Project
    url: str | None  # None is the default index
    platform: str  # as uv names it
    task: Task
    _is_fresh: bool = False

    def newest(self, wanted: SpecifierSet, python: str, *, prereleases: bool = False) -> Version | None:
        """The newest wanted version that has a wheel for this Python."""
        options = ["--no-deps", "--only-binary=:all:", f"--prerelease={'allow' if prereleases else 'disallow'}"]
        done = self._resolve(f"torch{wanted}", python, options)
        pin = re.search(r"^torch==(\S+)", done.output, re.MULTILINE)
        if pin:
            return Version(pin[1])
        # PyTorch's own index answers 403 for a flavour that it lacks, which uv does not report as a refusal.
        if "No solution found" not in done.output or re.search(REFUSED, done.output, re.IGNORECASE):
            raise diagnose(done.output, Outage("The index's torch releases cannot be listed. Check the index."))
        broken = indexes.broken() if "was not found in the package" in done.output else None
        if broken:
            raise Outage(broken)
        return None

    def releases(self, wanted: SpecifierSet, python: str) -> Iterator[Version]:
        """Newest first. uv has no listing, so it is asked for the newest, then for the newest below that."""
        version = self.newest(wanted, python)
        while version:
            yield version
            version = self.newest(wanted & f"<{version.public}", python)

    def flavour(self, version: Version, python: str) -> str:
        """What a wheel is built for: by its local version, or else by the CUDA packages that it requires."""
        if version.local:
            return version.local.partition(".")[0]
        done = self._resolve(f"torch=={version}", python, ["--only-binary=:all:"])
        if done.code:
            raise diagnose(done.output, Outage(f"What torch {version} requires cannot be read. Check the index."))
        for package in TOOLKIT_PACKAGES:
            pin = re.search(rf"^{package}==(\d\d\.\d)\b", done.output, re.MULTILINE)
            if pin:
                return str(versions.flavour(pin[1]))
        if re.search(r"^(nvidia|cuda)-", done.output, re.MULTILINE):
            raise Outage(f"The requirements of torch {version} do not tell its CUDA version. Set `cuda`.")
        return "cpu"

    def _resolve(self, requirement: str, python: str, options: list[str]) -> processes.Finished:
        options = [*options, "--python", sys.executable, "--python-version", python, "--python-platform", self.platform]
        if not self._is_fresh:
            options.append("--refresh-package=torch")
            self._is_fresh = True
        index = self.project.site.index_mirror(self.url) if self.url else None
        with temporary.folder() as folder:
            (folder / "torch.in").write_text(requirement)
            arguments = ["pip", "compile", "--no-header", "--no-annotate", *options]
            return uv.run(self.project, self.task, *arguments, folder / "torch.in", index=index)
