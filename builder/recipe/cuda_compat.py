"""Whether an image keeps the forward-compatibility library of its base.

NVIDIA's container toolkit puts that libcuda before the host's whenever the host's driver is of an older branch. Only
data-centre GPUs accept it. On the others CUDA ends with error 804, where the host's own library would have worked.
"""

from builder.matrix.cells import Cell

# CUDA 13's libraries are what lets a data centre on 535 or 570 run CUDA 13 at all, and their bases refuse a GeForce
# that would meet them. An older CUDA runs without its library on every driver since 525.
FIRST_KEPT_BRANCH = 580


def first_kept_branch(cell: Cell | None) -> int | None:
    """The image keeps a library of this driver branch or a later one. None if it keeps none."""
    if cell is None:
        return FIRST_KEPT_BRANCH
    if cell.cuda_compat is not None:
        return 0 if cell.cuda_compat else None
    return FIRST_KEPT_BRANCH if cell.checks_driver else None


def kept(branch: int | None, cell: Cell | None) -> int | None:
    """The branch of the library in the image, given that of the library in its base."""
    first = first_kept_branch(cell)
    if branch is None or first is None or branch < first:
        return None
    return branch
