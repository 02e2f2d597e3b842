"""The ways to say which results `report --since` takes as new."""

import json
from datetime import datetime, timedelta, timezone
from pathlib import Path

from builder.changes import Since
from builder.errors import BadInput
from builder.store import Store, Summary

ONE_RUN = timedelta(hours=12)  # how far apart the machines of one night may report
FORMS = "Give `previous`, a time such as 2026-12-24T03:00:00Z, an earlier table.json, or an earlier results folder."


def parse_since(text: str) -> Since:
    path = Path(text)
    if text in ("previous", "last"):
        return _newest
    if path.is_dir() and not (path / "table.json").exists():
        seen = {one.id for one in Store(path).summaries()}
        if not seen and any(path.iterdir()):
            raise BadInput(f"--since: {path} holds no results. {FORMS}")
        return lambda history: [one for one in history if one.id not in seen]
    if path.exists():
        as_of = _as_of(path / "table.json" if path.is_dir() else path)
        return lambda history: [one for one in history if as_of is None or one.started > as_of]
    start = _time(text)
    return lambda history: [one for one in history if one.started >= start]


def _newest(history: list[Summary]) -> list[Summary]:
    """Back from the newest result, until a kind of run comes round again."""
    seen: dict[object, Summary] = {}
    for one in reversed(history):
        kind = (one.role, one.scope, one.gpu, one.driver, one.selection)
        others = [other for other in seen.values() if (other.role, other.scope) == kind[:2]]
        long_ago = history[-1].started - one.started > ONE_RUN
        if kind in seen or long_ago or any(other.image != one.image for other in others):
            break
        seen[kind] = one
    return list(reversed(seen.values()))


def _as_of(path: Path) -> datetime | None:
    try:
        stamp = json.loads(path.read_bytes())["as_of"]
    except (ValueError, KeyError, TypeError) as error:
        raise BadInput(f"--since: {path} is not a table.json. {FORMS}") from error
    return _time(str(stamp)) if stamp else None


def _time(text: str) -> datetime:
    try:
        found = datetime.fromisoformat(text.replace("Z", "+00:00"))
    except ValueError as error:
        raise BadInput(f"--since {text!r} is neither a time nor a file. {FORMS}") from error
    return found if found.tzinfo else found.replace(tzinfo=timezone.utc)
