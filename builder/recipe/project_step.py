"""What the Dockerfile's last step, which installs the user's project, needs in the build context."""

from builder.matrix.cells import Cell
from builder.recipe.layers import requirements
from builder.recipe.lock import Lock

BUILD_TOOLS = "project/build-tools.txt"


def files(cell: Cell, lock: Lock) -> dict[str, bytes]:
    """The project's own source is not among them, since images/ is committed."""
    if not (cell.project and lock.wheels):
        return {}
    return {BUILD_TOOLS: requirements(lock.wheels.build_tools).encode()}
