"""The platform that a cell's wheels must fit."""

import re

from builder.facts import cuda
from builder.facts.values import PLATFORMS
from builder.facts.versions import numbers
from builder.matrix.cells import Cell
from builder.recipe.lock import ImagePin

UV_GLIBC_MINORS = (17, 28, *range(31, 41))  # uv resolves for no others
COMMON_GLIBC = "2.28"
# A tag that moves with its distribution has at least this.
GLIBC_FLOORS = {
    r"python(:(latest|slim|3(\.(8|9|\d\d))?(-slim)?))?": "2.36",
    r"debian(:(latest|stable|testing|unstable|sid)(-slim)?)?": "2.36",
    r"ubuntu(:(latest|rolling|devel|(2[4-9]|[3-9]\d)\.\d\d))?": "2.39",
}


def glibc_of(cell: Cell, base: ImagePin | None = None) -> str:
    """The glibc that was read from the base, or else a guess from its name."""
    if base and base.glibc:
        return base.glibc
    image = cell.base.image.partition("@")[0]
    name = image.rpartition("/")[2]
    floors = (floor for pattern, floor in GLIBC_FLOORS.items() if re.fullmatch(pattern, name))
    return cuda.glibc(image) or next(floors, COMMON_GLIBC)


def manylinux_minor(glibc: str) -> int:
    """The newest glibc that uv can resolve for and that is no newer than this one."""
    return max((minor for minor in UV_GLIBC_MINORS if (2, minor) <= numbers(glibc)), default=UV_GLIBC_MINORS[0])


def uv_platform(cell: Cell, base: ImagePin | None = None) -> str:
    """The cell's platform as uv names it, with the glibc of its base."""
    return f"{PLATFORMS[cell.platform]}-manylinux_2_{manylinux_minor(glibc_of(cell, base))}"
