"""Faults that show only at a size. The limits are made small, so that the code for a GPU runs on the CPU."""

from __future__ import annotations

from typing import Any, Callable

from probes.families.large import calls, copies, family, flat, limits, lookups, tiling
from probes.families.sweep.table import BY_NAME
from probes.lazy import torch
from tests.probes.sabotages.tools import Sabotage, after, fail, patch, segfault, together, wrap

LENGTH, COUNT = 256, 2**17


def shrunk() -> None:
    limits.LENGTHS = (LENGTH - 1, 2 * LENGTH)
    limits.COUNTS = (COUNT, 2 * COUNT)
    limits.CPU_BYTES = 2**30
    copies.PIECE = flat.PIECE = 2**15
    unhurried()


def unhurried() -> None:
    family.SECONDS.update(dict.fromkeys(family.SECONDS, 60))


def only(name: str) -> Callable[[], None]:
    return lambda: calls.GROUPS.update(dict.fromkeys(calls.GROUPS, (BY_NAME[name],)))


def one_of_each_group() -> None:
    for members in calls.GROUPS.values():
        del members[1:]
    limits.COUNTS = limits.COUNTS[:1]
    vars(torch.nn.functional).setdefault("scaled_dot_product_attention", attention)


def attention(query: Any, key: Any, value: Any) -> Any:
    """For torch 1.13, which has none."""
    return (query @ key.mT / query.shape[-1] ** 0.5).softmax(-1) @ value


def zero_tail(result: Any) -> Any:
    kept = torch.arange(result.numel()).view(result.shape) < result.numel() - 7
    return result * kept


def wrapped(size: int, dim: int = 0) -> Callable[[Any], Any]:
    return lambda result: result.index_select(dim, torch.arange(result.shape[dim]) % size)


def one_sample(place: float) -> Callable[[Any], Any]:
    def change(result: Any) -> Any:
        factors = torch.ones(len(result), 1, 1)
        factors[int((len(result) - 1) * place)] = 1.01
        return result * factors

    return change


def in_the_gradient(change: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def apply(result: Any) -> Any:
        result.register_hook(change)
        return result.view_as(result)

    return apply


def shared_gradient_stops_early(real: Any) -> Any:
    """The weight's gradient lacks the last samples, and all else is right."""

    def linear(x: Any, weight: Any, bias: Any) -> Any:
        if len(x) < LENGTH:
            return real(x, weight, bias)
        return torch.cat([real(x[:LENGTH], weight, bias), real(x[LENGTH:], weight.detach(), bias)])

    return linear


def tail_when_tiled() -> None:
    real = tiling.Tiling._compare_copies

    def compare(self: Any, name: str, whole: Any, count: int) -> Any:
        return real(self, name, zero_tail(whole) if count > tiling.FEW else whole, count)

    tiling.Tiling._compare_copies = compare


def wrapping_product(real: Any) -> Any:
    """Finds each window's start in 32 bits, as CUDA's kernel does."""

    def pool(x: Any, size: Any) -> Any:
        before, after = x.shape[-1], size[-1]
        starts = (torch.arange(after) * before).int().div(after, rounding_mode="trunc").long()
        return x.index_select(-1, starts % before)

    return pool


def in_halves(name: str) -> Callable[[], None]:
    """The generator starts again at the limit."""

    def make(real: Any) -> Any:
        def draw(x: Any, *arguments: Any) -> Any:
            for piece in x.split(COUNT):
                real(piece, *arguments, generator=torch.Generator().manual_seed(1))
            return x

        return draw

    return patch(f"Tensor.{name}", make)


def first_argument(change: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda real: lambda x, *arguments, **options: real(change(x), *arguments, **options)


def wrapped_rows(real: Any) -> Any:
    return lambda x, dim, index, *values: real(x, dim, index % (COUNT // lookups.WIDTH), *values)


def scan(name: str, change: Callable[[Any], Any], says: str, status: str = "wrong") -> Sabotage:
    broken = wrap("cumsum", lambda result: change(result) if len(result) > LENGTH else result)
    return Sabotage(name, "large/lengths[scans]", together(shrunk, only("cumsum"), broken), status, says)


def setting(**values: Any) -> Callable[[], None]:
    return lambda: vars(limits).update(values)


SCANS = "large/lengths[scans]"
CUMSUM = together(shrunk, only("cumsum"))
SABOTAGES = [
    *after(
        together(shrunk, one_of_each_group),
        "small limits",
        [Sabotage("a zero tail", "large/lengths[*]", tail_when_tiled, says="from about index")],
    ),
    *after(
        together(shrunk, one_of_each_group),
        "small limits",
        [Sabotage("a zero tail", "large/elements[*]", tail_when_tiled, says="from about index")],
    ),
    Sabotage(
        "an index of 16 bits",
        SCANS,
        together(unhurried, setting(LENGTHS=limits.LENGTHS[:1]), only("cumsum"), wrap("cumsum", wrapped(2**16))),
        says="from about index 65535 of dimension 0",
    ),
    Sabotage("rows that wrap", SCANS, together(CUMSUM, wrap("cumsum", wrapped(LENGTH, 1))), says="with m past 255"),
    scan("1% in the last sample", one_sample(1), "the result is off"),
    scan("1% in a sample between", one_sample(0.37), "the result is off"),
    scan("a wrong gradient", in_the_gradient(one_sample(1)), "the gradient of x is off"),
    scan("a wrong shape", lambda result: result[:LENGTH], "has shape"),
    scan("too many blocks", fail(RuntimeError("CUDA error: invalid configuration argument")), "x [276, 3, 3]", "error"),
    scan("a segfault", segfault, "with b past 255; ", "crash"),
    scan("no memory", fail(RuntimeError("CUDA out of memory")), "too little memory", "pass"),
    scan("a stated limit", fail(RuntimeError("input must fit into 32-bit index math")), "declines that size", "pass"),
    Sabotage(
        "a wrong gradient of the weights",
        SCANS,
        together(shrunk, only("linear"), patch("nn.functional.linear", shared_gradient_stops_early)),
        says="the gradient of W is off",
    ),
    Sabotage(
        "wrong at every size",
        SCANS,
        together(CUMSUM, wrap("cumsum", lambda result: result * (2 if result.dtype == torch.float32 else 1))),
        "skipped",
        "fails at small sizes too",
    ),
    Sabotage("little memory", SCANS, together(CUMSUM, setting(CPU_BYTES=1000)), "skipped", "too little memory"),
    Sabotage(
        "little time",
        SCANS,
        together(only("cumsum"), lambda: family.SECONDS.update(cpu=1e-6)),
        "skipped",
        "no time",
    ),
    Sabotage(
        "a product of 32 bits",
        "large/resampling[average]",
        patch("nn.functional.adaptive_avg_pool1d", wrapping_product),
        says="where it read",
    ),
    Sabotage(
        "a zero tail",
        "large/resampling[maximum]",
        together(shrunk, wrap("nn.functional.adaptive_max_pool2d", zero_tail)),
        says="where it read",
    ),
    Sabotage(
        "1% in the gradient",
        "large/resampling[interpolation]",
        together(setting(COUNTS=(2**24,)), wrap("nn.functional.interpolate", in_the_gradient(lambda g: g * 1.01))),
        says="where the gradient went",
    ),
]
for glob, name, breakage, says in (
    ("ranges", "a zero tail", wrap("linspace", zero_tail), "is 0, not"),
    ("fills", "a zero tail", wrap("full", zero_tail), "from 0 to 3"),
    ("random", "a generator that wraps", in_halves("normal_"), "the correlation"),
    ("totals", "a count that wraps", patch("argmax", first_argument(lambda x: x[:COUNT].float())), "the result is"),
    ("scans", "a carry that is lost", patch("cumsum", first_argument(zero_tail)), "is 6, not 10"),
    ("lookups", "an offset that wraps", patch("index_select", wrapped_rows), "is wrong"),
):
    SABOTAGES += after(shrunk, "small limits", [Sabotage(name, f"large/{glob}", breakage, says=says)])
