"""Asks git which files it tracks or ignores, and about its commits and tags."""

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

from builder.errors import BadInput
from builder.matrix import source_archive
from builder.util import processes

# A git hook sets these for its own repository and folder.
HOOK_VARIABLES = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE", "GIT_PREFIX")


def repository_of(folder: Path) -> Path | None:
    """The top of the innermost repository that holds a folder."""
    for candidate in (folder, *folder.parents):
        if (candidate / ".git").exists():
            return candidate
        if source_archive.is_top(candidate):
            break  # a repository around it is someone else's
    return None


def top_of(folder: Path) -> Path | None:
    """The top of the repository that holds a folder, or of the unpacked commit."""
    return repository_of(folder) or source_archive.top_of(folder)


def tracked_files(root: Path, folder: Path) -> set[Path] | None:
    """The tracked files in the matrix's folder `root`, or None where git has no say about `folder`, which lies in it.

    That is so without a repository, in one to which nothing of the project was added yet, and in an ignored folder.
    """
    top = repository_of(folder)
    if top is None:
        return None
    home = top if top.is_relative_to(root) else root  # the folder may be a clone of its own
    listed = _git(home, "ls-files", "-z", "--cached", "--recurse-submodules")
    paths = {home / name for name in _entries(folder, listed)}
    if not paths:
        return None
    prefix = os.path.join(folder, "")
    has_tracked_files = any(str(path).startswith(prefix) for path in paths)
    if not has_tracked_files and _git(folder, "check-ignore", ".").returncode == 0:
        return None
    return paths


def repository_with_a_say(folder: Path) -> Path | None:
    """The top of the repository that decides which files of a folder count. None if it ignores the whole folder."""
    top = repository_of(folder)
    if top is None:
        return None
    ignored = _git(folder, "check-ignore", ".")
    if b"not a git repository" in ignored.stderr:
        return None
    if top != folder and ignored.returncode == 0 and not _entries(folder, _git(folder, "ls-files", "-z")):
        return None
    return top


def shown_files(folder: Path, name: str = ".") -> dict[str, bool]:
    """The files that git does not ignore, each with whether it is tracked. A nested repository is one entry."""
    options = ("-z", "-t", "--cached", "--others", "--exclude-standard")
    entries = _entries(folder, _git(folder, "--literal-pathspecs", "ls-files", *options, "--", name))
    return {entry[2:].rstrip("/"): not entry.startswith("?") for entry in entries}


def converted_to_crlf(folder: Path) -> set[str]:
    """The files that git stores with LF, and that have CR LF here."""
    entries = _entries(folder, _git(folder, "ls-files", "-z", "--eol"))
    return {entry.partition("\t")[2] for entry in entries if entry.split()[:2] == ["i/lf", "w/crlf"]}


def nearest_tag(folder: Path, globs: Iterable[str]) -> str | None:
    """The last tag before the checked-out commit that matches one of the globs."""
    described = _git(folder, "describe", "--tags", "--abbrev=0", *(f"--match={glob}" for glob in globs))
    return None if described.returncode else os.fsdecode(described.stdout).strip()


def changed_since(folder: Path, tag: str) -> list[str]:
    """The tracked files of a folder that differ from the tag's, committed or not."""
    options = ("-z", "--name-only", "--relative", "--no-renames")
    return _entries(folder, _git(folder, "diff", *options, f"refs/tags/{tag}", "--"))


def content_at(folder: Path, tag: str, name: str) -> bytes:
    """A file as it was tagged. Empty if it was not there."""
    return _git(folder, "cat-file", "blob", f"refs/tags/{tag}:./{name}").stdout


def committed_content(top: Path, name: str) -> bytes:
    """A file as the checked-out commit has it. Empty if it has none."""
    return _git(top, "cat-file", "blob", f"HEAD:{name}").stdout


def head(top: Path) -> tuple[str, str] | None:
    """The hash and the subject of the checked-out commit. None before the first commit."""
    shown = _git(top, "log", "-1", "--no-show-signature", "--encoding=UTF-8", "--format=%H %s", "HEAD", "--")
    if shown.returncode:
        return None
    commit, _, subject = shown.stdout.decode(errors="replace").strip().partition(" ")
    return commit, subject


def first_parent(top: Path) -> str | None:
    """The parent of the checked-out commit. It is read from the commit itself, since a shallow clone hides it."""
    header = _git(top, "cat-file", "commit", "HEAD").stdout.partition(b"\n\n")[0]
    parents = [line.removeprefix(b"parent ") for line in header.splitlines() if line.startswith(b"parent ")]
    return parents[0].decode() if parents else None


def remote_url(top: Path) -> str:
    """The URL of the branch's remote, or else of `origin` or the only one. It may hold a password."""
    return os.fsdecode(_git(top, "ls-remote", "--get-url").stdout).strip()


def has_submodules(top: Path) -> bool:
    return any(entry.startswith("160000 ") for entry in _entries(top, _git(top, "ls-files", "-z", "--stage")))


def has_lfs_files(top: Path) -> bool:
    return bool(_entries(top, _git(top, "ls-files", "-z", "--", ":(attr:filter=lfs)")))


def uncommitted_files(top: Path, left_out: Iterable[Path]) -> list[str]:
    """The files that are changed, deleted, or new and not ignored, outside the folders `left_out`."""
    options = ("-z", "--porcelain", "--untracked-files=all", "--no-renames")
    exclusions = [f":(exclude,literal){folder.as_posix()}" for folder in left_out]
    return [entry[3:] for entry in _entries(top, _git(top, "status", *options, "--", ".", *exclusions))]


def _entries(folder: Path, listed: subprocess.CompletedProcess[bytes]) -> list[str]:
    if listed.returncode and b"not a git repository" not in listed.stderr:
        cause = listed.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise BadInput(f"git cannot list the files of {folder} ({cause}). Make `git status` work there.")
    return [os.fsdecode(entry) for entry in listed.stdout.split(b"\0") if entry]


def _git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    env = {name: value for name, value in os.environ.items() if name not in HOOK_VARIABLES}
    env |= {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0"}
    command = ["git", *arguments]
    processes.announce(command)
    try:
        return subprocess.run(command, cwd=folder, env=env, capture_output=True, check=False)
    except FileNotFoundError as error:
        raise BadInput(f"git decides which files of {folder} are copied, and git is missing. Install it.") from error
