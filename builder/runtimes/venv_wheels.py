"""Installs a lock's wheels into a virtual environment on the host."""

import platform
from pathlib import Path
from urllib.parse import unquote

from builder.errors import BuildFailed, Outage
from builder.matrix.cells import Cell
from builder.matrix.project import Project
from builder.recipe.layers import requirements
from builder.recipe.lock import Wheel
from builder.runtimes import sources, uv
from builder.util import processes, temporary
from builder.util.progress import Task
from builder.util.tool_failures import diagnose, telling_part

# uv would otherwise note each package's URL in the environment, with any token in it.
NO_URLS = {"UV_NO_INSTALLER_METADATA": "1"}


def install_wheels(project: Project, cell: Cell, locked: list[Wheel], folder: Path, task: Task) -> None:
    install = ("pip", "install", "--python", folder, "--no-deps", "--compile-bytecode")
    for index in ("torch", "default"):
        wheels = [wheel for wheel in locked if wheel.index == index and not wheel.origin]
        if not wheels:
            continue
        listing = folder / f"{index}.txt"
        listing.write_text(requirements(wheels))
        url = project.site.index_mirror(cell.index_url) if cell.index_url and index == "torch" else None
        _check(uv.run(project, task, *install, "--require-hashes", *_only_wheels(wheels), "-r", listing, index=url))
    if any(wheel.origin for wheel in locked):
        with temporary.folder() as scratch:
            _install_others(project, cell, locked, install, scratch, task)


def _install_others(
    project: Project, cell: Cell, locked: list[Wheel], install: tuple[str | Path, ...], scratch: Path, task: Task
) -> None:
    """Installs the packages that have an origin, as elsewhere.j2 does in an image."""
    from builder.recipe.templates.compile import VERSION_VARIABLES

    def url_of(wheel: Wheel) -> str:
        if wheel.origin and wheel.origin.kind == "file":
            return (project.root / unquote(wheel.origin.url)).resolve().as_uri()
        return sources.url_of(project.site, cell, wheel)

    files = [wheel for wheel in locked if wheel.origin and not wheel.origin.is_tree]
    if files:
        listing = scratch / "elsewhere.txt"
        listing.write_text(requirements(files, url_of), "utf-8")
        options = ("--require-hashes", "--index-strategy", "unsafe-first-match", *_only_wheels(files))
        _check(uv.run(project, task, *install, *options, "-r", listing, variables=NO_URLS))
    for wheel in locked:
        if wheel.origin and wheel.origin.is_tree:
            tree = sources.copy_source(project, cell, wheel, scratch / f"source-{wheel.name}", task)
            variables = NO_URLS | dict.fromkeys(VERSION_VARIABLES, wheel.version)
            package = tree / (wheel.origin.subdirectory or "")
            _check(uv.run(project, task, *install, "--no-sources", package, variables=variables))


def _only_wheels(wheels: list[Wheel]) -> list[str]:
    """Where no locked wheel fits this machine, uv would take the source archive, and blame its hash."""
    return [f"--only-binary={wheel.name}" for wheel in wheels if not wheel.source_only]


def _check(done: processes.Finished) -> None:
    if "matching platform tag" in done.output or "has no usable wheels" in done.output:
        # uv says the same of a wheel that was withdrawn while its source archive stayed.
        raise Outage(
            f"This machine's glibc is too old for the wheels ({' '.join(platform.libc_ver())}), or one was withdrawn. "
            f"Use an engine, or name a base with this glibc and lock again.\n{telling_part(done.output)}"
        )
    if done.code:
        raise diagnose(done.output, BuildFailed("The wheels do not install:"))
