"""What makes an image a place to work in, as the Dockerfile and templates/settings.py are told of it."""

import json

from builder.facts import versions
from builder.facts.values import requirement_name
from builder.matrix.cells import Cell
from builder.recipe import cuda_compat
from builder.recipe.lock import WheelPins

FILE_NAME = "settings.json"
CONSTRAINTS = "/etc/torchmatrix/constraints.txt"
# From this release on, Triton is known to link with libcuda.so.1.
TRITON_WITHOUT_STUB = (3, 7)


def variables(cell: Cell) -> dict[str, str]:
    """The image's own variables, but for PATH and HOME, which build on the base's."""
    of_venv = {} if cell.preinstalled else {"VIRTUAL_ENV": "/opt/venv"}
    # torch asks for a user name, and a uid with no passwd entry has none.
    usual = of_venv | {"PIP_CONSTRAINT": CONSTRAINTS, "UV_CONSTRAINT": CONSTRAINTS, "USERNAME": "user"}
    if cell.compiler or cell.cuda == "cpu":
        return usual
    # Else eager calls that torch hands to Triton fail for want of gcc: https://github.com/pytorch/pytorch/issues/196977
    return usual | {"TORCH_DISABLE_NATIVE_JIT": "1"}


def text(cell: Cell, wheels: WheelPins) -> str:
    """The content of settings.json."""
    settings = {
        "written_by": "torchmatrix",  # which tells it from a file of the user's
        "preinstalled": cell.preinstalled,
        "variables": variables(cell) | cell.env,
        "constraints": list(wheels.constraints),
        "overridden": sorted(set(map(requirement_name, cell.overrides))),
        "first_kept_compat_branch": cuda_compat.first_kept_branch(cell),
        "locked": {wheel.name: wheel.version for wheel in wheels.packages},
    }
    return json.dumps(settings, indent=1) + "\n"


def needs_libcuda_stub(cell: Cell, wheels: WheelPins) -> bool:
    tritons = [wheel for wheel in wheels.packages if wheel.name in ("triton", "pytorch-triton")]
    return cell.compiler and any(versions.numbers(wheel.version) < TRITON_WITHOUT_STUB for wheel in tritons)
