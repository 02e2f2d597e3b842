"""The figures that a probe records, with `run.record` or in the file that TORCHMATRIX_RECORD names."""

from __future__ import annotations

import contextlib
import json
import math
from pathlib import Path
from typing import Any

from probes.protocol.details import FIGURES_LIMIT, encodable

_DEEPEST = 10


def plain(value: Any, depth: int = 0) -> Any:
    """The value as JSON. A tensor becomes its numbers, and a number that JSON lacks becomes "nan" or "inf"."""
    with contextlib.suppress(Exception):  # it is no array, or one without data
        if math.prod(value.shape) <= FIGURES_LIMIT:
            value = value.tolist()
    if depth > _DEEPEST:
        return "..."
    if isinstance(value, dict):
        return {encodable(str(key)): plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item, depth + 1) for item in value]
    if value is None or isinstance(value, bool):
        return value
    # Converted, since unpickling a subclass would import its module in the supervisor.
    if isinstance(value, int) and abs(value) < 2**63:
        return int(value)
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    return encodable(str(value))


def fitting(figures: dict[str, Any]) -> dict[str, Any]:
    """As many as a result has room for."""
    kept = {}
    room = FIGURES_LIMIT
    for name, value in figures.items():
        size = len(json.dumps([name, value]))
        if size <= room:
            kept[name] = value
            room -= size
    return kept


def read_record(path: Path) -> dict[str, Any]:
    """The JSON object in the file, or several that were appended, of which the last wins. Raises ValueError."""
    if not path.is_file():
        return {}
    if path.stat().st_size > FIGURES_LIMIT:
        raise ValueError(f"it is larger than the limit of {FIGURES_LIMIT // 1000} kB")
    data = path.read_bytes()
    text = data.decode(json.detect_encoding(data)).strip()
    figures: dict[str, Any] = {}
    while text:
        try:
            recorded, end = json.JSONDecoder().raw_decode(text)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"it is not JSON ({error})") from None
        if not isinstance(recorded, dict):
            raise ValueError("it holds JSON that is not an object")
        figures.update(plain(recorded))
        text = text[end:].lstrip()
    return figures
