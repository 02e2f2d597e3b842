"""The dependencies that a project declares, in pyproject.toml, setup.py or setup.cfg."""

import configparser
import re
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from builder.errors import suggestion
from builder.matrix.needs import lines, poetry, tables
from builder.matrix.needs.setup_script import SetupScript, Unknown
from builder.matrix.needs.tables import strings, table
from builder.util.user_text import read_text, shown

Lists = dict[str, list[str]]


class Declared:
    """Each of `dependencies` and `extras` raises Unknown where only the build back end can tell, or ValueError."""

    def __init__(self, read: Callable[[str], str]) -> None:
        """`read` gives the text of one of the project's files, which is empty if there is none."""
        self._read = read
        self.pyproject = tables.parse(read("pyproject.toml"), "pyproject.toml")
        self.script = SetupScript(read("setup.py"))
        self._project = table(self.pyproject, "project")
        self._poetry = table(self.pyproject, "tool", "poetry")

    @classmethod
    def in_folder(cls, folder: Path) -> "Declared":
        return cls(lambda name: read_text(folder / name) if (folder / name).is_file() else "")

    def _is_static(self, key: str) -> bool:
        return bool(self._project) and key not in strings(self._project, "dynamic")

    def dependencies(self) -> list[str]:
        if self._is_static("dependencies") and ("dependencies" in self._project or not self._poetry):
            return strings(self._project, "dependencies")
        if self._poetry:
            return poetry.requirements(table(self._poetry, "dependencies"))
        in_files = table(self.pyproject, "tool", "setuptools", "dynamic", "dependencies")
        if in_files:
            return self._from_files(strings(in_files, "file"))
        self._check_is_setuptools()
        required = _listed(self.script.argument("install_requires"))
        required = required or self._configured(self._config("options").get("install_requires", ""))
        try:
            return required + self._setuptools_extras().get("", [])
        except Unknown:
            return required

    def extras(self) -> Lists:
        optional = table(self._project, "optional-dependencies")
        in_files = table(self.pyproject, "tool", "setuptools", "dynamic", "optional-dependencies")
        if self._poetry and not optional:
            return _canonical(poetry.extras(self._poetry))
        if self._is_static("optional-dependencies"):
            return _canonical({extra: strings(optional, extra) for extra in optional})
        if in_files:
            return _canonical({extra: self._from_files(strings(table(in_files, extra), "file")) for extra in in_files})
        self._check_is_setuptools()
        return {extra: texts for extra, texts in self._setuptools_extras().items() if extra}

    def group(self, name: str, _within: tuple[str, ...] = ()) -> list[str]:
        """The requirements of a dependency group, with those that it includes."""
        name = canonicalize_name(name)
        if name not in self._groups:
            raise ValueError(f"there is no dependency group {shown(name)}. {suggestion(name, self._groups)}")
        if name in _within:
            raise ValueError(f"the dependency group {shown(name)} includes itself. Correct it.")
        texts = []
        for entry in self._groups[name]:
            if isinstance(entry, dict):
                texts += self.group(tables.string(entry, "include-group"), (*_within, name))
            else:
                texts += strings({name: entry}, name)
        return list(dict.fromkeys(texts))

    @cached_property
    def _groups(self) -> dict[str, list[Any]]:
        uv = table(self.pyproject, "tool", "uv")
        sections = [table(self.pyproject, "dependency-groups"), poetry.groups(self._poetry)]
        sections.append(table(self.pyproject, "tool", "pdm", "dev-dependencies"))
        if "dev-dependencies" in uv:
            sections.append({"dev": uv["dev-dependencies"]})
        groups: dict[str, list[Any]] = {}
        for section in sections:
            for name, entries in section.items():
                groups.setdefault(canonicalize_name(name), []).extend(
                    entries if isinstance(entries, list) else [entries]
                )
        return groups

    def digest(self, folder: Path) -> str:
        """A hash of what its back end may compute the dependencies from."""
        tool = table(self.pyproject, "tool")
        settings = [
            table(tool, "hatch", "metadata"),
            table(tool, "flit", "metadata"),
            table(tool, "scikit-build", "metadata"),
        ]
        settings += [self._config("options.extras_require"), {"": self._config("options").get("install_requires")}]
        settings.append({key: self._project.get(key) for key in ("dependencies", "optional-dependencies")})
        return self.script.digest(folder, settings)

    def version(self) -> str | None:
        """The version in its normal spelling, if it is stated plainly."""
        try:
            stated = self._project.get("version") or self._poetry.get("version") or self.script.argument("version")
            return str(Version(str(stated or self._config("metadata").get("version"))))
        except (Unknown, InvalidVersion):
            return None

    @property
    def backend(self) -> str:
        return tables.string(table(self.pyproject, "build-system"), "build-backend")

    def _check_is_setuptools(self) -> None:
        if self.backend and not self.backend.startswith("setuptools."):
            raise Unknown

    def _setuptools_extras(self) -> Lists:
        """A key may end in a marker, as in `test:python_version<"3.9"`. The extra with no name is always installed."""
        given = self.script.argument("extras_require")
        if not isinstance(given, dict | None):
            raise ValueError("setup.py's `extras_require` is not a dictionary. Correct it.")
        listed = {str(key): _listed(value) for key, value in (given or {}).items()}
        listed = listed or {key: self._configured(text) for key, text in self._config("options.extras_require").items()}
        by_extra: Lists = {}
        for key, texts in listed.items():
            extra, _, marker = key.partition(":")
            by_extra.setdefault(canonicalize_name(extra), []).extend(with_marker(text, marker) for text in texts)
        return by_extra

    def _config(self, section: str) -> dict[str, str]:
        parser = configparser.ConfigParser(strict=False)
        try:
            parser.read_string(self._read("setup.cfg"))
            entries = parser.items(section) if section in parser else []
        except (configparser.Error, AttributeError):
            raise Unknown from None
        return {key.replace("install-requires", "install_requires"): value for key, value in entries}

    def _configured(self, text: str) -> list[str]:
        if text.strip().startswith("file:"):
            return self._from_files(name.strip() for name in text.strip().removeprefix("file:").split(","))
        is_one_line = "\n" not in text and not re.search(r";.*['\"]", text)
        return _listed(text.replace(";", "\n") if is_one_line else text)

    def _from_files(self, names: Iterable[str]) -> list[str]:
        return [line.text for name in names for line in lines.logical_lines(self._read(name))]


def with_marker(text: str, marker: str | None) -> str:
    """A requirement that holds only where the marker does too."""
    if not marker:
        return text
    wanted = lines.parse_requirement(text)
    if isinstance(wanted, str):
        requirement, _, own_marker = wanted.partition("; ")
        return f"{requirement}; {lines.both(own_marker, marker)}"
    return lines.written(wanted.name or "", wanted.extras, f" @ {wanted.location}", lines.both(wanted.marker, marker))


def _listed(value: object) -> list[str]:
    texts = strings({"install_requires": value or []}, "install_requires")
    return [line.text for line in lines.logical_lines("\n".join(texts))]


def _canonical(by_extra: Lists) -> Lists:
    return {canonicalize_name(extra): texts for extra, texts in by_extra.items()}
