"""Ranges of versions, such as `2.4`, `>=2.1,<2.4` and `*`."""

from __future__ import annotations

import functools
import operator
import re

from probes.protocol.versions import numbers

_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "!=": operator.ne, "<": operator.lt, ">": operator.gt}
_CLAUSE = re.compile(r"\s*(<=|>=|!=|==|<|>|)\s*(\d{1,20}(?:\.\d{1,20})*)(?:\.\*)?\s*", re.ASCII)


def is_range(text: str) -> bool:
    return text == "*" or all(_CLAUSE.fullmatch(clause) for clause in text.split(","))


@functools.lru_cache(maxsize=None)
def in_range(version: str, wanted: str) -> bool:
    """Compares by as many components as each bound has: 2.4.1 is in `2.4` and in `<=2.4`."""
    for text in wanted.split(","):
        clause = _CLAUSE.fullmatch(text)
        if clause is None:  # `*`
            continue
        compare = _COMPARISONS.get(clause[1], operator.eq)
        bound = numbers(clause[2])
        padded = numbers(version) + (0,) * len(bound)
        if not compare(padded[: len(bound)], bound):
            return False
    return True
