"""Which of the project's files the user's probes are given, and the read-only copies from which their own are made."""

import contextlib
import re
import shlex
import shutil
import stat
from collections.abc import Iterable
from pathlib import Path

from builder.errors import BadInput
from builder.matrix import project_files
from builder.matrix.cells import Cell, OwnProbe

Globs = tuple[str, ...] | None  # a probe's `files`
Files = dict[str, Path]  # by their paths from the folder that is copied
Selections = dict[Globs, Files]  # probes with the same `files` share one


def select(root: Path, cell: Cell, listing: Files) -> Selections:
    """What each probe is given: the part of `listing` that its `files` match, and the files that it names."""
    from pathspec import GitIgnoreSpec

    selections = {}
    for globs in dict.fromkeys(probe.files for probe in cell.probes):
        chosen = listing if globs is None else GitIgnoreSpec.from_lines(globs).match_files(listing)
        sharing = [probe for probe in cell.probes if probe.files == globs]
        selections[globs] = {name: listing[name] for name in chosen} | named_by(root, sharing)
    return selections


def refuse_idle_globs(cell: Cell, selections: Selections) -> None:
    """Raises BadInput for a glob of `files` that matches nothing."""
    from pathspec import GitIgnoreSpec

    for probe in cell.probes:
        for glob in probe.files or ():
            matched = GitIgnoreSpec.from_lines([glob]).match_files(selections[probe.files])
            if not any(matched) and not glob.startswith("!"):
                raise BadInput(
                    f"`files` of the probe {probe.name or probe.file}: {glob!r} matches no file that is copied. "
                    "Correct it, or take the file out of .gitignore."
                )


def named_by(root: Path, probes: Iterable[OwnProbe]) -> Files:
    """The files that these probes name. They are given and count, whatever .gitignore and `files` say."""
    names = set()
    for probe in probes:
        names |= words_of(probe)
    files = {}
    for name in sorted(names):
        path = project_files.named_file(root, name)
        if path:
            files[name] = path
    return files


def words_of(probe: OwnProbe) -> set[str]:
    """Whatever in a probe's entry may be a path."""
    written = probe.command or probe.pytest or ()
    line = written if isinstance(written, str) else shlex.join(written)
    words = set(re.findall(r"[\w./+-]+", line))
    with contextlib.suppress(ValueError):  # a quote that the shell would refuse too
        words.update(word.rpartition("=")[2] for word in shlex.split(line))
    if probe.file:
        words.add(probe.file)
    return {word.removeprefix("./") for word in words if word and word.isprintable()}


def copy_read_only(originals: Files, folder: Path) -> Files:
    """Copies the files into `folder`, and returns the copies."""
    folder.mkdir(exist_ok=True)
    copies = {}
    for name, original in originals.items():
        copy = folder / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileNotFoundError):  # an editor's temporary file
            shutil.copyfile(original, copy)
            is_executable = original.stat().st_mode & stat.S_IXUSR
            copy.chmod(0o555 if is_executable else 0o444)
            copies[name] = copy
    subfolders = [path for path in folder.rglob("*") if path.is_dir()]
    for path in (folder, *subfolders):
        path.chmod(0o555)
    return copies
