"""What the Dockerfile's last step, which installs the user's project, needs in the build context."""

from pathlib import Path

from builder.matrix.cells import Cell
from builder.recipe.layers import requirements
from builder.recipe.lock import Lock

TEMPLATES = Path(__file__).parent / "templates"
BUILD_TOOLS = "project/build-tools.txt"
SCRIPT = "build_project.py"


def files(cell: Cell, lock: Lock) -> dict[str, bytes]:
    """The project's own source is not among them, since images/ is committed."""
    if not (cell.project and cell.project.is_package and lock.wheels):
        return {}
    scripts = [SCRIPT, "compile.py"]
    if cell.project.is_compiled:
        scripts.append("compiler.sh")
    contents = {name: (TEMPLATES / name).read_text("utf-8").encode() for name in scripts}
    return contents | {BUILD_TOOLS: requirements(lock.wheels.build_tools).encode()}
