"""Tells what this tool wrote in a project from the user's files, which may lie in folders of the same names."""

import contextlib
import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from builder.util import ownership

FOLDERS = re.compile(r"(^|/)(images|results|report)/")
LOCK = re.compile(rb'\{\s*"version": ?\d+,\s*"cell": ?"[^"]*",\s*"platform":')
DOCKERFILE = re.compile(rb", rendered by torchmatrix from the matrix")
RESULT_NAME = re.compile(r".+-\d{8}T\d{6}Z-[0-9a-f]{8}\.json|.+-[0-9a-f]{12}\.record")
RESULT = re.compile(rb'"schema":\s*\d+,\s*"id":\s*"[^"]*",\s*"started":')
REPORTED_FOLDER = "reported"  # in results/, for other people's files
SIGNED = re.compile(rb"(?s)\A.{0,200}(<!--|/\*|//) Written by torchmatrix\.")
TABLE = re.compile(rb'\A\{\s*"schema": ?\d+,\s*"as_of":')
# JSON has no comments, and a stored report may be unsigned. These files count as ours beside a table.json of ours.
REPORT_NAME = re.compile(
    r"(table|changes)\.(json|md)|(table|result)\.schema\.json|(index|probes|sweep)\.html|site\.(css|js)|junit\.xml"
    r"|\.nojekyll|cells/[^/]+\.html|badges/[^/]+\.svg"
)

TABLE_START = b"<!-- torchmatrix:start -->"
TABLE_END = b"<!-- torchmatrix:end -->"
PROSE = (".md", ".markdown", ".mdx", ".rst", ".txt", "")


def without_output(folder: Path, names: Iterable[str]) -> list[str]:
    """Those of the files in `folder` that no matrix wrote, wherever in it that matrix lies."""
    output = _Output(folder)
    return [name for name in names if not output.holds(name)]


def without_table(name: str, content: bytes) -> bytes:
    """A file's content, less the table that `report --readme` keeps between its markers."""
    if TABLE_START not in content or PurePosixPath(name).suffix.lower() not in PROSE:
        return content
    kept: list[bytes] = []
    start = None
    for line in content.splitlines(keepends=True):
        marker = line.removeprefix(b"\xef\xbb\xbf").strip()
        if marker == TABLE_END and start is not None:
            del kept[start:]
            start = None
        kept.append(line)
        if marker == TABLE_START:
            start = len(kept)
    return b"".join(kept)


class _Output:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._heads: dict[str, bytes] = {}

    def holds(self, name: str) -> bool:
        parts = name.split("/")
        if parts[-1] == "known-good.json" or parts[-2:] == ["images", "torch-releases.json"]:
            return True
        if parts[-1] == "torchmatrix.pyz":  # the site's commands fetch it into a checkout
            return self._starts(name, SIGNED)
        if not FOLDERS.search(name):
            return False
        for index, part in enumerate(parts[:-1], 1):
            home = "/".join(parts[:index])
            inner = "/".join(parts[index:])
            if part == "images" and self._is_context(f"{home}/{parts[index]}"):
                return True
            if part == "results" and self._is_result(name, inner):
                return True
            if part == "report" and self._is_report(home, inner):
                return True
        return False

    def _is_context(self, cell: str) -> bool:
        return self._starts(f"{cell}/lock.json", LOCK) or self._starts(f"{cell}/Dockerfile", DOCKERFILE)

    def _is_result(self, name: str, inner: str) -> bool:
        if RESULT_NAME.fullmatch(name):
            return True
        *folders, file = inner.lower().split("/")
        if REPORTED_FOLDER in folders and file.endswith(".json"):
            return True
        return self._starts(name, RESULT)

    def _is_report(self, home: str, inner: str) -> bool:
        if REPORT_NAME.fullmatch(inner) and self._starts(f"{home}/table.json", TABLE):
            return True
        return self._starts(f"{home}/{inner}", SIGNED)

    def _starts(self, name: str, pattern: re.Pattern[bytes]) -> bool:
        if name not in self._heads:
            self._heads[name] = b""
            with contextlib.suppress(OSError):
                if os.path.isfile(self._folder / name):
                    # Without its NULs, UTF-16 from a Windows shell or editor reads like the original.
                    self._heads[name] = ownership.head(self._folder / name, 1024).replace(b"\0", b"")
        return bool(pattern.search(self._heads[name]))
