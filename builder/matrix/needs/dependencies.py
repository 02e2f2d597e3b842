"""Adds a project's dependencies: its extras and groups, the sources and settings in `tool.uv`, and its lock file."""

import fnmatch
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from builder.errors import suggestion
from builder.facts.values import requirement_name
from builder.matrix.needs import files, lines, lock_files, poetry, tables, torch_pins
from builder.matrix.needs.declared import Declared, Lists, with_marker
from builder.matrix.needs.gathering import Gathering
from builder.matrix.needs.lines import Located
from builder.matrix.needs.locations import Source
from builder.matrix.needs.model import Computed, Index, Needs
from builder.matrix.needs.setup_script import Unknown
from builder.matrix.needs.tables import Table, string, strings, table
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
        self._source = Source("project", [own.folder])
        self._extras: set[str] = set(map(canonicalize_name, own.extras))
        self._known_extras: Lists | None = None
        self._workspace, self._workspace_uv = _workspace_of(own.folder)
        self._uv = table(self.declared.pyproject, "tool", "uv")
        self._poetry = table(self.declared.pyproject, "tool", "poetry")

    def add(self) -> None:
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
        self._add_settings()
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
        """Adds a requirement, from where `tool.uv.sources` takes it. Returns its name."""
        if not isinstance(wanted, str):
            self._gathering.require(wanted, self._source, is_direct=self._is_direct)
            return wanted.name or ""
        name = requirement_name(wanted)
        marker = wanted.partition("; ")[2] or None
        entries, folder = self._sources_of(name)
        source = Source("project", [folder])
        for entry in entries:
            where = lines.check_marker(string(entry, "marker"))
            location = self._member(name) if entry.get("workspace") else tables.location(entry)
            if location:
                link = Located(location, name, torch_pins.extras_of(wanted), lines.both(marker, where))
                self._gathering.require(link, source, is_direct=self._is_direct)
                if not where:
                    return name
            elif "index" in entry:
                self._gathering.route(name, self._named_index(string(entry, "index")), source, where)
        self._gathering.require(wanted, self._source, is_direct=self._is_direct)
        return name

    def _sources_of(self, name: str) -> tuple[list[Table], Path]:
        """A name's sources for the chosen extras and groups, and the folder that their paths start from."""
        groups = set(map(canonicalize_name, self._own.groups))
        for uv, folder in ((self._uv, self._own.folder), (self._workspace_uv, self._workspace)):
            sources: Table = {canonicalize_name(key): value for key, value in table(uv, "sources").items()}
            if name in sources:
                entries = tables.tables(sources, name)
                entries = [
                    entry for entry in entries if canonicalize_name(string(entry, "extra")) in {"", *self._extras}
                ]
                return [
                    entry for entry in entries if canonicalize_name(string(entry, "group")) in {"", *groups}
                ], folder
        return poetry.sources(self._poetry).get(name, []), self._own.folder

    def _member(self, name: str) -> str:
        patterns = [
            pattern for pattern in strings(table(self._workspace_uv, "workspace"), "members") if pattern.strip("./")
        ]
        folders = [self._workspace, *(path for pattern in patterns for path in sorted(self._workspace.glob(pattern)))]
        for folder in folders:
            if canonicalize_name(string(table(_pyproject(folder), "project"), "name")) == name:
                return str(folder)
        raise ValueError(f"{name} is no member of the workspace. Correct `tool.uv.sources`.")

    def _indexes(self) -> list[tuple[Table, Index]]:
        listed = [(entry, "UV_INDEX") for uv in (self._uv, self._workspace_uv) for entry in tables.tables(uv, "index")]
        listed += [(entry, "POETRY_HTTP_BASIC") for entry in poetry.indexes(self._poetry)]
        indexes = []
        for entry, prefix in listed:
            is_flat, is_first = entry.get("format") == "flat", bool(entry.get("default"))
            index = self._gathering.index(string(entry, "url"), self._source, is_flat=is_flat, is_first=is_first)
            indexes.append((entry, index._replace(address=index.address.named(prefix, string(entry, "name")))))
        return indexes

    def _named_index(self, name: str) -> Index:
        by_name = {string(entry, "name").lower(): index for entry, index in reversed(self._indexes())}
        if name.lower() == "pypi" and "pypi" not in by_name:
            return self._gathering.index("https://pypi.org/simple", self._source)
        if name.lower() not in by_name:
            raise ValueError(f"no index is named {shown(name)}. {suggestion(name, by_name)}")
        return by_name[name.lower()]

    def _add_settings(self) -> None:
        gathering = self._gathering
        for entry, index in self._indexes():
            if entry.get("default") or not entry.get("explicit"):
                gathering.search(index)
        uv = self._workspace_uv or self._uv
        for key in ("index-url", "extra-index-url", "find-links"):
            for url in strings(uv, key):
                gathering.search(
                    gathering.index(url, self._source, is_flat=key == "find-links", is_first=key == "index-url")
                )
        for text in strings(uv, "constraint-dependencies"):
            gathering.constrain(_parsed(text), self._source)
        for text in strings(uv, "override-dependencies"):
            gathering.constrain(_parsed(text), self._source, role="overrides")
        excluded = map(canonicalize_name, strings(uv, "exclude-dependencies"))
        gathering.add(Needs(excludes=tuple(name for name in excluded if not torch_pins.is_the_cells(name))))
        if uv.get("prerelease") == "allow":
            gathering.add(Needs(options=("--prerelease=allow",)))

    def _add_lock_file(self, names: list[str] | None) -> None:
        for path in (folder / name for name in LOCK_FILES for folder in (self._own.folder, self._workspace)):
            if path.is_file():
                packages = lock_files.packages_of(read_text(path, files.MAX_BYTES), path.name)
                lock_files.add_versions(self._gathering, path, packages, names)
                return


def _parsed(text: str) -> str | Located:
    wanted = lines.parse_line(text).wanted  # PDM allows `-e`
    if wanted is None:
        raise ValueError(f"{shown(text)} is not a requirement. Write it like numpy or 'numpy>=1.26,<2'.")
    return wanted


def _pyproject(folder: Path) -> Table:
    path = folder / "pyproject.toml"
    return tables.parse(read_text(path), str(path)) if path.is_file() else {}


def _workspace_of(folder: Path) -> tuple[Path, Table]:
    """The top of the uv workspace that a project belongs to, and its `tool.uv`. Without one, the project's folder."""
    for parent in (folder, *folder.parents):
        path = parent / "pyproject.toml"
        if not path.is_file() or "workspace" not in read_text(path):
            continue
        uv = table(_pyproject(parent), "tool", "uv")
        members = strings(table(uv, "workspace"), "members")
        relative = folder.relative_to(parent).as_posix()
        if members and (parent == folder or any(fnmatch.fnmatch(relative, entry.strip("./")) for entry in members)):
            return parent, uv
    return folder, {}
