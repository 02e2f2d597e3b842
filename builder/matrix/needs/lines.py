"""The syntax of a line in a requirements file: https://pip.pypa.io/en/stable/reference/requirements-file-format/"""

import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from packaging.utils import canonicalize_name

from builder.errors import suggestion
from builder.facts.values import check_requirement
from builder.util.user_text import shown

ARCHIVES = (".whl", ".zip", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar")
SPELLINGS = {
    "-r": "--requirement",
    "-c": "--constraint",
    "-i": "--index-url",
    "--default-index": "--index-url",
    "--index": "--extra-index-url",
    "-f": "--find-links",
}
WITH_VALUE = ("--index-url", "--extra-index-url", "--find-links", "--hash", "--only-binary", "--no-binary")
SWITCHES = ("--no-index", "--pre")
# These change nothing here: every file is locked by its hash, and TLS is always checked.
IDLE_WITH_VALUE = ("--trusted-host", "--use-feature")
IDLE_SWITCHES = ("--prefer-binary", "--require-hashes", "--no-cache-dir", "--upgrade", "-U")
HASH_LENGTHS = {"md5": 32, "sha1": 40, "sha224": 56, "sha256": 64, "sha384": 96, "sha512": 128}
EXTRAS = r"\[(?P<extras>[\w\s,.-]*)\]"
NAMED = re.compile(rf"(?P<name>[A-Za-z0-9][\w.-]*)\s*(?:{EXTRAS})?\s*@\s*(?P<location>.+)", re.ASCII)

Option = tuple[str, str]


class Located(NamedTuple):
    """A requirement that gives a URL or a path."""

    location: str
    name: str | None = None
    extras: tuple[str, ...] = ()
    marker: str | None = None


class Line(NamedTuple):
    wanted: str | Located | None  # text is a plain requirement, in its normal spelling
    options: list[Option]


class LogicalLine(NamedTuple):
    number: int
    text: str
    via: list[str] | None  # what needs it, by the comments of `uv export` and pip-compile


def logical_lines(text: str) -> Iterator[LogicalLine]:
    """Each line without its comment and joined to its continuations, with the number of the last."""
    rows = [*text.splitlines(), ""]
    pending = []
    for number, row in enumerate(rows, 1):
        code = re.sub(r"(^|\s)#.*", "", row).rstrip()
        pending.append(code.removesuffix("\\"))
        if code.endswith("\\"):
            continue
        whole = "".join(pending).strip().replace("\t", " ")
        pending = []
        if whole:
            yield LogicalLine(number, whole, _via(rows, number))


def _via(rows: list[str], number: int) -> list[str] | None:
    on_the_line = re.search(r"\s# via (.+)", rows[number - 1])
    if on_the_line:
        return [entry.strip() for entry in on_the_line[1].split(",")]
    first = re.fullmatch(r"\s+# via(.*)", rows[number]) if number < len(rows) else None
    if not first:
        return None
    entries = [first[1].strip()]
    number += 1
    while re.match(r"\s+#  +\S", rows[number]):  # the last row is empty
        entries.append(rows[number].strip("# \t"))
        number += 1
    return list(filter(None, entries))


def parse_line(text: str) -> Line:
    """Raises ValueError."""
    text = text.strip()
    if len(text) > 100_000 or not text.isprintable():
        raise ValueError(f"{shown(text)} is not a requirement. Write it like numpy or 'numpy>=1.26,<2'.")
    include = re.fullmatch(r"(-[rc]|--requirement(?=[\s=])|--constraint(?=[\s=]))[\s=]*(.+)", text)
    if include:
        return Line(None, [(SPELLINGS.get(include[1], include[1]), include[2].strip("'\""))])
    editable = re.fullmatch(r"(?:-e|--editable(?=[\s=]))[\s=]*(.+)", text)
    wanted, *rest = re.split(r"(?:^|\s)(?=--?[A-Za-z])", editable[1] if editable else text, maxsplit=1)
    options = _options(rest[0]) if rest else []
    wanted = wanted.strip()
    if editable and re.fullmatch(rf"[\w.-]+({EXTRAS})?", wanted):
        wanted = f"./{wanted}"
    if wanted[:1] in ("'", '"') and wanted.endswith(wanted[0]):
        wanted = wanted[1:-1]
    return Line(parse_requirement(wanted) if wanted or (not options and not rest) else None, options)


def _options(text: str) -> list[Option]:
    try:
        words = iter(shlex.split(text) if re.search(r"['\"]", text) else text.split())
    except ValueError:
        raise ValueError("a quotation mark is not closed. Close it.") from None
    options = []
    for word in words:
        name, _, value = word.partition("=") if word.startswith("--") else (word[:2], "", word[2:].lstrip("="))
        if not name.startswith("-"):
            raise ValueError("this line holds more than one requirement or value. Give each a line of its own.")
        name = SPELLINGS.get(name, name)
        if name in (*WITH_VALUE, *IDLE_WITH_VALUE):
            value = value or next(words, "")
            if not value:
                raise ValueError(f"the option {name} needs a value. Add it.")
        elif name not in (*SWITCHES, *IDLE_SWITCHES):
            raise ValueError(f"the option {shown(name)} is not supported. {suggestion(name, WITH_VALUE + SWITCHES)}")
        if name in (*WITH_VALUE, *SWITCHES):
            options.append((name, check_hash(value) if name == "--hash" else value))
    return options


def check_hash(text: str) -> str:
    algorithm, _, digest = text.lower().partition(":")
    if not re.fullmatch(r"[0-9a-f]+", digest) or len(digest) != HASH_LENGTHS.get(algorithm):
        raise ValueError(f"{shown(text)} is not a hash. Write it like sha256: and 64 hexadecimal digits.")
    return f"{algorithm}:{digest}"


def parse_requirement(text: str) -> str | Located:
    """A plain requirement in its normal spelling, or else its parts. Raises ValueError."""
    target, _, marker = text.partition(";")
    if "://" in target:  # a URL may hold a `;`, so one before a marker has a space beside it
        target, marker, *_ = *re.split(r" ;|; ", text, maxsplit=1), ""
    target = target.strip()
    named = NAMED.fullmatch(target)
    location = named["location"] if named else target
    extras = named["extras"] if named else None
    trailing = re.search(rf"{EXTRAS}$", location)
    if trailing and trailing.start():
        location, extras = location[: trailing.start()].rstrip(), trailing["extras"]
    if not (named or "/" in location or location.startswith(".") or location.endswith(ARCHIVES)):
        return check_requirement(text)
    return Located(
        location=location,
        name=canonicalize_name(named["name"]) if named else None,
        extras=tuple(sorted(map(canonicalize_name, re.findall(r"[\w.-]+", extras or "")))),
        marker=check_marker(marker),
    )


def check_marker(marker: str | None) -> str | None:
    """A marker in its normal spelling."""
    if not marker or not marker.strip():
        return None
    return check_requirement(f"package; {marker}").partition("; ")[2]


def both(*markers: str | None) -> str | None:
    """The marker that holds where all of these do."""
    given = list(dict.fromkeys(filter(None, markers)))
    if len(given) > 1:
        return check_marker(" and ".join(f"({marker})" for marker in given))
    return given[0] if given else None


def written(name: str, extras: tuple[str, ...] = (), version: str = "", marker: str | None = None) -> str:
    """A requirement from its parts. `version` is a specifier, or ` @ ` and a URL."""
    text = f"{name}[{','.join(extras)}]{version}" if extras else f"{name}{version}"
    return f"{text} ; {marker}" if marker else text
