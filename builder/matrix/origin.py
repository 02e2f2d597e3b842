"""Which project a matrix belongs to, and which commit of it is checked out."""

import contextlib
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from builder.errors import BadInput
from builder.matrix import git, remotes
from builder.matrix.cells import Cell
from builder.matrix.own_output import PROSE, TABLE_START, without_output, without_table
from builder.matrix.project import Project
from builder.matrix.project_files import normalised
from builder.util import invocation
from builder.util.masking import redact

LONGEST_SUBJECT = 200


@dataclass(frozen=True)
class Commit:
    """A commit as it was checked out. Results hold it, so it needs no history to be shown."""

    id: str
    subject: str = ""
    dirty: bool = False  # there were uncommitted changes, other than to what this tool writes
    repository: str | None = None  # its web address
    parent: str | None = None  # the first

    @property
    def short(self) -> str:
        return self.id[:7]

    @property
    def url(self) -> str | None:
        if self.repository is None or not re.fullmatch(r"[0-9a-f]{7,64}", self.id):
            return None
        return remotes.commit_address(self.repository, self.id)


@dataclass(frozen=True)
class Origin:
    """Where a matrix comes from. Nothing in it is a login or a path on this machine, so all of it may be published."""

    name: str
    url: str | None = None  # the repository's web address
    commit: Commit | None = None
    matrix: str = "matrix.yaml"  # its path from the top of the repository, or its name if there is none


def origin_of(project: Project) -> Origin:
    """Never fails: without git, a commit or a remote on a web host, those parts are None."""
    top, commit = _checkout(project, project.root)
    url = commit.repository if commit else None
    matrix = project.file.relative_to(top or project.root).as_posix()
    return Origin(_name(project, top or project.root, url), url, commit, matrix)


def commit_of(project: Project, cell: Cell | None) -> Commit | None:
    """The commit of the cell's `project`, or else of the matrix, as this command first saw it."""
    folder = cell.project.folder if cell and cell.project else project.root
    return _checkout(project, folder)[1]


def _name(project: Project, folder: Path, url: str | None) -> str:
    declared = {cell.project.name for cell in project.matrix.cells if cell.project and cell.project.name}
    if len(declared) == 1:
        return declared.pop()
    if url:
        return unquote(url.rpartition("/")[2])
    if folder.name and folder != Path.home().resolve():  # that would be the user's name
        return folder.name
    return project.file.stem


def _checkout(project: Project, folder: Path) -> tuple[Path | None, Commit | None]:
    seen = invocation.current().checkouts
    if folder not in seen:
        seen[folder] = _read_checkout(project, folder)
    checkout: tuple[Path | None, Commit | None] = seen[folder]
    return checkout


def _read_checkout(project: Project, folder: Path) -> tuple[Path | None, Commit | None]:
    with contextlib.suppress(BadInput, OSError):  # git is missing, or refuses the folder
        top = git.repository_with_a_say(folder)
        head = git.head(top) if top else None
        if top and head:
            commit_id, subject = head
            url = remotes.web_address(git.remote_url(top))
            subject = redact(subject)[:LONGEST_SUBJECT]
            return top, Commit(commit_id, subject, _is_dirty(project, top), url, git.first_parent(top))
    return None, None


def _is_dirty(project: Project, top: Path) -> bool:
    # Left to git, since results/ may hold years of files.
    written = [folder.relative_to(top) for folder in (project.results, project.report) if folder.is_relative_to(top)]
    names = without_output(top, git.uncommitted_files(top, written))
    return not all(_differs_only_in_its_table(top, name) for name in names)


def _differs_only_in_its_table(top: Path, name: str) -> bool:
    """Whether `report --readme` made the only change to a file."""
    if Path(name).suffix.lower() not in PROSE or not (top / name).is_file():
        return False
    committed = git.committed_content(top, name)
    if TABLE_START not in committed:
        return False
    current = (top / name).read_bytes()
    return normalised(without_table(name, current)) == normalised(without_table(name, committed))
