"""Reads a requirements file into plain requirement strings."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from builder.errors import BadInput
from builder.facts import values
from builder.facts.values import check_requirement
from builder.matrix.own_project import OwnProject
from builder.util import masking
from builder.util.user_text import read_text
from builder.util.yaml_file import Document, Place

PackageLine = values.Requirement


@dataclass(frozen=True)
class Needs:
    """What a block asks the resolver for, beside torch."""

    packages: tuple[str, ...] = ()  # requirements that can be read without uv
    # The canonical names of the packages that the user asked for directly, as far as they show without uv.
    named: tuple[str, ...] = field(default=())
    project: OwnProject | None = None  # the block's, or the one that a line such as `-e .` names


def read_needs(
    document: Document,
    place_of: Callable[[str], Place],
    packages: Sequence[str],
    files: Sequence[str],
    project: OwnProject | None,
) -> Needs:
    """Reads the keys `packages` and `requirements`, and the project's dependencies, and complains about mistakes."""
    listed = list(packages)
    for name in files:
        listed += _read(document, place_of("requirements"), document.path.parent / name, seen=set())
    distinct = tuple(dict.fromkeys(listed))
    return Needs(distinct, tuple(dict.fromkeys(map(values.requirement_name, distinct))), project)


def _read(document: Document, place: Place, path: Path, *, seen: set[Path]) -> list[str]:
    if path.resolve() in seen:
        return []
    seen.add(path.resolve())
    if not path.resolve().is_relative_to(document.path.parent.resolve()):
        document.complain(place, f"{path} is outside the matrix's folder. Move it inside.")
        return []
    try:
        text = read_text(path)
    except BadInput as error:
        document.complain(place, str(error))
        return []
    requirements = []
    for number, line in _logical_lines(text):
        for url in re.findall(r"\w+://\S+", line):
            masking.hide_url(url)  # a complaint may quote the line
        include = re.fullmatch(r"(?:-r\s*|--requirement[\s=]+)(.+)", line)
        option = re.search(r"(?:^|\s)(--?[a-z][a-z-]*)", line)
        if include:
            requirements += _read(document, place, path.parent / include[1], seen=seen)
        elif option:
            hint = "name torch's index with `index-url`, and mirrors in the site file"
            if option[1] == "--hash":
                hint = "the lock pins every hash itself"
            document.complain_at(path, number, f"the option {option[1]} is not supported. Remove it; {hint}.")
        else:
            try:
                requirements.append(check_requirement(line))
            except ValueError as error:
                document.complain_at(path, number, str(error))
    return requirements


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Each line without its comment and joined to its continuations, with the number of the last."""
    pending = ""
    for number, line in enumerate([*text.splitlines(), ""], 1):
        pending += re.sub(r"(^|\s)#.*", "", line).rstrip()
        if pending.endswith("\\"):
            pending = pending[:-1]
        elif pending:
            yield number, pending.strip().replace("\t", " ")
            pending = ""
