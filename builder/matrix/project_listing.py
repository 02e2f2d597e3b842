"""The files of the user's project: what git shows, less secrets, environments, build output and this tool's own."""

import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from builder.matrix import git, project_files, secret_files, source_archive
from builder.matrix.own_output import without_output
from builder.util.user_text import decode

# What an earlier build left would be packed in place of today's code.
BUILD_OUTPUT = (
    *("/build/lib/", "/build/lib.*/", "/build/temp.*/", "/build/bdist.*/", "/build/scripts-*/", "/_skbuild/", "/dist/"),
    *(".eggs/", ".mesonpy-*/", "*.cpython-*.so", "*.abi3.so", "*.o", "*.pyc"),
)


def project_listing(matrix: Path, folder: Path) -> dict[str, Path]:
    """The files of `folder`, by their paths from it. It may lie above or beside the file `matrix`."""
    from pathspec import GitIgnoreSpec

    top = git.repository_with_a_say(folder)
    tracked_by_name = dict(_shown_by_git(top, folder, ()) if top else _not_ignored(folder))
    tracked_by_name |= dict.fromkeys(_in_source_archive(folder), True)
    litter = GitIgnoreSpec.from_lines([*project_files.LITTER, *BUILD_OUTPUT])

    @cache
    def is_left_out(parent: str) -> bool:
        if not parent:
            return False
        path = folder / parent
        is_foreign = project_files.is_environment_or_cache(path) or (path / "CMakeCache.txt").exists()
        return is_foreign or is_left_out(os.path.dirname(parent))

    def belongs(name: str) -> bool:
        if is_left_out(os.path.dirname(name)):
            return False
        if not tracked_by_name[name] and litter.match_file(name):
            return False
        path = folder / name
        if not path.is_file():
            return False
        target = path.resolve()
        home = folder if target.is_relative_to(folder) else top or source_archive.top_of(folder) or folder
        return target.is_relative_to(home) and not secret_files.is_secret(home, path)

    names = filter(belongs, without_output(folder, sorted(tracked_by_name)))
    return project_files.within_limits(folder, (folder / name for name in names))


def _shown_by_git(top: Path, folder: Path, entered: tuple[Path, ...]) -> Iterator[tuple[str, bool]]:
    """Each file's path from `folder`, and whether git tracks it. A link counts if git shows its target."""
    entered = (*entered, folder)
    for name, is_tracked in git.shown_files(folder).items():
        path = folder / name
        if path.is_symlink():
            path = Path(os.path.realpath(path))
            leads_back = any(place.is_relative_to(path) for place in (*entered, (folder / name).parent))
            if leads_back or not _is_shown(top, path):
                continue
        if not path.is_dir():
            yield name, is_tracked
        elif path not in entered:  # a submodule, a clone, or a link to a folder
            for inner, is_inner_tracked in _shown_by_git(top, path, entered):
                yield f"{name}/{inner}", is_inner_tracked


def _is_shown(top: Path, target: Path) -> bool:
    if not (target.is_relative_to(top) and os.path.exists(target)) or ".git" in target.relative_to(top).parts:
        return False
    return target.is_dir() or bool(git.shown_files(target.parent, target.name))


def _not_ignored(folder: Path) -> Iterator[tuple[str, bool]]:
    for path in project_files.not_ignored(folder):
        yield path.relative_to(folder).as_posix(), False


def _in_source_archive(folder: Path) -> Iterator[str]:
    """What setuptools packed into an unpacked source archive. Its .gitignore may name files that git tracked."""
    if not (folder / "PKG-INFO").is_file():
        return
    for manifest in (*folder.glob("*.egg-info/SOURCES.txt"), *folder.glob("*/*.egg-info/SOURCES.txt")):
        for name in decode(manifest.read_bytes()).splitlines():
            if re.search(r"^/|(^|/)\.\.?/|\.egg-info/|\0", name) or not os.path.isfile(folder / name):
                continue
            if (folder / name).resolve().is_relative_to(folder):
                yield name
