"""Matrix inverses, judged by their residual."""

from __future__ import annotations

import math

from probes.api import Run, probe
from probes.lazy import DType, torch
from probes.numerics import FLOATS, epsilon, exact, geometric, identity, with_singular_values

CONDITION = 10


def check_inverse(run: Run, dtype: DType, size: int, *batch: int, condition: float = CONDITION) -> None:
    matrix = with_singular_values(geometric(size, condition), *batch).to(dtype)
    inverse = torch.linalg.inv(matrix.to(run.device, copy=True))
    what = f"the inverse of {' x '.join(map(str, matrix.shape))}"
    run.require(inverse.shape == matrix.shape, f"{what} has the shape {list(inverse.shape)}")
    tolerance = 4 * math.sqrt(size) * condition * epsilon(dtype)
    run.close(exact(matrix) @ exact(inverse), identity(size).expand_as(matrix), tolerance, f"A times {what}")


@probe("inverse/single", dtype=FLOATS)
def single(run: Run, dtype: DType) -> None:
    for size in (2, 10, 100, 513):
        check_inverse(run, dtype, size)


@probe("inverse/batched", dtype=FLOATS)
def batched(run: Run, dtype: DType) -> None:
    """CUDA picks its back end by the batch and the size."""
    for batch, size in ((1, 10), (2, 10), (3, 10), (8, 64), (9, 64), (17, 33), (1000, 4)):
        check_inverse(run, dtype, size, batch)


@probe("inverse/ill-conditioned", dtype=FLOATS)
def ill_conditioned(run: Run, dtype: DType) -> None:
    """As ill as it can be while the tolerance stays near 0.1%."""
    check_inverse(run, dtype, 16, condition=2**-14 / epsilon(dtype))


@probe("inverse/singular", dtype=FLOATS)
def singular(run: Run, dtype: DType) -> None:
    """A zero column gives an exactly zero pivot, whatever the rounding."""
    matrices = with_singular_values(geometric(10, CONDITION), 3).to(run.device, dtype)
    matrices[1, :, 4] = 0
    flagged = (torch.linalg.inv_ex(matrices).info != 0).tolist()
    run.require(flagged == [False, True, False], f"only the second of three is singular, but inv_ex says {flagged}")
    for what, matrix in (("a singular matrix", matrices[1]), ("a batch with a singular matrix", matrices)):
        try:
            torch.linalg.inv(matrix).cpu()
        except torch.linalg.LinAlgError:
            continue
        run.require(False, f"{what} was inverted without an error")
