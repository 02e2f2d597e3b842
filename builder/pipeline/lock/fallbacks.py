"""Speaks up where a resolution fell back to a much older version, or to a source archive."""

import re
from dataclasses import replace

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from builder.errors import Failure, ResolveFailed
from builder.facts import specifiers
from builder.matrix.project import Project
from builder.pipeline.lock.index_pages import File, Pages
from builder.pipeline.lock.request import Request
from builder.pipeline.lock.resolver import compile_packages
from builder.pipeline.lock.second_indexes import default_server
from builder.pipeline.lock.wheel_tags import why_no_wheel
from builder.recipe.lock import Wheel, WheelPins
from builder.util import invocation
from builder.util.progress import Task
from builder.util.text import listed

EXPLAINED = 3  # each takes another resolution
LISTED = 8
YANKED_TRIES = 3
# With these of uv's options, the user has chosen not to have the index's newest.
OWN_CHOICES = ("--exclude-newer", "--resolution", "--no-index")


class Fallbacks:
    """Looks at one resolution. `request` resolved to `pins`, and `earlier` has the versions that uv was to keep."""

    def __init__(
        self, project: Project, request: Request, pins: WheelPins, earlier: dict[str, str], task: Task
    ) -> None:
        self._project = project
        self._request = request
        self._pins = pins
        self._earlier = earlier
        self._task = task
        self._index = Pages(project.site, default_server(project.site))

    def tell(self, named: list[str], glibc: str) -> None:
        by_name = {wheel.name: wheel for wheel in self._pins.packages}
        suspects = [by_name[name] for name in named if name in by_name and self._was_free(by_name[name])]
        sources = [wheel for wheel in self._pins.packages if wheel.source_only and not _is_a_link(wheel)]
        names = list({wheel.name for wheel in (*suspects, *sources) if wheel.origin is None})
        with invocation.thread_pool(8) as pool:
            files = dict(zip(names, pool.map(self._files, names), strict=True))

        self._tell_behind(suspects, files)
        for wheel in sources:
            filenames = [file.filename for file in files.get(wheel.name, []) if file.version == Version(wheel.version)]
            reason = why_no_wheel(filenames, self._request.python, self._request.platform, glibc)
            self._task.note(f"{wheel.name} {wheel.version} is locked as source, and will be built: {reason}")

    def _was_free(self, wheel: Wheel) -> bool:
        """Whether uv chose its version among all that the default index has."""
        if wheel.index != "default" or wheel.origin or wheel.name in self._request.kept:
            return False
        if any(option.startswith(OWN_CHOICES) for option in self._request.options):
            return False
        return self._earlier.get(wheel.name) != wheel.version

    def _files(self, name: str) -> list[File]:
        try:
            return self._index.files(name)
        except (Failure, OSError, ValueError) as error:
            self._task.log(f"The versions of {name} cannot be listed: {error}")
            return []

    def _tell_behind(self, suspects: list[Wheel], files: dict[str, list[File]]) -> None:
        request = self._request
        # The constraints include those that torchmatrix added, which have a line of their own.
        asked = specifiers.by_name([*request.requirements, *request.constraints], request.fits)
        asked |= specifiers.by_name(request.overrides, request.fits)
        behind = []
        for wheel in suspects:
            newer = _far_ahead(wheel, files[wheel.name], asked.get(wheel.name, SpecifierSet()))
            if newer:
                behind.append((wheel, newer))
        for wheel, newer in behind[:EXPLAINED]:
            self._explain(wheel, newer)
        others = [f"{wheel.name} {wheel.version} (of {newer[0]})" for wheel, newer in behind[EXPLAINED:]]
        if others:
            self._task.note(f"also far behind: {listed(others, LISTED)}")

    def _explain(self, wheel: Wheel, newer: list[Version]) -> None:
        for version in newer[:YANKED_TRIES]:
            reason = self._why_not(wheel.name, version)
            if "yanked" not in reason:
                self._task.note(f"{wheel.name} {wheel.version} is far behind the index's {version}: {reason}")
                return

    def _why_not(self, name: str, version: Version) -> str:
        """Asks uv for the same with the newer version. Unlike `==`, `>=` does not take a yanked one."""
        wanted = f"{name}>={version}"
        trial = replace(self._request, constraints=[*self._request.constraints, wanted])
        try:
            compile_packages(self._project, trial, self._task)
        except ResolveFailed as refusal:
            return _gist(str(refusal), name, version)
        except (Failure, OSError):
            return f"uv could not say why. Ask for {wanted} to find out"
        return f"uv preferred the versions of other packages. Ask for {wanted} to have it"


def _is_a_link(wheel: Wheel) -> bool:
    """Whether the user named this very archive, folder or commit."""
    return wheel.origin is not None and wheel.origin.kind not in ("index", "links")


def _far_ahead(wheel: Wheel, files: list[File], asked: SpecifierSet) -> list[Version]:
    """The releases that the user's requirements admit, and that are much newer. The newest is first."""
    releases = {file.version for file in files if not file.version.is_prerelease}
    ahead = [version for version in releases if specifiers.is_far_behind(wheel.version, str(version))]
    return sorted(asked.filter(ahead), reverse=True)


def _gist(explanation: str, name: str, version: Version) -> str:
    """The facts in uv's proof, such as `vllm 0.35.0 depends on torch==2.14.0`, without its steps."""
    text = " ".join(explanation.partition("hint:")[0].split())
    if re.search(rf"{re.escape(name)}\S* was yanked", text):
        return "yanked"
    facts = re.findall(r"(?!this-cell)(?<!\S)\S+ (?:depends on \S+|has no (?:usable )?wheels[\w ]*)", text)
    subject = rf"^{re.escape(name)}[>=]={re.escape(str(version))}(?= )"
    facts = [re.sub(subject, f"{name} {version}", fact.rstrip(",. ")) for fact in facts]
    facts.sort(key=lambda fact: not fact.startswith(name))
    return (
        "; ".join(list(dict.fromkeys(facts))[:3]) or f"{name}>={version} does not resolve here. Ask for it to see why"
    )
