"""Attention and its gradients by their formulas in float64, and how far rounding may take a kernel from them."""

from __future__ import annotations

import math
from dataclasses import dataclass

from probes.families._numerics import epsilon, exact
from probes.families.attention.problem import Inputs, Problem
from probes.lazy import DType, Tensor, torch

ROUNDINGS = 8
"""How many roundings to the input's dtype a result may have had, each of up to half an epsilon.

A fused kernel makes five on the way to a gradient: of the weights in each pass, the output, the scores' gradient and
the result. Dropout's scaling, a sum over grouped heads and a bias's broadcast may each add one.
"""


@dataclass(frozen=True)
class Answer:
    """The right value of one result."""

    value: Tensor
    usual_length: Tensor
    """Of each row, if its terms do not cancel. Rounding errors are in proportion to the terms, not to their sum."""

    def errors(self, actual: Tensor) -> Tensor:
        """Each row's distance from the right value, relative to its length.

        No row counts as shorter than the average, since the smallest weights underflow in float16.
        """
        usual = self.usual_length.clamp(min=float(self.usual_length.mean()))
        return (exact(actual) - self.value).norm(dim=-1) / torch.maximum(self.value.norm(dim=-1), usual)


@dataclass(frozen=True)
class Solution:
    answers: dict[str, Answer]
    terms: int
    """In the sums that lie on the way to a result."""
    largest_score: float

    def tolerance(self, dtype: DType, *, rounds_scores: bool) -> float:
        """The roundings to `dtype`, and those of the work that every kernel does in float32.

        Tensor cores truncate, so the errors of a sum need not cancel, and they make three passes for float32.
        An error in a score is a relative error in its weight, and grows with the score's size.
        """
        roundings = ROUNDINGS + (self.largest_score if rounds_scores else 0)
        in_float32 = 3 * self.terms + 16 * self.largest_score
        return roundings * epsilon(dtype) / 2 + in_float32 * epsilon(torch.float32)


def solve(problem: Problem, inputs: Inputs, *, kept: Tensor | None = None) -> Solution:
    """The output, and the gradients if the problem has them. `kept` says which weights dropout left."""
    query, upstream = exact(inputs.query), exact(inputs.upstream)
    group = problem.heads // inputs.key.shape[1]
    key, value = (exact(tensor).repeat_interleave(group, dim=1) for tensor in (inputs.key, inputs.value))
    scale = problem.score_scale

    scores = _masked(problem, query @ key.mT * scale, inputs.mask)
    top = scores.amax(-1, keepdim=True)
    weights = (scores - top).exp_()
    weights /= weights.sum(-1, keepdim=True)
    used = weights if kept is None else weights * kept / (1 - problem.dropout)
    output = used @ value

    # Values and upstream gradients have variance 1, so a weighted sum of them has the weights' sum of squares.
    squares = (weights if kept is None else weights / (1 - problem.dropout)).square() * value.shape[-1]
    by_query = squares.sum(-1).sqrt()
    answers = {"the output": Answer(output, by_query)}
    if problem.training:
        by_key = _sum_groups(squares.sum(-2), group).sqrt()
        of_scores = used * (upstream @ value.mT) - weights * (upstream * output).sum(-1, keepdim=True)
        of_query = of_scores @ key * scale
        of_key = _sum_groups(of_scores.mT @ query * scale, group)
        answers["the query's gradient"] = Answer(of_query, by_query * _mean_length(key) * scale)
        answers["the key's gradient"] = Answer(of_key, by_key * _mean_length(query) * scale)
        answers["the value's gradient"] = Answer(_sum_groups(used.mT @ upstream, group), by_key)
        if inputs.mask is not None and problem.learned_mask:
            by_row = squares.sum_to_size(inputs.mask.shape).sum(-1).sqrt()
            answers["the bias's gradient"] = Answer(of_scores.sum_to_size(inputs.mask.shape), by_row)
    terms = max(problem.queries, problem.keys) + problem.head_size
    return Solution(answers, terms, largest_score=float(top.abs().max()))


def _masked(problem: Problem, scores: Tensor, mask: Tensor | None) -> Tensor:
    if problem.causal:  # the first query sees the first key, whichever is the longer
        mask = torch.ones(problem.queries, problem.keys, dtype=torch.bool).tril()
    if mask is None:
        return scores
    if mask.dtype == torch.bool:
        return scores.masked_fill(~mask, -math.inf)
    return scores + exact(mask)


def _sum_groups(by_head: Tensor, group: int) -> Tensor:
    return by_head.unflatten(1, (-1, group)).sum(2)


def _mean_length(rows: Tensor) -> float:
    return float(rows.norm(dim=-1).mean())
