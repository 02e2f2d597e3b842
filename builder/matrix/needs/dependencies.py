"""Adds a project's dependencies: its extras and groups, its settings for uv, and its lock file."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from packaging.utils import canonicalize_name

from builder.errors import suggestion
from builder.facts.values import requirement_name
from builder.matrix.needs import files, lines, lock_files, torch_pins
from builder.matrix.needs.declared import Declared, Lists, with_marker
from builder.matrix.needs.gathering import Gathering
from builder.matrix.needs.lines import Located
from builder.matrix.needs.locations import Source
from builder.matrix.needs.model import Computed, Needs
from builder.matrix.needs.setup_script import Unknown
from builder.matrix.needs.uv_settings import UvSettings
from builder.matrix.own_project import OwnProject
from builder.util.user_text import read_text, shown

LOCK_FILES = ("uv.lock", "poetry.lock")


class Dependencies:
    """Reads one project into a gathering. Its methods raise ValueError."""

    def __init__(self, gathering: Gathering, own: OwnProject, *, is_direct: bool = True) -> None:
        self._gathering = gathering
        self._own = own
        self._is_direct = is_direct
        self.declared = Declared.in_folder(own.folder)
        self._extras: set[str] = set(map(canonicalize_name, own.extras))
        self._known_extras: Lists | None = None
        self._settings = UvSettings(gathering, own.folder, self.declared.pyproject)

    def add(self) -> None:
        """Adds all that the project's files state. An application that states nothing gets its requirements.txt."""
        in_groups = [text for group in self._own.groups for text in self.declared.group(group)]
        try:
            if self._own.is_package and not self._own.name:
                raise Unknown
            texts = self.declared.dependencies()
            wanted = list(self._expanded([*texts, *in_groups], self._extras, None))
        except Unknown:
            self._add_for_later(in_groups)
            names = None
        else:
            names = [self.add_requirement(entry) for entry in wanted]
            if not (texts or self._own.is_package) and (self._own.folder / "requirements.txt").is_file():
                files.add_file(self._gathering, self._own.folder / "requirements.txt")
        self._settings.add()
        self._add_lock_file(names)

    def add_computed(self, texts: list[str], extras: Lists) -> None:
        """Adds the dependencies and the extras that the back end has told."""
        self._known_extras = extras
        for wanted in list(self._expanded(texts, self._extras, None)):
            self.add_requirement(wanted)

    def _add_for_later(self, in_groups: list[str]) -> None:
        """Leaves the dependencies to `lock`, which asks the back end."""
        extras = set(self._extras)
        for wanted in map(_parsed, in_groups):
            if isinstance(wanted, str) and requirement_name(wanted) == self._own.name:
                extras.update(torch_pins.extras_of(wanted))
            else:
                self.add_requirement(wanted)
        own = replace(self._own, extras=tuple(sorted(extras)))
        self._gathering.add(Needs(computed=(Computed(own, self.declared.digest(own.folder)),)))

    def _expanded(self, texts: Iterable[str], extras: Iterable[str], marker: str | None) -> Iterator[str | Located]:
        """The requirements, with those of the extras. One that names the project itself stands for more extras."""
        pending = [(extra, marker) for extra in sorted(extras)]
        seen: set[tuple[str, str | None]] = set()
        texts = list(texts)
        while texts or pending:
            if not texts:
                extra, marker = pending.pop(0)
                if (extra, marker) not in seen and (extra, None) not in seen and len(seen) < 1000:
                    seen.add((extra, marker))
                    texts = [with_marker(text, marker) for text in self._extra(extra)]
                continue
            wanted = _parsed(texts.pop(0))
            if isinstance(wanted, str) and requirement_name(wanted) == self._own.name:
                pending += [(extra, wanted.partition("; ")[2] or None) for extra in torch_pins.extras_of(wanted)]
            else:
                yield wanted

    def _extra(self, name: str) -> list[str]:
        extras = self.declared.extras() if self._known_extras is None else self._known_extras
        if name not in extras:
            raise ValueError(f"there is no extra {shown(name)}. {suggestion(name, extras)}")
        self._extras.add(name)
        return extras[name]

    def add_requirement(self, wanted: str | Located) -> str:
        """Adds a requirement, and returns its name."""
        if isinstance(wanted, Located):
            self._gathering.require(wanted, Source("project", [self._own.folder]), is_direct=self._is_direct)
            return wanted.name or ""
        groups = set(map(canonicalize_name, self._own.groups))
        self._settings.require(wanted, self._extras, groups, is_direct=self._is_direct)
        return requirement_name(wanted)

    def _add_lock_file(self, names: list[str] | None) -> None:
        for path in (folder / name for name in LOCK_FILES for folder in (self._own.folder, self._settings.workspace)):
            if path.is_file():
                packages = lock_files.packages_of(read_text(path, files.MAX_BYTES), path.name)
                lock_files.add_versions(self._gathering, path, packages, names)
                return


def _parsed(text: str) -> str | Located:
    wanted = lines.parse_line(text).wanted  # PDM allows `-e`
    if wanted is None:
        raise ValueError(f"{shown(text)} is not a requirement. Write it like numpy or 'numpy>=1.26,<2'.")
    return wanted
