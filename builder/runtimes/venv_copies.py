"""Gives each version of a project a virtual environment of its own, without installing torch again.

All else is installed once, in a template, which is no build and runs no probe. A build is a copy of it.
"""

import contextlib
import os
import shutil
from pathlib import Path

TEMPLATE = ".template"  # marks one
BUILD_TOOLS = ".build-tools"  # a folder in a template
COPY_OF = ".copy-of"  # names a copy's template
LARGEST_SCRIPT = 1_000_000


def templates(environments: Path) -> set[str]:
    return {mark.parent.name for mark in environments.glob(f"*/{TEMPLATE}") if not mark.parent.is_symlink()}


def unused_templates(environments: Path) -> set[str]:
    unused = templates(environments)
    for mark in environments.glob(f"*/{COPY_OF}"):
        with contextlib.suppress(OSError):
            unused.discard(mark.read_text())
    return unused


def copy_environment(original: Path, copy: Path, *, without: tuple[str, ...]) -> None:
    """Fills `copy` with hard links to the files of `original`, less those at its top that `without` names."""

    def left_out(folder: str, names: list[str]) -> tuple[str, ...]:
        return without if Path(folder) == original else ()

    shutil.copytree(original, copy, symlinks=True, ignore=left_out, copy_function=_link, dirs_exist_ok=True)
    # A script such as `pytest` or `torchrun` names its Python by the full path.
    for script in (copy / "bin").iterdir():
        if script.is_symlink() or not script.is_file() or script.stat().st_size > LARGEST_SCRIPT:
            continue
        text = script.read_bytes()
        if os.fsencode(original) in text:
            script.unlink()  # else the original's would change too
            script.write_bytes(text.replace(os.fsencode(original), os.fsencode(copy)))
            shutil.copymode(original / "bin" / script.name, script)


def _link(source: str, destination: str) -> None:
    try:
        os.link(source, destination)
    except OSError:  # not every file system has hard links
        shutil.copy2(source, destination)
