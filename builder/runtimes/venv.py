"""A virtual environment on the host. It tests the wheels, not the base."""

import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from builder.errors import Outage
from builder.facts import versions
from builder.matrix import uv_cache
from builder.matrix.cells import Cell
from builder.matrix.project import Project
from builder.recipe import project_step
from builder.recipe.lock import Lock
from builder.runtimes import inherited, uv
from builder.runtimes.base import Builder, Built, Job, Litter, abandoned_folders
from builder.runtimes.venv_copies import BUILD_TOOLS, COPY_OF, TEMPLATE, copy_environment, templates, unused_templates
from builder.runtimes.venv_python import find_python
from builder.runtimes.venv_sources import SourceBuilds, has_compiler
from builder.runtimes.venv_wheels import install_wheels
from builder.util import ownership, processes, temporary
from builder.util.files import fingerprint, sha256
from builder.util.progress import Task
from builder.util.tool_failures import diagnose

HANDLE = re.compile(r"[0-9a-f]{16}")
BEGUN = ".torchmatrix"
COMPLETE = ".complete"
# Beside pyvenv.cfg, these tell an environment of ours that lacks the first mark.
OUR_FILES = (COMPLETE, "torch.txt", "default.txt")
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
        if cell.extensions and not has_compiler():
            return "Its extensions need a C++ compiler on this machine, or a container engine."
        return super().why_not(cell)

    def build(self, cell: Cell, lock: Lock, context: Path, task: Task) -> Built:
        assert lock.wheels
        python = find_python(self.project, cell, task)
        builds = SourceBuilds(self.project, cell, context, task)
        # Cells that differ only in their base share one environment.
        content = lock.wheels.model_dump(include={"packages", "extensions", "build_tools"})
        compiled_for = [cell.capabilities, cell.env] if cell.extensions else []
        handle = fingerprint([str(python), content, compiled_for])[:16]

        def install(folder: Path) -> None:
            self._install(cell, lock, python, folder, task)
            if cell.extensions:
                builds.install_extensions(folder)

        if cell.project and cell.project.is_package:
            return Built(self._with_project(builds, handle, install))
        self._make(handle, install, task)
        return Built(handle)

    def _with_project(self, builds: SourceBuilds, wheels: str, install: Callable[[Path], None]) -> str:
        """Installs the project in a copy of a template, which has all else. Returns the copy's handle."""
        from builder.matrix.project_snapshot import snapshot_of

        cell, task = builds.cell, builds.task
        assert cell.project
        template = self._folder / fingerprint([wheels, TEMPLATE])[:16]
        scripts = [sha256((builds.context / name).read_bytes()) for name in (project_step.SCRIPT, "compile.py")]
        handle = fingerprint([template.name, snapshot_of(cell.project).digest, scripts, cell.capabilities, cell.env])

        def make_template(folder: Path) -> None:
            (folder / TEMPLATE).touch()
            install(folder)
            builds.install_build_tools(folder, folder / BUILD_TOOLS)

        def make_copy(folder: Path) -> None:
            (folder / COPY_OF).write_text(template.name)  # first, so that no `prune` takes the template meanwhile
            self._make(template.name, make_template, task)
            task.begin("building the project")
            copy_environment(template, folder, without=(BEGUN, COMPLETE, TEMPLATE, BUILD_TOOLS))
            builds.install_project(folder, template / BUILD_TOOLS)

        self._make(handle[:16], make_copy, task)
        return handle[:16]

    def _make(self, handle: str, fill: Callable[[Path], None], task: Task) -> None:
        """Makes an environment unless it is there. It ends up whole, or gone."""
        folder = self._folder / handle
        with self.project.exclusive(f"env-{handle}", task):
            if self._is_complete(handle):
                return
            self._begin(folder)
            try:
                fill(folder)
            except BaseException:
                self.remove(handle)
                raise
            (folder / COMPLETE).touch()

    def _begin(self, folder: Path) -> None:
        """Makes an empty folder that is marked as ours. Refuses one that holds anything of the user's."""
        if not self.remove(folder.name):
            is_empty = ownership.is_plain_folder(folder) and not any(folder.iterdir())
            if not is_empty:
                ownership.refuse([folder])
        folder.mkdir(parents=True, exist_ok=True)
        (folder / BEGUN).touch()

    def _install(self, cell: Cell, lock: Lock, python: Path, folder: Path, task: Task) -> None:
        assert lock.wheels
        done = uv.run(self.project, task, "venv", "--no-project", "--allow-existing", "--python", python, folder)
        if done.code:
            raise diagnose(done.output, Outage(f"Python {versions.minor(cell.python or '')} makes no environment."))
        install_wheels(self.project, cell, lock.wheels.packages, folder, task)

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
        if unused_templates(self._folder) or (after_removals and templates(self._folder)):
            litter.append(Litter("build cache", None, partial(self._remove_unused_templates, task)))
        # Environments hold hard links into uv's cache, so their space comes back only with this.
        if uv_cache.can_be_emptied(self.project.cache):
            litter.append(Litter("uv cache", str(self.project.cache / "uv"), partial(self._empty_uv_cache, task)))
        return litter

    def _remove_unused_templates(self, task: Task) -> bool:
        for handle in unused_templates(self._folder):
            with self.project.exclusive(f"env-{handle}", task):
                if handle in unused_templates(self._folder):
                    self.remove(handle)
        return True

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
