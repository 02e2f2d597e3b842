"""Writes a command's results to the store, those of cells that never got to be probed too."""

from pathlib import Path

from builder.errors import CellFailed, Outage
from builder.matrix.cells import Cell
from builder.matrix.origin import commit_of
from builder.matrix.project import Project
from builder.pipeline import secrets
from builder.pipeline.run_suite import scope_of
from builder.pipeline.runner import CellRunner
from builder.recipe.identity import identity
from builder.results.models import Result, now
from builder.results.store import Store, Unsaved
from builder.runtimes.base import Runtime
from builder.util.masking import redact
from builder.util.progress import Task
from probes.protocol.editions import EDITION


class Recorder:
    """Saves results, and keeps in `results` those to print: the new ones, and earlier ones that made a run needless."""

    def __init__(self, project: Project, store: Store, runner: CellRunner) -> None:
        self.store = store
        self.results: list[Result] = []
        self._project = project
        self._runner = runner
        for cell in project.matrix.cells:
            commit_of(project, cell)  # asked now, since the user may commit during a long build

    def save(self, result: Result, task: Task) -> None:
        """Writes the result. If results/ cannot take it, that is an outage which does not stop the command."""
        try:
            self.store.add_result(result)
        except Unsaved as unsaved:
            self._runner.fail(task, unsaved)

    def add(self, result: Result, task: Task) -> None:
        self.results.append(result)
        self.save(result, task)

    def add_failure(
        self, cell: Cell, failure: CellFailed | Outage, runtime: Runtime | None, *, role: str = "candidate"
    ) -> None:
        current = identity(self._project, cell)
        wheels, base = current.lock.wheels, current.lock.base
        result = Result.model_validate(
            {
                "started": now(),
                "cell": cell.name,
                "outcome": failure.outcome,
                "message": redact(str(failure)).replace(f"{Path.home()}/", "~/"),
                "runtime": runtime.name if runtime else "none",
                "scope": scope_of(runtime, current.substitutes),
                "substitutes": current.substitutes,
                "inputs": current.inputs,
                "origin": current.origin,
                "commit": commit_of(self._project, cell),
                "edition": EDITION,
                "role": role,
                "environment": {"base": base.identity if base else None, "packages": wheels.versions if wheels else {}},
            }
        )
        self.add(secrets.masked(result, self._project, cell), self._runner.task(cell.name))
