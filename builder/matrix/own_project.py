"""The key `project`: the user's own Python project, which is installed last."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, model_validator

from builder.facts import values
from builder.facts.values import OneOrMore
from builder.util.validation import Section
from builder.util.yaml_file import Document, Place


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
    build_requires: tuple[str, ...] = ()  # as declared; the lock pins them in `build_tools`


def read_project(document: Document, place: Place, entry: ProjectEntry) -> OwnProject | None:
    """The project, or None after complaining."""
    from packaging.utils import canonicalize_name

    from builder.matrix.package_metadata import FILES, read_declaration
    from builder.util.user_text import read_text

    folder = (document.path.parent / entry.path).resolve()
    texts = {name: read_text(folder / name) for name in FILES if (folder / name).is_file()}
    if not texts:
        document.complain(place, f"{entry.path} is no folder with a pyproject.toml or setup.py. Correct the path.")
        return None
    declared = read_declaration(texts)
    name = canonicalize_name(declared.name) if declared.name else None
    return OwnProject(folder, tuple(entry.extras), tuple(entry.groups), name, build_requires=declared.build_requires)
