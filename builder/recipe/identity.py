"""What a cell is right now: its lock, and the hash of all that it is built from."""

from dataclasses import dataclass

from builder.matrix.cells import Cell
from builder.matrix.project import Project
from builder.recipe.dockerfile import render
from builder.recipe.lock import Lock
from builder.recipe.lock_state import committed_state, working_state


@dataclass(frozen=True)
class Identity:
    """What a result is compared with, to tell whether it is still about this cell."""

    lock: Lock
    inputs: str  # the hash of the build context
    origin: str | None  # with substitutes, the `inputs` of the committed cell that this one stands in for
    substitutes: dict[str, str]


def inputs_of(project: Project, cell: Cell, lock: Lock) -> str:
    """The hash of all that the cell is built from with this lock."""
    return render(cell, lock).inputs


def committed_inputs(project: Project, cell: Cell) -> str:
    """The hash of the cell without substitutes. It is rendered afresh, since the files in images/ may lag behind."""
    return inputs_of(project, cell, committed_state(project, cell).current)


def identity(project: Project, cell: Cell) -> Identity:
    lock = working_state(project, cell).current
    substitutes = project.substitutes(cell)
    origin = committed_inputs(project, cell) if substitutes else None
    return Identity(lock, inputs_of(project, cell, lock), origin, substitutes)
