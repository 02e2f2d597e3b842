"""A commit that a site's command has unpacked. A note beside its top folder says what git would have said."""

import json
from pathlib import Path

# builder/report/carried/unpacking.py writes it.
NOTE = "torchmatrix-source.json"


def is_top(folder: Path) -> bool:
    return (folder.parent / NOTE).is_file()


def top_of(folder: Path) -> Path | None:
    """The top of the unpacked commit that holds a folder. git tracked every file of it."""
    return next(filter(is_top, (folder, *folder.parents)), None)


def version_of(folder: Path) -> str | None:
    """The version that git's tags gave the package in this folder."""
    top = top_of(folder)
    if top is None:
        return None
    versions: dict[str, str] = json.loads((top.parent / NOTE).read_bytes())["versions"]
    return versions.get(folder.relative_to(top).as_posix())
