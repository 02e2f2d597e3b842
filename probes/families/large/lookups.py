"""Reads and writes by index in a huge table. Tiling repeats small indices, so it never reaches the far rows."""

from __future__ import annotations

from probes.api import Run
from probes.families.large.copies import extremes
from probes.families.large.flat import constant
from probes.families.sweep.case import evaluate
from probes.families.sweep.comparison import fetched
from probes.lazy import Tensor, torch

WIDTH = 1031

# x is the table, i lists rows, I has each of them for every column, and `flat` counts their elements from x's start.
# With each call, the bytes that it needs for an element, and whether it `reads` those rows or `writes` y to them.
LOOKUPS = {
    "x[i]": (2, "reads"),
    "torch.index_select(x, 0, i)": (2, "reads"),
    "torch.gather(x, 0, I)": (2, "reads"),
    "torch.take(x, flat)": (2, "reads"),
    "F.embedding(i, x)": (2, "reads"),
    "F.embedding_bag(i[:, None], x, mode='sum')": (2, "reads"),
    "x.index_put_((i,), y)": (2, "writes"),
    "x.index_put_((i,), y, accumulate=True)": (2, "writes"),
    "x.index_copy_(0, i, y)": (2, "writes"),
    "x.index_add_(0, i, y)": (2, "writes"),
    "x.scatter_(0, I, y)": (2, "writes"),
    "x.scatter_add_(0, I, y)": (2, "writes"),
    "torch.autograd.grad((F.embedding(i, x.requires_grad_()) * y).sum(), x)[0]": (4, "writes"),
}


def looked_up(run: Run, call: str, action: str, count: int) -> None:
    """The rows are the second, those just past the middle and the limit, and the last."""
    height = count // WIDTH + 4
    rows = [1, count // 2 // WIDTH + 1, count // WIDTH + 1, height - 1]
    table = constant(0, height * WIDTH, torch.float16, run.device).view(height, WIDTH)
    values = torch.randint(1, 100, (len(rows), WIDTH)).half()
    index = torch.tensor(rows)
    small = {
        "y": values,
        "i": index,
        "I": index[:, None].repeat(1, WIDTH),
        "flat": index[:, None] * WIDTH + torch.arange(WIDTH),
    }
    names = {name: tensor.to(run.device) for name, tensor in small.items()}
    if action == "reads":
        for row, content in zip(rows, names["y"]):
            table[row].copy_(content)
    result = evaluate(call, {**names, "x": table})
    found = result if action == "reads" else _taken_out(result, rows)
    run.require(found.shape == values.shape, f"the result has shape {list(found.shape)}, not {list(values.shape)}")
    for row, actual, expected in zip(rows, fetched(found), values):
        run.require(torch.equal(actual, expected), f"row {row} of {height} is wrong, in rows of {WIDTH}")
    if action == "writes":
        run.require(not any(bound.any() for bound in extremes(result, 0, 1)), "it wrote to other rows too")


def _taken_out(table: Tensor, rows: list[int]) -> Tensor:
    """These rows, which are left as zeros."""
    found = torch.stack([table[row] for row in rows])
    for row in rows:
        table[row].zero_()
    return found
