"""The key `project`: the user's own Python project, which is installed last."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, model_validator

from builder.errors import BadInput
from builder.facts import values
from builder.facts.values import OneOrMore
from builder.util import invocation
from builder.util.user_text import shown
from builder.util.validation import Section
from builder.util.yaml_file import Document, Place

NATIVE_SOURCES = frozenset({".c", ".cc", ".cpp", ".cxx", ".cu", ".pyx", ".rs"})
# These write the C code that they compile.
GENERATORS = frozenset({"cffi", "cython", "hatch-cython", "hatch-mypyc", "mypy", "pythran"})


class ProjectEntry(Section):
    path: values.Line
    extras: Annotated[list[values.Name], OneOrMore] = Field(default_factory=list)
    groups: Annotated[list[values.Name], OneOrMore] = Field(default_factory=list)

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, data: Any) -> Any:
        return {"path": data} if isinstance(data, str) else data


@dataclass(frozen=True)
class OwnProject:
    folder: Path
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    name: str | None = None  # canonical; None where only running setup.py would tell
    is_package: bool = True  # an application has dependencies, and nothing to build or install
    build_requires: tuple[str, ...] = ()  # the lock pins them in `build_tools`
    requires_python: str | None = None
    may_compile: bool = False  # its build runs code of its own, or declares an extension module
    matrix: Path = field(default=Path("matrix.yaml"), compare=False)  # the file that names it

    @property
    def build_tools(self) -> set[str]:
        """The canonical names in `build_requires`."""
        return set(map(values.requirement_name, self.build_requires))

    @property
    def is_compiled(self) -> bool:
        """Whether its build needs a compiler."""
        if not self.is_package:
            return False
        return bool(self.build_tools & GENERATORS or self._native_kinds)

    @property
    def has_cuda_sources(self) -> bool:
        """Whether its build needs nvcc."""
        return ".cu" in self._native_kinds

    @cached_property
    def _native_kinds(self) -> frozenset[str]:
        if not (self.is_package and self.may_compile):
            return frozenset()
        from builder.matrix.project_listing import project_listing

        return NATIVE_SOURCES.intersection(path.suffix for path in project_listing(self.matrix, self.folder).values())


def read_project(document: Document, place: Place, entry: ProjectEntry) -> OwnProject | None:
    """The project, or None after complaining. Its dependencies are read with the block's other requirements."""
    from builder.matrix.project_build import read_build

    matrix = document.path.parent.resolve() / document.path.name
    path = matrix.parent / entry.path
    if not os.path.isdir(path):
        document.complain(place, f"{shown(entry.path)} is no folder. Give the project's path from the matrix's folder.")
        return None
    folder = path.resolve()
    try:
        build = read_build(matrix, folder)
    except (ValueError, OSError, BadInput) as error:
        document.complain(place, f"the project in {shown(entry.path)} cannot be used: {error}")
        return None
    invocation.current().snapshots.pop((matrix, folder), None)  # a matrix that is read again gets today's files
    return OwnProject(
        folder=folder,
        extras=tuple(entry.extras),
        groups=tuple(entry.groups),
        name=build.name,
        is_package=build.is_package,
        build_requires=build.requires,
        requires_python=build.requires_python,
        may_compile=build.may_compile,
        matrix=matrix,
    )
