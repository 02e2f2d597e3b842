"""Builds a cell's extensions and project in a virtual environment, with this machine's compiler and toolkit."""

import contextlib
import os
import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from builder.errors import BuildFailed, Outage
from builder.matrix.cells import Cell
from builder.matrix.project import Project
from builder.matrix.project_snapshot import snapshot_of
from builder.recipe import project_step
from builder.runtimes import uv
from builder.util import processes
from builder.util.progress import Task
from builder.util.tool_failures import diagnose, telling_part

UNFIT_TOOLKIT = r"CUDA_HOME|detected CUDA version|unsupported GNU|Python\.h: No"
COMPILING = "torchmatrix-compile"  # the lock that makes cells compile one at a time


def has_compiler() -> bool:
    return bool(shutil.which(os.environ.get("CXX", "c++")))


@dataclass(frozen=True)
class SourceBuilds:
    project: Project
    cell: Cell
    context: Path
    task: Task

    def install_extensions(self, folder: Path) -> None:
        with self.project.exclusive(COMPILING, self.task), tempfile.TemporaryDirectory(dir=folder) as scratch:
            sources = shutil.copytree(self.context / "extensions", Path(scratch, "sources"))
            wheels = Path(scratch, "wheels")
            arguments: list[str | Path] = [self.context / "compile.py", sources, wheels, *self.cell.capabilities]
            self._build(folder, arguments, {}, BuildFailed("The extensions do not compile:"))
            self._install(folder, wheels, BuildFailed("The extensions do not install:"))

    def install_build_tools(self, folder: Path, tools: Path) -> None:
        """Puts what builds the project in `tools`, where the environment's Python does not look."""
        options = ("--python", folder, "--target", tools, "--require-hashes", "--no-deps")
        done = uv.run(
            self.project, self.task, "pip", "install", *options, "-r", self.context / project_step.BUILD_TOOLS
        )
        if done.code:
            raise diagnose(done.output, BuildFailed("The project's build tools do not install:"))

    def install_project(self, folder: Path, tools: Path) -> None:
        own = self.cell.project
        assert own
        snapshot = snapshot_of(own)
        turn = self.project.exclusive(COMPILING, self.task) if own.is_compiled else contextlib.nullcontext()
        with turn, tempfile.TemporaryDirectory(dir=folder) as scratch:
            source = Path(scratch, "project")
            wheels = Path(scratch, "wheels")
            snapshot.write(source)
            # hatchling would otherwise find uv's .gitignore above, which ignores everything.
            Path(scratch, ".gitignore").touch()
            arguments: list[str | Path] = [self.context / project_step.SCRIPT, source, tools, wheels]
            if own.has_cuda_sources:
                arguments += ["--cuda", *self.cell.capabilities]
            # The cache may lie in a repository, which is none of the build's business.
            variables = {"PROJECT_VERSION": snapshot.version or "", "GIT_CEILING_DIRECTORIES": scratch}
            self._build(folder, arguments, variables, BuildFailed("The project does not build:"))
            self._install(folder, wheels, BuildFailed("The project does not install:"))

    def _build(self, folder: Path, arguments: list[str | Path], variables: dict[str, str], fault: BuildFailed) -> None:
        env = uv.environment(self.project) | variables | self.cell.env | {"CELL_VARIABLES": " ".join(self.cell.env)}
        env["PATH"] = f"{env.get('PATH', os.defpath)}{os.pathsep}{Path(uv.executable()).parent}"
        # -B keeps bytecode out of images/.
        done = processes.run([folder / "bin/python", "-B", *arguments], self.task.log, env)
        lacks_compiler = self.cell.project and self.cell.project.is_compiled and not has_compiler()
        if done.code and (lacks_compiler or re.search(UNFIT_TOOLKIT, telling_part(done.output))):
            raise diagnose(
                done.output, Outage("This machine's compiler or toolkit cannot build the sources. Use an engine.")
            )
        if done.code:
            raise diagnose(done.output, fault)

    def _install(self, folder: Path, wheels: Path, fault: BuildFailed) -> None:
        # With its cache on the same disk, uv replaces a file. A copy would write through the file's hard links.
        options = ("--python", folder, "--no-deps", "--cache-dir", wheels.with_name("cache"), "--compile-bytecode")
        done = uv.run(self.project, self.task, "pip", "install", *options, *wheels.glob("*.whl"))
        if done.code:
            raise diagnose(done.output, fault)
