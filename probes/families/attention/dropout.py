"""Reads dropout's mask out of a kernel, and checks both its statistics and that everything else agrees with it."""

from __future__ import annotations

import math
from dataclasses import replace

from probes.api import Run
from probes.families.attention import backends, comparison, reference
from probes.families.attention.problem import Inputs, Problem, draw, place
from probes.lazy import DType, Tensor, torch

DEVIATIONS = 6
RATE_STEP = 1 / 256
"""Flash attention draws one byte for each weight."""


def check(run: Run, backend: str, problem: Problem, dtype: DType) -> None:
    backends.need_arithmetic(run, dtype)
    inputs = draw(problem, dtype)
    kept = _read_mask(run, backend, problem, inputs)
    _check_statistics(run, _visible_corner(problem, kept), problem.dropout)

    # With the mask known the answer is too. This shows the scaling, and that backward drops what forward did.
    placed = place(problem, inputs, run.device)
    _restart_the_generator(run)
    kernel, output = comparison.attend(run, backend, problem, placed)
    actuals = comparison.results(run, problem, placed, output)
    comparison.compare(run, kernel, actuals, reference.solve(problem, inputs, kept=kept))

    _, next_output = comparison.attend(run, backend, problem, placed)
    run.require(not torch.equal(output, next_output), "two calls in a row drop the same weights")


def check_independent(run: Run, deviations: Tensor, *, what: str) -> None:
    """No two rows of `deviations`, whose entries have the mean 0, are correlated."""
    directions = deviations / deviations.norm(dim=1, keepdim=True)
    correlations = (directions @ directions.T).fill_diagonal_(0).abs()
    first, second = sorted(divmod(int(correlations.argmax()), len(correlations)))
    tolerance = DEVIATIONS / math.sqrt(deviations.shape[1])
    run.within(correlations.max(), tolerance, f"the correlation of {what} {first} and {second}")


def _read_mask(run: Run, backend: str, problem: Problem, inputs: Inputs) -> Tensor:
    """With columns of the identity for values, the output is the weights themselves."""
    identity = torch.eye(problem.keys, problem.keys + problem.head_size).to(inputs.value.dtype)
    blocks = []
    for start in range(0, problem.keys, problem.head_size):
        columns = identity[:, start : start + problem.head_size].expand(inputs.value.shape).contiguous()
        _restart_the_generator(run)
        placed = place(problem, replace(inputs, value=columns), run.device)
        _, weights = comparison.attend(run, backend, problem, placed)
        blocks.append(weights.detach().cpu() != 0)
    return torch.cat(blocks, dim=-1)[..., : problem.keys]


def _visible_corner(problem: Problem, kept: Tensor) -> Tensor:
    """A part of the mask in which only dropout removes weights."""
    if not problem.causal:
        return kept
    middle = problem.keys // 2
    return kept[..., middle:, :middle]


def _check_statistics(run: Run, kept: Tensor, rate: float) -> None:
    dropped = 1 - kept.double()
    deviation = math.sqrt(rate * (1 - rate) / kept.numel())
    what = f"the share of weights that are dropped, {float(dropped.mean()):.3f}"
    run.within(abs(dropped.mean() - rate), DEVIATIONS * deviation + RATE_STEP, what)
    check_independent(run, dropped.flatten(0, 1).flatten(1) - rate, what="what is dropped in heads")
    rows = [tuple(row) for row in kept.flatten(0, 2).tolist()]
    run.require(len(set(rows)) == len(rows), "two queries drop the very same keys")


def _restart_the_generator(run: Run) -> None:
    torch.default_generator.manual_seed(1)
    if run.device == "cuda":
        torch.cuda.manual_seed(1)
