"""Results and build records. Each is one file that is never rewritten, so merging machines is copying results/."""

import uuid
from datetime import datetime, timezone
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field

from builder.matrix.origin import Commit
from probes.protocol.details import FAILED_TESTS

Status = Literal["pass", "wrong", "error", "crash", "timeout", "skipped"]
Scope = Literal["image", "substitute", "wheels"]
Outcome = Literal["probed", "resolve-failed", "build-failed", "outage"]
Version = Annotated[Literal[1], Field(alias="schema")]

SCOPES: tuple[Scope, ...] = ("image", "substitute", "wheels")  # strongest first
FIRST_MOMENT = datetime(1, 1, 3, tzinfo=timezone.utc)
LAST_MOMENT = datetime(9999, 12, 29, tzinfo=timezone.utc)


def now() -> datetime:
    return datetime.now(timezone.utc)


def printable_moment(moment: datetime) -> datetime:
    """Moves a broken clock's time away from the calendar's very ends, where not every time zone can hold it."""
    return min(max(moment, FIRST_MOMENT), LAST_MOMENT)


Moment = Annotated[AwareDatetime, AfterValidator(printable_moment)]


class Stored(BaseModel):
    """Fields that a later release adds are kept."""

    model_config = ConfigDict(extra="allow", populate_by_name=True, defer_build=True)

    def text(self) -> str:
        return self.model_dump_json(by_alias=True, indent=1) + "\n"


def _is_empty(value: object) -> bool:
    return not value


class OwnTest(Stored):
    """One test of a `pytest` probe, or a module that could not be collected."""

    id: str
    outcome: str  # passed, failed, error, crashed, timeout, skipped or xfailed
    seconds: float = 0
    message: str = Field(default="", exclude_if=_is_empty)  # the error, or why it was skipped
    traceback: str = Field(default="", exclude_if=_is_empty)
    output: str = Field(default="", exclude_if=_is_empty)

    @property
    def failed(self) -> bool:
        return self.outcome in FAILED_TESTS


class AuditedCall(Stored):
    operator: str
    device: str | None = None
    where: str | None = None  # the user's line, as model.py:41


class AuditFinding(AuditedCall):
    """A call that went wrong. `source` is a program that shows it, and `reproducer` is a file name for that."""

    kind: str = "wrong"
    dtype: str | None = None
    also_at: list[str] = Field(default_factory=list)
    message: str = ""
    error: float | None = None
    tolerance: float | None = None
    cause: str | None = None
    cure: str | None = None
    known: str | None = None
    url: str | None = None
    reproducer: str | None = None
    source: str | None = None
    needs_tensors: bool = False  # the reproducer loads the user's tensors, which no result holds


class UncheckedCalls(Stored):
    operator: str
    calls: int
    reason: str


class Audit(Stored):
    """What the audit of a probe with `audit: true` found. The counts are of distinct calls."""

    exit: int | None = None  # the command's: minus its signal, or null if the time limit ended it
    checked: int
    unchecked: list[UncheckedCalls] = Field(default_factory=list)
    unwatched: list[str] = Field(default_factory=list)
    findings: list[AuditFinding] = Field(default_factory=list)
    more_findings: int = 0  # that the list leaves out
    first_nan: AuditedCall | None = None

    @property
    def unchecked_calls(self) -> int:
        return sum(entry.calls for entry in self.unchecked)

    @property
    def finding_count(self) -> int:
        return len(self.findings) + self.more_findings


class Probe(Stored):
    id: str
    device: str = "cpu"
    status: Status
    blocking: bool = True
    # What `blocking` would be without the matrix's `require` and `waive`, where that differs.
    by_default: bool | None = Field(default=None, exclude_if=lambda value: value is None)
    error: float | None = None
    tolerance: float | None = None
    seconds: float | None = None
    message: str = ""
    # A skip because the machine kept the probe from running, and not because it does not apply.
    unmet: bool = Field(default=False, exclude_if=lambda value: not value)
    # A pass that left out some of its cases, such as those too large for the GPU's memory.
    partial: bool = Field(default=False, exclude_if=lambda value: not value)
    # The edition in which a built-in probe last changed its meaning.
    edition: int = Field(default=1, exclude_if=lambda value: value == 1)
    # Only the user's own probes have the rest. `peak_memory` is the most bytes of RAM that one of its processes held.
    peak_memory: int | None = Field(default=None, exclude_if=_is_empty)
    peak_gpu_memory: int | None = Field(default=None, exclude_if=_is_empty)  # the same of torch's tensors on a GPU
    figures: dict[str, Any] = Field(default_factory=dict, exclude_if=_is_empty)
    traceback: str = Field(default="", exclude_if=_is_empty)
    output: str = Field(default="", exclude_if=_is_empty)
    # The failed tests come first, and a long list is cut. `test_counts` counts all of them, by outcome.
    tests: list[OwnTest] = Field(default_factory=list, exclude_if=_is_empty)
    test_counts: dict[str, int] = Field(default_factory=dict, exclude_if=_is_empty)
    audit: Audit | None = Field(default=None, exclude_if=_is_empty)

    @property
    def failed_tests(self) -> list[OwnTest]:
        return [test for test in self.tests if test.failed]

    @property
    def family(self) -> str:
        return self.id.partition("/")[0]

    @property
    def failed(self) -> bool:
        return self.status not in ("pass", "skipped")


class Gpu(Stored):
    name: str
    capability: str | None = None


class Environment(Stored):
    torch: str | None = None
    cuda: str | None = None
    python: str | None = None
    platform: str | None = None
    base: str | None = None
    cpu: str | None = None
    driver: str | None = None
    gpus: list[Gpu] = Field(default_factory=list)
    packages: dict[str, str] = Field(default_factory=dict)


class DeclaredProbe(Stored):
    id: str
    devices: list[str]
    blocking: bool


class OwnProbes(Stored):
    """One of the user's commands or files, as the run received it."""

    version: str = ""
    probes: list[DeclaredProbe] = Field(default_factory=list)
    complete: bool = False  # it loaded, so `probes` is all that it has


class Maker(Stored):
    """The torchmatrix that ran `doctor`, or wrote its bundle."""

    version: str
    commit: str | None = None  # it ends in -dirty if the probes had been edited


class Result(Stored):
    version: Version = 1
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    started: Moment
    cell: str | None
    outcome: Outcome
    message: str = ""
    runtime: str
    scope: Scope
    substitutes: dict[str, str] = Field(default_factory=dict)
    inputs: str | None = None
    origin: str | None = None  # with substitutes: the `inputs` that the cell has without them
    # What was checked out. It is only shown: `inputs` and `own` decide what the result is evidence of.
    commit: Commit | None = Field(default=None, exclude_if=_is_empty)
    image: str | None = None
    digest: str | None = None
    suite: str | None = None
    edition: int = 1  # of the built-in probes
    made_by: Maker | None = Field(default=None, exclude_if=_is_empty)
    own: dict[str, OwnProbes] | None = None  # None where the run did not list the user's probes
    own_code: str | None = None  # the `suite` that edition 1 gave the same commands and code
    unset: list[str] = Field(default_factory=list)  # the variables of `pass-env` that the machine did not have
    mounts: list[str] = Field(default_factory=list, exclude_if=_is_empty)  # a hash of each that own probes had
    selection: list[str] | None = None
    reused: int = 0  # how many probes were left out because they had evidence
    machine: str | None = None  # a hash of the kind of hardware
    host: str | None = Field(default=None, exclude_if=_is_empty)  # a hash that tells two such machines apart
    # `published` marks a second look at a published image, which says nothing about today's candidate.
    role: Literal["candidate", "published"] = "candidate"
    environment: Environment = Field(default_factory=Environment)
    probes: list[Probe] = Field(default_factory=list)


class Record(Stored):
    """What ties an image to its cell. Labels cannot, since a derived image inherits them."""

    version: Version = 1
    cell: str
    built: Moment
    runtime: str
    inputs: str
    origin: str | None = None
    substitutes: dict[str, str] = Field(default_factory=dict)
    handle: str  # how the runtime finds it
    image: str | None = None
    digests: list[str] = Field(default_factory=list)  # repository@digest, for each place that it was pushed to
    withheld: str | None = Field(default=None, exclude_if=_is_empty)  # why `build --push` did not push it: ngc
    size: int | None = None
    base: str | None = None
    lock: str | None = None  # the SHA-256 of lock.json
    # The versions of the system packages that the build added to its base, by name.
    system_packages: dict[str, str] = Field(default_factory=dict, exclude_if=lambda value: not value)
    distribution: str | None = Field(default=None, exclude_if=_is_empty)  # that they come from, such as debian-12

    @property
    def scope(self) -> Scope:
        if self.image is None:
            return "wheels"
        return "substitute" if self.substitutes else "image"

    @property
    def names(self) -> set[str]:
        """The digests that the image goes by."""
        return {self.image or self.handle, self.handle, *(text.partition("@")[2] for text in self.digests)}

    def covers(self, image: str | None, digest: str | None) -> bool:
        """Whether it is a record of that image. The config digest decides where both sides have one."""
        if image and self.image:
            return image == self.image
        return digest in self.names
