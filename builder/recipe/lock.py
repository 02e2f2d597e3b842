"""lock.json: what a cell is made of. It holds no mirror and no secret, so it works at any site."""

import json
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from builder.errors import BadInput
from builder.facts.values import Digest, Image
from builder.matrix.cells import Cell
from builder.util import files
from builder.util.files import fingerprint, sha256

FILE_NAME = "lock.json"
MAX_BYTES = 3_000_000
MAX_KEYS = 10_000
Part = Literal["base", "build", "python", "wheels"]
ALL_PARTS: tuple[Part, ...] = ("base", "build", "python", "wheels")

# Locks are committed and so can be edited; their values reach Dockerfiles.
Word = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.+!-]*$")]
FOLDER_NAME = r"\.?[A-Za-z0-9_+-][A-Za-z0-9_.+-]*"


class Pinned(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class ImagePin(Pinned):
    image: Image
    digest: Digest | None = None
    id: Digest | None = None  # the config digest of an image that exists only in the local engine
    glibc: Word | None = None  # such as 2.36, where the image could be read

    @property
    def reference(self) -> str:
        return f"{self.image.partition('@')[0]}@{self.digest}" if self.digest else self.image

    @property
    def identity(self) -> str:
        return f"{self.image.partition('@')[0]}@{self.digest or self.id}"


class PythonPin(Pinned):
    source: Literal["base", "standalone", "folder"]
    version: Word | None = None
    build: Word | None = None


class Origin(Pinned):
    """Where a package comes from, if not from the default index or torch's."""

    kind: Literal["index", "links", "url", "git", "file", "folder"]
    # With no login or token. For `file` and `folder` it is a percent-encoded path from the matrix's folder.
    url: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.%/:@~+=${},!\[\]-]+$")]
    ref: Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_./+@~-]*$")] | None = (
        None  # the branch or tag asked for
    )
    commit: Annotated[str, Field(pattern=r"^[0-9a-f]{40}([0-9a-f]{24})?$")] | None = None
    subdirectory: Annotated[str, Field(pattern=rf"^{FOLDER_NAME}(/{FOLDER_NAME})*$")] | None = None

    @property
    def is_tree(self) -> bool:
        return self.kind in ("git", "folder")


class Wheel(Pinned):
    name: Word
    version: Word
    index: Literal["default", "torch"] = "default"
    source_only: bool = False
    megabytes: Annotated[int, Field(ge=0)] = 0  # to download
    hashes: Annotated[list[Digest], Field(fail_fast=True)]
    origin: Origin | None = None

    @model_validator(mode="after")
    def _is_pinned(self) -> "Wheel":
        is_git = self.origin is not None and self.origin.kind == "git"
        if not (self.origin and self.origin.commit if is_git else self.hashes):
            raise ValueError("it has neither a hash nor a commit")
        return self


class Source(Pinned):
    """An extension: the hash of its source archive, or of its folder, which has no version."""

    name: Word
    version: Word | None = None
    hash: Digest


class WheelPins(Pinned):
    request: str  # a hash of what the matrix asked for
    constraints: dict[str, str] = Field(default_factory=dict)  # added by this tool, with the reasons
    preinstalled: dict[Word, Word] = Field(default_factory=dict)  # what is needed from the base, and kept
    packages: list[Wheel] = Field(default_factory=list, fail_fast=True)
    extensions: list[Source] = Field(default_factory=list, fail_fast=True)
    # For the extensions and the project; they stay out of the image.
    build_tools: list[Wheel] = Field(default_factory=list, fail_fast=True)
    # What the user asked for directly, where only locking could tell the name.
    named: list[Word] = Field(default_factory=list, fail_fast=True)

    @property
    def versions(self) -> dict[str, str]:
        return self.preinstalled | {wheel.name: wheel.version for wheel in self.packages}

    @property
    def sizes(self) -> dict[tuple[str, ...], int]:
        """Megabytes, by the hashes of a wheel."""
        return {tuple(wheel.hashes): wheel.megabytes for wheel in (*self.packages, *self.build_tools)}


class Lock(Pinned):
    uv: Word
    base: ImagePin | None = None
    build: ImagePin | None = None
    has_build_image: bool = Field(default=False, exclude=True)
    python: PythonPin | None = None
    wheels: WheelPins | None = None

    @property
    def unpinned(self) -> list[Part]:
        parts = (part for part in ALL_PARTS if part != "build" or self.has_build_image)
        return [part for part in parts if getattr(self, part) is None]

    def text(self, cell: Cell) -> str:
        """The content of lock.json."""
        header = {
            "version": 1,
            "cell": cell.name,
            "platform": cell.platform,
            "unpinned": self.unpinned,
            "never_pinned": self._never_pinned(cell),
        }
        return json.dumps(header | self.model_dump(exclude_defaults=True), indent=1) + "\n"

    def _never_pinned(self, cell: Cell) -> list[str]:
        """What a build downloads in whatever version is current."""
        downloads = [f"apt: {package}" for package in cell.apt]
        if cell.extensions:
            downloads.append("apt: the extensions' compiler")
        if cell.project and cell.project.is_compiled and not cell.compiler:
            downloads.append("apt: the project's compiler")
        if self.wheels:
            downloads += [f"build requirements of {wheel.name}" for wheel in self.wheels.packages if wheel.source_only]
        return downloads

    def digest(self, cell: Cell) -> str:
        return f"sha256:{sha256(self.text(cell).encode())}"


def wheel_request(cell: Cell, base: ImagePin | None) -> str:
    """A hash of what the matrix asks of the resolver. When it changes, the wheels are locked again."""
    # A block's key that changes what is locked goes here, after `Block` (matrix/schema.py), `Cell` (matrix/cells.py)
    # and `Expansion.cell` (matrix/blocks.py). Append it only when it is set, or every stored lock becomes outdated.
    asked: list[object] = [cell.torch, cell.cuda, cell.python, cell.index_url, cell.platform, cell.base.image]
    packages = {*cell.packages}.difference(cell.needs.packages).union(cell.needs.as_written)
    asked += [sorted(packages), sorted(cell.overrides)]
    asked += [[extension.requirement, extension.digest] for extension in cell.extensions]
    if cell.preinstalled and cell.adds_packages:
        asked.append(base.identity if base else None)
    if cell.needs.request:
        asked.append(cell.needs.request)
    if not cell.compiler:
        asked.append("no compiler")
    return fingerprint(asked)[:16]


def _of_usual_size(entries: dict[str, object]) -> dict[str, object]:
    """Refuses a huge object, since each wrong key would become an error of its own, at a kilobyte apiece."""
    if len(entries) > MAX_KEYS:
        raise ValueError(f"an object has more than {MAX_KEYS:,} keys")
    return entries


def read_lock(folder: Path) -> Lock | None:
    """The lock in a folder, or None if there is none."""
    path = folder / FILE_NAME
    try:
        data = json.loads(files.read(path, MAX_BYTES), object_hook=_of_usual_size)
        if data["version"] != 1:
            raise BadInput(f"{path} has version {data['version']!r:.40}, which is unknown. Upgrade torchmatrix.")
        return Lock.model_validate({key: data[key] for key in Lock.model_fields if key in data})
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise BadInput(f"{path} is damaged ({_damage(error)}). Restore it, or delete it and run `lock`.") from error


def _damage(error: Exception) -> str:
    if isinstance(error, ValidationError):
        place = ".".join(map(str, error.errors()[0]["loc"]))
        return f"bad value at {place[:200]}"
    if isinstance(error, KeyError | TypeError):
        return "it has no `version`"
    return str(error)


@cache
def uv_version() -> str:
    """The version of the uv that comes with this program, which a new lock pins."""
    return metadata.version("uv")
