"""Results and build records. Each is one file that is never rewritten, so merging machines is copying results/."""

import uuid
from datetime import datetime, timezone
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

Status = Literal["pass", "wrong", "error", "crash", "timeout", "skipped"]
Scope = Literal["image", "substitute", "wheels"]
Outcome = Literal["probed", "resolve-failed", "build-failed", "outage"]
Version = Annotated[Literal[1], Field(alias="schema")]


def now() -> datetime:
    return datetime.now(timezone.utc)


class Stored(BaseModel):
    """Fields that a later release adds are kept."""

    model_config = ConfigDict(extra="allow", populate_by_name=True, defer_build=True)

    def text(self) -> str:
        return self.model_dump_json(by_alias=True, indent=1) + "\n"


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


class Result(Stored):
    version: Version = 1
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    started: AwareDatetime
    cell: str | None
    outcome: Outcome
    message: str = ""
    runtime: str
    scope: Scope
    substitutes: dict[str, str] = Field(default_factory=dict)
    inputs: str | None = None
    origin: str | None = None  # with substitutes: the `inputs` that the cell has without them
    image: str | None = None
    digest: str | None = None
    suite: str | None = None
    selection: list[str] | None = None
    machine: str | None = None  # a hash of the kind of hardware, to tell when a run would be a repeat
    # `published` marks a second look at a published image, which says nothing about today's candidate.
    role: Literal["candidate", "published"] = "candidate"
    environment: Environment = Field(default_factory=Environment)
    probes: list[Probe] = Field(default_factory=list)


class Record(Stored):
    """What ties an image to its cell. Labels cannot, since a derived image inherits them."""

    version: Version = 1
    cell: str
    built: AwareDatetime
    runtime: str
    inputs: str
    origin: str | None = None
    substitutes: dict[str, str] = Field(default_factory=dict)
    handle: str  # how the runtime finds it
    image: str | None = None
    digests: list[str] = Field(default_factory=list)  # repository@digest, for each place that it was pushed to
    size: int | None = None
    base: str | None = None
    lock: str | None = None  # the SHA-256 of lock.json

    @property
    def names(self) -> set[str]:
        """The digests that the image goes by."""
        return {self.image or self.handle, self.handle, *(text.partition("@")[2] for text in self.digests)}

    def covers(self, image: str | None, digest: str | None) -> bool:
        if image and self.image:
            return image == self.image
        return digest in self.names
