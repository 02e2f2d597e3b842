"""The kinds of value that the files hold. Whatever passes here is safe to put in a Dockerfile or a command."""

import re
import unicodedata
from datetime import date, datetime
from typing import Annotated, Any

from packaging.requirements import InvalidRequirement
from packaging.requirements import Requirement as ParsedRequirement
from packaging.utils import canonicalize_name
from pydantic import AfterValidator, BeforeValidator, Field

from builder.facts import ranges, versions
from builder.util.user_text import shown, shown_key

PREINSTALLED = "preinstalled"
LATEST = "latest"
DEFAULT = "default"
RELEASE = r"\d{1,2}\.\d{1,3}(\.\d{1,3}((a|b|rc)\d+)?(\.dev\d+)?)?"
PLATFORMS = {"linux/amd64": "x86_64", "linux/arm64": "aarch64"}
# Invisible, but part of emoji and of Persian and Indic words.
JOINERS = "\u200c\u200d"
# Shorter than the 128 characters of a tag, which also has to hold a date and a hash when it is published.
NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}"
_COMPONENT = r"[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*"
REPOSITORY = rf"(?:[A-Za-z0-9][A-Za-z0-9.-]*(?::\d+)?/)?{_COMPONENT}(?:/{_COMPONENT})*"
IMAGE = rf"{REPOSITORY}(?::\w[\w.-]{{0,127}})?(?:@sha256:[0-9a-f]{{64}})?"


def matching(pattern: str, kind: str) -> AfterValidator:
    """Takes text that matches `pattern`. Other text is refused as not being `kind`."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text.strip(), re.ASCII):
            raise ValueError(f"{shown(text)} is not {kind}.")
        return text.strip()

    return AfterValidator(check)


def _flavour(text: str) -> str:
    flavour = versions.flavour(text.strip())
    if flavour:
        return flavour
    raise ValueError(f"{shown(text)} is not a wheel flavour. Write it like cpu, cu121 or 12.1.")


def _flavour_or_default(text: str) -> str:
    return DEFAULT if text.strip().lower() == DEFAULT else _flavour(text)


def _torch(text: str) -> str:
    if ranges.is_range(text):
        compact = "".join(text.split())
        if not ranges.is_valid_range(compact):
            raise ValueError(f'{shown(text)} is not a range. Write it like ">=2.14" or ">=2.4,<2.8", in quotes.')
        return compact
    if not re.fullmatch(rf"{PREINSTALLED}|{LATEST}|{RELEASE}", text, re.ASCII):
        forms = f'2.4, 2.4.1, ">=2.14", {LATEST} or {PREINSTALLED}'
        raise ValueError(f"{shown(text)} is not a torch version. Write it like {forms}; the flavour goes under `cuda`.")
    return text


def check_requirement(text: str) -> str:
    """A requirement in its normal spelling. Raises ValueError for one that a lock cannot hold."""
    try:
        parsed = ParsedRequirement(text)
    except (InvalidRequirement, RecursionError):
        parsed = None
    if parsed is None or not text.isprintable() or any(spec.operator == "===" for spec in parsed.specifier):
        raise ValueError(f"{shown(text)} is not a requirement. Write it like numpy or 'numpy>=1.26,<2'.")
    if parsed.url or parsed.name.endswith((".whl", ".zip", ".tar.gz")):
        raise ValueError(f"{shown(text)} names a URL or file, which a lock cannot hold. Take it from an index.")
    if parsed.marker and re.search(r"[\\#]|--", str(parsed.marker)):
        raise ValueError(f"{shown(text)} has a marker that an installer would misread. Simplify the marker.")
    return str(parsed)


def requirement_name(requirement: str) -> str:
    return canonicalize_name(ParsedRequirement(requirement).name)


def _one_line(text: str) -> str:
    """Refuses line breaks and invisible characters. The message leaves the text out, since it may be a secret."""
    text = text.rstrip("\n")  # as `>` and `|` end it
    for character in sorted(set(text) - set(JOINERS + "\t")):
        if character in "\n\r\x85\u2028\u2029":
            raise ValueError("this value holds a line break. Write it on one line.")
        if unicodedata.category(character) in ("Cc", "Cf", "Cs"):
            raise ValueError(f"this value holds the invisible character U+{ord(character):04X}. Remove it.")
    return text


def _variable(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", text.strip(), re.ASCII):
        raise ValueError(f"{shown_key(text.strip())!r} is not a variable name. Use letters, digits and '_'.")
    return text.strip()


def _day(value: Any) -> date:
    """Reads a date. Its whole year must come first, since 01/02/27 is three different days."""
    text = str(value).strip()
    problem = f"{shown(text)} is not a date that starts with its whole year. Write it like 2027-03-31."
    try:
        day = datetime.strptime(re.sub("[/.]", "-", text), "%Y-%m-%d").date()
    except ValueError as error:
        raise ValueError(problem) from error
    if day.year < 2000:
        raise ValueError(problem)
    return day


def _keyword(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _platform(text: str) -> str:
    for platform, machine in PLATFORMS.items():
        if text.removeprefix("linux/") in (platform.removeprefix("linux/"), machine):
            return platform
    raise ValueError(f"{shown(text)} is not a platform. Choose from: {', '.join(PLATFORMS)}.")


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


OneOrMore = BeforeValidator(_listed)
AnyCase = BeforeValidator(_keyword)
Name = Annotated[str, matching(NAME, "a valid name. Use letters, digits, '_', '.' and '-'")]
TargetName = Annotated[Name, AfterValidator(lambda name: "cpu" if name.lower() == "cpu" else name)]
Image = Annotated[str, matching(IMAGE, "an image name. Write it like nvidia/cuda:12.1.1-base-ubuntu22.04")]
Flavour = Annotated[str, AfterValidator(_flavour)]
FlavourOrDefault = Annotated[str, AfterValidator(_flavour_or_default)]
Python = Annotated[str, matching(r"3\.\d{1,2}(\.\d{1,3})?", "a Python version. Write it like 3.11 or 3.11.9")]
Torch = Annotated[str, AnyCase, AfterValidator(_torch)]
TorchRelease = Annotated[str, matching(RELEASE, "a torch version")]
Driver = Annotated[str, matching(r"\d{3}(\.\d{1,3}){0,2}", "a driver version. Write it like 535 or 535.216.01")]
Platform = Annotated[str, AnyCase, AfterValidator(_platform)]
Requirement = Annotated[str, AfterValidator(check_requirement)]
AptPackage = Annotated[
    str,
    matching(
        r"[a-z0-9][a-z0-9+.-]*[a-z0-9+](:[a-z0-9]+)?(=[0-9][A-Za-z0-9.+:~-]*[A-Za-z0-9])?",
        "a Debian package. Write it like git or git=1:2.34.1-1",
    ),
]
Variable = Annotated[str, AfterValidator(_variable)]
Line = Annotated[str, AfterValidator(_one_line)]
Link = Annotated[str, matching(r"https?://[^\s<>\"\x00-\x1f\x7f]+", "a link. Write it like https://example.com/report")]
Capability = Annotated[str, matching(r"\d{1,2}\.\d", "a compute capability. Write it like 8.6")]
GpuModel = Annotated[str, matching(r"[A-Za-z0-9][\w .-]{0,59}", "a GPU model. Write it like RTX 4090")]
Day = Annotated[date, BeforeValidator(_day)]
ResultId = Annotated[
    str, AnyCase, matching(r"[0-9a-f]{8,32}", "a result's id. Write its first 8 characters or more, like fcde4203")
]
Glob = Annotated[str, matching(r"[!-~][ -~]{0,199}", "a glob over probe ids. Write it like eigh or 'sweep/*'")]


Digest = Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")]
