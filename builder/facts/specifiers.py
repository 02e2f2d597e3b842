"""Which versions a user's requirements admit."""

from collections.abc import Callable, Iterable

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from builder.facts.versions import numbers

FAR_MINORS = 3


def by_name(requirements: Iterable[str], fits: Callable[[str], bool] = lambda marker: False) -> dict[str, SpecifierSet]:
    """What the requirements ask of each package. One with a marker counts if that `fits`, and one with a URL never."""
    asked: dict[str, SpecifierSet] = {}
    for text in requirements:
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            continue
        if requirement.url or (requirement.marker and not fits(str(requirement.marker))):
            continue
        name = canonicalize_name(requirement.name)
        asked[name] = asked.get(name, SpecifierSet()) & requirement.specifier
    return asked


def admits(specifier: SpecifierSet, version: str) -> bool:
    """A pre-release counts as its release, and text that is no version is admitted."""
    try:
        return specifier.contains(Version(version).base_version) or specifier.contains(version, prereleases=True)
    except InvalidVersion:
        return True


def overlap(first: SpecifierSet, second: SpecifierSet) -> bool:
    """Whether both admit some version. Any stretch of such versions starts at a bound, or just past one."""
    both = first & second
    starts = ["0"]
    for clause in both:
        bound = numbers(clause.version) or (0,)
        just_past = (*bound, 0, 0, 0, 1)
        next_series = (*bound[:-1], bound[-1] + 1)
        starts.append(clause.version.removesuffix(".*"))
        starts += [".".join(map(str, start)) for start in (just_past, next_series)]
    return any(both.contains(start, prereleases=True) for start in starts if numbers(start))


def is_far_behind(version: str, newer: str) -> bool:
    """Whether a major release or several minor ones lie between them. Among 0.0.x, x counts as the minor one."""
    old, new = ((*numbers(text), 0, 0, 0) for text in (version, newer))
    if old[:2] == new[:2] == (0, 0):
        return new[2] >= old[2] + FAR_MINORS
    return new[:2] >= (old[0], old[1] + FAR_MINORS)
