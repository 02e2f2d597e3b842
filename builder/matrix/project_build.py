"""Whether and how a project is built, read from its files without running them."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from builder.facts.values import requirement_name
from builder.matrix import package_metadata
from builder.matrix.package_metadata import lookup
from builder.util.user_text import read_text

# A backend asks for these only while it builds, which is too late for the lock.
ASKED_FOR_LATE = {"scikit-build-core": "cmake", "scikit-build": "cmake", "meson-python": "patchelf"}
NATIVE_BACKENDS = frozenset({*ASKED_FOR_LATE, "maturin", "py-build-cmake", "setuptools-rust"})
# The folders that setuptools passes over when it looks for the one package of a flat layout.
NO_PACKAGE = re.compile(
    r"[._].*|ci|bin|debian|docs?|documentation|manpages|news(fragments)?|changelog|(unit_)?tests?|examples?|scripts"
    r"|tools|utils?|python|build|dist|v?env|requirements|tasks|fabfile|site_scons|benchmarks?|exercises?|htmlcov"
)


@dataclass(frozen=True)
class Build:
    name: str | None
    is_package: bool
    requires: tuple[str, ...]
    requires_python: str | None
    may_compile: bool


def read_build(matrix: Path, folder: Path) -> Build:
    """Raises ValueError for a file that cannot be understood."""
    files = _BuildFiles(matrix, folder)
    is_package = files.is_package()
    requires = files.requires() if is_package else ()
    is_native = not NATIVE_BACKENDS.isdisjoint(map(requirement_name, requires))
    return Build(files.name, is_package, requires, files.requires_python(), is_native or files.has_build_code())


class _BuildFiles:
    def __init__(self, matrix: Path, folder: Path) -> None:
        self._matrix = matrix
        self._folder = folder
        present = [name for name in package_metadata.FILES if (folder / name).is_file()]
        self._texts = {name: read_text(folder / name) for name in present}
        self._metadata = package_metadata.parse(self._texts)
        self._tables = self._metadata.tables

    def _tool(self, *keys: str) -> Any:
        return lookup(self._tables, "tool", *keys)

    @cached_property
    def name(self) -> str | None:
        name = self._metadata.name or self._tool("poetry", "name")
        return canonicalize_name(name) if isinstance(name, str) else None

    def requires_python(self) -> str | None:
        for value in (
            self._tables["project"].get("requires-python"),
            self._metadata.script.get("python_requires"),
            self._metadata.config.get("python_requires"),
            self._metadata.pkg_info["Requires-Python"],
        ):
            if value and isinstance(value, str):
                return value.strip()
        return None

    def requires(self) -> tuple[str, ...]:
        declared = self._metadata.build_requires()
        names = set(map(requirement_name, declared))
        late = {tool for backend, tool in ASKED_FOR_LATE.items() if backend in names}
        return (*declared, *sorted(late - names))

    def has_build_code(self) -> bool:
        hooks = [
            self._tool("setuptools", "ext-modules"),
            self._tool("setuptools", "cmdclass"),
            self._tool("poetry", "build"),
            self._tool("pdm", "build", "custom-hook"),
            self._tables["build-system"].get("backend-path"),
        ]
        scripts = ("setup.py", "hatch_build.py", "pdm_build.py")
        return any(hooks) or any((self._folder / name).is_file() for name in scripts)

    def is_package(self) -> bool:
        if self._tool("poetry", "package-mode") is False:
            return False
        stated = self._tool("uv", "package")
        if isinstance(stated, bool):
            return stated
        if "setup.py" in self._texts:
            # An application may have a script of that name which only fetches its data.
            return bool(re.search(r"\bsetup\b|setuptools|distutils", self._texts["setup.py"]))
        if "pyproject.toml" not in self._texts or not (self.name or self._tool("flit", "metadata")):
            return False
        if "poetry" in str(self._tables["build-system"].get("build-backend")):
            return bool(self._tool("poetry", "packages")) or self._has_module(".") or self._has_module("src")
        if self._tables["build-system"] or self._tool("setuptools") or self._metadata.config.get("name"):
            return True
        # pip would try setuptools, and uv would build nothing. It counts where setuptools can find the package.
        if not self._tables["project"]:
            return False
        return self._has_src_layout() or self._is_alone_in_flat_layout()

    @property
    def _module(self) -> str:
        return (self.name or "").replace("-", "_")

    def _has_module(self, parent: str) -> bool:
        folder = self._folder / parent
        names = {name.lower() for name in os.listdir(folder)} if folder.is_dir() else set()
        return self._module in names or f"{self._module}.py" in names

    def _has_src_layout(self) -> bool:
        return self._has_module("src") or any(self._folder.glob("src/*/__init__.py"))

    def _is_alone_in_flat_layout(self) -> bool:
        if not self._has_module("."):
            return False
        from builder.matrix.project_listing import project_listing

        folders = {name.partition("/")[0] for name in project_listing(self._matrix, self._folder) if "/" in name}
        packages = [name.lower() for name in folders if name.isidentifier() and not NO_PACKAGE.fullmatch(name)]
        return packages == [self._module]
