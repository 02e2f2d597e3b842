"""A cell that needs the project's files: where a visitor fetches them, and what the commit lacks.

A site can be public while its project is private. So it names no package that the cell's page does not list.
"""

import json
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from packaging.utils import canonicalize_name

from builder.matrix import frozen_releases, git, remotes
from builder.matrix.cells import Cell
from builder.matrix.origin import Origin, commit_of
from builder.matrix.own_project import OwnProject
from builder.matrix.project import Project
from builder.matrix.project_files import normalised
from builder.matrix.project_snapshot import snapshot_of
from builder.matrix.source_archive import NOTE
from builder.recipe.lock import FILE_NAME, Lock, WheelPins
from builder.report.table import Row

# It matches no matrix, so the visitor's build resolves again, and keeps the versions that are there.
PARTIAL = "partial"


class Sources:
    """The project's commit, as its host serves it."""

    def __init__(self, project: Project, origin: Origin | None) -> None:
        self._project = project
        self._origin = origin or Origin("")
        self._top = git.repository_of(project.root) or project.root
        self._locks: dict[str, Lock | None] = {}

    def obstacle(self, cell: Cell) -> str | None:
        """Why no archive can stand in for a checkout, if so."""
        if self._obstacle_for_all:
            return self._obstacle_for_all
        is_inside = all(own.folder.is_relative_to(self._top) for own in _packages_in_folders(cell))
        if not is_inside or commit_of(self._project, cell) != self._origin.commit:
            return "the project is not in the matrix's repository"
        return None

    @cached_property
    def _obstacle_for_all(self) -> str | None:
        commit = self._origin.commit
        if commit is None or commit.repository is None:
            return "the project has no commit on a web host"
        if not remotes.archive_addresses(commit.repository, commit.id):
            return "the project's host serves no archive of a commit"
        if commit.dirty:
            return "the project had uncommitted changes"
        if git.has_submodules(self._top):
            return "an archive of the project would lack its submodules"
        if git.has_lfs_files(self._top):
            return "an archive of the project may lack its files in Git LFS"
        return None

    def files(self, row: Row) -> dict[str, str]:
        """The note for the launcher, and what it puts beside the commit's matrix."""
        commit = self._origin.commit
        if commit is None or commit.repository is None:
            return {}
        note = {
            "repository": commit.repository,
            "commit": commit.id,
            "archives": remotes.archive_addresses(commit.repository, commit.id),
            "matrix": self._origin.matrix,
            "versions": self._versions(row),
        }
        contents = {NOTE: json.dumps(note, indent=1) + "\n"}
        lock = self._newer_lock(row)
        if lock:
            contents[f"images/{row.cell.name}/{FILE_NAME}"] = lock.text(row.cell)
        questions = [question for question, names in self._project.matrix.questions.items() if row.cell.name in names]
        if questions and not self._is_committed(self._project.root / frozen_releases.PLACE):
            answers = frozen_releases.read(self._project.root)
            contents[frozen_releases.PLACE] = frozen_releases.text(
                {key: answers[key] for key in answers.keys() & questions}
            )
        return contents

    def is_partial(self, row: Row) -> bool:
        """Whether the visitor's build has to pin some wheels anew, although they are locked here."""
        lock = self._newer_lock(row)
        return bool(lock and lock.wheels and lock.wheels.request == PARTIAL)

    def _newer_lock(self, row: Row) -> Lock | None:
        """What may be shown of the cell's lock, unless the commit has that lock."""
        name, lock = row.cell.name, row.evidence.lock
        if name not in self._locks:
            if lock is None or self._is_committed(self._project.committed_context(row.cell) / FILE_NAME):
                self._locks[name] = None
            else:
                self._locks[name] = lock.model_copy(
                    update={"wheels": lock.wheels and _shown(lock.wheels, _listed(row))}
                )
        return self._locks[name]

    def _is_committed(self, path: Path) -> bool:
        """Whether the commit has the file as it is here. A missing one needs no carrying either."""
        if not path.is_file():
            return True
        committed = git.committed_content(self._top, path.relative_to(self._top).as_posix())
        return normalised(committed) == normalised(path.read_bytes())

    def _versions(self, row: Row) -> dict[str, str]:
        """Those that come from git's tags, which an archive lacks."""
        listed = _listed(row).values()
        versions = {}
        for own in _packages_in_folders(row.cell):
            version = snapshot_of(own).version if listed and own.is_package else None
            if version and version in listed:
                versions[own.folder.relative_to(self._top).as_posix()] = version
        return versions


def _packages_in_folders(cell: Cell) -> list[OwnProject]:
    siblings = [sibling.own for sibling in cell.needs.siblings]
    return [cell.project, *siblings] if cell.project else siblings


def _listed(row: Row) -> dict[str, str]:
    """The packages that the cell's page lists, with their versions."""
    environments = [run.result.environment for run in row.runs]
    return {canonicalize_name(name): version for each in environments for name, version in each.packages.items()}


def _shown(pins: WheelPins, listed: Mapping[str, str]) -> WheelPins:
    """The pins, less what is not listed and whatever has an address of its own."""
    shown = WheelPins(
        request=pins.request,
        constraints=pins.constraints,
        preinstalled={name: version for name, version in pins.preinstalled.items() if name in listed},
        packages=[wheel for wheel in pins.packages if wheel.name in listed and not wheel.origin],
        extensions=[source for source in pins.extensions if source.name in listed],
        build_tools=[wheel for wheel in pins.build_tools if wheel.name in listed and not wheel.origin],
        named=[name for name in pins.named if name in listed],
    )
    if shown.model_dump() == pins.model_dump():
        return pins
    return shown.model_copy(update={"request": PARTIAL, "constraints": {}})
