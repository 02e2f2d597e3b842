"""What can run on this machine."""

import contextlib
from dataclasses import dataclass, field
from functools import cached_property

from builder.errors import Failure
from builder.facts import gpus, releases
from builder.facts.values import PLATFORMS
from builder.matrix.cells import CPU, Target
from builder.matrix.project import Project
from builder.matrix.site import folder_python
from builder.runtimes import uv
from builder.runtimes.gpus import devices
from builder.util import processes, temporary


@dataclass
class Machine:
    project: Project
    _has_python: dict[str, bool] = field(default_factory=dict)

    @cached_property
    def platform(self) -> str:
        """That of its containers, which on a Mac or Windows are Linux too."""
        platform = "linux/" + uv.host_platform().partition("/")[2]
        return platform if platform in PLATFORMS else releases.X86_64

    @cached_property
    def target(self) -> Target:
        """Its first GPU, or else the CPU."""
        with contextlib.suppress(Failure):  # a broken driver is for `run` to report
            for device in devices():
                gpu = gpus.find_model(device.name) or gpus.Gpu(None, device.capability)
                return Target(str(gpu).lower().replace(" ", ""), gpu, device.driver)
        return CPU

    def has_python(self, python: str) -> bool:
        """Whether a venv gets this Python without a download."""
        if python not in self._has_python:
            self._has_python[python] = self._find(python)
        return self._has_python[python]

    def _find(self, python: str) -> bool:
        folder = self.project.site.python_folder
        if folder:
            with contextlib.suppress(Failure):
                return bool(folder_python(folder, python))
            return False
        command = [uv.executable(), "python", "find", "--no-cache", "--system", "--no-project", f"cpython@{python}"]
        # As for a venv, the project's .python-version must not steer pyenv's shims.
        with temporary.folder() as elsewhere:
            return processes.run(command, env=uv.environment(self.project), cwd=elsewhere).code == 0
