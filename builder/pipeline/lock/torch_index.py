"""Asks an index about its torch wheels, through uv, so that the answers are those that a lock will get."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from builder.errors import Outage, ResolveFailed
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
        pins = self._needs(version, python)
        for package in TOOLKIT_PACKAGES:
            pin = re.search(rf"^{package}[=>~]=(\d\d\.\d)\b", pins, re.MULTILINE)
            if pin:
                return str(versions.flavour(pin[1]))
        if re.search(r"^(nvidia|cuda)-", pins, re.MULTILINE):
            raise Outage(f"The requirements of torch {version} do not tell its CUDA version. Set `cuda`.")
        return "cpu"

    def _needs(self, version: Version, python: str) -> str:
        """What this torch resolves to, a package to a line, or else what it asks for."""
        done = self._resolve(f"torch=={version}", python, ["--only-binary=:all:"])
        if not done.code:
            return done.output
        unread = Outage(f"What torch {version} requires cannot be read. Check the index.")
        if "No solution found" not in done.output:
            raise diagnose(done.output, unread)
        failure = diagnose(done.output, ResolveFailed())
        if isinstance(failure, Outage):
            raise failure
        # The index has answered, so the release is at fault. It still gets its cells, whose locks will say so.
        # uv shows no requirements that it cannot meet, which leaves the wheel itself.
        with temporary.folder() as folder:
            options = ["--no-deps", "--only-binary=:all:", "--target", str(folder)]
            done = self._pip("install", python, [*options, f"torch=={version}"])
            if done.code:
                raise diagnose(done.output, unread)
            (torch,) = metadata.distributions(name="torch", path=[str(folder)])
            return "\n".join(self._bounds(torch.requires or [], python))

    def _bounds(self, requirements: list[str], python: str) -> Iterator[str]:
        """Each bound of the requirements that hold on this platform, after its package's name."""
        machine = {"platform_system": "Linux", "sys_platform": "linux", "platform_machine": self.platform.split("-")[0]}
        setting = machine | {"python_version": python, "extra": ""}
        for requirement in map(Requirement, requirements):
            if requirement.marker is None or requirement.marker.evaluate(setting):
                name = canonicalize_name(requirement.name)
                yield from [f"{name}{bound}" for bound in requirement.specifier] or [name]

    def _resolve(self, requirement: str, python: str, options: list[str]) -> processes.Finished:
        with temporary.folder() as folder:
            (folder / "torch.in").write_text(requirement)
            return self._pip("compile", python, ["--no-header", "--no-annotate", *options, str(folder / "torch.in")])

    def _pip(self, command: str, python: str, options: list[str]) -> processes.Finished:
        options = [*options, "--python", sys.executable, "--python-version", python, "--python-platform", self.platform]
        if not self._is_fresh:
            options.append("--refresh-package=torch")
            self._is_fresh = True
        index = self.project.site.index_mirror(self.url) if self.url else None
        return uv.run(self.project, self.task, "pip", command, *options, index=index)
