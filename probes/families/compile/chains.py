"""Short programs that are generated from kinds of step. A compiler fuses steps, so its faults need several."""

from __future__ import annotations

import itertools
from typing import Iterator, Sequence

from probes.families.compile.program import Program
from probes.families.sweep.arguments import index, mask, permutation
from probes.families.sweep.case import arguments_of
from probes.families.sweep.operation import HALF, Argument, Inputs
from probes.families.sweep.table import BY_NAME
from probes.lazy import torch


def _fine(dims: str) -> Argument:
    """Values with all of float32's digits. The sweep's have few, and a step could round one onto a later one's kink."""
    return Argument(dims, lambda shape, _: torch.randn(shape).double())


def _calls(*names: str) -> list[str]:
    """Those calls of the sweep's operations that take the one tensor `x`."""
    operations = [BY_NAME[name] for name in names]
    calls = [(operation, call) for operation in operations for call in operation.calls]
    return [call for operation, call in calls if list(arguments_of(operation, call)) == ["x"]]


USUAL = "b=3 m=6 n=37"
RESIZED = ("", "b=4 m=9 n=50")
FLOATS = Inputs({"x": _fine("bmn"), "scale": _fine("")}, USUAL)
HALVES = Inputs({"x": "bmn", "scale": ""}, USUAL)

# Each step takes a tensor `x` of three dimensions, and leaves one that is at least 2 x 2 x 2.
VIEWS = (
    "x = x.transpose(1, 2)",
    "x = x[:, 1:, ::2]",
    "x = x.permute(2, 0, 1).flip(0)",
    "x = x[:, :1].expand(-1, 4, -1) * x[:, :4]",
    "x = x.transpose(0, 1).reshape(2, x.shape[0], -1)",
    "x = torch.cat([x, x[:, :, 2:] * 2], -1)",
    "x = F.pad(x, (2, 1, 0, 3))",
    "x = torch.roll(x, 2, -2).triu(1)",
    "x = x.chunk(2, -1)[1].repeat(1, 2, 1)",
)
WRITES = (
    "x[:, :, 1::3] = 0.25",
    "x[1:, :, ::2] *= 3",
    "x.transpose(0, 1)[1].sub_(2)",
    "x[:, 0] = x[:, 1] + 1",
    "x.diagonal(0, 1, 2).neg_()",
    "x[:, :, :1].copy_(x[:, :, -1:] * 5)",
    "x.narrow(1, 1, 1).zero_()",
)
SCALARS = (
    "x = 1 - x / 3",
    "x = x * rate + n / 64",
    "x = 2 ** -x.abs()",
    "x = x * scale",
    "x = x + torch.arange(x.shape[-1], device=x.device) / x.shape[-1]",
    "x = x**3 / x.shape[1] ** 0.5",
    "x = torch.where(x > 0.1, x, 0.5)",
    "x = x * (x > 0.1).sum(1, keepdim=True)",
)
POINTWISE = _calls("clamp", "exp", "gelu", "activations")
SMOOTH = _calls("exp", "gelu")
REDUCTIONS = _calls("sum", "mean", "var", "norm", "logsumexp", "amax", "cumsum", "softmax", "log_softmax")
SUMS = _calls("sum", "mean", "softmax")


def _in_turn(count: int, *kinds: Sequence[str], first: int = 0) -> Iterator[list[str]]:
    """One step of each kind at a time. The kinds differ in length, so that a step keeps meeting new ones."""
    for number in range(first, first + count):
        yield [kind[number % len(kind)] for kind in kinds]


def _chains(count: int) -> Iterator[Program]:
    orders = itertools.cycle(itertools.permutations(range(3)))
    steps = _in_turn(count, VIEWS, WRITES, SCALARS, POINTWISE, REDUCTIONS[::-1])
    for (view, write, scalar, pointwise, reduction), order in zip(steps, orders):
        # Autograd forbids a write to a leaf, or to a result that it has saved.
        middle = (view, f"x = x.clone(); {write}", scalar)
        yield Program("; ".join([f"x = {pointwise}", *(middle[place] for place in order), reduction]), FLOATS)


def chains() -> list[Program]:
    """Chains with every view, write and scalar; writes to the caller's own tensor; and smooth chains in 16 bits."""
    programs = list(_chains(len(VIEWS)))
    for write, reduction in _in_turn(len(WRITES), WRITES, SUMS):
        programs.append(Program(f"view = x[1:]; {write}; view * 2, {reduction}", FLOATS, backward=False))
    for dtype, (view, smooth, reduction) in zip(HALF, _in_turn(len(HALF), VIEWS, SMOOTH, SUMS, first=1)):
        programs.append(Program(f"{view}; x = {smooth}; {reduction}", HALVES, dtype))
    return programs


def dynamic_chains() -> list[Program]:
    """Shorter chains, since symbolic sizes make compiling several times slower. Python's numbers become symbols too."""
    viewed = _in_turn(3, VIEWS[1::2], SCALARS[1::3], REDUCTIONS[1::4])
    written = _in_turn(2, WRITES[::2], REDUCTIONS[-3::2])
    sources = ["; ".join(steps) for steps in viewed]
    sources += ["; ".join(["x = x.clone()", *steps]) for steps in written]
    return [Program(source, FLOATS) for source in sources]


PATCHED = Inputs(
    {"x": "bmn", "y": "bmn", "order": permutation("m"), "rows": index("m", "m"), "chosen": mask("bmn")}, USUAL
)
# Each replaces a part of `x` along dimension 1.
SCATTERS = (
    "x.slice_scatter(y[:, 1:4], 1, 1, 4)",
    "x.slice_scatter(y[:, ::2], 1, step=2)",
    "x.select_scatter(y[:, 0], 1, 2)",
    "x.diagonal_scatter(y[:, :, 0], 0, 1, 2)",
    "x.index_copy(1, order[:3], y[:, :3])",
    "x.index_add(1, rows, y)",
    "x.masked_fill(chosen, 2)",
    "torch.cat([y[:, :2], x[:, 2:]], 1)",
)
# The gradient of a sum is a view with a stride of 0 along what was summed.
TOTALS = ("sum(1)", "mean((0, 2))")


def scatters() -> list[Program]:
    return [Program(f"{scatter}.{total}", PATCHED) for scatter, total in itertools.product(SCATTERS, TOTALS)]


COUNTED = Inputs({"x": "n", "whole": index("n", "n")}, "n=37")
# The compiler folds the first two into its own index arithmetic, and loads the third.
COUNTERS = (
    "torch.arange(n, device=x.device)",
    "torch.arange(n, -n, -3, device=x.device)",
    "whole",
)
# The constants fit 32 bits, or do not. No result passes 63.
ARITHMETIC = (
    "i * 2_000_003_000",
    "i * i * 40_000_003 + 1",
    "i + 2**31 - 5",
    "i * 2**40 - i",
    "i * 1_103_515_245 % 65_521",
    "i * 1_500_000_001 // 7",
    "(i << 33) >> 2",
    "(i * 900_000_011).sum()",
    "(i * 700_000_001).float()",
)


def integers() -> list[Program]:
    pairs = itertools.product(COUNTERS, ARITHMETIC)
    return [Program(f"i = {counter}; {arithmetic}", COUNTED, backward=False) for counter, arithmetic in pairs]


# Each of the first kind reduces rows, and the gradient of each of the second reduces columns.
NORMS = (
    "x = F.layer_norm(x, (n,))",
    "x = x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-5)",
)
MODULATIONS = (
    ("x = x * gains[0] + shifts[0]", "x = x * gains[1] + shifts[1]"),
    ("parts = table.split(1, 1); x = x * (parts[0] + 1) + parts[1]", "x = x * (parts[2] + 1) + parts[3]"),
)
LONG = (
    "x.sum((0, 1)), x.amax(-1), x.var()",
    "(x * gains[0]).logsumexp(1)",
    "(x - x.mean(1, keepdim=True)).square().mean((0, 1))",
)


def reductions(sizes: str) -> list[Program]:
    """Reductions over `m` rows of `n` columns, both ways at once."""
    inputs = Inputs({"x": _fine("1mn"), "gains": "2n", "shifts": "2n", "table": "14n"}, sizes)
    sources = [f"{norm}; {one}; {norm}; {two}; x" for norm, (one, two) in itertools.product(NORMS, MODULATIONS)]
    return [Program(source, inputs) for source in (*sources, *LONG)]
