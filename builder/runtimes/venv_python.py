"""Finds the interpreter of a cell's virtual environment."""

from pathlib import Path

from builder.errors import Outage
from builder.matrix.cells import Cell
from builder.matrix.project import Project
from builder.matrix.site import folder_python
from builder.runtimes import uv
from builder.util.progress import Task
from builder.util.tool_failures import diagnose


def find_python(project: Project, cell: Cell, task: Task) -> Path:
    """The cell's interpreter: from the site's folder, from this machine, or else downloaded."""
    assert cell.python
    if "python" in project.substitutes(cell) and project.site.python_folder:
        return folder_python(project.site.python_folder, cell.python) / "bin/python3"
    find = ("python", "find", "--system", "--no-project", f"cpython@{cell.python}")
    located = uv.run(project, task, *find)
    if located.code:
        fetched = uv.run(project, task, "python", "install", "--no-bin", cell.python)
        if fetched.code:
            cause = diagnose(fetched.output, Outage("uv failed."))
            raise Outage(f"Python {cell.python} is not on PATH and cannot be downloaded. Install it. {cause}")
        located = uv.run(project, task, *find)
    return Path(located.output.splitlines()[-1])
