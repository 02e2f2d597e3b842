"""What a setup.py says for certain without being run, and a digest of what it may compute its dependencies from."""

import ast
import re
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Any

from builder.matrix.needs import lines
from builder.util.files import fingerprint
from builder.util.user_text import read_text

# What a script may import and leave undeclared, since it counts on the environment in which it is built.
IMPLIED = {"numpy": "numpy", "Cython": "cython", "pybind11": "pybind11", "pkg_resources": "setuptools<81"}
LISTS = ("*require*.txt", "*require*.in", "*require*/*.txt", "*require*/*.in")
NO_LIST = re.compile(r"(?i).*(version|readme|licen[cs]e|change|history|cmakelists|manifest).*")
VERSION_NAME = re.compile(r"(?i)_*((package|pkg|project)_)?(version|major|minor|micro|patch)_*")


class Unknown(Exception):
    """Only running the script would tell."""


class SetupScript:
    def __init__(self, text: str) -> None:
        self._text = text
        try:
            self._tree: ast.Module | None = ast.parse(text)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            self._tree = None  # it may be written for a newer Python than this one

    @cached_property
    def _nodes(self) -> list[ast.AST]:
        return list(ast.walk(self._tree)) if self._tree else []

    @cached_property
    def imports(self) -> set[str]:
        modules = [alias.name for node in self._nodes if isinstance(node, ast.Import) for alias in node.names]
        modules += [node.module or "" for node in self._nodes if isinstance(node, ast.ImportFrom)]
        return {module.partition(".")[0] for module in modules}

    @property
    def implied_requirements(self) -> tuple[str, ...]:
        return tuple(requirement for module, requirement in IMPLIED.items() if module in self.imports)

    def argument(self, name: str) -> Any:
        """The value that setup() gets, or None if it gets none. Raises Unknown."""
        if not self._text:
            return None
        calls = [node for node in self._nodes if isinstance(node, ast.Call) and _called(node) == "setup"]
        if len(calls) != 1:
            raise Unknown
        given = {keyword.arg: keyword.value for keyword in calls[0].keywords}
        if name in given:
            try:
                return self._value(given[name])
            except (TypeError, RecursionError):
                raise Unknown from None
        if None in given or "pbr" in given:
            raise Unknown
        return None

    def _value(self, node: ast.expr | None) -> Any:
        if isinstance(node, ast.Constant):
            return node.value
        if isinstance(node, ast.List | ast.Tuple):
            return [self._value(item) for item in node.elts]
        if isinstance(node, ast.Dict):
            return {self._value(key): self._value(value) for key, value in zip(node.keys, node.values, strict=True)}
        if isinstance(node, ast.Name) and node.id in self._constants:
            return self._value(self._constants[node.id])
        raise Unknown

    @cached_property
    def _constants(self) -> dict[str, ast.expr]:
        """The names that are assigned once, at the top level, and that nothing can change later."""
        touched: Counter[str] = Counter()
        for node in self._nodes:
            if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
                touched[node.id] += 1
            elif isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.value, ast.Name):
                touched[node.value.id] += 1
            elif isinstance(node, ast.Call):
                touched.update(argument.id for argument in node.args if isinstance(argument, ast.Name))
        constants = {}
        for node in self._tree.body if self._tree else []:
            if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
                constants[node.targets[0].id] = node.value
        return {name: value for name, value in constants.items() if touched[name] == 1}

    def digest(self, folder: Path, settings: object) -> str:
        """A hash of the script, the `settings` and the lists of requirements that either names.

        Comments, layout and the project's version are not in it.
        """
        words = [node.value for node in self._nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
        words += re.findall(r"[\w./-]+\.(?:txt|in)\b", str(settings))
        lists = {path.relative_to(folder).as_posix(): _entries(path) for path in _named_lists(folder, words)}
        return fingerprint([self._code(), str(settings), lists])

    def _code(self) -> list[str]:
        """The script's words in the order of its syntax tree. `ast.dump` differs between versions of Python."""
        if self._tree is None:
            return self._text.split()
        words = []
        pending: list[ast.AST] = [self._tree]
        while pending:
            node = pending.pop()
            if _is_docstring(node) or _is_version(node):
                continue
            values = [value for _, value in ast.iter_fields(node) if isinstance(value, str | int | float)]
            words.append(f"{type(node).__name__}{values}")
            pending += ast.iter_child_nodes(node)
        return words


def _called(call: ast.Call) -> str | None:
    return getattr(call.func, "id", None) or getattr(call.func, "attr", None)


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _is_version(node: ast.AST) -> bool:
    if isinstance(node, ast.keyword):
        return node.arg == "version"
    if not (isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant)):
        return False
    return bool(VERSION_NAME.fullmatch(getattr(node.targets[0], "id", "")))


def _named_lists(folder: Path, words: list[str]) -> set[Path]:
    usual = {path for pattern in LISTS for path in folder.glob(pattern) if path.is_file()}
    names = [
        word for word in words if re.fullmatch(r"\w[\w./-]{0,200}\.(txt|in)", word) and not NO_LIST.fullmatch(word)
    ]
    named = {path for name in names for path in (folder / name, *folder.glob(f"*/{name}")) if path.is_file()}
    # A script that puts a file's name together may read any of them.
    builds_a_name = any(re.fullmatch(r"\S*requirements?([-_/]\S*)?", word) and word not in names for word in words)
    includes_others = any(entry.startswith("-") for path in named for entry in _entries(path))
    if named and not builds_a_name and not includes_others:
        return {path for path in named if path.parent == folder} or named
    return named | usual


def _entries(path: Path) -> list[str]:
    return sorted("".join(line.text.split()) for line in lines.logical_lines(read_text(path)))
