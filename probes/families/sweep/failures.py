"""Turns an operation's failed trials into one message."""

from __future__ import annotations

import math
from typing import NamedTuple, Sequence

from probes.families.sweep.trial import Problem
from probes.protocol.outcomes import Finding, Status


class Failure(NamedTuple):
    call: str
    kind: str
    variation: str
    dtype: str
    tensors: str
    problem: Problem
    raised: bool
    fatal: Status | None = None
    """How the process ended, if the trial killed it or its CUDA context."""


def summary(failures: Sequence[Failure]) -> Finding:
    """For each call, kind and way of failing, one failure in full. Then the name of every other that failed."""
    failures = sorted(failures, key=lambda failure: (failure.raised, not failure.fatal))  # silent, fatal, the rest
    groups: dict[tuple[object, ...], list[Failure]] = {}
    for failure in failures:
        groups.setdefault((failure.call, failure.kind, failure.raised, bool(failure.fatal)), []).append(failure)
    examples = []
    lists = []
    for first, *others in groups.values():
        examples.append(f"{first.call} [{first.kind}: {first.variation}]: {first.problem.text}")
        examples.append(f"  with {first.dtype} {first.tensors}")
        if others:
            how = "fatal" if first.fatal else "raised"
            more = f"more {how}" if first.raised else "more"
            lists.append(f"{len(others)} {more} for {first.call} [{first.kind}]: {_variations(others)}")
    leading = failures[0]
    status: Status = leading.fatal or ("error" if leading.raised else "wrong")
    message = "\n".join(examples + lists)
    if not math.isfinite(leading.problem.error):
        return Finding(status, message)
    return Finding(status, message, leading.problem.error, leading.problem.tolerance)


def _variations(failures: Sequence[Failure]) -> str:
    dtypes: dict[str, dict[str, None]] = {}
    for failure in failures:
        dtypes.setdefault(failure.variation, {})[failure.dtype] = None
    alike: dict[str, list[str]] = {}
    for variation, names in dtypes.items():
        alike.setdefault(" and ".join(sorted(names)), []).append(variation)
    return ". ".join(f"In {names}: {'; '.join(variations)}" for names, variations in alike.items())
