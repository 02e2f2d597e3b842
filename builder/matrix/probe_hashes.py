"""The hashes that make up the versions of the user's probes. Stored results hold them, so they must not change."""

import contextlib
import hashlib
import re
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from builder.matrix import probe_files, project_files
from builder.matrix.cells import Cell, OwnProbe
from builder.matrix.probe_files import Files, Globs, Selections
from builder.matrix.probe_folder import ProbeFolder
from builder.util.files import fingerprint, sha256

MARKDOWN = (".md", ".markdown")
LARGE_FILE = 20_000_000  # bytes; hashed as a stream, so its line endings count

# What went into the `suite` of a result of edition 1.
EDITION_1_SUITE = "fd470d31a4aec3d2344b4f3f71df6d91acd2518b3af7142f4efbe8dc0e872c99"
EDITION_1_CODE = (".py", ".pyx", ".sh", ".bash", ".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp")

Digests = dict[Globs, dict[str, str]]  # of the files of each selection, by their paths


class _Stamp(NamedTuple):
    """Changes with a file's content, and so keys the caches of its hashes."""

    size: int
    modified: int
    changed: int
    inode: int

    @classmethod
    def of(cls, path: Path) -> "_Stamp":
        status = path.stat()
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


def entry(probe: OwnProbe) -> dict[str, Any]:
    """A probe as it is hashed, and as the suite is told of it."""
    return {key: value for key, value in asdict(probe).items() if value is not None and key != "files"}


def file_digests(folder: ProbeFolder, cell: Cell, selections: Selections) -> Digests:
    """Hashes the files that count.

    The matrix and Markdown are left out, or a new waiver or `report --readme` would void every pass.
    """
    named = probe_files.named_by(folder.root, cell.probes)
    matrix = folder.name_of(folder.matrix)

    def counts(name: str, globs: Globs) -> bool:
        is_prose = globs is None and name.lower().endswith(MARKDOWN)
        return name in named or not (is_prose or name == matrix)

    digests: Digests = {}
    for globs, files in selections.items():
        digests[globs] = {}
        for name, path in files.items():
            if counts(name, globs):
                with contextlib.suppress(FileNotFoundError):
                    digests[globs][name] = _digest(path, _Stamp.of(path))
    return digests


@cache
def _digest(path: Path, stamp: _Stamp) -> str:
    if stamp.size < LARGE_FILE:
        return project_files.digest({"": path.read_bytes()})
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def by_source(cell: Cell, digests: Digests) -> dict[str, str]:
    """Each probe's version: a hash of all the cell's entries, its `pass-env`, and the files that the probe is given."""
    entries = [[entry(probe), probe.files] for probe in cell.probes]
    by_globs = {globs: fingerprint([entries, cell.pass_env, files])[:16] for globs, files in digests.items()}
    return {probe.source: by_globs[probe.files] for probe in cell.probes}


def without_fixtures(folder: ProbeFolder, cell: Cell, digests: Digests) -> dict[str, str]:
    """The versions that results of edition 2 have, whose probes got only those fixtures that they named."""
    earlier: Digests = {}
    for globs, files in digests.items():
        sharing = [probe for probe in cell.probes if probe.files == globs]
        left_out = folder.fixtures - probe_files.named_by(folder.root, sharing).keys()
        earlier[globs] = {name: digest for name, digest in files.items() if name not in left_out}
    return by_source(cell, earlier)


def edition_1_suite(cell: Cell, listing: Files, selections: Selections) -> str | None:
    """The `suite` of a result of edition 1 that ran this code. Such a result has no other version."""
    if cell.pass_env:
        return None
    words = _edition_1_words(cell)
    digests = {}
    for name, path in _edition_1_files(cell, listing, selections).items():
        if name.endswith(EDITION_1_CODE) or name in words:
            with contextlib.suppress(FileNotFoundError):
                digests[name] = _edition_1_digest(path, _Stamp.of(path))
    entries = [entry(probe) for probe in cell.probes]
    return fingerprint([EDITION_1_SUITE, entries, fingerprint(digests)])


def _edition_1_files(cell: Cell, listing: Files, selections: Selections) -> Files:
    """The whole listing and each probe's `file`, from the selections where they have them."""
    wanted = {*listing, *(probe.file for probe in cell.probes)}
    files = dict(listing)
    for selection in selections.values():
        files |= {name: path for name, path in selection.items() if name in wanted}
    return files


def _edition_1_words(cell: Cell) -> set[str]:
    words: set[str] = set()
    for probe in cell.probes:
        line = probe.command if isinstance(probe.command, str) else " ".join(probe.command or ())
        words.update(word.removeprefix("./") for word in re.findall(r"[\w./+-]+", line))
    return words


@cache
def _edition_1_digest(path: Path, stamp: _Stamp) -> str:
    return sha256(path.read_bytes().replace(b"\r\n", b"\n"))
