"""The shape of table.json. table.schema.json is made from these types, with their docstrings as descriptions."""

from typing import Annotated, Literal, TypedDict, get_args

from msgspec import Meta

from builder.results.models import Scope, Status
from builder.verdicts.changes import Kind

Date = Annotated[str, Meta(extra_json_schema={"format": "date"})]
Moment = Annotated[str, Meta(extra_json_schema={"format": "date-time"})]
Count = Annotated[int, Meta(ge=1)]
CountsByStatus = Annotated[dict[str, Count], Meta(extra_json_schema={"propertyNames": {"enum": get_args(Status)}})]
ONLY_MEASURED_IS_GOOD = {
    "if": {"properties": {"verdict": {"const": "good"}}},
    "then": {"properties": {"evidence": {"const": "measured"}}},
}


class Reason(TypedDict):
    """A probe's failure, a known fault or an obstacle."""

    id: str
    text: str
    url: str | None


class Verdict(TypedDict):
    """What holds for one cell on one target."""

    verdict: Literal["good", "likely", "unknown", "risky", "bad"]
    evidence: Literal["measured", "inspected", "predicted"]
    scope: Scope
    reasons: list[Reason]


Targets = dict[str, Annotated[Verdict, Meta(extra_json_schema=ONLY_MEASURED_IS_GOOD)]]


class Uses(TypedDict):
    """The versions that torch uses, beside the base image's CUDA. Null is not known."""

    torch: str | None
    cuda: str | None
    base_cuda: str | None
    cusolver: str | None
    cublas: str | None
    cudnn: str | None
    nccl: str | None


class Published(TypedDict):
    """A published image, judged on its own evidence."""

    reference: str
    targets: Targets


class Waiver(TypedDict):
    """An entry of the matrix's `waive`."""

    probe: str
    reason: str
    until: Date | None
    result: str | None
    expired: bool


class Finding(TypedDict):
    """A call that went wrong. The result also has its error, its cause and its reproducer."""

    kind: str
    operator: str
    device: str | None
    where: str | None
    message: str
    cure: str | None
    url: str | None


class Audit(TypedDict):
    """What the audit of one of the user's probes found. The counts are of distinct calls."""

    checked: int
    unchecked: int
    findings: list[Finding]


class _Audits(TypedDict, total=False):
    audits: Annotated[dict[str, Audit], Meta(description="By the id of each probe with `audit: true`.")]


class Run(_Audits):
    """The newest probes on one kind of device, counted by family and status."""

    device: str
    scope: Scope
    result: str
    families: dict[str, CountsByStatus]


class Commit(TypedDict):
    """A commit as it was checked out. `dirty` means with uncommitted changes, and `repository` is a web address."""

    id: str
    subject: str
    dirty: bool
    repository: str | None
    parent: str | None


Tested = Annotated[list[Commit], Meta(description="The commits that the current results tested, newest first.")]


class Origin(TypedDict):
    """Whose matrix it is. `matrix` is a path in the repository, and `commit` was checked out for the report."""

    name: str
    url: str | None
    matrix: str
    commit: Commit | None
    tested: Tested


class _Tested(TypedDict, total=False):
    tested: Tested


class Cell(_Tested):
    """One environment of the matrix."""

    name: str
    base: str
    torch: str
    cuda: str | None
    python: str | None
    platform: str
    image: Annotated[
        str | None, Meta(description="The config digest of its newest build, which its verdicts are about.")
    ]
    targets: Targets
    uses: Uses
    published: list[Published]
    waivers: list[Waiver]
    runs: list[Run]
    results: Annotated[
        list[str], Meta(description="The ids of all its results, by which `report --since` tells new ones.")
    ]


class _Advisory(TypedDict, total=False):
    advisory: Annotated[bool, Meta(description="It is a `failure` that changes no verdict.")]


class Event(_Advisory):
    """What happened."""

    kind: Kind
    text: str
    probe: str | None
    url: str | None


class Difference(TypedDict):
    """What changed with it."""

    name: str
    before: str | None
    after: str | None


class Comparison(TypedDict):
    """The earlier run's time, both runs' commits, a link to those between, and what else was edited."""

    earlier: Moment
    before: Commit | None
    after: Commit | None
    url: str | None
    same_packages: bool
    edited: list[str]


class _Compared(TypedDict, total=False):
    compared: Comparison | None


class Change(_Compared):
    """What changed for one cell. Only `report --since` lists these."""

    cell: str
    role: Literal["candidate", "published"]
    scope: Scope
    events: list[Event]
    differences: list[Difference]


class Maker(TypedDict):
    """The torchmatrix that ran `doctor`."""

    version: str
    commit: str | None


class ReportedFailure(TypedDict):
    """reported.html also has its message, its cause and its cure."""

    probe: str
    device: str
    status: Status
    blocking: bool


class Reported(TypedDict):
    """A result of `doctor`, which changes no verdict. `whole` means that every probe ran. Up to 200 `failures`."""

    id: str
    started: Moment
    made_by: Maker | None
    older_probes: bool
    whole: bool
    gpu: str | None
    driver: str | None
    torch: str | None
    cuda: str | None
    python: str | None
    cpu: str | None
    platform: str | None
    passed: int
    blocking: int
    advisory: int
    failures: list[ReportedFailure]


class _OptionalKeys(TypedDict, total=False):
    project: Origin
    reported: list[Reported]
    changes: list[Change]


class Table(_OptionalKeys):
    """report/table.json, and what plan and report print with --format json."""

    schema: Literal[1]
    as_of: Annotated[Moment | None, Meta(description="When the newest result was started.")]
    cells: list[Cell]
