"""Calls that make or take one huge run of numbers, and whose answers are known exactly. No tiling reaches these.

Each check gets a count, and works on that many elements and a window more.
"""

from __future__ import annotations

import math
from typing import Any, Iterator

from probes.api import Run
from probes.families.large.copies import PIECE, extremes
from probes.families.sweep.case import evaluate
from probes.families.sweep.comparison import fetched
from probes.lazy import Tensor, torch

WINDOW = 2**16 + 1

# With each call, the bytes that it needs for an element, and then its answer.
RANGES = {
    "torch.arange(n, device=device)": (8, "i"),
    "torch.arange(n, dtype=torch.float32, device=device)": (4, "i"),
    "torch.linspace(1, 2, n, device=device)": (4, "1 + i / (n - 1)"),
    "torch.logspace(0, 1, n, device=device)": (4, "10 ** (i / (n - 1))"),
}
# x is full of 7s.
FILLS = {
    "torch.full((n,), 3, dtype=torch.uint8, device=device)": (2, "3"),
    "torch.ones(n, dtype=torch.float16, device=device)": (3, "1"),
    "x.zero_()": (1, "0"),
    "x.fill_(5)": (1, "5"),
    "x.masked_fill_(x == 7, 2)": (2, "2"),
    "x.to(torch.float16)": (3, "7"),
    "torch.cat([x[: n // 2], x[n // 2 :]])": (2, "7"),
    "x[:1].repeat(n)": (2, "7"),
}
# x is float16, and full of 1s. The answer is the mean and the standard deviation.
RANDOM = {
    "x.uniform_()": (2, "0.5, 12**-0.5"),
    "x.normal_()": (2, "0, 1"),
    "x.random_(4)": (2, "1.5, 1.25**0.5"),
    "x.bernoulli_(0.25)": (2, "0.25, 0.1875**0.5"),
    "F.dropout(x, 0.5)": (5, "1, 1"),
}
# x is float16, and zero but for 1, 2, 3 and 4 at the `marks`.
TOTALS = {
    "torch.sum(x)": (2, "10"),
    "torch.mean(x, dtype=torch.float32)": (2, "10 / n"),
    "linalg.vector_norm(x, 1)": (2, "10"),
    "torch.max(x)": (2, "4"),
    "torch.argmax(x)": (2, "marks[3]"),
    "torch.min(-x, 0).indices": (4, "marks[3]"),
    "torch.any(x == 4)": (3, "1"),
    "torch.count_nonzero(x == 0)": (12, "n - 4"),
    "torch.nonzero(x).flatten()": (3, "marks"),
    "torch.masked_select(x, x > 0)": (4, "1, 2, 3, 4"),
}
_STEPS = "1.0 * (i >= marks[0]) + 2 * (i >= marks[1]) + 3 * (i >= marks[2]) + 4 * (i >= marks[3])"
SCANS = {"torch.cumsum(x, 0)": (4, _STEPS), "torch.cumsum(x, 0, dtype=torch.int32)": (10, _STEPS)}


def ranged(run: Run, call: str, answer: str, count: int) -> None:
    names = {"n": count + WINDOW, "device": run.device}
    _compare_windows(run, evaluate(call, names), answer, names, count)


def scanned(run: Run, call: str, answer: str, count: int) -> None:
    names = _marked(run, count)
    _compare_windows(run, evaluate(call, names), answer, names, count)


def filled(run: Run, call: str, answer: str, count: int) -> None:
    length = count + WINDOW
    result = evaluate(call, {"x": constant(7, length, torch.uint8, run.device), "n": length, "device": run.device})
    run.require(result.shape == (length,), f"the result has shape {list(result.shape)}, not [{length}]")
    lowest, highest = (float(bound) for bound in extremes(result, 0, 1))
    run.require(lowest == highest == float(answer), f"the values run from {lowest:g} to {highest:g}, not all {answer}")


def drawn(run: Run, call: str, answer: str, count: int) -> None:
    """Each window has the right moments, and none repeats the first. The tolerances are 6 standard errors."""
    mean, deviation = evaluate(answer, {})
    result = evaluate(call, {"x": constant(1, count + WINDOW, torch.float16, run.device)})
    tolerance = 6 / math.sqrt(WINDOW)
    first = (_window(result, 0) - mean) / deviation
    for start in _starts(count):
        standard = (_window(result, start) - mean) / deviation
        run.within(standard.mean().abs(), tolerance, f"the mean from element {start} on")
        # No distribution here has squares that vary more than the normal's, whose variance is 2.
        run.within((standard.square().mean() - 1).abs(), tolerance * 2**0.5, f"the variance from element {start} on")
        if start >= WINDOW:
            run.within((standard * first).mean().abs(), tolerance, f"the correlation of elements {start} on with 0 on")


def totalled(run: Run, call: str, answer: str, count: int) -> None:
    names = _marked(run, count)
    result = fetched(evaluate(call, names))
    expected = torch.tensor(evaluate(answer, names), dtype=torch.float64)
    run.require(
        result.shape == expected.shape, f"the result has shape {list(result.shape)}, not {list(expected.shape)}"
    )
    tolerance = 1e-6 if result.dtype == torch.float32 else 0  # only the mean is rounded, in one division
    is_right = ((result.double() - expected).abs() <= tolerance * expected).all()
    run.require(is_right, f"the result is {result.tolist()}, not {expected.tolist()}")


def constant(value: int, length: int, dtype: Any, device: str) -> Tensor:
    whole = torch.empty(length, dtype=dtype, device=device)
    for piece in whole.split(PIECE):
        piece.fill_(value)
    return whole


def _marked(run: Run, count: int) -> dict[str, Any]:
    length = count + WINDOW
    marks = [5, count // 2 + 3, count + 1, length - 2]
    x = constant(0, length, torch.float16, run.device)
    for value, mark in enumerate(marks, start=1):
        x[mark].fill_(value)
    return {"x": x, "n": length, "marks": marks}


def _starts(count: int) -> Iterator[int]:
    """Windows at the start, and up to and from the middle and the limit. The last one ends the tensor."""
    yield 0
    for edge in (count // 2, count):
        yield max(edge - WINDOW, 0)
        yield edge


def _window(whole: Tensor, start: int) -> Tensor:
    return fetched(whole[start : start + WINDOW]).double()


def _compare_windows(run: Run, result: Tensor, answer: str, names: dict[str, Any], count: int) -> None:
    run.require(result.shape == (names["n"],), f"the result has shape {list(result.shape)}, not [{names['n']}]")
    # A float32 index, its step and their product are each rounded, and a power magnifies that.
    tolerance = 16 * torch.finfo(torch.float32).eps if result.dtype == torch.float32 else 0
    for start in _starts(count):
        expected = evaluate(answer, {**names, "i": start + torch.arange(WINDOW, dtype=torch.float64)})
        actual = _window(result, start)
        wrong = (~((actual - expected).abs() <= tolerance * expected)).nonzero().flatten()
        for first in wrong[:1].tolist():
            run.require(False, f"element {start + first} is {actual[first]:.10g}, not {expected[first]:.10g}")
