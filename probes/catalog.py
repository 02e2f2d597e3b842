"""The built-in probes, in the order in which they run."""

from __future__ import annotations

from typing import Sequence

from probes.api import Probe, declared_in
from probes.families import (
    attention,
    collectives,
    convolution,
    ddp,
    eigh,
    fast_jl,
    fft,
    identity,
    inverse,
    linalg,
    matmul,
    projection,
    threads,
)
from probes.outcomes import BadInput
from probes.selection import matches, nearest

FAMILIES = (
    identity,
    projection,
    fast_jl,
    inverse,
    eigh,
    linalg,
    threads,
    matmul,
    fft,
    convolution,
    attention,
    ddp,
    collectives,
)


def built_in() -> list[Probe]:
    return [probe for family in FAMILIES for probe in declared_in(family)]


def select(probes: Sequence[Probe], globs: Sequence[str] | None) -> list[Probe]:
    """The probes that `globs` name, and the two that decide whether any other can run."""
    if globs is None:
        return list(probes)
    ids = [probe.id for probe in probes]
    unmatched = [glob for glob in globs if not any(matches(glob, probe_id) for probe_id in ids)]
    if unmatched:
        problems = (f"--only {glob!r} matches no probe; did you mean {nearest(glob, ids)!r}?" for glob in unmatched)
        raise BadInput(" ".join(problems))
    return [
        probe for probe in probes if any(matches(glob, probe.id) for glob in (*globs, identity.IMPORT, identity.GPU))
    ]
