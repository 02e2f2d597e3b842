"""The ways to say which results `report --since` takes as new."""

from collections.abc import Collection
from datetime import datetime, timedelta, timezone
from functools import partial
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from builder.errors import BadInput
from builder.results.models import Moment
from builder.results.standing import History
from builder.results.store import Store, read_json_text
from builder.results.summaries import Summary
from builder.verdicts.changes import Since

ONE_RUN = timedelta(hours=12)  # how far apart the machines of one night may report
FORMS = "Give `previous`, a time such as 2026-12-24T03:00:00Z, an earlier table.json, or an earlier results folder."


class _Cell(BaseModel):
    name: str
    results: list[str] | None = None


class _Table(BaseModel):
    as_of: Moment | None
    cells: list[_Cell] = []


def parse_since(text: str, report: Path) -> Since:
    """Reads the value of `--since`. `report` is the project's folder, which tells `previous` what has been reported."""
    path = Path(text)
    if text.lower() == "previous":
        return partial(_previous, _listed_in(report / "table.json"))
    if path.is_dir() and not (path / "table.json").exists():
        store = Store(path)
        seen = {run.id for run in store.summaries()}
        if not (seen or store.reported_files()) and any(path.iterdir()):
            raise BadInput(f"--since: {path} holds no results. {FORMS}")
        return partial(_unseen, seen)
    if path.exists():
        return partial(_not_in_table, _read_table(path / "table.json" if path.is_dir() else path))
    start = _time(text)
    return lambda runs, history: [run for run in runs if history.moment(run) >= start]


def _unseen(seen: Collection[str], runs: list[Summary], history: History) -> list[Summary]:
    return [run for run in runs if run.id not in seen]


def _not_in_table(table: _Table, runs: list[Summary], history: History) -> list[Summary]:
    """The runs that the table does not list. A job can be collected long after it started, so time is a last resort."""
    if not runs:
        return []
    listed = next((cell.results for cell in table.cells if cell.name == runs[0].cell), None)
    if listed is not None:
        return _unseen(set(listed), runs, history)
    return [run for run in runs if table.as_of is None or history.moment(run) > table.as_of]


def _listed_in(path: Path) -> dict[str, list[str]]:
    try:
        return {cell.name: cell.results for cell in _read_table(path).cells if cell.results is not None}
    except (BadInput, OSError):
        return {}


def _previous(reported: dict[str, list[str]], runs: list[Summary], history: History) -> list[Summary]:
    """The last run, and any failure that arrived after the last report, however long ago it started."""
    new = set(map(id, _last_night(runs, history)))
    if runs and runs[0].cell in reported:
        unreported = _unseen(set(reported[runs[0].cell or ""]), runs, history)
        new.update(id(run) for run in unreported if history.has_failed(run))
    return [run for run in runs if id(run) in new]


def _last_night(runs: list[Summary], history: History) -> list[Summary]:
    """The runs from the newest back, until a kind of run comes round again."""
    misdated = [run for run in runs if history.is_misdated(run)]
    dated = [run for run in runs if not history.is_misdated(run)]
    seen: dict[object, Summary] = {}
    for run in reversed(dated):
        kind = (run.role, run.scope, run.gpu, run.driver, run.selection)
        others = [other for other in seen.values() if (other.role, other.scope) == (run.role, run.scope)]
        is_another_image = any(other.image != run.image for other in others)
        long_ago = dated[-1].started - run.started > ONE_RUN
        if kind in seen or long_ago or is_another_image:
            break
        seen[kind] = run
    # A failure with an impossible date counts as the newest.
    late = [run for run in misdated if not dated or history.moment(run) > dated[-1].started]
    if late and len(seen) == len(dated):
        return late  # else nothing would be left to compare it with
    return [*reversed(seen.values()), *late]


def _read_table(path: Path) -> _Table:
    try:
        return _Table.model_validate_json(read_json_text(path))
    except ValidationError as error:
        raise BadInput(f"--since: {path} is not a table.json. {FORMS}") from error
    except ValueError as error:
        raise BadInput(f"--since: {path} is not a table.json ({error}). {FORMS}") from error


def _time(text: str) -> datetime:
    refusal = BadInput(f"--since {text!r} is neither a time nor a file. {FORMS}")
    # pydantic would take a bare number, such as 20261224, for seconds since 1970.
    if "-" not in text[1:]:
        raise refusal
    try:
        moment = TypeAdapter(datetime).validate_python(text.strip())
    except ValidationError as error:
        raise refusal from error
    return moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)
