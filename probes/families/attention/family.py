"""The probes of the family `attention`."""

from __future__ import annotations

import functools
from typing import Callable, Sequence

from probes.api import Function, Run, probe
from probes.families._cases import try_each
from probes.families._numerics import epsilon
from probes.families.attention import backends, comparison, dropout, huge, table
from probes.families.attention.problem import Problem
from probes.lazy import DType, torch

TOKENS, WIDTH, REACH = 700, 8, 4
OTHER_KERNEL = "select another back end of scaled_dot_product_attention, or use another release of torch"


def on_each_backend(name: str) -> Callable[[Function], Function]:
    """Declare an advisory probe for each back end. The CPU has neither the efficient one nor cuDNN's."""

    def declare(function: Function) -> Function:
        for names, devices in ((("default", "flash", "math"), ("cpu", "cuda")), (("efficient", "cudnn"), ("cuda",))):
            probe(name, blocking=False, devices=devices, timeout=300, advice=OTHER_KERNEL, backend=names)(function)
        return function

    return declare


@probe("attention/ordinary", advice=OTHER_KERNEL, dtype=("float32", "float16", "bfloat16"))
def ordinary(run: Run, dtype: DType) -> None:
    """What common models ask of the kernel that torch picks for them."""
    backends.need_attention(run)
    backends.need_arithmetic(run, dtype)

    def check(problem: Problem) -> None:
        with backends.skipping_a_late_refusal(run):
            comparison.check(run, "default", problem, dtype)

    try_each(run, [(str(problem), functools.partial(check, problem)) for problem in table.ORDINARY])


@probe("attention/window", blocking=False)
def window(run: Run) -> None:
    """The kernel works through keys in blocks, and late rows have a whole block masked out."""
    backends.need_attention(run)
    position = torch.arange(TOKENS).float()
    behind = position[:, None] - position
    mask = torch.zeros(TOKENS, TOKENS).masked_fill((behind < 0) | (behind > REACH), float("-inf"))
    values = position[:, None].repeat(1, 1, 1, WIDTH).to(run.device)
    queries = keys = torch.zeros_like(values)  # equal scores, so each row is the mean of what it sees
    means = (position + (position - REACH).clamp(min=0)) / 2
    attended = torch.nn.functional.scaled_dot_product_attention(queries, keys, values, attn_mask=mask.to(run.device))
    run.close(attended, means[:, None].expand(values.shape), TOKENS * epsilon(values.dtype), "attention in a window")


@on_each_backend("attention/shapes")
def shapes(run: Run, backend: str) -> None:
    _try_problems(run, comparison.check, backend, table.SHAPES)


@on_each_backend("attention/masks")
def masks(run: Run, backend: str) -> None:
    _try_problems(run, comparison.check, backend, table.MASKS)


@on_each_backend("attention/layouts")
def layouts(run: Run, backend: str) -> None:
    _try_problems(run, comparison.check, backend, table.LAYOUTS)


@on_each_backend("attention/extremes")
def extremes(run: Run, backend: str) -> None:
    _try_problems(run, comparison.check, backend, table.EXTREMES)


@on_each_backend("attention/dropout")
def dropped(run: Run, backend: str) -> None:
    _try_problems(run, dropout.check, backend, table.DROPOUT)


@probe("attention/huge-mask", blocking=False, timeout=600, advice=OTHER_KERNEL)
def huge_mask(run: Run) -> None:
    backends.need_attention(run)
    try_each(run, huge.mask_cases(run))


@probe("attention/huge-dropout", blocking=False, timeout=300, advice=OTHER_KERNEL)
def huge_dropout(run: Run) -> None:
    backends.need_attention(run)
    try_each(run, huge.dropout_cases(run))


def _try_problems(run: Run, check: comparison.Check, backend: str, problems: Sequence[Problem]) -> None:
    backends.need_attention(run)
    try_each(run, comparison.cases(run, check, backend, problems))
