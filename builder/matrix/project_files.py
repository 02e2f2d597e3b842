"""The files of a user's folder that belong to it: what a clone would hold, less secrets and this tool's output."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from builder.errors import BadInput
from builder.matrix import secret_files, source_archive
from builder.matrix.git import repository_of, tracked_files
from builder.util.files import fingerprint, sha256
from builder.util.progress import say_once
from builder.util.user_text import decode

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

IgnoreRules = list[tuple[Path, "GitIgnoreSpec"]]  # each with the folder that its patterns start from

MAX_BYTES = 200_000_000
MAX_FILES = 20_000
LITTER = (".git", ".hg", ".tox", ".nox", "__pycache__", "node_modules", ".DS_Store", ".*_cache", ".*.tmp", "*.egg-info")
# Beside the matrix file.
OUTPUTS = ("images", "results", "report", "known-good.json")
BUILD_FILES = ("setup.py", "pyproject.toml")
# An untracked file of these kinds was most likely forgotten.
BUILD_INPUTS = (*secret_files.SOURCES, ".toml", ".cfg", ".in", ".cmake", "CMakeLists.txt")
SHOWN_FILES = 5
# Text may hold the other bytes below 32: backspace, tab, line feed, form feed, return and escape.
CONTROL_BYTES = bytes({*range(32), 127} - set(b"\b\t\n\f\r\x1b"))


def listing(root: Path, folder: Path) -> dict[str, Path]:
    """The files of `folder`, by their paths from it. It lies in the matrix's folder `root`."""
    return within_limits(folder, _candidates(root, folder))


def not_ignored(root: Path) -> Iterator[Path]:
    """The files of `root`, less litter, secrets and what .gitignore names. This tool's output is among them."""
    from pathspec import GitIgnoreSpec

    return _walk(root, root, [(root, GitIgnoreSpec.from_lines(LITTER)), *_inherited_rules(root, root)])


def extension_listing(root: Path, folder: Path) -> dict[str, Path]:
    """Like `listing`, less what git does not track, since this copy is committed and published."""
    tracked = tracked_files(root, folder)
    if tracked is None:
        return listing(root, folder)
    kept = []
    forgotten = []
    for path in _candidates(root, folder):
        if path.resolve() in tracked:
            kept.append(path)
        elif path.name.endswith(BUILD_INPUTS):
            forgotten.append(path.relative_to(root).as_posix())
    for build_file in BUILD_FILES:
        name = (folder / build_file).relative_to(root).as_posix()
        if name in forgotten:
            raise BadInput(f"git does not track {name}, and an extension gets only tracked files. `git add` them.")
    if forgotten:
        more = f" and {len(forgotten) - SHOWN_FILES} more" if len(forgotten) > SHOWN_FILES else ""
        names = ", ".join(forgotten[:SHOWN_FILES]) + more
        say_once(f"Not tracked by git, so left out of the extension: {names}. `git add` any that it needs.")
    return within_limits(folder, kept)


def _candidates(root: Path, folder: Path) -> Iterator[Path]:
    from pathspec import GitIgnoreSpec

    rules = [(root, GitIgnoreSpec.from_lines([*LITTER, *(f"/{name}" for name in OUTPUTS)]))]
    return _walk(root, folder, rules + _inherited_rules(root, folder))


def _inherited_rules(root: Path, folder: Path) -> IgnoreRules:
    """The rules of the .gitignore files above `folder`, up to the top of the repository."""
    top = repository_of(root) or root
    rules = []
    for parent in folder.parents:
        if not parent.is_relative_to(top):
            break
        for home, spec in _ignore_rules(parent):
            if not spec.match_file(f"{folder.relative_to(home).as_posix()}/"):  # else nothing would be left
                rules.append((home, spec))
    return rules


def within_limits(folder: Path, paths: Iterable[Path]) -> dict[str, Path]:
    by_name = {}
    size = 0
    for path in paths:
        by_name[path.relative_to(folder).as_posix()] = path
        size += path.stat().st_size
        if size > MAX_BYTES or len(by_name) > MAX_FILES:
            largest = max(by_name, key=lambda name: by_name[name].stat().st_size)
            raise BadInput(
                f"{folder} goes over the limit of {MAX_BYTES // 10**6} MB or {MAX_FILES:,} files that are copied "
                f"(the largest is {largest}). List what is not needed in .gitignore."
            )
    return by_name


def digest(contents: dict[str, bytes]) -> str:
    """A hash of files by their names and contents. Git's line endings are no change."""
    return fingerprint({name: sha256(normalised(data)) for name, data in contents.items()})


def normalised(data: bytes) -> bytes:
    """Text with LF line endings. What git takes for binary, and so never converts, stays as it is."""
    if b"\r\n" not in data or b"\0" in data:
        return data
    text = data.removesuffix(b"\x1a")  # DOS's end of file
    printable = len(text.translate(None, CONTROL_BYTES))
    is_binary = len(text) - printable > printable // 128
    return data if is_binary else data.replace(b"\r\n", b"\n")


def _ignore_rules(folder: Path) -> IgnoreRules:
    from pathspec import GitIgnoreSpec

    path = folder / ".gitignore"
    try:
        lines = decode(path.read_bytes()).splitlines()
        # An unpacked commit holds only what git tracked, whatever the rules say.
        return [] if source_archive.top_of(folder) else [(folder, GitIgnoreSpec.from_lines(lines))]
    except FileNotFoundError:
        return []
    except ValueError as error:
        raise BadInput(f"{path} cannot be understood ({error}). Correct that pattern.") from error


def _walk(root: Path, folder: Path, rules: IgnoreRules) -> Iterator[Path]:
    rules = rules + _ignore_rules(folder)
    for path in sorted(folder.iterdir()):
        suffix = "/" if path.is_dir() else ""
        if any(spec.match_file(path.relative_to(home).as_posix() + suffix) for home, spec in rules):
            continue
        if path.is_file() and path.resolve().is_relative_to(root) and not secret_files.is_secret(root, path):
            yield path
        elif path.is_dir() and _leads_onward(root, path) and not is_environment_or_cache(path):
            yield from _walk(root, path, rules)


def _leads_onward(root: Path, folder: Path) -> bool:
    """Whether to enter a folder. A link may lead out of the project, or back to where the walk came from."""
    if not folder.is_symlink():
        return True
    destination = folder.resolve()
    walked = [parent.resolve() for parent in folder.parents if parent.is_relative_to(root)]
    leads_back = any(parent.is_relative_to(destination) for parent in walked)
    return destination.is_relative_to(root) and not leads_back


def named_file(root: Path, name: str) -> Path | None:
    """A file that is asked for by name, whatever .gitignore says."""
    path = root / name
    inside = ".." not in name.split("/") and not name.startswith("/") and os.path.isfile(path)
    if not (inside and path.resolve().is_relative_to(root)):
        return None
    if secret_files.is_secret(root, path):
        say_once(f"{name} may hold secrets, so your probes do not get it. Give them variables with `pass-env`.")
        return None
    return path


def is_environment_or_cache(folder: Path) -> bool:
    marked = any((folder / name).exists() for name in ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"))
    return marked or folder == Path(os.environ.get("TORCHMATRIX_CACHE", "")).resolve()
