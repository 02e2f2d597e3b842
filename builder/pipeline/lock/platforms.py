"""The platform that a cell's wheels must fit."""

import re

from builder.facts.values import PLATFORMS
from builder.matrix.cells import Cell

UBUNTU_GLIBC = {"18.04": "2_17", "20.04": "2_31", "22.04": "2_35", "24.04": "2_39"}
COMMON_GLIBC = "2_28"


def uv_platform(cell: Cell) -> str:
    """The cell's platform as uv names it, with the glibc of its base."""
    ubuntu = re.search(r"ubuntu:?(\d\d\.\d\d)", cell.base.image)
    glibc = UBUNTU_GLIBC.get(ubuntu[1], COMMON_GLIBC) if ubuntu else COMMON_GLIBC
    return f"{PLATFORMS[cell.platform]}-manylinux_{glibc}"
