"""known-good.json: the image that each cell's moving tag names, and what it passed on."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from datetime import date, datetime, time, timezone
from pathlib import Path
from typing import Annotated

import msgspec
from pydantic import AfterValidator, Field

from builder.errors import BadInput
from builder.facts.run_flags import without_memlock
from builder.facts.values import Digest, Image, Name
from builder.matrix.cells import Target
from builder.results.models import Moment, OwnProbes, Status, Stored, Version
from builder.results.store import problem, read_json_text
from builder.results.suite import GPU_PROBE, IMPORT_PROBE, built_in_probes, is_about_environment
from builder.results.summaries import Mark, OwnSource, Summary, marks_of
from builder.util import files
from probes.protocol.editions import EDITION

FILE_NAME = "known-good.json"


class WaivedFailure(Stored):
    id: str
    device: str
    status: Status
    edition: int = 1
    version: str | None = None  # of one of the user's probes
    result: str


class Pass(Stored):
    """That the image passed at one place. Without a GPU, that is the CPU. `result` is the last of its runs there."""

    gpu: str | None = None
    capability: str | None = None
    driver: str | None = None
    date: date
    suite: str | None = None
    result: str
    waived: list[str] = Field(default_factory=list)  # the probes that failed, and would have blocked
    failures: list[WaivedFailure] = Field(default_factory=list)  # the same, with what the rules need
    edition: int = 1
    passed: dict[str, int] = Field(default_factory=dict)  # the blocking probes, with their editions
    skipped: dict[str, int] = Field(default_factory=dict)  # those that did not apply, wholly or in part
    own: dict[str, OwnProbes] = Field(default_factory=dict)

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
    built: Moment
    inputs: str
    lock: Digest
    platform: str
    base: str | None = None
    torch: str | None = None
    cuda: str | None = None
    python: str | None = None
    packages: dict[str, str] = Field(default_factory=dict)
    # The defaults are true of the images whose entries lack these two.
    cuda_compat: bool = True  # the base's forward-compatibility library is still in it
    checks_driver: bool = True  # the base's NVIDIA_REQUIRE_CUDA is enforced
    run_flags: Annotated[list[str], AfterValidator(without_memlock)]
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
        return KnownGoodFile.model_validate_json(read_json_text(path))
    except FileNotFoundError:
        return KnownGoodFile()
    except ValueError as error:
        raise BadInput(f"{path}: {problem(error)}. Restore it, or delete it and publish again.") from error


def enter(root: Path, entry: KnownGood) -> None:
    """Adds the entry, in place of any of the same cell and repository."""
    content = read(root)
    others = [image for image in content.images if (image.cell, image.repository) != (entry.cell, entry.repository)]
    content.images = sorted([*others, entry], key=lambda image: (image.cell, image.repository))
    files.write(root / FILE_NAME, content.text())


def runs_in(entries: Iterable[KnownGood], at_hand: Collection[str]) -> Iterator[Summary]:
    """What the entries tell of their images' runs, for the rules. `at_hand` holds the ids of the stored results."""
    for entry in entries:
        for passing in entry.passed_on:
            yield from _runs_of(entry, passing, at_hand)


def _runs_of(entry: KnownGood, passing: Pass, at_hand: Collection[str]) -> Iterator[Summary]:
    run = _run(entry, passing)
    # An entry of edition 1 does not list its probes, so its result knows better.
    if passing.edition > 1 or passing.result not in at_hand:
        yield replace(run, marks=marks_of(tuple(_passes(passing))))
    for failure in passing.failures:
        if failure.result not in at_hand:
            mark = Mark(failure.id, failure.status, failure.device, edition=failure.edition)
            yield replace(run, id=failure.result, marks=marks_of((mark,)), own=None, suite=failure.version)
    if passing.edition == 1 and passing.result not in at_hand:
        # How they failed is not known. They stand against this image, and are only a risk to its rebuilds.
        marks = (mark for probe_id in passing.waived for mark in _marks(passing, probe_id, "wrong", 1))
        yield replace(run, marks=marks_of(tuple(marks)), inputs=None)


def _run(entry: KnownGood, passing: Pass) -> Summary:
    sources = {name: msgspec.convert(probes.model_dump(), OwnSource) for name, probes in passing.own.items()}
    return Summary(
        id=passing.result,
        started=datetime.combine(passing.date, time(), timezone.utc),
        cell=entry.cell,
        marks=marks_of(()),
        inputs=entry.inputs,
        image=entry.image,
        suite=passing.suite,
        edition=EDITION,  # its skips are sorted out already
        own=sources or None,
        gpu=passing.gpu,
        capability=passing.capability,
        driver=passing.driver,
    )


def _passes(passing: Pass) -> Iterator[Mark]:
    passed = passing.passed
    skipped = passing.skipped
    if passing.edition == 1:
        # Which of them were skipped is not known, so they count, but settle no known fault.
        blocking = [
            probe.id for probe in built_in_probes().values() if probe.blocking and probe.id not in passing.waived
        ]
        passed = {IMPORT_PROBE: 1, GPU_PROBE: 1}
        skipped = {probe_id: 1 for probe_id in blocking if probe_id not in passed}
    for probe_id, edition in passed.items():
        yield from _marks(passing, probe_id, "pass", edition)
    for probe_id, edition in skipped.items():
        yield from _marks(passing, probe_id, "skipped", edition)


def _marks(passing: Pass, probe_id: str, status: Status, edition: int) -> Iterator[Mark]:
    if passing.gpu:
        yield Mark(probe_id, status, "cuda", edition=edition)
    if not passing.gpu or is_about_environment(probe_id):
        yield Mark(probe_id, status, "cpu", edition=edition)
