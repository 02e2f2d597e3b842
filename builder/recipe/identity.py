"""What a cell is right now: its lock, and the hash of all that it is built from."""

from dataclasses import dataclass

from builder.matrix.cells import Cell
from builder.matrix.project import Project
from builder.recipe.dockerfile import render
from builder.recipe.lock import Lock
from builder.recipe.lock_state import committed_state, working_state
from builder.util import invocation
from builder.util.files import fingerprint


@dataclass(frozen=True)
class Identity:
    """What a result is compared with, to tell whether it is still about this cell."""

    lock: Lock
    inputs: str  # the hash of the build context, and of the user's project
    origin: str | None  # with substitutes, the `inputs` of the committed cell that this one stands in for
    substitutes: dict[str, str]


def inputs_of(project: Project, cell: Cell, lock: Lock) -> str:
    """The hash of all that the cell is built from with this lock."""
    inputs = render(cell, lock).inputs
    if not (cell.project and cell.project.is_package and lock.wheels):
        return inputs
    from builder.matrix.project_snapshot import snapshot_of  # slow to import

    return fingerprint([inputs, snapshot_of(cell.project).digest])


def look_again() -> None:
    """A command reads each project once. From here on it sees what has been edited since."""
    invocation.current().snapshots.clear()


def committed_inputs(project: Project, cell: Cell) -> str:
    """The hash of the cell without substitutes. It is rendered afresh, since the files in images/ may lag behind."""
    return inputs_of(project, cell, committed_state(project, cell).current)


def identity(project: Project, cell: Cell) -> Identity:
    lock = working_state(project, cell).current
    substitutes = project.substitutes(cell)
    origin = committed_inputs(project, cell) if substitutes else None
    return Identity(lock, inputs_of(project, cell, lock), origin, substitutes)
