"""Looks for faults that only size brings out: a grid with too many blocks, or an offset that wraps."""

from __future__ import annotations

import functools
import itertools
import warnings
from typing import Callable, Mapping

from probes.api import Run, probe
from probes.families._cases import try_each
from probes.families.large import flat, limits, lookups, operations
from probes.families.large.calls import GROUPS, Call, calls_of
from probes.families.large.limits import Budget, written
from probes.families.large.resampling import METHODS, resamplings
from probes.lazy import torch

ADVICE = "if your code makes this call at that size, split it into smaller calls, or try another torch"
SECONDS = {"cpu": 0.9, "lengths": 2.0, "elements": 6.0, "flat": 3.0}
"""What one probe may spend on large calls: on the CPU, and for each kind of probe on a GPU."""
COSTLY = {"algebra": 3, "convolution": 3, "pooling": 3}
"""These groups get a multiple of that for their lengths, since even their smallest samples take long."""

large = functools.partial(probe, blocking=False, timeout=300, shared_process="large", advice=ADVICE)
# The smallest of these tensors takes 2 GiB, which is more than the whole suite takes on the CPU.
huge = functools.partial(large, devices=("cuda",))


@large("large/lengths", section=list(GROUPS))
def lengths(run: Run, section: str) -> None:
    calls = _prepared(run, section)
    seconds = SECONDS["cpu" if run.device == "cpu" else "lengths"] * COSTLY.get(section, 1)
    try_each(run, operations.past_lengths(Budget(run, seconds), calls))


@huge("large/elements", section=list(GROUPS))
def elements(run: Run, section: str) -> None:
    calls = _prepared(run, section)
    try_each(run, operations.past_counts(Budget(run, SECONDS["elements"]), calls))


@large("large/resampling", method=list(METHODS))
def resampling(run: Run, method: str) -> None:
    torch.set_num_threads(1)
    try_each(run, resamplings(run, method))


@huge("large/ranges")
def ranges(run: Run) -> None:
    _past_counts(run, flat.ranged, flat.RANGES)


@huge("large/fills")
def fills(run: Run) -> None:
    _past_counts(run, flat.filled, flat.FILLS)


@huge("large/random")
def random(run: Run) -> None:
    _past_counts(run, flat.drawn, flat.RANDOM)


@huge("large/totals")
def totals(run: Run) -> None:
    _past_counts(run, flat.totalled, flat.TOTALS)


@huge("large/scans")
def scans(run: Run) -> None:
    _past_counts(run, flat.scanned, flat.SCANS)


@huge("large/lookups")
def far_rows(run: Run) -> None:
    _past_counts(run, lookups.looked_up, lookups.LOOKUPS)


def _prepared(run: Run, group: str) -> list[Call]:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    return calls_of(group, run.device)


def _past_counts(run: Run, check: Callable[[Run, str, str, int], None], calls: Mapping[str, tuple[int, str]]) -> None:
    budget = Budget(run, SECONDS["flat"])

    def case(call: str, limit: int) -> None:
        width, answer = calls[call]
        budget.need(width * limit)
        budget.climb(functools.partial(check, run, call, answer), limit, least=2**24)

    pairs = itertools.product(limits.COUNTS, calls)
    try_each(run, ((f"{call} past {written(limit)}", functools.partial(case, call, limit)) for limit, call in pairs))
