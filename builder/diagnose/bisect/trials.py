"""Builds and probes one release after another, apart from the project's own locks, results and environments."""

from dataclasses import dataclass, field
from pathlib import Path

from builder.diagnose.bisect.candidates import Candidates
from builder.diagnose.bisect.search import Trial
from builder.errors import CellFailed, Outage, Refused
from builder.matrix import uv_cache
from builder.matrix.cells import Cell
from builder.matrix.project import Project
from builder.pipeline.build import Shared, build_cell
from builder.pipeline.installation import Installation
from builder.pipeline.lock.wheels import NoSuchFlavour
from builder.pipeline.refusal import refusal_in
from builder.pipeline.run_suite import run_suite
from builder.recipe.lock import FILE_NAME
from builder.results.models import Probe, Record, Result
from builder.results.store import Store
from builder.results.suite import GPU_PROBE
from builder.runtimes.base import Runtime
from builder.runtimes.gpus import Device
from builder.util import files
from builder.util.progress import Task
from probes.protocol.selection import matches

# A removed environment's wheels stay in a cache, where the next release may use them, until this many have gathered.
TIDY_EVERY = 3


@dataclass(frozen=True)
class Sandbox(Project):
    """The same matrix folder, for the user's probes. All that is written goes to `cache`."""

    parent: Project

    @classmethod
    def of(cls, project: Project, cache: Path) -> "Sandbox":
        return cls(project.file, project.matrix, project.site, cache, project)

    def locks(self) -> Path:
        """The project's own, since its builds and the trials use one engine."""
        uv_cache.claim(self.cache)
        return self.parent.locks()

    def committed_context(self, cell: Cell) -> Path:
        return self.cache / "images" / f"{cell.name}-{cell.torch}"


@dataclass
class Trials:
    """Tries releases for the search, and keeps those that were probed in `done`."""

    runtime: Runtime  # of a Sandbox
    candidates: Candidates
    seed: bytes | None  # the cell's lock, so that other packages stay as they are where they can
    probe: str
    repeats: int
    gpus: list[Device]
    task: Task
    done: list[Trial] = field(default_factory=list)

    def attempt(self, version: str) -> Trial | None:
        """Builds the cell with that torch, probes it, and removes it. None if there is no such wheel."""
        cell = self.candidates.cell_of(version)
        if cell is None:
            self.task.note(f"skipped torch {version}, which has no such wheel")
            return None
        self.task.note(f"trying torch {version}")
        if self.done and len(self.done) % TIDY_EVERY == 0:
            self.runtime.tidy(self.task)
        record = self._build(cell)
        if record is None:
            return None
        try:
            trial = self._probe(version, Installation(record.handle, record.image, None, cell, record))
        finally:
            self.runtime.remove(record.handle)
        self.task.note(f"torch {version} is {'bad' if trial.failure else 'good'}")
        self.done.append(trial)
        return trial

    def _build(self, cell: Cell) -> Record | None:
        sandbox = self.runtime.project
        if self.seed:
            files.write(sandbox.committed_context(cell) / FILE_NAME, self.seed)
        shared = Shared(sandbox, Store(sandbox.cache / "results"))
        try:
            return build_cell(cell, self.runtime, shared, self.task, locked=False)
        except NoSuchFlavour:
            return None
        except CellFailed as error:
            raise Refused(f"torch {cell.torch} has a wheel, but the cell does not build with it. {error}") from error

    def _probe(self, version: str, installation: Installation) -> Trial:
        """Repeats the probe until it fails, or has passed often enough."""
        for _ in range(self.repeats):
            result = run_suite(self.runtime, installation, self.gpus, [self.probe], self.task)
            trial = self._judge(version, result)
            if trial.failure:
                break
        return trial

    def _judge(self, version: str, result: Result) -> Trial:
        if result.outcome == "outage":
            raise Outage(result.message)
        asked = [probe for probe in result.probes if matches(self.probe, probe.id)]
        if all(probe.status == "skipped" for probe in asked):
            cause = _why_not_run(result, asked)
            raise Refused(f"{self.probe} does not run with torch {version}, so it is neither good nor bad: {cause}")
        failure = next((probe for probe in asked if probe.failed), None)
        obstacle = _kept_off_the_gpu(result, asked)
        if obstacle and not failure:
            raise Refused(
                f"{self.probe} ran only on the CPU with torch {version}, so it is neither good nor bad: "
                f"{obstacle.message}\nWith `--target cpu` the CPU alone counts."
            )
        return Trial(version, result, failure)


def _kept_off_the_gpu(result: Result, asked: list[Probe]) -> Probe | None:
    """The failure that kept the probe from running on the GPU, if it would have."""
    if any(probe.device == "cuda" for probe in asked):
        return next((probe for probe in result.probes if probe.id == GPU_PROBE and probe.failed), None)
    return refusal_in(result)  # such a run lists none of the probes that it left out


def _why_not_run(result: Result, skipped: list[Probe]) -> str:
    """The failure that stopped the run, or else the reason for the skip."""
    failed = [probe for probe in result.probes if probe.failed]
    causes = failed or skipped
    return causes[0].message if causes else "it needs a GPU"
