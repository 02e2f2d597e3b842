"""Installs a lock's wheels into a virtual environment on the host."""

from pathlib import Path

from builder.errors import BuildFailed, Outage
from builder.matrix.cells import Cell
from builder.matrix.project import Project
from builder.recipe.layers import requirements
from builder.recipe.lock import Wheel
from builder.runtimes import uv
from builder.util.progress import Task
from builder.util.tool_failures import diagnose


def install_wheels(project: Project, cell: Cell, locked: list[Wheel], folder: Path, task: Task) -> None:
    for index in ("torch", "default"):
        wheels = [wheel for wheel in locked if wheel.index == index]
        if not wheels:
            continue
        listing = folder / f"{index}.txt"
        listing.write_text(requirements(wheels))
        url = project.site.index_mirror(cell.index_url) if cell.index_url and index == "torch" else None
        options = ("--python", folder, "--require-hashes", "--no-deps", "--compile-bytecode")
        done = uv.run(project, task, "pip", "install", *options, "-r", listing, index=url)
        if "matching platform tag" in done.output:
            raise diagnose(done.output, Outage("This machine's glibc is too old for the wheels. Use an engine."))
        if done.code:
            raise diagnose(done.output, BuildFailed("The wheels do not install:"))
