"""Symmetric eigendecompositions. Eigenvectors are not unique, so they are judged by their residual."""

from __future__ import annotations

from probes.api import Run, probe
from probes.lazy import DType, Tensor, torch
from probes.numerics import FLOATS, epsilon, exact, geometric, identity, with_eigenvalues

# On CUDA, float32 goes to cuSOLVER's Jacobi solver from size 32 to 512; everything else goes to syevd.
SIZES = (512, 513)


def check_eigh(run: Run, matrix: Tensor, known: Tensor | None = None) -> None:
    size = len(matrix)
    values, vectors = map(exact, torch.linalg.eigh(matrix.to(run.device, copy=True)))
    run.require(values.shape == (size,) and vectors.shape == matrix.shape, "the results have the wrong shape")
    run.require(values.isfinite().all(), "the eigenvalues hold NaN or infinity")
    run.require((values.diff() >= 0).all(), "the eigenvalues are not in ascending order")
    # The solvers are backward stable: errors scale with the largest eigenvalue, whatever the conditioning.
    tolerance = 16 * size * epsilon(matrix.dtype)
    scale = exact(matrix).norm() if known is None else known.abs().max()
    run.close(vectors.T @ vectors, identity(size), tolerance, "V'V = I")
    run.within((exact(matrix) @ vectors - vectors * values).norm(dim=0).max() / scale, tolerance, "Av = lambda v")
    if known is not None:
        run.within((values - known).abs().max() / scale, tolerance, "the eigenvalues are those put in")


@probe("eigh/spectrum", dtype=FLOATS, size=(16, *SIZES))
def spectrum(run: Run, dtype: DType, size: int) -> None:
    known = torch.linspace(-1, 2, size, dtype=torch.float64)
    check_eigh(run, with_eigenvalues(known).to(dtype), known)


@probe("eigh/low-rank", dtype=FLOATS, size=SIZES)
def low_rank(run: Run, dtype: DType, size: int) -> None:
    known = torch.zeros(size, dtype=torch.float64)
    known[-4:] = torch.arange(1, 5)
    check_eigh(run, with_eigenvalues(known).to(dtype), known)


@probe("eigh/graded", dtype=FLOATS, size=SIZES)
def graded(run: Run, dtype: DType, size: int) -> None:
    known = geometric(size, condition=1 / epsilon(dtype))
    check_eigh(run, with_eigenvalues(known).to(dtype), known)


@probe("eigh/ill-conditioned", dtype=FLOATS, size=SIZES)
def ill_conditioned(run: Run, dtype: DType, size: int) -> None:
    """Crashes syevd before CUDA 12.1 update 1: https://github.com/pytorch/pytorch/issues/94772"""
    matrix = torch.ones(size, size, dtype=dtype)
    matrix[0, 0], matrix[-1, -1] = 1e-5, 1e5
    check_eigh(run, matrix)
