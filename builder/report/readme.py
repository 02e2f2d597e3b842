"""Keeps the table current in a Markdown file of the user's."""

import re
import stat
from dataclasses import dataclass
from pathlib import Path

from builder import files
from builder.errors import BadInput
from builder.report.table import Table
from builder.report.text import markdown_summary

START, END = "<!-- torchmatrix:start -->", "<!-- torchmatrix:end -->"
HOW = f"Put the lines {START} and {END}, once and in this order, where the table belongs."
FENCE = re.compile(rb" {0,3}(`{3,}|~{3,})(.*)")


@dataclass(frozen=True)
class Readme:
    """The file's bytes around the table, which stay as they are."""

    path: Path
    before: bytes
    after: bytes

    @classmethod
    def read(cls, path: Path) -> "Readme":
        try:
            lines = path.read_bytes().splitlines(keepends=True)
        except OSError as error:
            raise BadInput(f"--readme: cannot read {path}: {error.strerror}. Name a Markdown file.") from error
        found = _markers(lines)
        if [marker for _, marker in found] != [START, END]:
            raise BadInput(f"--readme: {path} has {'misplaced' if found else 'no'} markers. {HOW}")
        return cls(path.resolve(), b"".join(lines[: found[0][0] + 1]), b"".join(lines[found[1][0] :]))

    def write(self, table: Table) -> None:
        newline = self.before[len(self.before.rstrip(b"\r\n")) :]
        text = "\n" + "\n\n".join(markdown_summary(table)) + "\n\n"
        mode = stat.S_IMODE(self.path.stat().st_mode)
        files.write(self.path, self.before + text.encode().replace(b"\n", newline) + self.after)
        if stat.S_IMODE(self.path.stat().st_mode) != mode:
            self.path.chmod(mode)


def _markers(lines: list[bytes]) -> list[tuple[int, str]]:
    """Those on a line of their own. In a code block they are only an example."""
    found, fence = [], b""
    for index, line in enumerate(lines):
        text, match = line.decode("utf-8-sig", "replace").strip(), FENCE.match(line)
        if fence:
            fence = b"" if match and match[1].startswith(fence) and not match[2].strip() else fence
        elif match and b"`" not in match[2]:
            fence = match[1]
        elif text in (START, END):
            found.append((index, text))
    return found
