"""What a Python source tree says about itself, read without running it: setup.py may need torch and a compiler."""

import ast
import configparser
import contextlib
import email.parser
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from email.message import Message
from importlib.metadata import Distribution
from typing import Any, NoReturn

from builder.facts.values import check_requirement

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

FILES = ("PKG-INFO", "pyproject.toml", "setup.cfg", "setup.py")
# Parsing Python takes several hundred times a file's size in memory.
MAX_CHARACTERS = 250_000


@dataclass(frozen=True)
class Declaration:
    name: str | None
    requires: tuple[str, ...]
    build_requires: tuple[str, ...]


@dataclass(frozen=True)
class Metadata:
    """The content of those of FILES that exist."""

    tables: dict[str, Any]  # of pyproject.toml
    pkg_info: Message
    script: dict[str, Any]
    config: dict[str, str]

    @property
    def name(self) -> str | None:
        project = self.tables["project"]
        name = project.get("name") or self.script.get("name") or self.config.get("name") or self.pkg_info["Name"]
        return name if isinstance(name, str) else None

    def build_requires(self) -> tuple[str, ...]:
        declared = _first_given({"pyproject.toml's `requires`": self.tables["build-system"].get("requires")})
        return declared + _first_given(
            {
                "setup.py's `setup_requires`": self.script.get("setup_requires"),
                "setup.cfg's `setup_requires`": self.config.get("setup_requires"),
            }
        )


def parse(texts: Mapping[str, str]) -> Metadata:
    """Parses the texts of FILES, by their names. Raises ValueError."""
    for file in ("pyproject.toml", "setup.cfg", "setup.py"):
        if len(texts.get(file, "")) > MAX_CHARACTERS:
            raise ValueError(f"{file} is over the limit of {MAX_CHARACTERS:,} characters. Move its data elsewhere.")
    tables = pyproject_tables(texts.get("pyproject.toml", ""))
    pkg_info = email.parser.HeaderParser().parsestr(texts.get("PKG-INFO", "").partition("\n\n")[0])
    script = setup_py_arguments(texts.get("setup.py", ""))
    try:
        config = setup_cfg_options(texts.get("setup.cfg", ""))
    except ValueError:
        if not (tables["project"] or pkg_info["Name"]):
            raise
        config = {}  # it may belong to another tool, and the metadata is known without it
    return Metadata(tables, pkg_info, script, config)


def read_declaration(texts: Mapping[str, str]) -> Declaration:
    """Reads a package's name and requirements. Raises ValueError.

    `texts` holds those of FILES that exist, and an egg-info's `requires.txt`.
    """
    metadata = parse(texts)
    requires = _first_given(
        {
            "PKG-INFO's Requires-Dist": metadata.pkg_info.get_all("Requires-Dist"),
            "requires.txt": _EggInfo(texts.get("requires.txt", "")).requires,
            "pyproject.toml's `dependencies`": metadata.tables["project"].get("dependencies"),
            "setup.py's `install_requires`": metadata.script.get("install_requires"),
            "setup.cfg's `install_requires`": metadata.config.get("install_requires"),
        }
    )
    return Declaration(metadata.name, requires, metadata.build_requires())


def lookup(table: Any, *keys: str) -> Any:
    """The value under these keys in nested tables, or None."""
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def _first_given(sources: dict[str, Any]) -> tuple[str, ...]:
    """The requirements of the first source that has any."""
    for source, value in sources.items():
        if not value:
            continue
        lines = value.splitlines() if isinstance(value, str) else value
        if not isinstance(lines, list | tuple) or not all(isinstance(line, str) for line in lines):
            raise ValueError(f"{source} is not a list of strings. Write it like ['numpy>=1.26'].")
        entries = [line.partition("#")[0].strip() for line in lines]
        try:
            return tuple(check_requirement(entry) for entry in entries if entry)
        except ValueError as error:
            raise ValueError(f"in {source}, {error}") from error
    return ()


def pyproject_tables(text: str) -> dict[str, Any]:
    """Its tables, among which `project` and `build-system` always are."""
    try:
        tables = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"pyproject.toml is not valid TOML ({error}). Correct it.") from error
    for name in ("project", "build-system"):
        if not isinstance(tables.setdefault(name, {}), dict):
            raise ValueError(f"pyproject.toml's `{name}` is not a table. Start it with the line [{name}].")
    if not isinstance(tables["project"].get("name", ""), str):
        raise ValueError("pyproject.toml's `name` is not a string. Put quotes around it.")
    return tables


def setup_cfg_options(text: str) -> dict[str, str]:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(text)
    except (configparser.Error, AttributeError) as error:  # the latter for a line that continues a damaged one
        raise ValueError("setup.cfg is not made of [sections] and `key = value` lines. Correct it.") from error
    entries = []
    for section in ("metadata", "options"):
        if section in parser:
            entries += parser.items(section)
    return {key: value for key, value in entries if not value.startswith(("file:", "attr:"))}


def setup_py_arguments(text: str) -> dict[str, Any]:
    """The arguments of setup() that are literals, or names of literals."""
    try:
        tree = ast.parse(text)
    except SyntaxError:
        return {}  # it may be written for a newer Python than this one
    except (ValueError, RecursionError, MemoryError) as error:
        raise ValueError("setup.py is not Python that can be parsed. Correct it.") from error
    constants = {_name(node.targets[0]): node.value for node in tree.body if isinstance(node, ast.Assign)}
    arguments = {}
    for call in ast.walk(tree):
        if isinstance(call, ast.Call) and "setup" in (_name(call.func), getattr(call.func, "attr", None)):
            for keyword in call.keywords:
                value = keyword.value
                if isinstance(value, ast.Name):
                    value = constants.get(value.id, value)
                with contextlib.suppress(ValueError, TypeError, RecursionError, OverflowError):
                    arguments[keyword.arg or ""] = ast.literal_eval(value)
    return arguments


def _name(node: ast.expr) -> str | None:
    return node.id if isinstance(node, ast.Name) else None


class _EggInfo(Distribution):
    """Lets the standard library read the text of a requires.txt."""

    def __init__(self, requires: str) -> None:
        self._texts = {"PKG-INFO": "Name: unnamed\n", "requires.txt": requires}

    def read_text(self, filename: str) -> str | None:
        return self._texts.get(filename)

    def locate_file(self, path: object) -> NoReturn:
        raise NotImplementedError
