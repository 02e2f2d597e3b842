"""Hands the user's probes to the suite, and names the suite that they make together."""

import re
import shutil
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

from builder import trees
from builder.cells import Cell, OwnProbe
from builder.files import fingerprint
from probes.bundle import suite_hash

FOLDER = "project"
CODE = (".py", ".pyx", ".sh", ".bash", ".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp")

built_in_suite = cache(suite_hash)


def suite_of(root: Path, cell: Cell | None) -> str:
    return _suite_with(root, cell.probes) if cell and cell.probes else built_in_suite()


@cache
def _suite_with(root: Path, probes: tuple[OwnProbe, ...]) -> str:
    """A probe may run any code in the folder. Other files count only when it names them, so that a log does not."""
    named = _named(root, probes)
    counted = {name: path for name, path in trees.listing(root, root).items() if name.endswith(CODE) or name in named}
    counted |= {one.file: root / one.file for one in probes if one.file}
    contents = {name: path.read_bytes() for name, path in counted.items()}
    return fingerprint([built_in_suite(), [_entry(probe) for probe in probes], trees.digest(contents)])


def hand_over(root: Path, probes: tuple[OwnProbe, ...], job: Path) -> dict[str, Any]:
    """Puts a read-only copy of the matrix's folder in the job's, and returns the request's `user`."""
    copy = job / FOLDER
    copy.mkdir()
    for name, path in (trees.listing(root, root) | _named(root, probes)).items():
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy / name)
        (copy / name).chmod(0o555 if path.stat().st_mode & 0o100 else 0o444)
    for folder in (copy, *(path for path in copy.rglob("*") if path.is_dir())):
        folder.chmod(0o555)
    return {"folder": FOLDER, "probes": [_entry(probe) for probe in probes]}


def _entry(probe: OwnProbe) -> dict[str, Any]:
    return {key: value for key, value in asdict(probe).items() if value is not None}


def _named(root: Path, probes: tuple[OwnProbe, ...]) -> dict[str, Path]:
    commands = (one.command if isinstance(one.command, str) else " ".join(one.command or ()) for one in probes)
    words = {word.removeprefix("./") for command in commands for word in re.findall(r"[\w./+-]+", command)}
    words |= {one.file for one in probes if one.file}
    return {word: path for word in words if (path := trees.named_file(root, word))}
