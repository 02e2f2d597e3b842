"""Tells this tool's files in report/ from the user's."""

import contextlib
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path

from builder.report import carried
from builder.report.text import escape
from builder.util import ownership
from probes.protocol.faults.table import shipped

COMMENT = "<!-- Written by torchmatrix. -->"
SIGNATURE = re.compile(rb"^(?:<!--|/\*|//) Written by torchmatrix\.", re.MULTILINE)
SIGNED_WITHIN = 200  # bytes
SHAPE_WITHIN = 20_000_000

PER_CELL = {"cells": "html", "badges": "svg"}
CHANGES = ("changes.md", "changes.json")
# JSON has no comments, and a stored report may be unsigned. Such files are known by what only they hold.
SHAPES = {
    "table.json": rb'\A\{\s*"schema": ?\d+,\s*"as_of":',
    "changes.json": rb'\A\{\s*"schema": ?\d+,\s*"changes":',
    "result.schema.json": rb'"title": ?"torchmatrix result"',
    "table.schema.json": rb'"title": ?"torchmatrix table"',
    "table.md": rb"(?s)\A# Compatibility\n\n\| cell \|.*\n(?:Measured on |Nothing here has been measured yet\.)",
    "junit.xml": rb'\A<\?xml[^>]*>\s*<testsuites name="torchmatrix" ',
    "site.css": rb"\A/\* A verdict is a word, an icon and a hue\. ",
    "site.js": rb"\A// The pages read without this\. It adds the picker, ",
}
PAGES = ("index.html", "probes.html", "sweep.html", "upgrades.html", "faults.html", "reported.html")
ALWAYS = (*PAGES, "badge.svg", "answers.js", carried.FILE_NAME, *(name for name in SHAPES if name not in CHANGES))


def check(folder: Path, cells: Iterable[str], *, with_changes: bool) -> None:
    """Refuses if a report of these cells would overwrite something of the user's."""
    folders = [folder, *(folder / name for name in (*PER_CELL, "faults"))]
    ownership.refuse(path for path in folders if os.path.lexists(path) and not path.is_dir())
    names = [*ALWAYS, *(f"faults/{fault.id}.html" for fault in shipped())]
    if with_changes:
        names += CHANGES
    for cell in cells:
        names += [f"{name}/{cell}.{suffix}" for name, suffix in PER_CELL.items()]
    ownership.refuse(folder / name for name in names if ownership.blocks(folder / name, is_ours))


def is_ours(path: Path) -> bool:
    """Whether torchmatrix wrote the file, by its signature or else by its shape."""
    if not ownership.is_plain_file(path):
        return False
    start = ownership.head(path)
    if SIGNATURE.search(start[:SIGNED_WITHIN]):
        return True
    if path.name == "changes.md":
        return _tells_the_changes_beside_it(path)
    shape = SHAPES.get(path.name)
    if shape is None:
        return False
    if re.search(shape, start):
        return True
    return bool(re.search(shape, ownership.head(path, SHAPE_WITHIN)))


def is_page_of_its_cell(path: Path) -> bool:
    """Whether it is ours and has its cell's name. A copy that the user saved under another name is signed too."""
    title = re.escape(f"<title>{path.stem}".encode("utf-8", "replace")) + rb"[ :<]"
    return is_ours(path) and bool(re.search(title, ownership.head(path)))


def _tells_the_changes_beside_it(path: Path) -> bool:
    """Whether an unsigned changes.md matches changes.json. On its own, it looks much like anyone's changelog."""
    start = ownership.head(path).decode(errors="replace")
    if start.startswith("# Changes\n\nNothing changed.\n"):
        return True
    with contextlib.suppress(ValueError, KeyError, TypeError):
        changes = json.loads(ownership.content(path.with_suffix(".json")) or b"")["changes"]
        cells = [re.escape(escape(change["cell"])) for change in changes]
        return any(re.match(rf"# Changes\n\n## {cell}[ \n]", start) for cell in cells)
    return False
