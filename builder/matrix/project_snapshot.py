"""The user's project at one moment. The same bytes are hashed and built, whatever is edited meanwhile."""

import contextlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from builder.errors import BadInput
from builder.matrix import git, secret_files
from builder.matrix.own_output import without_table
from builder.matrix.own_project import OwnProject
from builder.matrix.project_files import BUILD_FILES, normalised
from builder.matrix.project_listing import project_listing
from builder.matrix.project_version import version_of
from builder.util import invocation
from builder.util.files import fingerprint, sha256

# An engine would apply these to the snapshot, although they were written for another Dockerfile.
ENGINE_FILES = (".dockerignore", ".containerignore")
# Line endings mean nothing in these. In other files they may be data.
TEXT = (*secret_files.SOURCES, ".toml", ".cfg", ".in", ".md", ".rst", ".sh", ".cmake", "CMakeLists.txt", ".gitignore")
PROGRAMS = (b"#!", b"\x7fELF")


@dataclass(frozen=True)
class Snapshot:
    contents: dict[str, bytes] = field(repr=False)
    version: str | None  # for a build that would ask git

    @cached_property
    def digest(self) -> str:
        return fingerprint([{name: sha256(data) for name, data in self.contents.items()}, self.version])

    def write(self, folder: Path) -> None:
        """Writes the files with today's date.

        BuildKit takes a file of an earlier one's size and date to be the same: https://github.com/moby/buildkit/issues/2592
        """
        folder.mkdir()
        for name, data in self.contents.items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
            path.chmod(0o755 if data.startswith(PROGRAMS) else 0o644)


def snapshot_of(own: OwnProject) -> Snapshot:
    """The project as this command first saw it."""
    taken = invocation.current().snapshots
    key = own.matrix, own.folder
    if key not in taken:
        taken.setdefault(key, _take(own))  # if two threads took one, both go on with the first
    snapshot: Snapshot = taken[key]
    return snapshot


def _take(own: OwnProject) -> Snapshot:
    contents = {}
    for name, path in project_listing(own.matrix, own.folder).items():
        if path != own.matrix and name not in ENGINE_FILES:
            with contextlib.suppress(FileNotFoundError):  # an editor's temporary file
                contents[name] = without_table(name, path.read_bytes())
    if contents.keys().isdisjoint(BUILD_FILES):
        raise BadInput(f"git ignores the pyproject.toml or setup.py of {own.folder}. Take it out of .gitignore.")
    for name in _with_foreign_line_endings(own.folder, contents):
        contents[name] = normalised(contents[name])
    try:
        return Snapshot(contents, version_of(own, contents))
    except ValueError as error:
        raise BadInput(f"The version of the project in {own.folder} cannot be read: {error}") from error


def _with_foreign_line_endings(folder: Path, contents: dict[str, bytes]) -> set[str]:
    """The files that have CR LF only because they were checked out or written on Windows."""
    with_crlf = {name for name, data in contents.items() if b"\r\n" in data and b"\0" not in data}
    sources = {name for name in with_crlf if name.endswith(TEXT)}
    if with_crlf == sources or not git.repository_with_a_say(folder):
        return sources
    return sources | (with_crlf & git.converted_to_crlf(folder))
