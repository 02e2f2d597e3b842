"""DistributedDataParallel, started by torchrun."""

from __future__ import annotations

import math
from typing import Any

from probes.api import Run, probe
from probes.lazy import Tensor, torch
from probes.numerics import epsilon
from probes.ranks import WORLD_SIZE, on_two_ranks

STEPS = 2  # DDP rebuilds its buckets after the first
BATCH, INPUTS, HIDDEN, OUTPUTS = 16, 32, 64, 8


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


@probe("ddp/gradients", timeout=300)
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
