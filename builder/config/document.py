"""A YAML file as plain text values, with the line of each and every problem found in it."""

import codecs
from pathlib import Path
from typing import Any

import yaml

from builder.errors import BadInput

Place = tuple[str | int, ...]

MAX_BYTES = 1_000_000
MAX_VALUES = 200_000
MAX_DEPTH = 20


def read_text(path: Path) -> str:
    """Text as editors save it: UTF-8 with or without a BOM, or PowerShell's UTF-16."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
    if len(data) > MAX_BYTES:
        raise BadInput(f"{path}: is larger than the limit of {MAX_BYTES:,} bytes. Check that it is the right file.")
    try:
        return data.decode("utf-16" if data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{path}:{line}: is not UTF-8 text. Save it as UTF-8.") from error


class Document:
    """Scalars stay text, so that 3.10 is never 3.1 and `no` is never false."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: dict[Place, int] = {(): 1}
        self._problems: dict[str, tuple[str, int]] = {}
        self._values = 0
        root = self._compose(read_text(path))
        self.data: Any = None if root is None else self._convert(root, ())
        if not self.data:
            raise BadInput(f"{path}:1: the file is empty. `torchmatrix init` writes a matrix to start from.")

    def complain(self, place: Place, problem: str) -> None:
        while place not in self._lines:
            place = place[:-1]
        self.complain_at(self.path, self._lines[place], problem)

    def complain_at(self, path: Path, line: int, problem: str) -> None:
        self._problems[f"{path}:{line}: {problem}"] = (str(path), line)

    @property
    def is_clean(self) -> bool:
        return not self._problems

    def check(self) -> None:
        if self._problems:
            raise BadInput("\n".join(sorted(self._problems, key=self._problems.__getitem__)))

    def _compose(self, text: str) -> yaml.Node | None:
        try:
            node: yaml.Node | None = yaml.compose(text, yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            raise BadInput(self._explain_syntax(text, error)) from error
        except yaml.reader.ReaderError as error:
            line = text.count("\n", 0, error.position) + 1
            raise BadInput(f"{self.path}:{line}: holds a control character. Remove it.") from error
        except RecursionError as error:
            raise self._over_limit(1, f"{MAX_DEPTH} levels of nesting") from error
        return node

    def _explain_syntax(self, text: str, error: yaml.MarkedYAMLError) -> str:
        lines = text.splitlines()
        if "\\t" in (error.problem or ""):
            tabbed = [number for number, line in enumerate(lines, 1) if "\t" in line.partition("#")[0]]
            if tabbed:
                return "\n".join(f"{self.path}:{number}: YAML takes no tabs here. Use spaces." for number in tabbed)
        for number, line in enumerate(lines, 1):
            if "\xa0" in line.partition("#")[0]:
                return f"{self.path}:{number}: holds a no-break space, as pasted from a page. Use a plain space."
            if line.startswith("```"):
                return f"{self.path}:{number}: holds a Markdown fence. Remove the lines with backticks."
        number = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = "Check the indentation, brackets and quotes"
        if "{{" in "".join(lines[number - 1 : number]):
            hint = "Put quotes around a value that starts with {{"
        if error.context_mark and error.context_mark.line + 1 != number:
            hint += f" from line {error.context_mark.line + 1} on"
        return f"{self.path}:{number}: is not valid YAML ({error.problem}). {hint}."

    def _over_limit(self, line: int, limit: str) -> BadInput:
        return BadInput(f"{self.path}:{line}: goes over the limit of {limit}. Simplify the file.")

    def _convert(self, node: yaml.Node, place: Place) -> Any:
        line = self._lines.setdefault(place, node.start_mark.line + 1)
        self._count(line, len(place))
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, (*place, index)) for index, item in enumerate(node.value)]
        mapping = {}
        for name, (key, value) in self._entries(node, len(place)).items():
            self._lines[(*place, name)] = key.start_mark.line + 1
            mapping[name] = self._convert(value, (*place, name))
        return mapping

    def _count(self, line: int, depth: int) -> None:
        self._values += 1
        if depth > MAX_DEPTH:
            raise self._over_limit(line, f"{MAX_DEPTH} levels of nesting")
        if self._values > MAX_VALUES:
            raise self._over_limit(line, f"{MAX_VALUES:,} values once its aliases are expanded")

    def _entries(self, node: yaml.Node, depth: int) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        """A mapping's own entries, over those that it merges in with `<<`."""
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            self._count(line, depth)
            if not isinstance(key, yaml.ScalarNode):
                self.complain_at(self.path, line, "a key must be text. Put quotes around a value that starts with {{.")
            elif key.tag.endswith(":merge"):
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    self._count(line, depth)
                    if isinstance(source, yaml.MappingNode):
                        merged = self._entries(source, depth + 1) | merged
                    else:
                        self.complain_at(self.path, line, "`<<` merges mappings only. Point it at one.")
            elif key.value in own:
                first = own[key.value][0].start_mark.line + 1
                self.complain_at(self.path, line, f"duplicate key {key.value!r}, first on line {first}. Keep one.")
            else:
                own[key.value] = (key, value)
        return merged | own
