"""What a Python source tree says about itself, read without running it: setup.py may need torch and a compiler."""

import ast
import configparser
import contextlib
import email
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from builder.config.values import check_requirement

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

FILES = ("PKG-INFO", "pyproject.toml", "setup.cfg", "setup.py")


@dataclass(frozen=True)
class Declaration:
    name: str | None
    requires: tuple[str, ...]
    build_requires: tuple[str, ...]


def read_declaration(texts: Mapping[str, str]) -> Declaration:
    """`texts` holds those of FILES that exist, and an egg-info's `requires.txt`. Raises ValueError."""
    pyproject = tomllib.loads(texts.get("pyproject.toml", ""))
    project, packed = pyproject.get("project", {}), email.message_from_string(texts.get("PKG-INFO", ""))
    config, script = _setup_cfg(texts.get("setup.cfg", "")), _setup_py(texts.get("setup.py", ""))
    requires = (
        packed.get_all("Requires-Dist")
        or list(_egg_requirements(texts.get("requires.txt", "")))
        or project.get("dependencies")
        or script.get("install_requires")
        or config.get("install_requires")
    )
    build_requires = _lines(pyproject.get("build-system", {}).get("requires"))
    build_requires += _lines(script.get("setup_requires") or config.get("setup_requires"))
    name = project.get("name") or script.get("name") or config.get("name") or packed["Name"]
    return Declaration(name if isinstance(name, str) else None, _lines(requires), build_requires)


def _lines(value: Any) -> tuple[str, ...]:
    lines = value.splitlines() if isinstance(value, str) else map(str, value or ())
    return tuple(check_requirement(text) for line in lines if (text := line.partition("#")[0].strip()))


def _setup_cfg(text: str) -> dict[str, str]:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(text)
    except configparser.Error:
        return {}
    entries = (entry for section in ("metadata", "options") if section in parser for entry in parser.items(section))
    return {key: value for key, value in entries if not value.startswith(("file:", "attr:"))}


def _setup_py(text: str) -> dict[str, Any]:
    """The arguments of setup() that are literals, or names of literals."""
    try:
        tree = ast.parse(text)
    except SyntaxError:
        return {}
    assignments = (node for node in tree.body if isinstance(node, ast.Assign))
    constants = {ast.unparse(node.targets[0]): node.value for node in assignments}
    found = {}
    for call in ast.walk(tree):
        if isinstance(call, ast.Call) and ast.unparse(call.func).rpartition(".")[2] == "setup":
            for keyword in call.keywords:
                with contextlib.suppress(ValueError, TypeError):
                    found[keyword.arg or ""] = ast.literal_eval(
                        constants.get(ast.unparse(keyword.value), keyword.value)
                    )
    return found


def _egg_requirements(text: str) -> Iterator[str]:
    """Sections are named `[extra:marker]`, with either part optional."""
    conditions: list[str] = []
    for line in filter(None, map(str.strip, text.splitlines())):
        if line.startswith("["):
            extra, _, marker = line.strip("[]").partition(":")
            conditions = ([f"({marker})"] if marker else []) + ([f"extra == '{extra}'"] if extra else [])
        else:
            yield f"{line}; {' and '.join(conditions)}" if conditions else line
