"""The keys `packages` and `requirements`, and the project's dependencies. The package `needs` has the readers."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from builder.errors import BadInput
from builder.facts import values
from builder.matrix.needs.model import Needs
from builder.matrix.own_project import OwnProject
from builder.util.user_text import shown
from builder.util.yaml_file import Document, Place
from probes.protocol.secrets import holds_secret

__all__ = ["Needs", "PackageLine", "read_needs"]

PLAIN = re.compile(r"[A-Za-z0-9][\w.\[\],<>=!~*+-]*(?<!\.whl)(?<!\.zip)(?<!\.gz)", re.ASCII)


def _package_line(text: str) -> str:
    if PLAIN.fullmatch(text):
        return values.check_requirement(text)
    from builder.matrix.needs import lines

    # What a variable stands for is not in the matrix.
    literal = re.sub(r"://([^/@\s:]*:)?\$\{\w+\}(:[\w-]*)?@", "://", text)
    if holds_secret(re.sub(r"[\w-]+=\$\{\w+\}", "", literal)):
        raise ValueError("this URL holds a secret. Write a variable such as ${TOKEN} in its place, or use netrc.")
    line = lines.parse_line(text)
    if line.wanted is None and not any(value for _, value in line.options):
        raise ValueError(
            f"{shown(text)} is not a requirement. Put it on a requirement's line, or in a requirements file."
        )
    return line.wanted if isinstance(line.wanted, str) and not line.options else text.strip()


PackageLine = Annotated[str, AfterValidator(_package_line)]


def read_needs(
    document: Document,
    place_of: Callable[[str], Place],
    packages: Sequence[str],
    files: Sequence[str],
    project: OwnProject | None,
) -> Needs:
    """Reads the keys `packages` and `requirements`, and the project's dependencies, and complains about mistakes."""
    if not (packages or files or project):
        return Needs()
    from builder.matrix.needs.files import add_file
    from builder.matrix.needs.gathering import Gathering
    from builder.matrix.needs.locations import Source
    from builder.matrix.needs.pip_file import add_line

    root = document.path.parent.resolve()
    gathering = Gathering(root, project.folder if project else None)
    for number, text in enumerate(packages):
        try:
            add_line(gathering, text, Source("matrix", [root]))
        except (ValueError, OSError, BadInput) as error:
            document.complain((*place_of("packages"), number), str(error))
    for number, name in enumerate(files):
        try:
            add_file(gathering, document.path.parent / Path(name))
        except (ValueError, OSError, BadInput) as error:
            document.complain((*place_of("requirements"), number), str(error))
    if project or gathering.folders or gathering.declarations:
        from builder.matrix.needs.folders import with_folders

        key = "project" if project else "requirements" if files else "packages"
        needs = with_folders(document, place_of(key), gathering, project)
    else:
        needs = gathering.needs(set())
    for path, line, problem in gathering.problems:
        document.complain_at(path, line, problem)
    return needs
