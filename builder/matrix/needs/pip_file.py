"""Reads requirements files, and the lines of `packages`, which have the same syntax."""

import re
from pathlib import Path

from packaging.utils import canonicalize_name

from builder.errors import BadInput
from builder.facts.values import requirement_name
from builder.matrix.needs import addresses, lines, torch_pins
from builder.matrix.needs.gathering import Gathering
from builder.matrix.needs.lines import Line, LogicalLine
from builder.matrix.needs.locations import Source
from builder.matrix.needs.model import Needs, RemoteFile
from builder.util.user_text import shown

MAX_PROBLEMS = 10  # in one file
# Debian's pip once froze this, and no index has it.
PHANTOMS = ("pkg-resources==0.0.0", "pkg_resources==0.0.0")


def add_text(gathering: Gathering, text: str, path: Path, source: Source, *, is_constraints: bool = False) -> None:
    """Adds the lines of a requirements file, and notes its problems."""
    rows = list(lines.logical_lines(text))
    listed = {_leading_name(row.text) for row in rows if not row.text.startswith("-")}
    is_annotated = any(row.via for row in rows)
    has_no_index = any("--no-index" in row.text.split() for row in rows)
    problems = 0
    for row in rows:
        try:
            line = lines.parse_line(row.text)
            is_direct = _is_direct(row, listed) if is_annotated else None
            _add_options(gathering, line, source, is_constraints=is_constraints, has_no_index=has_no_index)
            _add_wanted(gathering, line, source, is_constraints=is_constraints, is_direct=is_direct)
        except (ValueError, OSError, BadInput) as error:
            problems += 1
            if problems > MAX_PROBLEMS:
                gathering.problems.append((path, row.number, "there are more problems. Is this the right file?"))
                return
            gathering.problems.append((path, row.number, str(error)))


def add_line(gathering: Gathering, text: str, source: Source) -> None:
    """Adds one line that stands alone. An index on a requirement's own line serves just that name."""
    line = lines.parse_line(text)
    indexes = [(name, value) for name, value in line.options if name.endswith(("index-url", "find-links"))]
    if isinstance(line.wanted, str) and len(indexes) == 1:
        ((option, url),) = indexes
        index = gathering.index(url, source, is_flat=option == "--find-links")
        gathering.route(requirement_name(line.wanted), index, source)
        line.options.remove((option, url))
    _add_options(gathering, line, source, is_constraints=False, has_no_index=("--no-index", "") in line.options)
    _add_wanted(gathering, line, source, is_constraints=False, is_direct=True)


def _leading_name(text: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", text, maxsplit=1)[0])


def _is_direct(row: LogicalLine, listed: set[str]) -> bool:
    """Whether something outside the file needs it: the project, or the file that this one was compiled from."""
    if not row.via:
        return True
    for entry in row.via:
        if entry.startswith(("-c ", "--constraint", "--override")):
            continue
        name = _leading_name(entry)
        # `uv export --no-emit-package torch` leaves torch out of the list.
        if name not in listed and name not in torch_pins.FAMILY and not torch_pins.comes_with_torch(name):
            return True
    return False


def _add_wanted(
    gathering: Gathering, line: Line, source: Source, *, is_constraints: bool, is_direct: bool | None
) -> None:
    hashes = [value for name, value in line.options if name == "--hash"]
    if line.wanted is None and hashes:
        raise ValueError("--hash belongs to a requirement. End the line before it with a backslash.")
    if line.wanted is None or line.wanted in PHANTOMS:
        return
    if is_constraints:
        gathering.constrain(line.wanted, source, hashes=hashes, is_direct=is_direct)
    else:
        gathering.require(line.wanted, source, hashes=hashes, is_direct=is_direct)


def _add_options(gathering: Gathering, line: Line, source: Source, *, is_constraints: bool, has_no_index: bool) -> None:
    for name, value in line.options:
        if name in ("--requirement", "--constraint"):
            _include(gathering, value, source, is_constraints=is_constraints or name == "--constraint")
        elif name == "--find-links":
            gathering.search(gathering.index(value, source, is_flat=True, is_first=has_no_index))
        elif name in ("--index-url", "--extra-index-url"):
            gathering.search(gathering.index(value, source, is_first=name == "--index-url"))
        elif name == "--pre":
            gathering.add(Needs(options=("--prerelease=allow",)))
        elif name in ("--only-binary", "--no-binary"):
            gathering.add(Needs(options=tuple(f"{name}={_format_target(entry)}" for entry in value.split(","))))


def _format_target(text: str) -> str:
    if not re.fullmatch(r":all:|:none:|[A-Za-z0-9][\w.-]*", text, re.ASCII):
        raise ValueError(f"{shown(text)} is neither a package's name nor :all:. Correct it.")
    return canonicalize_name(text)


def _include(gathering: Gathering, name: str, source: Source, *, is_constraints: bool) -> None:
    from builder.matrix.needs.files import add_file  # a file of any kind may be included, and may include others

    if re.match(r"https?://", name):
        gathering.add(Needs(remote_files=(RemoteFile(addresses.remote(name, kind="file"), is_constraints),)))
    else:
        add_file(gathering, source._replace(folders=source.folders[:1]).path(name), is_constraints=is_constraints)
