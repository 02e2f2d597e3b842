"""What differs between the runs before and after a change: the commit, the packages and the rest."""

from dataclasses import dataclass, field
from typing import NamedTuple

from builder.matrix import remotes
from builder.matrix.origin import Commit
from builder.results.models import Result


class Pair(NamedTuple):
    before: Result
    after: Result


@dataclass(frozen=True)
class Difference:
    """A package, or another part of the environment, at its old and its new version."""

    name: str
    before: str | None
    after: str | None


@dataclass(frozen=True)
class Comparison:
    """The earlier run of a change, and how the code differs from that run's."""

    earlier: str  # when it started, in ISO 8601
    before: Commit | None = None
    after: Commit | None = None
    url: str | None = None  # of the commits between the two
    same_packages: bool = False  # both runs list their packages, and these are equal
    edited: list[str] = field(default_factory=list)  # what else differs, but has no version to name


def differences_of(pairs: list[Pair]) -> list[Difference]:
    """Each difference between the environments of any pair, once."""
    return list(dict.fromkeys(difference for pair in pairs for difference in _differences(*pair)))


def _differences(before: Result, after: Result) -> list[Difference]:
    differences = []
    for name in ("base", "python", "driver", "cpu"):
        old, new = getattr(before.environment, name), getattr(after.environment, name)
        if old and new and old != new:
            differences.append(Difference(name, old, new))
    return differences + package_differences(before, after)


def package_differences(before: Result, after: Result) -> list[Difference]:
    old, new = before.environment.packages, after.environment.packages
    names = set(new)
    # A failed build lists only what was locked, so a package's absence from it means nothing.
    if before.probes and after.probes:
        names.update(old)
    return [Difference(name, old.get(name), new.get(name)) for name in sorted(names) if old.get(name) != new.get(name)]


def comparison_of(pairs: list[Pair]) -> Comparison | None:
    """Where machines last ran on different days, it spans from the oldest of those runs to the newest."""
    if not pairs:
        return None
    before = min((pair.before for pair in pairs), key=lambda result: result.started)
    after = max((pair.after for pair in pairs), key=lambda result: result.started)
    return Comparison(
        earlier=before.started.isoformat(),
        before=before.commit,
        after=after.commit,
        url=_range_url(before.commit, after.commit),
        same_packages=all(map(_has_same_packages, pairs)),
        edited=list(dict.fromkeys(part for pair in pairs for part in _edited(*pair))),
    )


def _range_url(before: Commit | None, after: Commit | None) -> str | None:
    if not (before and after and before.url and after.url and after.repository) or before.id == after.id:
        return None
    return remotes.comparison_address(after.repository, before.id, after.id)


def _has_same_packages(pair: Pair) -> bool:
    are_listed = all(result.environment.packages for result in pair)
    return are_listed and not package_differences(*pair)


def _edited(before: Result, after: Result) -> list[str]:
    """The parts that results know only by a hash."""
    parts = []
    # A failed lock has other inputs than a whole one, even if nothing was edited.
    are_locked = "resolve-failed" not in (before.outcome, after.outcome)
    has_other_inputs = bool(before.inputs and after.inputs) and before.inputs != after.inputs
    if are_locked and has_other_inputs and not _differences(before, after):
        parts.append("the files or settings that the cell is built from")
    are_own_listed = before.own is not None and after.own is not None
    is_suite_changed = bool(before.suite and after.suite) and before.suite != after.suite
    if are_own_listed and _own_versions(before) != _own_versions(after):
        parts.append("your probes or their files")
    elif is_suite_changed:
        parts.append("the built-in probes" if are_own_listed else "the probes")
    return parts


def _own_versions(result: Result) -> dict[str, str]:
    return {source: own.version for source, own in (result.own or {}).items()}
