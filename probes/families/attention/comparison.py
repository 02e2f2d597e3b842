"""Runs one problem on one back end, and compares what comes out with the reference."""

from __future__ import annotations

import functools
from typing import Callable, Iterator, Sequence

from probes.api import Run
from probes.families._cases import Case
from probes.families._half import skipping_what_the_cpu_lacks
from probes.families.attention import backends, reference
from probes.families.attention.problem import Inputs, Problem, draw, place
from probes.lazy import DType, Tensor, torch

Check = Callable[[Run, str, Problem, DType], None]

LARGE_SCORE = 16
"""From here on, rounding a score to bfloat16 moves its weight by 6%."""


def cases(run: Run, check: Check, backend: str, problems: Sequence[Problem]) -> Iterator[Case]:
    """Each problem in each dtype. cuDNN builds a plan for every case, so there the half precisions take turns."""
    halves = [torch.bfloat16, torch.float16]
    if run.device == "cuda" and torch.cuda.get_device_capability()[0] < 8:
        halves = [torch.float16]
    take_turns = run.device == "cuda" and backend in ("default", "cudnn")
    for number, problem in enumerate(problems):
        chosen = [halves[number % len(halves)]] if take_turns else halves
        for dtype in (*chosen, torch.float32):
            yield f"{backends.name_of(dtype)}, {problem}", functools.partial(check, run, backend, problem, dtype)


def check(run: Run, backend: str, problem: Problem, dtype: DType) -> None:
    backends.need_arithmetic(run, dtype)
    inputs = draw(problem, dtype)
    placed = place(problem, inputs, run.device)
    kernel, output = attend(run, backend, problem, placed)
    compare(run, kernel, results(run, problem, placed, output), reference.solve(problem, inputs))


def attend(run: Run, backend: str, problem: Problem, placed: Inputs) -> tuple[str, Tensor]:
    """The name of the kernel that ran, and its output."""
    arguments = (placed.query, placed.key, placed.value)
    options = problem.options()
    if placed.mask is not None:
        options["attn_mask"] = placed.mask
    with backends.using(run, backend, *arguments, **options) as kernel, skipping_what_the_cpu_lacks(run):
        output = torch.nn.functional.scaled_dot_product_attention(*arguments, **options)
    run.require(output.dtype == placed.query.dtype, f"the output of the {kernel} kernel is {output.dtype}")
    shape = list(placed.upstream.shape)
    run.require(list(output.shape) == shape, f"the output of the {kernel} kernel is {list(output.shape)}, not {shape}")
    return kernel, output


def results(run: Run, problem: Problem, placed: Inputs, output: Tensor) -> list[Tensor]:
    """The output and the gradients, in the order of the reference's answers."""
    if not problem.training:
        return [output]
    leaves = [placed.query, placed.key, placed.value]
    if problem.learned_mask:
        leaves.append(placed.mask)
    with skipping_what_the_cpu_lacks(run):
        # Handing autograd the upstream gradient itself would make it import SymPy, which is slow.
        return [output, *torch.autograd.grad((output * placed.upstream).sum(), leaves)]


def compare(run: Run, kernel: str, actuals: list[Tensor], solution: reference.Solution) -> None:
    dtype = actuals[0].dtype
    rounds_scores = backends.rounds_scores(kernel, dtype)
    if rounds_scores and solution.largest_score > LARGE_SCORE:
        run.skip("this torch's math back end rounds scores to half precision, which is too coarse for large ones")
    tolerance = solution.tolerance(dtype, rounds_scores=rounds_scores)
    for actual, (name, answer) in zip(actuals, solution.answers.items()):
        what = f"{name} from the {kernel} kernel"
        run.require(actual.isfinite().all(), f"{what} holds NaN or infinity")
        run.within(answer.errors(actual).max(), tolerance, what)
