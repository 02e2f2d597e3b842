"""Editions: when each built-in probe was added, or last changed what it means.

Results are tied to these numbers and not to the source, so moving or commenting code voids none of them.
"""

from __future__ import annotations

import functools

from probes.protocol.selection import matches

EDITION = 3
"""The suite's. Raise it when a probe is added or changes its meaning, and enter that probe below."""

# By glob. The highest match is the probe's edition.
SINCE = {
    "attention": 1,
    "attention/dropout": 3,
    "attention/extremes": 3,
    "attention/huge-*": 3,
    "attention/layouts": 3,
    "attention/masks": 3,
    "attention/ordinary": 3,
    "attention/shapes": 3,
    "binaries": 1,
    "binaries/built-for": 3,
    "binaries/cudnn": 3,
    "binaries/extensions": 3,
    "binaries/shadowed": 3,
    "compile": 3,
    "convolution": 1,
    "ddp": 1,
    "ddp/one-rank": 3,
    "eigh": 1,
    "eigh/ill-conditioned": 3,
    "eigh/null-space": 3,
    "eigh/rank-one": 3,
    "eigh/zero-rows": 3,
    "extensions": 1,
    "fast_jl": 1,
    "fft": 1,
    "identity": 1,
    "inverse": 1,
    "large": 3,
    "linalg": 1,
    "matmul": 1,
    "packages": 3,
    "precision": 3,
    "projection": 1,
    "setup": 3,
    "sweep": 3,
    "threads": 1,
    "training": 3,
}


@functools.lru_cache(maxsize=None)
def edition_of(probe_id: str) -> int:
    """The edition in which a probe last changed. The user's own probes have none, and count as 1."""
    return max((edition for glob, edition in SINCE.items() if matches(glob, probe_id)), default=1)
