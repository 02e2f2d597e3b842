"""Works through a command's cells. One cell's failure never stops the others, and the exit code is computed last."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from builder.errors import BadInput, Failure, as_failure
from builder.matrix.cells import Cell
from builder.matrix.project import Project
from builder.results.reasons import Reason
from builder.results.tracebacks import Tracebacks
from builder.util import invocation, masking, processes
from builder.util.progress import Board, Task

Value = TypeVar("Value")


class ProbesFailed(Failure):
    """Blocking probes fail. The text has a heading, and below it `reasons` in full."""

    def __init__(self, text: str, cell: str | None, reasons: Sequence[Reason]) -> None:
        super().__init__(text)
        self.cell = cell
        self.reasons = reasons

    def followed_by(self, text: str) -> "ProbesFailed":
        return ProbesFailed(f"{self}{text}", self.cell, self.reasons)


class CellRunner:
    """With `holds_back`, the details of failed probes wait in `held_back`, to be printed under the verdicts."""

    def __init__(self, project: Project, *, holds_back: bool = False) -> None:
        self.board = Board(project.scratch / "logs")
        self.failures: list[tuple[str, Failure]] = []  # each with the name of its task
        self.held_back: list[str] = []
        self.tracebacks = Tracebacks()
        self._holds_back = holds_back

    @property
    def exit_code(self) -> int:
        """Bad input outranks an outage, which outranks a failure."""
        codes = {failure.exit_code for _, failure in self.failures}
        if BadInput.exit_code in codes:
            return BadInput.exit_code
        return max(codes, default=0)

    def task(self, name: str) -> Task:
        return self.board.task(name)

    def fail(self, task: Task, failure: Failure) -> None:
        """Prints the failure, and remembers it for the exit code."""
        self.failures.append((task.name, failure))
        text = f"{failure}\n  Log: {task.log_path}" if task.has_log else str(failure)
        if self._holds_back and isinstance(failure, ProbesFailed):
            self.held_back.append(masking.redact(f"{task.name}: {text}"))
            heading = text.partition(":\n")[0]
            task.note(f"{heading}; the details will follow")
        else:
            task.note(text)

    def each(self, cells: Sequence[Cell], work: Callable[[Cell, Task], Value], *, jobs: int = 1) -> dict[str, Value]:
        """What `work` returned, by name, for the cells where it did not fail."""
        values: dict[str, Value] = {}

        def attempt(cell: Cell) -> None:
            task = self.task(cell.name)
            try:
                processes.pause()
                values[cell.name] = work(cell, task)
            except (Failure, OSError) as error:
                self.fail(task, as_failure(error))
            finally:
                task.rest()

        with self.board.shown(), invocation.thread_pool(jobs) as pool:
            try:
                list(pool.map(attempt, cells))
            except BaseException:
                processes.interrupt()
                raise
        return {cell.name: values[cell.name] for cell in cells if cell.name in values}
