"""Why none of a release's wheels fits a cell, from their file names."""

import re
from collections.abc import Sequence

from packaging import tags
from packaging.utils import parse_wheel_filename

from builder.facts.versions import minor, numbers

OLD_MANYLINUX = {"manylinux1": 5, "manylinux2010": 12, "manylinux2014": 17}


def why_no_wheel(filenames: Sequence[str], python: str, platform: str, glibc: str) -> str:
    """`filenames` are all the files of one version. `platform` is as uv names it, and `glibc` describes the base's."""
    machine, _, manylinux = platform.partition("-")
    offered = [tag for name in filenames if name.endswith(".whl") for tag in parse_wheel_filename(name)[3]]
    if not filenames:
        return "no wheel of it fits the cell"
    if not offered:
        return "it has no wheel at all"
    on_platform = [tag for tag in offered if re.fullmatch(rf"any|(manylinux\w*|linux)_{machine}", tag.platform)]
    if not on_platform:
        return f"it has no wheel for Linux on {machine}"
    pythons = _python_tags(python)
    floors = [_glibc_minor(tag.platform) for tag in on_platform if (tag.interpreter, tag.abi) in pythons]
    if not floors:
        return f"it has no wheel for Python {minor(python)}"
    if min(floors) <= _glibc_minor(manylinux):
        return "its wheel fits, but was not taken, as with `--no-binary`"
    return f"its wheel needs glibc 2.{min(floors)}, and {glibc}"


def _python_tags(python: str) -> set[tuple[str, str]]:
    version = numbers(python)[:2]
    interpreter = f"cp{version[0]}{version[1]}"
    accepted = [
        *tags.cpython_tags(version, [interpreter], ["any"]),
        *tags.compatible_tags(version, interpreter, ["any"]),
    ]
    return {(tag.interpreter, tag.abi) for tag in accepted}


def _glibc_minor(platform: str) -> int:
    stated = re.match(r"manylinux_2_(\d+)", platform)
    return int(stated[1]) if stated else OLD_MANYLINUX.get(platform.partition("_")[0], 0)
