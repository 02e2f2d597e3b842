"""The part of a cell's Dockerfile that installs torch and CUDA's libraries, which can be built by itself."""

import re
from dataclasses import dataclass

from builder.matrix.cells import Cell
from builder.recipe.dockerfile import render
from builder.recipe.lock import Lock
from builder.util.files import fingerprint

HEAVY_STAGE = "heavy"
# The stages that install its wheels, and those that they start from or mount.
INSTALLING = ("cuda", HEAVY_STAGE)
BELOW = ("uv", "tools", "base", "interpreter")


@dataclass(frozen=True)
class HeavyStage:
    key: str  # equal for cells that would build the same, whatever else they hold
    stages: list[str]  # those of the Dockerfile for which the finished stage can stand in
    marks: list[str]  # the hashes that end the commands of their steps


def heavy_stage(cell: Cell, lock: Lock) -> HeavyStage | None:
    """None for a cell that has no such wheels, as when its base holds torch."""
    files = render(cell, lock).files
    stages = _named_stages(files["Dockerfile"].decode())
    if HEAVY_STAGE not in stages:
        return None
    installing = [name for name in INSTALLING if name in stages]
    steps = "".join(stages[name] for name in installing)
    # A step's mark covers the wheels that it mounts. A local base goes by its tag, so its id is added.
    outside = [files["site.sh"].decode(), lock.base and lock.base.identity, cell.platform]
    python = lock.python and lock.python.model_dump()  # a site's folder may get another build of the same version
    key = fingerprint([steps, [stages[name] for name in BELOW], outside, python])[:16]
    return HeavyStage(key, installing, re.findall(r" # (\w+)$", steps, re.MULTILINE))


def _named_stages(dockerfile: str) -> dict[str, str]:
    """The instructions of each stage that has a name, without comments."""
    instructions = re.sub(r"^(#.*)?\n", "", dockerfile, flags=re.MULTILINE)
    stages = re.split(r"^(?=FROM )", instructions, flags=re.MULTILINE)
    return {named[1]: stage for stage in stages if (named := re.match(r"FROM \S+ AS (\S+)", stage))}
