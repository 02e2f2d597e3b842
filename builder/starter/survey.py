"""What a project needs for its tests, read with the same readers that will lock it."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from builder.errors import BadInput
from builder.matrix import package_metadata
from builder.matrix.needs.declared import Declared
from builder.matrix.needs.dependencies import Dependencies
from builder.matrix.needs.files import add_file
from builder.matrix.needs.gathering import Gathering
from builder.matrix.needs.setup_script import Unknown
from builder.matrix.own_project import OwnProject
from builder.matrix.project_build import Build, read_build
from builder.matrix.project_listing import project_listing
from builder.starter import layout
from builder.starter.suite import Suite, find_suite
from builder.util.user_text import read_text


@dataclass(frozen=True)
class Sources:
    """Where requirements come from, beside the project's own dependencies."""

    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()

    def __add__(self, other: "Sources") -> "Sources":
        return Sources(self.extras + other.extras, self.groups + other.groups, self.files + other.files)


@dataclass
class Survey:
    matrix: Path
    folder: Path
    build: Build
    declared: Declared
    suite: Suite | None
    runtime: Sources = field(default_factory=Sources)
    for_tests: Sources = field(default_factory=Sources)
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, matrix: Path, folder: Path) -> "Survey":
        try:
            suite = find_suite(folder, project_listing(matrix, folder))
            survey = cls(matrix, folder, read_build(matrix, folder), Declared.in_folder(folder), suite)
            survey.gather(Sources())
            survey.runtime = survey._runtime()
            survey.for_tests = survey._for_tests() if suite else Sources()
        except (ValueError, Unknown) as error:
            raise BadInput(f"The project in {folder} cannot be read: {error or 'correct its setup.cfg.'}") from error
        return survey

    @property
    def sources(self) -> Sources:
        return self.runtime + self.for_tests

    def gather(self, sources: Sources) -> Gathering:
        """The project's dependencies with these. Raises ValueError."""
        build = self.build
        own = OwnProject(self.folder, sources.extras, sources.groups, build.name, build.is_package, matrix=self.matrix)
        gathering = Gathering(self.matrix.parent, self.folder)
        for path in sources.files:
            add_file(gathering, path)
        Dependencies(gathering, own).add()
        for path, line, problem in gathering.problems:
            raise ValueError(f"{path.name}:{line}: {problem}")
        return gathering

    def names(self, sources: Sources) -> set[str]:
        """The packages that are asked for, as far as that shows without running the project's build."""
        gathering = self.gather(sources)
        named = {wish.name for wish in gathering.wishes if wish.role == "packages"}
        return named | set(gathering.needs(set()).named)

    def computed_requirements(self) -> list[str]:
        """What setup.py probably computes: what a source archive says, or else what the script and its files name."""
        if not self.gather(self.sources).needs(set()).computed:
            return []
        texts = {name: self._text(name) for name in package_metadata.FILES}
        for path in (*self.folder.glob("*.egg-info/requires.txt"), *self.folder.glob("*/*.egg-info/requires.txt")):
            texts["requires.txt"] = read_text(path)
        with contextlib.suppress(ValueError):
            requires = package_metadata.read_declaration(texts).requires
            if requires:
                return [text for text in requires if "extra ==" not in text]
        listing = layout.runtime_file(self.folder)
        text = texts["setup.py"] + "\n" + (read_text(listing) if listing else "")
        clause = r"[<>=~!]=? ?\d[\d.*]*"
        return re.findall(rf"(?m)(?:^|['\"])(torch ?{clause}(?:, ?{clause})*)", text)[:1]

    def _text(self, name: str) -> str:
        return read_text(self.folder / name) if (self.folder / name).is_file() else ""

    def _runtime(self) -> Sources:
        """A file of requirements, unless the project itself says what it needs."""
        path = layout.runtime_file(self.folder)
        gathering = self.gather(Sources())
        says_what_it_needs = gathering.wishes or gathering.needs(set()).computed
        if path is None or says_what_it_needs:
            return Sources()
        sources = Sources(files=(path,))
        return sources if self._is_usable(sources) else Sources()

    def _for_tests(self) -> Sources:
        """What is named for the tests, or else for development. Of several, one that has pytest comes first."""
        for purposes in (layout.TEST_NAMES, layout.DEVELOPMENT_NAMES):
            usable = [sources for name in purposes for sources in self._named(name) if self._is_usable(sources)]
            with_pytest = [sources for sources in usable if "pytest" in self.names(sources)]
            if usable:
                return (with_pytest or usable)[0]
        return Sources()

    def _named(self, purpose: str) -> Iterator[Sources]:
        with contextlib.suppress(ValueError):
            self.declared.group(purpose)
            yield Sources(groups=(purpose,))
        if self._has_extra(purpose):
            yield Sources(extras=(purpose,))
        for path in layout.requirement_files(self.folder, purpose):
            yield Sources(files=(path,))

    def _has_extra(self, name: str) -> bool:
        try:
            return name in self.declared.extras()
        except Unknown:
            pass
        listed = self._text("PKG-INFO")
        if listed:
            return f"\nProvides-Extra: {name}\n" in listed.replace("\r\n", "\n")
        script = self._text("setup.py")
        _, _, rest = script.partition("extra")
        return bool(re.search(rf"['\"]{name}['\"]\s*(:|\]\s*=[^=])", rest))

    def _is_usable(self, sources: Sources) -> bool:
        try:
            self.gather(self.runtime + sources)
        except (ValueError, BadInput) as error:
            self.warnings.append(f"Left out {self.describe(sources)}: {error}")
            return False
        return True

    def describe(self, sources: Sources) -> str:
        parts = [f"the extra `{name}`" for name in sources.extras]
        parts += [f"the group `{name}`" for name in sources.groups]
        parts += [path.relative_to(self.folder).as_posix() for path in sources.files]
        return " and ".join(parts)

    def python(self) -> str | None:
        """The series that the project is developed with."""
        stated = re.search(r"(?m)^(?:c?python[-@]?)?(3\.\d{1,2})\b", self._text(".python-version"))
        for name in layout.CONDA_FILES:
            stated = stated or re.search(r"(?m)^\s*-\s*['\"]?(?:\S+::)?python\s*=?=\s*(3\.\d{1,2})\b", self._text(name))
        return stated[1] if stated else None
