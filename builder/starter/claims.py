"""What a project's files say about its torch."""

from collections.abc import Iterable
from dataclasses import dataclass

from packaging.markers import InvalidMarker, Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from builder.facts import ranges, releases, versions
from builder.facts.releases import Release
from builder.facts.values import PLATFORMS
from builder.matrix.needs.model import Locked
from builder.starter.survey import Survey

FAMILY = ("torch", "torchvision", "torchaudio")


@dataclass(frozen=True)
class Claims:
    requirements: list[Requirement]  # of torch and its companions
    locked: list[Locked]
    lock_file: str
    platform: str

    @classmethod
    def of(cls, survey: Survey, platform: str) -> "Claims":
        gathering = survey.gather(survey.sources)
        needs = gathering.needs(set())
        parsed = [wish.parsed for wish in gathering.wishes]
        parsed += map(Requirement, survey.computed_requirements())
        family = [entry for entry in parsed if canonicalize_name(entry.name) in FAMILY]
        locked = [entry for entry in needs.locked if entry.name == "torch"]
        return cls(family, locked, needs.lock_files[0].name if needs.lock_files else "", platform)

    def __str__(self) -> str:
        return ", ".join(dict.fromkeys(f"{entry.name}{entry.specifier}" for entry in self.requirements))

    def exact(self, python: str) -> Version | None:
        """The version that is locked or pinned for this Python."""
        locked = [Version(entry.version) for entry in self.locked if self._any_holds(entry.markers, python)]
        # Of a lock's builds for several flavours, the plain one is the least surprising.
        if locked:
            return max(locked, key=lambda version: (version.release, not version.local, version.local != "cpu"))
        for clause in self._stated("torch", python):
            if clause.operator == "==" and "*" not in clause.version:
                return Version(clause.version)
        return None

    def admitted(self, release: Release, python: str) -> str | None:
        """What a cell asks for to get this release, if the project admits it."""
        for name, series in (("torchvision", release.vision), ("torchaudio", release.audio)):
            wanted = self._wanted(name, python)
            if series and not any(f"{series}.{patch}" in wanted for patch in ranges.PATCHES):
                return None
        wanted = self._wanted("torch", python)
        version = ranges.newest_known(release, wanted)
        return ranges.as_written(version, wanted) if version else None

    def oldest_admitted(self, python: str) -> list[str]:
        """Every admitted release that has a wheel for this Python, oldest first."""
        fitting = [release for release in releases.releases().values() if release.supports_python(python)]
        return list(filter(None, (self.admitted(release, python) for release in fitting)))

    def _stated(self, name: str, python: str) -> SpecifierSet:
        stated = SpecifierSet()
        for entry in self.requirements:
            if canonicalize_name(entry.name) == name and self._holds(str(entry.marker or ""), python):
                stated &= entry.specifier
        return stated

    def _wanted(self, name: str, python: str) -> SpecifierSet:
        """The same, whatever the flavour."""
        return SpecifierSet(",".join(str(clause).partition("+")[0] for clause in self._stated(name, python)))

    def _any_holds(self, markers: Iterable[str], python: str) -> bool:
        return any(self._holds(marker, python) for marker in markers or [""])

    def _holds(self, marker: str, python: str) -> bool:
        if not marker:
            return True
        cell = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix", "extra": ""}
        cell |= {"python_version": versions.minor(python), "python_full_version": f"{python}.{ranges.PATCHES[-1]}"}
        try:
            return Marker(marker).evaluate(cell | {"platform_machine": PLATFORMS[self.platform]})
        except (InvalidMarker, UndefinedComparison, UndefinedEnvironmentName):
            return False
