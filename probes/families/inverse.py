"""Matrix inverses, judged by their residual."""

from __future__ import annotations

import math

from probes.api import Run, probe
from probes.families._numerics import FLOATS, epsilon, exact, geometric, identity, with_singular_values
from probes.lazy import DType, Tensor, torch

CONDITION = 10
# Batch and size. CUDA switches among cuSOLVER, cuBLAS and MAGMA after batches of 1, 2, 8 and 16, and near sizes 16,
# 64, 128 and 512. One dimension of a kernel's grid ends at 65,535.
BATCHES = ((1, 10), (2, 10), (3, 10), (17, 16), (16, 17), (17, 17), (8, 63), (8, 64), (9, 64), (1000, 4))
GPU_BATCHES = ((2, 129), (16, 128), (17, 128), (16, 129), (2, 511), (2, 512), (9, 513), (65535, 2), (65536, 2))


def tolerance(matrix: Tensor, condition: float) -> float:
    return 4 * math.sqrt(matrix.shape[-1]) * condition * epsilon(matrix.dtype)


def check_inverse(run: Run, dtype: DType, size: int, *batch: int, condition: float = CONDITION) -> None:
    matrix = with_singular_values(geometric(size, condition), *batch).to(dtype)
    inverse = torch.linalg.inv(matrix.to(run.device, copy=True))
    what = f"the inverse of {' x '.join(map(str, matrix.shape))}"
    run.require(inverse.shape == matrix.shape, f"{what} has the shape {list(inverse.shape)}")
    product = exact(matrix) @ exact(inverse)
    run.close(product, identity(size).expand_as(matrix), tolerance(matrix, condition), f"A times {what}")


@probe("inverse/read-back")
def read_back(run: Run) -> None:
    """The reported failure surfaced only when the inverse was printed, which runs more kernels on it."""
    matrix = with_singular_values(geometric(10, CONDITION)).float()
    inverse = torch.inverse(matrix.to(run.device, copy=True))
    str(inverse)
    run.close(exact(matrix) @ exact(inverse), identity(10), tolerance(matrix, CONDITION), "A times its inverse")


@probe("inverse/single", dtype=FLOATS)
def single(run: Run, dtype: DType) -> None:
    for size in (2, 10, 100, 513):
        check_inverse(run, dtype, size)


@probe("inverse/batched", dtype=FLOATS)
def batched(run: Run, dtype: DType) -> None:
    for batch, size in BATCHES + (GPU_BATCHES if run.device == "cuda" else ()):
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
