"""Tells a file's kind by its name, and hands it to its reader."""

import re
from pathlib import Path

from builder.matrix.needs import pip_file
from builder.matrix.needs.gathering import Gathering
from builder.matrix.needs.locations import Source
from builder.util.user_text import read_text

MAX_FILES = 100
MAX_BYTES = 30_000_000  # a frozen file lists every hash for every platform
BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")


def add_file(gathering: Gathering, path: Path, *, is_constraints: bool = False) -> None:
    """Raises ValueError or BadInput for a file that cannot be used at all."""
    key = path.resolve(), is_constraints
    if key in gathering.seen:
        return
    gathering.seen.add(key)
    if len(gathering.seen) > MAX_FILES:
        raise ValueError(f"more than {MAX_FILES} files are included. Merge some.")
    gathering.check_inside(path)
    name = path.name.lower()
    source = Source("file", gathering.folders_above(path))
    if name.endswith((".yml", ".yaml")):
        from builder.matrix.needs import conda

        conda.add_environment(gathering, path, source)
    elif name in BUILD_FILES or name == "poetry.lock":
        read_text(path, MAX_BYTES)  # says so if it is missing
        gathering.declarations.append(path.resolve().parent)
    elif name == "uv.lock" or re.fullmatch(r"pylock(\.[^.]+)?\.toml", name):
        from builder.matrix.needs import lock_files

        lock_files.add_as_requirements(gathering, path, read_text(path, MAX_BYTES))
    elif name.endswith((".toml", ".json", ".py", ".cfg")) or name.startswith("pipfile"):
        raise ValueError(
            f"{path.name} is no kind of file that holds requirements. "
            "Name a requirements file, pyproject.toml, setup.py, uv.lock, pylock.toml or environment.yml."
        )
    else:
        pip_file.add_text(gathering, read_text(path, MAX_BYTES), path, source, is_constraints=is_constraints)
