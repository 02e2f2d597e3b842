"""Globs over probe ids."""

from __future__ import annotations

import difflib
import re
from typing import Iterable


def matches(glob: str, probe_id: str) -> bool:
    """Only `*` and `?` are special, since ids hold brackets.

    A family's name selects the family, and a probe's name without its brackets selects all its variants.
    """
    pattern = "".join({"*": ".*", "?": "."}.get(character) or re.escape(character) for character in glob)
    return glob in _groups(probe_id) or re.fullmatch(pattern, probe_id) is not None


def nearest(glob: str, probe_ids: Iterable[str]) -> str:
    """The id, probe name or family that looks most like `glob`."""
    candidates = {name for probe_id in probe_ids for name in (probe_id, *_groups(probe_id))}
    return difflib.get_close_matches(glob.lower(), candidates, n=1, cutoff=0)[0]


def _groups(probe_id: str) -> tuple[str, str]:
    return probe_id.partition("/")[0], probe_id.partition("[")[0]
