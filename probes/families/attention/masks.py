"""Masks and biases as models make them. Each leaves every query a key, since releases disagree on a row with none."""

from __future__ import annotations

import math

from probes.families.attention.problem import Problem
from probes.lazy import DType, Tensor, torch


def right_padding(problem: Problem, _dtype: DType) -> Tensor:
    """The first sample is a little short, and each later one is shorter."""
    lengths = problem.keys // torch.arange(1, problem.batch + 1) - 5
    visible = torch.arange(problem.keys) < lengths.view(-1, 1, 1, 1)
    return visible.repeat(1, 1, problem.queries, 1)


def one_row_of_padding(problem: Problem, dtype: DType) -> Tensor:
    """To be broadcast over the queries."""
    return right_padding(problem, dtype)[:, :, :1].contiguous()


def left_padding(problem: Problem, _dtype: DType) -> Tensor:
    """A kernel's first tiles are hidden altogether."""
    visible = torch.arange(problem.keys) >= problem.keys * 3 // 4
    return visible.repeat(problem.batch, 1, problem.queries, 1)


def left_padding_by_the_lowest_number(problem: Problem, dtype: DType) -> Tensor:
    hidden = ~left_padding(problem, dtype)
    return torch.zeros(hidden.shape, dtype=dtype).masked_fill(hidden, torch.finfo(dtype).min)


def scattered_mask(problem: Problem, _dtype: DType) -> Tensor:
    """Another for each head."""
    visible = torch.rand(problem.batch, problem.heads, problem.queries, problem.keys) < 0.5
    visible[..., -1] = True
    return visible


def window_of_two_dimensions(problem: Problem, dtype: DType) -> Tensor:
    distance = torch.arange(problem.queries)[:, None] - torch.arange(problem.keys)
    return torch.zeros(distance.shape, dtype=dtype).masked_fill(distance.abs() > 20, -math.inf)


def bias(problem: Problem, dtype: DType) -> Tensor:
    return torch.randn(problem.batch, problem.heads, problem.queries, problem.keys).to(dtype)


def bias_shared_by_the_batch(problem: Problem, dtype: DType) -> Tensor:
    return bias(problem, dtype)[:1].clone()


def very_low_bias(problem: Problem, dtype: DType) -> Tensor:
    return bias(problem, dtype) - 128
