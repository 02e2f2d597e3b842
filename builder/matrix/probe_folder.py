"""The folder that a cell's own probes get a copy of: the project's if it lies outside the matrix's, else that one."""

import os
from dataclasses import dataclass
from pathlib import Path

from builder.errors import BadInput
from builder.matrix import probe_files, project_files
from builder.matrix.cells import Cell, OwnProbe
from builder.matrix.probe_files import Files
from builder.util import ownership
from builder.util.progress import say_once

# What torchmatrix writes in images/: this file, and a folder for each cell that holds one of the others.
RELEASES = "torch-releases.json"
CELL_FILES = ("lock.json", "site.sh")


@dataclass(frozen=True)
class ProbeFolder:
    matrix: Path  # the file
    root: Path
    listing: Files
    # Those of the listing that lie among torchmatrix's own output. Results of editions 1 and 2 ran without them.
    fixtures: frozenset[str] = frozenset()

    @classmethod
    def of(cls, matrix: Path, cell: Cell) -> "ProbeFolder":
        root = root_of(matrix, cell.project.folder if cell.project else None, cell.probes)
        if cell.project or any(probe.pytest is not None for probe in cell.probes):
            from builder.matrix.project_listing import project_listing

            return cls(matrix, root, project_listing(matrix, root))
        fixtures = _fixtures(matrix)
        return cls(matrix, root, project_files.listing(root, root) | fixtures, frozenset(fixtures))

    def name_of(self, path: Path) -> str | None:
        """The path from the root, if it lies there."""
        return path.relative_to(self.root).as_posix() if path.is_relative_to(self.root) else None

    def start_of(self, probe: OwnProbe) -> str:
        """The subfolder in which a probe starts."""
        matrix_folder = self.matrix.parent
        if self.root != matrix_folder and _is_written_from(matrix_folder, self.root, probe):
            return self.name_of(matrix_folder) or "."
        return "."


def root_of(matrix: Path, project: Path | None, probes: tuple[OwnProbe, ...] = ()) -> Path:
    matrix_folder = matrix.parent
    if project is None or project.is_relative_to(matrix_folder):
        return matrix_folder
    if matrix_folder.is_relative_to(project):
        return project
    # Side by side, only one of them can be copied.
    needs_matrix_folder = any(_is_written_from(matrix_folder, project, probe) for probe in probes)
    return matrix_folder if needs_matrix_folder else project


def _is_written_from(folder: Path, other: Path, probe: OwnProbe) -> bool:
    """Whether the probe names paths that exist from `folder`, and none that exist only from `other`."""
    words = [word for word in probe_files.words_of(probe) if word.partition("/")[0] not in project_files.OUTPUTS]
    here = {word for word in words if os.path.exists(folder / word)}
    there = {word for word in words if os.path.exists(other / word)}
    return here > there


def _fixtures(matrix: Path) -> Files:
    """The user's own files in images/, and a Python package that is named like one of the other outputs."""
    root = matrix.parent
    shared = [name for name in project_files.OUTPUTS if os.path.isfile(root / name / "__init__.py")]
    if ownership.is_plain_folder(root / "images") and not all(map(_is_ours, (root / "images").iterdir())):
        shared.append("images")
    if not shared:
        return {}
    from builder.matrix.project_listing import project_listing

    try:
        listing = project_listing(matrix, root)
    except BadInput as error:
        say_once(f"Your probes do not get your files in {shared[-1]}/: {error} Give them data with `mounts`.")
        return {}
    return {name: path for name, path in listing.items() if name.partition("/")[0] in shared}


def _is_ours(path: Path) -> bool:
    is_cell = any(os.path.exists(path / name) for name in CELL_FILES)
    return is_cell or path.name == RELEASES or path.name.startswith(".")
