"""Asks a new image which system packages its build added. No lock pins them, so only the image knows."""

import json
from dataclasses import dataclass, field

from builder.errors import Outage
from builder.matrix.cells import Cell
from builder.runtimes.base import Engine, Job
from builder.util import temporary
from builder.util.progress import Task
from builder.util.tool_failures import diagnose

# Runs in the image, on Python 3.8 or later. templates/system.sh wrote the list, with the later of two versions last.
SCRIPT = """
import json, os
def pairs(path, separator):
    lines = open(path, errors="replace").read().splitlines() if os.path.exists(path) else []
    return dict(line.split(separator, 1) for line in lines if separator in line)
release = pairs("/etc/os-release", "=")
distribution = "-".join(release[key].strip("'\\"") for key in ("ID", "VERSION_ID") if key in release)
with open("out/system.json", "w") as file:
    json.dump([distribution, pairs("/var/lib/torchmatrix/system-packages", " ")], file)
"""
NO_PYTHON = 127


@dataclass(frozen=True)
class SystemPackages:
    distribution: str | None = None
    versions: dict[str, str] = field(default_factory=dict)


def added_to(engine: Engine, cell: Cell, handle: str, task: Task) -> SystemPackages:
    if not (cell.compiler or cell.apt):
        return SystemPackages()
    with temporary.folder() as scratch:
        (scratch / "system.py").write_text(SCRIPT)
        done = engine.execute(handle, Job(scratch, ["-I", "-S", "system.py"]), task)
        if done.code == NO_PYTHON:
            return SystemPackages()  # the cell's `env` has broken it, which the probes will say
        if done.code:
            raise diagnose(done.output, Outage("The new image does not list its system packages. Run again."))
        distribution, versions = json.loads((scratch / "out/system.json").read_bytes())
    return SystemPackages(distribution, dict(sorted(versions.items()))) if versions else SystemPackages()
