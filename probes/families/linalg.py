"""Solvers on the CPU, with answers that can be read off the input."""

from __future__ import annotations

from probes.api import Run, probe
from probes.families._numerics import epsilon
from probes.lazy import torch


@probe(
    "linalg/threaded-solve",
    blocking=False,
    devices=("cpu",),
    timeout=15,  # it takes milliseconds, and the fault can be a hang
)
def threaded_solve(run: Run) -> None:
    torch.set_num_threads(2)
    size = 192
    beside = torch.ones(size - 1).diag(1)
    matrices = (4 * torch.eye(size) + beside + beside.T).repeat(3, 1, 1)
    solutions = torch.linalg.solve(matrices, matrices.sum(-1))
    run.close(solutions, torch.ones(3, size), size * epsilon(matrices.dtype), "x in Ax = the row sums of A")


@probe(
    "linalg/lstsq-rank",
    blocking=False,
    devices=("cpu",),  # on CUDA, lstsq assumes full rank by design
)
def lstsq_rank(run: Run) -> None:
    """The second matrix needs other pivots than the first."""
    matrices = torch.tensor([[[3, 0, 0], [0, 2, 0], [0, 0, 1]], [[0, 2, 0], [0, 0, 4], [0, 0, 0]]]).double()
    sides = torch.tensor([[6], [8], [5]]).double().repeat(2, 1, 1)
    solutions = torch.linalg.lstsq(matrices, sides).solution.squeeze(-1)
    expected = torch.tensor([[2, 4, 5], [0, 3, 2]])
    run.close(solutions, expected, 64 * epsilon(matrices.dtype), "least squares for a batch of ranks 3 and 2")
