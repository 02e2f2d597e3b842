"""Translates Poetry's own tables, which uv does not read, into standard requirements."""

import re

from packaging.utils import canonicalize_name

from builder.matrix.needs import lines, tables
from builder.matrix.needs.tables import Table, string, table
from builder.util.user_text import shown

CLAUSE = re.compile(r"(\^|~=|~|[<>=!]=|[<>=])?\s*v?([\w*][\w.*+!-]*)")


def requirements(section: Table, *, optional: bool = False) -> list[str]:
    """The requirements in a table such as `tool.poetry.dependencies`: those that are `optional`, or the others."""
    texts = []
    for name, entry in _entries(section):
        if bool(entry.get("optional")) == optional:
            texts.append(_requirement(name, entry))
    return texts


def extras(poetry: Table) -> dict[str, list[str]]:
    optional = requirements(table(poetry, "dependencies"), optional=True)
    by_extra = {}
    for extra in table(poetry, "extras"):
        names = set(map(_leading_name, tables.strings(poetry["extras"], extra)))
        by_extra[extra] = [text for text in optional if _leading_name(text) in names]
    return by_extra


def groups(poetry: Table) -> dict[str, list[str]]:
    by_group = {name: requirements(table(poetry, "group", name, "dependencies")) for name in table(poetry, "group")}
    if "dev-dependencies" in poetry:
        by_group["dev"] = by_group.get("dev", []) + requirements(table(poetry, "dev-dependencies"))
    return by_group


def sources(poetry: Table) -> dict[str, list[Table]]:
    """The index that each dependency names, in the shape of `tool.uv.sources`."""
    sections = [table(poetry, "dependencies"), table(poetry, "dev-dependencies")]
    sections += [table(poetry, "group", name, "dependencies") for name in table(poetry, "group")]
    by_name: dict[str, list[Table]] = {}
    for section in sections:
        for name, entry in _entries(section):
            if "source" in entry:
                source = {"index": string(entry, "source"), "marker": _marker(entry) or ""}
                by_name.setdefault(canonicalize_name(name), []).append(source)
    return by_name


def indexes(poetry: Table) -> list[Table]:
    """`tool.poetry.source`, in the shape of `tool.uv.index`."""
    entries = []
    for source in tables.tables(poetry, "source"):
        priority = string(source, "priority") or ("secondary" if source.get("secondary") else "primary")
        entry: Table = {"name": string(source, "name"), "url": string(source, "url") or "https://pypi.org/simple"}
        entries.append(entry | {"explicit": priority == "explicit", "default": priority in ("primary", "default")})
    return entries


def _leading_name(text: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", text, maxsplit=1)[0])


def _entries(section: Table) -> list[tuple[str, Table]]:
    entries = []
    for name, value in section.items():
        if name.lower() != "python":
            several = [{"version": value}] if isinstance(value, str) else tables.tables(section, name)
            entries += [(name, entry) for entry in several]
    return entries


def _requirement(name: str, entry: Table) -> str:
    location = tables.location(entry)
    version = f" @ {location}" if location else _specifier(string(entry, "version"))
    return lines.written(name, tuple(tables.strings(entry, "extras")), version, _marker(entry))


def _marker(entry: Table) -> str | None:
    alternatives = []
    for alternative in filter(None, re.split(r"\|\|?", string(entry, "python"))):
        tests = []
        for operator, version in _clauses(alternative):
            variable = "python_full_version" if version.count(".") > 1 else "python_version"
            tests.append(f"{variable} {operator} '{version}'")
        alternatives.append(" and ".join(tests))
    python = " or ".join(alternatives) if all(alternatives) else None
    platform = f"sys_platform == '{string(entry, 'platform')}'" if "platform" in entry else None
    return lines.both(python, platform, string(entry, "markers"))


def _specifier(constraint: str) -> str:
    """pip has no `||`, so alternatives become the range from the first one's start to the last one's end."""
    first, *others = map(_clauses, re.split(r"\|\|?", constraint))
    if others:
        start = [
            (">=", version.removesuffix(".*")) for operator, version in first if operator in (">=", ">", "==", "~=")
        ]
        end = [(operator.replace("==", "<="), version) for operator, version in others[-1] if operator[0] in "<="]
        first = start + [(operator, version) for operator, version in end if "*" not in version]
    return ",".join(operator + version for operator, version in first)


def _clauses(constraint: str) -> list[tuple[str, str]]:
    """https://python-poetry.org/docs/dependency-specification/"""
    if CLAUSE.sub("", constraint).strip(", "):
        raise ValueError(f"{shown(constraint)} is not a version constraint. Write it like ^1.2 or '>=1.2,<2'.")
    clauses = []
    for operator, version in CLAUSE.findall(constraint):
        if version == "*":
            continue
        if operator in ("^", "~"):
            version = version.removesuffix(".*")
            clauses += [(">=", version), ("<", _upper_bound(operator, version))]
        elif operator in ("", "=", "==", "!="):
            clauses.append(("!=" if operator == "!=" else "==", version))
        else:
            clauses.append((operator, version.removesuffix(".*")))
    return clauses


def _upper_bound(operator: str, version: str) -> str:
    release = re.match(r"\d+(\.\d+)*", version)
    if not release:
        raise ValueError(f"{shown(operator + version)} is not a version constraint. Write it like ^1.2.")
    numbers = [int(part) for part in release[0].split(".")]
    if operator == "~":
        kept = min(len(numbers), 2)
    else:
        kept = next((place + 1 for place, number in enumerate(numbers) if number), len(numbers))
    return ".".join(map(str, [*numbers[: kept - 1], numbers[kept - 1] + 1]))
