"""A YAML file as plain text values, with the line of each and every problem found in it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from builder.errors import BadInput
from builder.util import yaml_syntax
from builder.util.user_text import read_text, shown_key
from builder.util.yaml_syntax import MAX_DEPTH, MAX_ENTRIES, MAX_VALUES

Place = tuple[str | int, ...]  # the keys and indexes that lead to a value

MAX_PROBLEMS = 100


class Document:
    """A file's data and its problems. Scalars stay text, so that 3.10 is never 3.1 and `no` is never false."""

    def __init__(self, path: Path, *, if_empty: str = "Start it with `version: 1`, or run `torchmatrix init`.") -> None:
        self.path = path
        self._lines: dict[Place, int] = {(): 1}
        self._problems: dict[str, tuple[str, int]] = {}
        self._values = 0
        root = yaml_syntax.parse(path, read_text(path))
        self.data: Any = None if root is None else self._convert(root, (), 0)
        if not self.data:
            raise BadInput(f"{path}:1: the file is empty. {if_empty}")

    def complain(self, place: Place, problem: str) -> None:
        """Notes a problem at the line of `place`, or of its nearest parent in the file. `check` raises them all."""
        while place not in self._lines:
            place = place[:-1]
        self.complain_at(self.path, self._lines[place], problem)

    def complain_at(self, path: Path, line: int, problem: str) -> None:
        problem = re.sub(r"://[^\s/]*@", "://***@", problem)
        self._problems[f"{path}:{line}: {problem}"] = (str(path), line)
        if len(self._problems) == MAX_PROBLEMS:
            raise BadInput(f"{self._listing()}\nThese are the first {MAX_PROBLEMS} problems, and there may be more.")

    @property
    def is_clean(self) -> bool:
        return not self._problems

    def check(self) -> None:
        """Raises BadInput with every problem so far, if there is any."""
        if self._problems:
            raise BadInput(self._listing())

    def _listing(self) -> str:
        return "\n".join(sorted(self._problems, key=self._problems.__getitem__))

    def _convert(self, node: yaml.Node, place: Place, depth: int) -> Any:
        line = self._lines.setdefault(place, node.start_mark.line + 1)
        self._count(line, depth)
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else node.value
        if isinstance(node, yaml.SequenceNode):
            items = []
            for index, item in enumerate(self._items(node, depth)):
                if index == MAX_ENTRIES:
                    limit = f"{MAX_ENTRIES:,} entries in one list once its aliases are expanded"
                    raise yaml_syntax.over_limit(self.path, line, limit)
                items.append(self._convert(item, (*place, index), depth + 1))
            return items
        mapping = {}
        for name, (key, value) in self._entries(node, depth).items():
            if not place and name.lower().startswith("x-"):
                continue  # a home for anchors, as in Compose files
            self._lines[(*place, name)] = key.start_mark.line + 1
            mapping[name] = self._convert(value, (*place, name), depth + 1)
        return mapping

    def _items(self, node: yaml.Node, depth: int) -> Iterator[yaml.Node]:
        """A list's items. A list in it is spliced in, since YAML has no other way to extend one: `[*common, scipy]`."""
        for item in node.value:
            if isinstance(item, yaml.SequenceNode):
                self._count(item.start_mark.line + 1, depth + 1)
                yield from self._items(item, depth + 1)
            else:
                yield item

    def _count(self, line: int, depth: int) -> None:
        self._values += 1
        if depth > MAX_DEPTH:
            raise yaml_syntax.over_limit(self.path, line, f"{MAX_DEPTH} levels of nesting")
        if self._values > MAX_VALUES:
            raise yaml_syntax.over_limit(self.path, line, f"{MAX_VALUES:,} values once its aliases are expanded")

    def _entries(self, node: yaml.Node, depth: int) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        """A mapping's own entries, over those that it merges in with `<<`."""
        written: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            self._count(line, depth)
            if not isinstance(key, yaml.ScalarNode):
                self.complain_at(self.path, line, "a key must be text. Put quotes around a value that starts with {{.")
            elif key.tag.endswith(":merge"):
                sources = value.value if isinstance(value, yaml.SequenceNode) else [value]
                for source in sources:
                    self._count(line, depth)
                    if isinstance(source, yaml.MappingNode):
                        merged = self._entries(source, depth + 1) | merged
                    else:
                        self.complain_at(self.path, line, "`<<` merges mappings only. Point it at one.")
            elif key.value in written:
                first = written[key.value][0].start_mark.line + 1
                name = shown_key(key.value)
                self.complain_at(self.path, line, f"duplicate key {name!r}, first on line {first}. Keep one.")
            else:
                written[key.value] = (key, value)
        return merged | written
