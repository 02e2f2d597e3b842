"""known-good.json: the image that each cell's moving tag names, and what it passed on."""

from datetime import date
from pathlib import Path

from pydantic import AwareDatetime, Field

from builder import files
from builder.cells import Target
from builder.config.values import Image, Name
from builder.errors import BadInput
from builder.lock.model import Digest
from builder.results import Stored, Version
from builder.store import problem

FILE_NAME = "known-good.json"


class Pass(Stored):
    """One clean run. Without a GPU, it stands for the CPU."""

    gpu: str | None = None
    capability: str | None = None
    driver: str | None = None
    date: date
    suite: str | None = None
    result: str
    waived: list[str] = Field(default_factory=list)  # the probes that failed, and would have blocked

    def meets(self, target: Target) -> bool:
        if self.gpu is None:
            return target.gpu is None
        return target.is_met_by(self.gpu, self.capability or "", self.driver)


class KnownGood(Stored):
    cell: Name
    repository: Image
    tag: str
    digest: Digest
    image: Digest
    built: AwareDatetime
    inputs: str
    lock: Digest
    platform: str
    base: str | None = None
    torch: str | None = None
    cuda: str | None = None
    python: str | None = None
    packages: dict[str, str] = Field(default_factory=dict)
    run_flags: list[str]
    targets: list[str]
    passed_on: list[Pass]
    sbom: str
    results: str

    @property
    def reference(self) -> str:
        return f"{self.repository}@{self.digest}"


class KnownGoodFile(Stored):
    version: Version = 1
    images: list[KnownGood] = Field(default_factory=list)


def read(root: Path) -> KnownGoodFile:
    path = root / FILE_NAME
    try:
        return KnownGoodFile.model_validate_json(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))
    except FileNotFoundError:
        return KnownGoodFile()
    except ValueError as error:
        raise BadInput(f"{path}: {problem(error)}. Restore it, or delete it and publish again.") from error


def enter(root: Path, entry: KnownGood) -> None:
    content = read(root)
    others = [one for one in content.images if (one.cell, one.repository) != (entry.cell, entry.repository)]
    content.images = sorted([*others, entry], key=lambda one: (one.cell, one.repository))
    files.write(root / FILE_NAME, content.text())
