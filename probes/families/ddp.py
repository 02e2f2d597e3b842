"""DistributedDataParallel on two ranks, against one process in float64."""

from __future__ import annotations

import math
from typing import Any

from probes.api import Run, probe
from probes.families._numerics import epsilon
from probes.lazy import Tensor, torch
from probes.ranks import WORLD_SIZE, on_two_forks, on_two_ranks

STEPS = 2  # DDP rebuilds its buckets after the first
BATCH, INPUTS, HIDDEN, OUTPUTS = 16, 32, 64, 8
BRANCHES = 3
ROUTES = ((0, 1), (1, 0), (0, 0))  # the branch that each rank takes at each step; nobody takes the last


def network(seed: int) -> Any:
    torch.default_generator.manual_seed(seed)
    return torch.nn.Sequential(torch.nn.Linear(INPUTS, HIDDEN), torch.nn.Tanh(), torch.nn.Linear(HIDDEN, OUTPUTS))


def gradients_by_step(model: Any, inputs: Tensor, targets: Tensor) -> list[list[Tensor]]:
    steps = []
    for x, y in zip(inputs, targets):
        model.zero_grad()
        (model(x) - y).square().mean().backward()
        steps.append([parameter.grad.flatten().to("cpu", copy=True) for parameter in model.parameters()])
    return steps


def one_rank(rank: int, device: Any, inputs: Tensor, targets: Tensor) -> list[list[Tensor]]:
    """Ranks start from different weights, so DDP must also broadcast those of rank 0."""
    model = torch.nn.parallel.DistributedDataParallel(network(seed=rank).to(device))
    return gradients_by_step(model, inputs[:, rank].to(device), targets[:, rank].to(device))


@probe("ddp/gradients", timeout=300, own_process=True)
def gradients(run: Run) -> None:
    inputs, targets = (torch.randn(STEPS, WORLD_SIZE, BATCH, width) for width in (INPUTS, OUTPUTS))
    ranks = on_two_ranks(run, one_rank, inputs, targets)
    model = network(seed=0).double()
    alone = gradients_by_step(model, inputs.double(), targets.double())
    tolerance = 4 * math.sqrt(INPUTS + HIDDEN + OUTPUTS + WORLD_SIZE * BATCH) * epsilon(inputs.dtype)
    for rank, steps in enumerate(ranks):
        for step in range(STEPS):
            for index, (name, _) in enumerate(model.named_parameters()):
                what = f"the gradient of {name} on rank {rank} at step {step}"
                run.close(steps[step][index], alone[step][index], tolerance, what)


def branching(seed: int) -> Any:
    class Branching(torch.nn.ModuleList):  # type: ignore[misc]
        def forward(self, inputs: Tensor, branch: int) -> Tensor:
            return self[branch](inputs).square().mean()

    torch.default_generator.manual_seed(seed)
    return Branching(torch.nn.Linear(INPUTS, OUTPUTS, bias=False) for _ in range(BRANCHES))


def branch_gradients(model: Any, loss: Tensor) -> Tensor:
    """One row for each branch, of zeros if it has no gradient."""
    model.zero_grad(set_to_none=True)
    loss.backward()
    gradients = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in model.parameters()]
    return torch.stack(gradients).flatten(1).cpu()


def one_branching_rank(rank: int, device: Any, inputs: Tensor) -> Tensor:
    model = torch.nn.parallel.DistributedDataParallel(branching(seed=rank).to(device), find_unused_parameters=True)
    steps = zip(inputs[:, rank].to(device), ROUTES)
    return torch.stack([branch_gradients(model, model(x, route[rank])) for x, route in steps])


@probe("ddp/unused-parameters", timeout=300, own_process=True)
def unused_parameters(run: Run) -> None:
    """A branch that only one rank took still gets its gradient on both, and one that neither took gets none."""
    inputs = torch.randn(len(ROUTES), WORLD_SIZE, BATCH, INPUTS)
    ranks = on_two_forks(run, one_branching_rank, inputs)
    model = branching(seed=0).double()
    tolerance = 4 * math.sqrt(INPUTS + WORLD_SIZE * BATCH) * epsilon(inputs.dtype)
    for step, route in enumerate(ROUTES):
        alone = branch_gradients(model, sum(map(model, inputs[step].double(), route)) / WORLD_SIZE)
        for rank, steps in enumerate(ranks):
            run.close(steps[step], alone, tolerance, f"the gradient of each branch on rank {rank} at step {step}")
