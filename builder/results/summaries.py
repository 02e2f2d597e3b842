"""A result without its messages and figures: all that the rules need, small enough to hold years of them."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from operator import attrgetter
from typing import Annotated, Literal

import msgspec

from builder.results.models import Outcome, Scope, Status, printable_moment

DOCTOR = "host"  # the `runtime` of a result that `doctor` or its bundle wrote


class Mark(msgspec.Struct, gc=False, frozen=True):
    """How one probe ended on one device."""

    id: str
    status: Status
    device: str = "cpu"
    blocking: bool = True
    by_default: bool | None = None
    unmet: bool = False
    edition: int = 1
    partial: bool = False

    @property
    def failed(self) -> bool:
        return self.status not in ("pass", "skipped")

    @property
    def blocks_by_default(self) -> bool:
        return self.blocking if self.by_default is None else self.by_default


class Declared(msgspec.Struct, gc=False, frozen=True):
    """A probe that a suite has, whether it ran or not."""

    id: str
    devices: tuple[str, ...] = ("cpu", "cuda")
    blocking: bool = True


class OwnSource(msgspec.Struct, frozen=True):
    """One of the user's commands or files, as a run received it."""

    version: str = ""
    probes: tuple[Declared, ...] = ()
    complete: bool = False  # it loaded, so `probes` is all that it has


@dataclass(frozen=True)
class Marks:
    """How all probes of a run ended. Most nights repeat the last, so `marks_of` gives equal runs the same object."""

    by_probe: dict[tuple[str, str], Mark]  # by id and device
    failed: tuple[Mark, ...]
    passed: int
    listed: tuple[Mark, ...] = field(compare=False, repr=False)  # as the result has them

    def __reduce__(self) -> tuple[object, ...]:
        """What another process has read is shared too, once it arrives here."""
        return marks_of, (self.listed,)


_last = Marks({}, (), 0, ())


def marks_of(marks: tuple[Mark, ...]) -> Marks:
    """Tries those of the run before first, since comparing takes a sixth of the time of hashing."""
    global _last
    found = _last
    if found.listed != marks:
        found = _last = _marks_of(marks)
    return found


@lru_cache(maxsize=1024)
def _marks_of(marks: tuple[Mark, ...]) -> Marks:
    marks = tuple(map(_shared, marks))
    failed = tuple(mark for mark in marks if mark.failed)
    # Should a file list a probe twice, its failure wins.
    by_probe = {(mark.id, mark.device): mark for mark in (*marks, *failed)}
    passed = sum(mark.status == "pass" for mark in marks)
    return Marks(by_probe, failed, passed, marks)


@lru_cache(maxsize=16384)
def _shared(mark: Mark) -> Mark:
    """The first object that was equal to `mark`."""
    return mark


@dataclass(frozen=True, slots=True)
class Summary:
    """One run. The fields mean what `Result`'s do."""

    id: str
    started: datetime
    cell: str | None
    marks: Marks
    outcome: Outcome = "probed"
    message: str = ""
    runtime: str = ""
    scope: Scope = "image"
    substitutes: dict[str, str] = field(default_factory=dict)
    inputs: str | None = None
    origin: str | None = None
    image: str | None = None
    digest: str | None = None
    suite: str | None = None
    edition: int = 1
    own: dict[str, OwnSource] | None = None
    own_code: str | None = None
    unset: tuple[str, ...] = ()
    mounts: tuple[str, ...] = ()
    selection: tuple[str, ...] | None = None
    reused: int = 0
    role: str = "candidate"
    torch: str | None = None
    gpu: str | None = None
    capability: str | None = None
    driver: str | None = None
    path: str = field(default="", compare=False)  # empty for what known-good.json tells of a run
    position: int | None = field(default=None, compare=False)  # in a file that holds a list

    def __reduce__(self) -> tuple[object, ...]:
        """Workers hand over years of these, and a dataclass with slots looks its fields up anew for each."""
        return Summary, _values_of(self)

    @property
    def is_whole(self) -> bool:
        """Nobody narrowed it, and it ran to its end. It may have left out what had evidence."""
        return self.outcome == "probed" and self.selection is None

    @property
    def failed_to_build(self) -> bool:
        return self.outcome in ("resolve-failed", "build-failed")

    @property
    def branch(self) -> str:
        """The driver's branch, such as 535. It is empty without a driver."""
        return (self.driver or "").partition(".")[0]

    def source_of(self, probe_id: str) -> str | None:
        """The user's command or file that declared the probe in this run."""
        for source, declared in (self.own or {}).items():
            if any(probe.id == probe_id for probe in declared.probes):
                return source
        return None

    def version_of(self, probe_id: str) -> str | None:
        """The version of one of the user's probes. A result of edition 1 has only the hash of its whole suite."""
        source = self.source_of(probe_id)
        return self.own[source].version if self.own and source else self.suite


_values_of = attrgetter(*Summary.__dataclass_fields__)


class _Gpu(msgspec.Struct):
    name: str
    capability: str | None = None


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
    edition: int = 1
    own: dict[str, OwnSource] | None = None
    own_code: str | None = None
    unset: tuple[str, ...] = ()
    mounts: tuple[str, ...] = ()
    selection: tuple[str, ...] | None = None
    reused: int = 0
    role: str = "candidate"
    environment: _Environment = msgspec.field(default_factory=_Environment)
    probes: tuple[Mark, ...] = ()


_DECODER = msgspec.json.Decoder(_Result | list[_Result])
_COPIED = [name for name in _Result.__struct_fields__ if name in Summary.__dataclass_fields__ and name != "started"]


def summarise(text: str, path: str = "") -> list[Summary]:
    """Summarises one result, or the list that `--format json` prints. Raises ValueError."""
    decoded = _DECODER.decode(text)
    if isinstance(decoded, list):
        return [_summary(result, path, position) for position, result in enumerate(decoded)]
    return [_summary(decoded, path, None)]


def _summary(result: _Result, path: str, position: int | None) -> Summary:
    environment = result.environment
    gpu = environment.gpus[0] if environment.gpus else None  # the one that is probed
    return Summary(
        started=printable_moment(result.started),
        marks=marks_of(result.probes),
        torch=environment.torch,
        gpu=gpu.name if gpu else None,
        capability=gpu.capability if gpu else None,
        driver=environment.driver,
        path=path,
        position=position,
        **{name: getattr(result, name) for name in _COPIED},
    )
