"""A virtual environment on the host. It tests the wheels, not the base."""

import os
import re
import shutil
import tempfile
from functools import partial
from pathlib import Path

from builder.errors import BuildFailed, Outage
from builder.facts import versions
from builder.matrix import uv_cache
from builder.matrix.cells import Cell
from builder.matrix.project import Project
from builder.matrix.site import folder_python
from builder.recipe.lock import Lock
from builder.runtimes import inherited, uv
from builder.runtimes.base import Builder, Built, Job, Litter, abandoned_folders
from builder.runtimes.venv_wheels import install_wheels
from builder.util import ownership, processes, temporary
from builder.util.files import fingerprint
from builder.util.progress import Task
from builder.util.tool_failures import diagnose

HANDLE = re.compile(r"[0-9a-f]{16}")
BEGUN = ".torchmatrix"
COMPLETE = ".complete"
# Beside pyvenv.cfg, these tell an environment of ours that lacks the first mark.
OUR_FILES = (COMPLETE, "torch.txt", "default.txt")
UNFIT_TOOLKIT = r"CUDA_HOME|detected CUDA version|unsupported GNU|Python\.h: No"
VANISHED = "The environment was removed before its probes could finish. Run again to build it anew."


class Venv(Builder):
    name = "venv"
    needs = ("wheels",)

    def __init__(self, project: Project) -> None:
        super().__init__(project)
        self.platform = uv.host_platform()
        self._folder = project.cache / "envs"
        uv_cache.claim(project.cache)

    def why_not(self, cell: Cell) -> str | None:
        if cell.preinstalled:
            return "Its torch exists only inside its base image, so it needs a container engine."
        if cell.extensions and not shutil.which(os.environ.get("CXX", "c++")):
            return "Its extensions need a C++ compiler on this machine, or a container engine."
        return super().why_not(cell)

    def build(self, cell: Cell, lock: Lock, context: Path, task: Task) -> Built:
        assert lock.wheels
        python = self._python(cell, task)
        # Cells that differ only in their base share one environment.
        content = lock.wheels.model_dump(include={"packages", "extensions", "build_tools"})
        compiled_for = [cell.capabilities, cell.env] if cell.extensions else []
        handle = fingerprint([str(python), content, compiled_for])[:16]
        folder = self._folder / handle
        with self.project.exclusive(f"env-{handle}", task):
            if not self.reuse(cell, handle):
                self._begin(folder)
                try:
                    self._install(cell, lock, python, folder, task)
                    if cell.extensions:
                        self._compile(cell, context, folder, task)
                except BaseException:
                    self.remove(handle)
                    raise
                (folder / COMPLETE).touch()
        return Built(handle)

    def _begin(self, folder: Path) -> None:
        """Makes an empty folder that is marked as ours. Refuses one that holds anything of the user's."""
        if not self.remove(folder.name):
            is_empty = ownership.is_plain_folder(folder) and not any(folder.iterdir())
            if not is_empty:
                ownership.refuse([folder])
        folder.mkdir(parents=True, exist_ok=True)
        (folder / BEGUN).touch()

    def _python(self, cell: Cell, task: Task) -> Path:
        """The cell's interpreter: from the site's folder, from this machine, or else downloaded."""
        assert cell.python
        if "python" in self.project.substitutes(cell) and self.project.site.python_folder:
            return folder_python(self.project.site.python_folder, cell.python) / "bin/python3"
        find = ("python", "find", "--system", "--no-project", f"cpython@{cell.python}")
        located = uv.run(self.project, task, *find)
        if located.code:
            fetched = uv.run(self.project, task, "python", "install", "--no-bin", cell.python)
            if fetched.code:
                cause = diagnose(fetched.output, Outage("uv failed."))
                raise Outage(f"Python {cell.python} is not on PATH and cannot be downloaded. Install it. {cause}")
            located = uv.run(self.project, task, *find)
        return Path(located.output.splitlines()[-1])

    def _install(self, cell: Cell, lock: Lock, python: Path, folder: Path, task: Task) -> None:
        assert lock.wheels
        done = uv.run(self.project, task, "venv", "--no-project", "--allow-existing", "--python", python, folder)
        if done.code:
            raise diagnose(done.output, Outage(f"Python {versions.minor(cell.python or '')} makes no environment."))
        install_wheels(self.project, cell, lock.wheels.packages, folder, task)

    def _compile(self, cell: Cell, context: Path, folder: Path, task: Task) -> None:
        """Compiles and installs the extensions, with this machine's tools in place of the build image's."""
        env = uv.environment(self.project) | cell.env | {"CELL_VARIABLES": " ".join(cell.env)}
        env["PATH"] = f"{env.get('PATH', os.defpath)}{os.pathsep}{Path(uv.executable()).parent}"
        with self.project.exclusive("torchmatrix-compile", task), tempfile.TemporaryDirectory(dir=folder) as scratch:
            sources = shutil.copytree(context / "extensions", Path(scratch, "sources"))
            wheels = Path(scratch, "wheels")
            command: list[str | Path] = [
                folder / "bin/python",
                context / "compile.py",
                sources,
                wheels,
                *cell.capabilities,
            ]
            done = processes.run(command, task.log, env)
            if done.code and re.search(UNFIT_TOOLKIT, done.output):
                raise diagnose(
                    done.output, Outage("This machine's toolkit cannot compile the extensions. Use an engine.")
                )
            if not done.code:
                options = ("--python", folder, "--no-deps", "--no-cache", "--compile-bytecode")
                done = uv.run(self.project, task, "pip", "install", *options, *wheels.glob("*.whl"))
        if done.code:
            raise diagnose(done.output, BuildFailed("The extensions do not compile:"))

    def reuse(self, cell: Cell, handle: str) -> bool:
        return self._is_complete(handle)

    def _is_complete(self, handle: str) -> bool:
        return all((self._folder / handle / name).exists() for name in (COMPLETE, "bin/python"))

    def holds(self, handle: str) -> bool:
        return os.path.lexists(self._folder / handle)

    def why_kept(self, handle: str) -> str | None:
        folder = self._folder / handle
        if folder.is_symlink():
            return f"{folder} is a link. Delete it and what it leads to yourself"
        if os.path.ismount(folder):
            return f"{folder} is a mount point"
        if not (HANDLE.fullmatch(handle) and _is_ours(folder)):
            return f"{folder} is not an environment that torchmatrix made"
        return None

    def remove(self, handle: str) -> bool:
        if not self.holds(handle):
            return True
        if self.why_kept(handle):
            return False
        try:
            temporary.discard(self._folder / handle)
        except OSError:
            return False
        return True

    def litter(self, task: Task, *, after_removals: bool) -> list[Litter]:
        litter = abandoned_folders(self._folder)
        for folder in sorted(self._folder.glob("*")):
            if self._is_half_made(folder.name):
                # Another folder's run may be making it right now.
                with self.project.exclusive(f"env-{folder.name}", task):
                    if self._is_half_made(folder.name):
                        remove = partial(self._remove_half_made, folder.name, task)
                        litter.append(Litter("half-made environment", str(folder), remove))
        # Environments hold hard links into uv's cache, so their space comes back only with this.
        if uv_cache.can_be_emptied(self.project.cache):
            litter.append(Litter("uv cache", str(self.project.cache / "uv"), partial(self._empty_uv_cache, task)))
        return litter

    def _is_half_made(self, handle: str) -> bool:
        return not self.why_kept(handle) and not (self._folder / handle / COMPLETE).exists()

    def _remove_half_made(self, handle: str, task: Task) -> bool:
        with self.project.exclusive(f"env-{handle}", task):
            return self._is_half_made(handle) and self.remove(handle)

    def _empty_uv_cache(self, task: Task) -> bool:
        done = uv.run(self.project, task, "cache", "clean")
        uv_cache.mark_again(self.project.cache)
        return done.code == 0

    def storage(self) -> Path:
        return self._folder

    def execute(self, handle: str, job: Job, task: Task) -> processes.Finished:
        folder = self._folder / handle
        env = inherited.for_probes() | job.env | job.secrets
        env |= {"VIRTUAL_ENV": str(folder), "PATH": f"{folder / 'bin'}{os.pathsep}{env.get('PATH', os.defpath)}"}
        env["CUDA_VISIBLE_DEVICES"] = ",".join(gpu.uuid for gpu in job.gpus)
        (job.folder / "out").mkdir(exist_ok=True)
        completed = self._completed(handle)
        if completed is None:
            raise Outage(VANISHED)
        done = processes.run([folder / "bin/python", *job.arguments], task.log, env, job.folder)
        # Probes that lose their files halfway fail through no fault of the cell's.
        if self._completed(handle) != completed:
            raise Outage(VANISHED)
        return done

    def _completed(self, handle: str) -> int | None:
        """When the environment was finished, if it is there."""
        if not self._is_complete(handle):
            return None
        return (self._folder / handle / COMPLETE).stat().st_mtime_ns


def _is_ours(folder: Path) -> bool:
    # os.path takes a folder that this user may not enter for one without the file.
    if os.path.exists(folder / BEGUN):
        return True
    return os.path.exists(folder / "pyvenv.cfg") and any(os.path.exists(folder / name) for name in OUR_FILES)
