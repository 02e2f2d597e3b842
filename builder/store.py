"""results/ on disk. Years of results are summarised as they are read, and only those that matter are loaded whole."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import msgspec
from pydantic import ValidationError

from builder import files, forking, leftovers
from builder.progress import say
from builder.results import Outcome, Record, Result, Scope, Status

MAX_BYTES = 50_000_000
WORTH_A_CORE = 500  # results


class Failed(NamedTuple):
    id: str
    device: str
    status: str
    blocking: bool  # by default, before the matrix's `require` and `waive`


@dataclass(frozen=True, slots=True)
class Summary:
    """A result without its passes. The fields mean what `Result`'s do."""

    path: str
    id: str
    started: datetime
    cell: str | None
    outcome: Outcome
    message: str
    runtime: str
    scope: Scope
    substitutes: dict[str, str]
    inputs: str | None
    origin: str | None
    image: str | None
    digest: str | None
    suite: str | None
    selection: tuple[str, ...] | None
    machine: str | None
    role: str
    torch: str | None
    gpu: str | None
    driver: str | None
    passed: int
    failed: tuple[Failed, ...]


class _Probe(msgspec.Struct, gc=False, frozen=True):
    id: str
    status: Status
    device: str = "cpu"
    blocking: bool = True
    by_default: bool | None = None


class _Gpu(msgspec.Struct):
    name: str


class _Environment(msgspec.Struct):
    torch: str | None = None
    driver: str | None = None
    gpus: tuple[_Gpu, ...] = ()


class _Result(msgspec.Struct):
    id: str
    started: Annotated[datetime, msgspec.Meta(tz=True)]
    cell: str | None
    outcome: Outcome
    runtime: str
    scope: Scope
    schema: Literal[1] = 1
    message: str = ""
    substitutes: dict[str, str] = {}
    inputs: str | None = None
    origin: str | None = None
    image: str | None = None
    digest: str | None = None
    suite: str | None = None
    selection: tuple[str, ...] | None = None
    machine: str | None = None
    role: str = "candidate"
    environment: _Environment = msgspec.field(default_factory=_Environment)
    probes: tuple[_Probe, ...] = ()


_DECODER = msgspec.json.Decoder(_Result)
_SHARED = [name for name in _Result.__struct_fields__ if name in Summary.__dataclass_fields__]
_TIED = ("cell", "inputs", "origin", "substitutes", "scope", "image")


class Store:
    def __init__(self, folder: Path, warn: Callable[[str], None] = say) -> None:
        self.folder = folder
        self._warn = warn
        self._summaries: dict[str, Summary | None] = {}
        self._records: dict[str, Record | None] = {}

    def add_result(self, result: Result) -> Path:
        path = self.folder / f"{result.cell or 'image'}-{result.started:%Y%m%dT%H%M%SZ}-{result.id[:8]}.json"
        leftovers.remove_drafts(self.folder, self.folder / "builds")
        files.write(path, result.text())
        return path

    def add_record(self, record: Record) -> None:
        text = record.text()
        files.write(self.folder / "builds" / f"{record.cell}-{files.sha256(text.encode())[:12]}.record", text)

    def records(self) -> list[Record]:
        """Oldest first. A push adds a record of the same build, with one more digest."""
        paths = list(self._paths(".record"))
        self._records |= {path: self._record(path) for path in paths if path not in self._records}
        found = filter(None, map(self._records.get, paths))
        return sorted(found, key=lambda record: (record.built, len(record.digests)))

    def summaries(self) -> list[Summary]:
        """Oldest first. A result that was copied twice counts once."""
        paths = list(self._paths(".json"))
        new = [path for path in paths if path not in self._summaries]
        for path, found in zip(new, forking.spread(_summary_or_problem, new, WORTH_A_CORE), strict=True):
            self._summaries[path] = None if isinstance(found, str) else found
            if isinstance(found, str):
                self._skip(path, found)
        unique = {one.id: one for one in map(self._summaries.get, paths) if one}
        return sorted(self._tied_to_cells(list(unique.values())), key=lambda one: (one.started, one.id))

    def load(self, summary: Summary) -> Result | None:
        try:
            result = Result.model_validate_json(_read(summary.path))
        except (OSError, ValueError) as error:
            self._summaries[summary.path] = None
            self._skip(summary.path, problem(error))
            return None
        return result.model_copy(update={name: getattr(summary, name) for name in _TIED})

    def _tied_to_cells(self, summaries: list[Summary]) -> Iterator[Summary]:
        """A machine that probed an image without its build record could not name the cell."""
        records = self.records() if any(one.cell is None for one in summaries) else []
        by_image = {record.image: record for record in records if record.image}
        by_digest = {text.partition("@")[2]: record for record in records for text in record.digests}
        for one in summaries:
            record = None if one.cell else by_image.get(one.image) if one.image else by_digest.get(one.digest or "")
            if record:
                scope: Scope = "substitute" if record.substitutes else "image"
                one = replace(one, scope=scope, **{name: getattr(record, name) for name in _TIED if name != "scope"})
            yield one

    def _paths(self, suffix: str) -> Iterator[str]:
        for folder, _, names in os.walk(self.folder):
            yield from (f"{folder}{os.sep}{name}" for name in sorted(names) if name.endswith(suffix) and name[0] != ".")

    def _record(self, path: str) -> Record | None:
        try:
            return Record.model_validate_json(_read(path))
        except (OSError, ValueError) as error:
            self._skip(path, problem(error))
            return None

    def _skip(self, path: str, why: str) -> None:
        self._warn(f"Skipped {path}: {why}.")


def _summary_or_problem(path: str) -> Summary | str:
    try:
        found = _DECODER.decode(_read(path))
    except (OSError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        return problem(error)
    others = tuple([probe for probe in found.probes if probe.status != "pass"])
    environment = found.environment
    return Summary(
        path=path,
        torch=environment.torch,
        gpu=environment.gpus[0].name if environment.gpus else None,
        driver=environment.driver,
        passed=len(found.probes) - len(others),
        failed=_failures(others),
        **{name: getattr(found, name) for name in _SHARED},
    )


@lru_cache(maxsize=1024)  # most nights repeat the last
def _failures(probes: tuple[_Probe, ...]) -> tuple[Failed, ...]:
    return tuple(
        Failed(one.id, one.device, one.status, one.blocking if one.by_default is None else one.by_default)
        for one in probes
        if one.status != "skipped"
    )


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        if os.fstat(file.fileno()).st_size > MAX_BYTES:
            raise ValueError(f"larger than the limit of {MAX_BYTES // 10**6} MB")
        return file.read().removeprefix(b"\xef\xbb\xbf")


def problem(error: Exception) -> str:
    if isinstance(error, OSError):
        return error.strerror or "it cannot be read"
    detail = str(error)
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        detail = f"{first['msg']} - at `$.{'.'.join(map(str, first['loc']))}`"
    return (
        "its schema is unknown; upgrade torchmatrix" if detail.endswith("`$.schema`") else f"it is damaged ({detail})"
    )
