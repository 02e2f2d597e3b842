"""Ranges of torch and Python versions, and the Python that a cell gets by default."""

import re
from functools import cache

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from builder.facts import releases, versions

OLDEST_PYTHON = (3, 8)
OLDEST_TORCH = (1, 13)
DEFAULT_PYTHON = "3.11"
CLAUSE = r"(>=|<=|==|!=|~=|>|<)(\d{1,2}(?:\.\d{1,3}){0,2})(\.\*)?"
PATCHES = range(30)  # more than any series of torch or Python has had


def is_range(torch: str) -> bool:
    return torch.startswith((">", "<", "=", "!", "~"))


def is_valid_range(text: str) -> bool:
    if not re.fullmatch(rf"{CLAUSE}(,{CLAUSE}){{0,19}}", text, re.ASCII):
        return False
    try:
        specifier(text)
    except InvalidSpecifier:
        return False
    return True


@cache
def specifier(text: str) -> SpecifierSet:
    """A matrix's range as installers read it. In a matrix 2.4 is a whole series, so `<=2.4` admits 2.4.1."""
    clauses = []
    for operator, version, star in re.findall(CLAUSE, text):
        *head, last = versions.numbers(version)
        following = ".".join(map(str, [*head, last + 1]))
        if star or len(head) == 2:
            clauses.append(f"{operator}{version}{star}")
        elif operator in ("==", "!="):
            clauses.append(f"{operator}{version}.*")
        elif operator == "<=":
            clauses.append(f"<{following}")
        elif operator == ">":
            clauses.append(f">={following}")
        else:
            clauses.append(f"{operator}{version}")
    return SpecifierSet(",".join(clauses))


def newest_known(release: releases.Release, wanted: SpecifierSet) -> str | None:
    """The newest patch of a release that is known to exist and is wanted."""
    patches = [f"{release.series}.{patch}" for patch in release.patches or [0]]
    return next((version for version in reversed(patches) if version in wanted), None)


def as_written(version: str, wanted: SpecifierSet) -> str:
    """What a cell asks for to get this version: its series, unless that could lead to a patch that is not wanted."""
    if not re.fullmatch(r"\d+\.\d+\.\d+", version):
        return version
    series = versions.minor(version)
    later = [f"{series}.{patch}" for patch in PATCHES if patch > versions.numbers(version)[2]]
    return series if all(other in wanted for other in later) else version


@cache
def admits_python(requires_python: str | None, python: str) -> bool:
    """Whether a project's `requires-python` admits this version, or any patch of this series."""
    try:
        wanted = SpecifierSet(requires_python or "")
    except InvalidSpecifier:
        return True  # the installer will say what is wrong with it
    if len(versions.numbers(python)) > 2:
        return python in wanted
    return any(f"{python}.{patch}" in wanted for patch in PATCHES)


@cache
def pythons(requires_python: str | None) -> tuple[str, ...]:
    """The Pythons that a project admits, best first: the default, then newer ones, then older ones."""
    default = versions.numbers(DEFAULT_PYTHON)[1]
    newest = versions.numbers(releases.newest().python[1])[1]
    minors = [*range(default, newest + 2), *range(default - 1, OLDEST_PYTHON[1] - 1, -1)]
    return tuple(f"3.{minor}" for minor in minors if admits_python(requires_python, f"3.{minor}"))


def default_python(torch: str, requires_python: str | None) -> str | None:
    """The best Python for this torch and project. None if they have none in common."""
    release = releases.release(torch)
    for python in pythons(requires_python):
        if release is None or release.supports_python(python):
            return python
    return None
