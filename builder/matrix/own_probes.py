"""Hands the user's probes to the suite, each with a version that changes with any file that it receives."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from builder.matrix import probe_files, probe_hashes
from builder.matrix.cells import Cell
from builder.matrix.probe_files import Selections
from builder.matrix.probe_folder import ProbeFolder
from builder.matrix.probe_hashes import Digests

FOLDER = "project"


@dataclass(frozen=True)
class OwnVersions:
    by_source: Mapping[str, str] = field(default_factory=dict)  # by a command's name, or by ./<file>
    code: str | None = None  # the `suite` that a result of edition 1 has when it ran the same code
    edition_2: Mapping[str, str] = field(default_factory=dict)  # the versions in such a result, where they differ

    def is_current(self, source: str, version: str | None, edition: int) -> bool:
        """Whether a result of that edition ran the command or file as it is today."""
        if edition == 2 and version is not None and version == self.edition_2.get(source):
            return True
        return version == self.by_source.get(source)

    def __contains__(self, version: object) -> bool:
        return version is not None and (version == self.code or version in self.by_source.values())


@dataclass(frozen=True)
class HandedOver:
    request: dict[str, Any]  # the request's `user`
    versions: OwnVersions
    digests: dict[str, str]  # of the files that count
    root: Path  # the folder that was copied


def versions(matrix: Path, cell: Cell | None) -> OwnVersions:
    """The versions of a cell's own probes, as the files are now."""
    if not (cell and cell.probes):
        return OwnVersions()
    folder = ProbeFolder.of(matrix, cell)
    selections = probe_files.select(folder.root, cell, folder.listing)
    return _versions(folder, cell, probe_hashes.file_digests(folder, cell, selections), selections)


def hand_over(matrix: Path, cell: Cell, job: Path) -> HandedOver:
    """Puts read-only copies of the user's files in the job's folder. The versions are those of the copies."""
    folder = ProbeFolder.of(matrix, cell)
    originals = probe_files.select(folder.root, cell, folder.listing)
    probe_files.refuse_idle_globs(cell, originals)

    (job / FOLDER).mkdir()
    names = {}
    copies = {}
    for index, (globs, files) in enumerate(originals.items()):
        names[globs] = FOLDER if globs is None else f"{FOLDER}-{index}"
        copies[globs] = probe_files.copy_read_only(files, job / names[globs])

    entries = []
    for probe in cell.probes:
        entries.append(probe_hashes.entry(probe) | {"folder": names[probe.files], "start": folder.start_of(probe)})
    digests = probe_hashes.file_digests(folder, cell, copies)
    return HandedOver(
        request={"folder": FOLDER, "probes": entries, "installed": _installed(folder, cell)},
        versions=_versions(folder, cell, digests, copies),
        digests=_merged(digests),
        root=folder.root,
    )


def _installed(folder: ProbeFolder, cell: Cell) -> list[dict[str, str | None]]:
    """The distributions whose source may be in the copy, where it would hide what was built from it."""
    installed: list[dict[str, str | None]] = []
    for extension in cell.extensions:
        if extension.sources:
            installed.append({"name": extension.name, "folder": "."})
    if cell.project and cell.project.is_package and folder.name_of(cell.project.folder):
        installed.append({"name": None, "folder": folder.name_of(cell.project.folder)})
    return installed


def changed_since(matrix: Path, cell: Cell, handed: HandedOver) -> list[str]:
    """The files that are no longer what the probes received."""
    folder = ProbeFolder.of(matrix, cell)
    selections = probe_files.select(folder.root, cell, folder.listing)
    current = _merged(probe_hashes.file_digests(folder, cell, selections))
    differences = current.items() ^ handed.digests.items()
    return sorted({name for name, _ in differences})


def _versions(folder: ProbeFolder, cell: Cell, digests: Digests, selections: Selections) -> OwnVersions:
    listing = {name: path for name, path in folder.listing.items() if name not in folder.fixtures}
    return OwnVersions(
        by_source=probe_hashes.by_source(cell, digests),
        code=probe_hashes.edition_1_suite(cell, listing, selections),
        edition_2=probe_hashes.without_fixtures(folder, cell, digests) if folder.fixtures else {},
    )


def _merged(digests: Digests) -> dict[str, str]:
    by_name: dict[str, str] = {}
    for selection in digests.values():
        by_name |= selection
    return by_name
