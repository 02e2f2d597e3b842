"""Refuses a build image whose CUDA cannot compile for the cell's torch, before gigabytes are installed."""

from builder.errors import BadInput
from builder.matrix.blocks import wrong_toolkit
from builder.matrix.cells import Cell
from builder.matrix.project import Project
from builder.recipe.lock import Lock
from builder.runtimes.base import Engine
from builder.util.progress import Task


def check_toolkit(project: Project, engine: Engine, cell: Cell, lock: Lock, task: Task) -> None:
    """Compares the variable that NVIDIA's images set with the cell's CUDA. The compile stage asks nvcc itself."""
    pin = lock.build or lock.base
    compiles_cuda = bool(cell.extensions or (cell.project and cell.project.has_cuda_sources))
    if pin is None or cell.cuda in (None, "cpu") or not compiles_cuda:
        return
    assert cell.cuda
    image = project.site.registry_mirror(pin.reference) if pin.digest else pin.image
    toolkit = engine.fetch(image, cell.platform, task).env.get("CUDA_VERSION")
    if toolkit and toolkit.partition(".")[0] != cell.cuda[2:-1]:
        raise BadInput(wrong_toolkit(pin.image, toolkit, cell.cuda))
