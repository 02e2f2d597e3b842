"""Where a project takes its dependencies from: `tool.uv`, that of its workspace, and Poetry's sources."""

import fnmatch
from collections.abc import Collection
from pathlib import Path

from packaging.utils import canonicalize_name

from builder.errors import suggestion
from builder.facts.values import requirement_name
from builder.matrix.needs import lines, poetry, tables, torch_pins
from builder.matrix.needs.gathering import Gathering
from builder.matrix.needs.lines import Located
from builder.matrix.needs.locations import Source
from builder.matrix.needs.model import Index, Needs
from builder.matrix.needs.tables import Table, string, strings, table
from builder.util.user_text import read_text, shown


class UvSettings:
    """Its methods raise ValueError."""

    def __init__(self, gathering: Gathering, folder: Path, pyproject: Table) -> None:
        self._gathering = gathering
        self._folder = folder
        self._source = Source("project", [folder])
        self._uv = table(pyproject, "tool", "uv")
        self._poetry = table(pyproject, "tool", "poetry")
        self.workspace, self._workspace_uv = _workspace_of(folder)

    def require(self, wanted: str, extras: Collection[str], groups: Collection[str], *, is_direct: bool) -> None:
        """Adds a requirement, from the sources that it has with these extras and groups."""
        name = requirement_name(wanted)
        marker = wanted.partition("; ")[2] or None
        entries, source = self._sources_of(name)
        for entry in entries:
            extra, group = (canonicalize_name(string(entry, key)) for key in ("extra", "group"))
            if (extra and extra not in extras) or (group and group not in groups):
                continue
            where = lines.check_marker(string(entry, "marker"))
            location = self._member(name) if entry.get("workspace") else tables.location(entry)
            if location:
                link = Located(location, name, torch_pins.extras_of(wanted), lines.both(marker, where))
                self._gathering.require(link, source, is_direct=is_direct)
                if not where:
                    return
            elif "index" in entry:
                self._gathering.route(name, self._named_index(string(entry, "index")), source, where)
        self._gathering.require(wanted, self._source, is_direct=is_direct)

    def _sources_of(self, name: str) -> tuple[list[Table], Source]:
        for uv, folder in ((self._uv, self._folder), (self._workspace_uv, self.workspace)):
            sources: Table = {canonicalize_name(key): value for key, value in table(uv, "sources").items()}
            if name in sources:
                return tables.tables(sources, name), Source("project", [folder])
        return poetry.sources(self._poetry).get(name, []), self._source

    def _member(self, name: str) -> str:
        folders = [self.workspace]
        for pattern in filter(None, _members(self._workspace_uv)):
            folders += sorted(self.workspace.glob(pattern))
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

    def add(self) -> None:
        """Adds the indexes, constraints, overrides and exclusions."""
        gathering = self._gathering
        for entry, index in self._indexes():
            if entry.get("default") or not entry.get("explicit"):
                gathering.search(index)
        uv = self._workspace_uv or self._uv
        for key in ("index-url", "extra-index-url", "find-links"):
            for url in strings(uv, key):
                index = gathering.index(url, self._source, is_flat=key == "find-links", is_first=key == "index-url")
                gathering.search(index)
        for text in strings(uv, "constraint-dependencies"):
            gathering.constrain(lines.parse_requirement(text), self._source)
        for text in strings(uv, "override-dependencies"):
            gathering.constrain(lines.parse_requirement(text), self._source, role="overrides")
        excluded = map(canonicalize_name, strings(uv, "exclude-dependencies"))
        gathering.add(Needs(excludes=tuple(name for name in excluded if not torch_pins.is_the_cells(name))))
        if uv.get("prerelease") == "allow":
            gathering.add(Needs(options=("--prerelease=allow",)))


def _members(uv: Table) -> list[str]:
    """The globs for a workspace's members. The one for its own top is empty."""
    return [pattern.strip("./") for pattern in strings(table(uv, "workspace"), "members")]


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
        members = _members(uv)
        relative = folder.relative_to(parent).as_posix()
        if members and (parent == folder or any(fnmatch.fnmatch(relative, entry) for entry in members)):
            return parent, uv
    return folder, {}
