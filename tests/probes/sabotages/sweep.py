"""A fault for each kind of variation in the sweep, and for each way in which a trial can end."""

from __future__ import annotations

import collections
import ctypes
import functools
import itertools
import sys
from dataclasses import replace as changed
from pathlib import Path
from typing import Callable, NamedTuple

from probes.families.sweep import variations
from probes.families.sweep.case import evaluate
from probes.families.sweep.family import PARTS
from probes.families.sweep.table import BY_NAME
from probes.families.sweep.variations import KINDS
from probes.lazy import load_torch, torch
from tests.probes.fake_clock import LIMIT, hang


def replace(path, broken):
    """Calls of `path` go to `broken`, which gets the real function first."""
    module, name = path.split(".")
    owner = evaluate(module, {})
    if hasattr(owner, name):
        setattr(owner, name, functools.partial(broken, getattr(owner, name)))


def when(condition, change):
    def broken(real, x, *arguments, **options):
        return change(real, x, *arguments, **options) if condition(x) else real(x, *arguments, **options)

    return broken


def scaled(factor):
    return lambda real, x, *arguments, **options: real(x * factor, *arguments, **options)


def instead(action):
    return lambda *_, **__: action()


def refuse(message):
    raise RuntimeError(message)


def is_transposed(x):
    return x.dim() == 3 and min(x.shape) > 1 and x.stride(-2) == 1 and x.stride(-1) == x.shape[-2]


def on_gradient(change):
    def broken(real, x, dim, **options):
        result = real(x, dim, **options)
        if not result.requires_grad:
            return result
        result.register_hook(change)
        return result.view_as(result)

    return broken


def into_buffer(write):
    return lambda real, x, dim, out=None: real(x, dim) if out is None else write(out, real(x, dim))


def write_densely(out, result):
    return out.as_strided(result.shape, result.contiguous().stride()).copy_(result)


def write_before(out, result):
    if out.storage_offset():
        out.as_strided((1,), (1,), out.storage_offset() - 1).zero_()
    return out.copy_(result)


def leak_across_samples(real, x, dim, **options):
    return real(x + 0.01 * x[:1] * (torch.arange(len(x)) > 0).view(-1, 1, 1).to(x.dtype), dim, **options)


def round_every_step(_real, x, dim):
    return torch.stack(list(itertools.accumulate(x.unbind(dim))), dim)


def drop_nan(where):
    def broken(real, x, *arguments, **options):
        chosen = torch.zeros(x.numel(), dtype=torch.bool)
        chosen[where] = True
        return real(x.masked_fill(x.isnan() & chosen.view(x.shape), 0), *arguments, **options)

    return broken


def consume_input(real, x, dim, **options):
    result = real(x, dim, **options)
    if not x.requires_grad and x.storage_offset() and is_transposed(x):
        x.zero_()
    return result


def stale_memory(real, x, dim, **options):
    return real(x + 0 * torch.empty(x.shape, dtype=x.dtype), dim, **options)


def mean_of_squares(_real, x, dim, _unbiased):
    return (x * x).mean(dim) - x.mean(dim) ** 2


def from_call(number):
    """Wrong once the same tensors have come this often."""
    calls = collections.Counter()

    def broken(real, x, dim, **options):
        calls[x.data_ptr(), x.dtype] += bool(x.storage_offset())
        return real(x * (1.01 if calls[x.data_ptr(), x.dtype] >= number else 1), dim, **options)

    return broken


def by_bits(real, x, *arguments, **options):
    """Takes a NaN whose sign is set for the lowest value, as CUDA's radix sort does."""
    is_low = x.isnan() & x.signbit() & (x.dtype != torch.float64)
    _, order = real(x.masked_fill(is_low, -torch.inf), *arguments, **options)
    return x.gather(options["dim"], order), order


def lose_the_context(*_, **__):
    """As on a GPU, nothing works in this process any more."""
    replace("torch.ones", instead(lambda: refuse("CUDA error: misaligned address")))
    refuse("CUDA error: misaligned address")


def and_sliced_wrong(fatal):
    """The sliced layout comes after the transposed one, so it is reached only if the probe goes on."""
    sliced = when(lambda x: x.stride(-1) == 2, scaled(1.01))
    return lambda real, x, *arguments, **options: (fatal if is_transposed(x) else sliced)(
        real, x, *arguments, **options
    )


def crash_once(*_, **__):
    marker = Path("crashed")
    if not marker.exists():
        marker.touch()
        ctypes.string_at(0)


def bad_copies(is_bad):
    """`copy_` conjugates what it should not."""
    real = torch.Tensor.copy_

    def copy(target, source, **options):
        return real(target, source.conj() if is_bad(target, source) else source, **options)

    torch.Tensor.copy_ = copy


def casts_of_conjugates():
    """The fault of CUDA's `copy_`."""
    bad_copies(lambda target, source: source.is_conj() and source.dtype != target.dtype)


def transposed_copies():
    bad_copies(lambda target, _: target.is_complex() and target.dim() > 1 and target.stride(-2) == 1)


def within_the_limits_of_cuda():
    """`_int_mm` with the demands of CUDA's kernel, and the row of the table that a GPU gets."""

    def int_mm(first, second, out=None):
        if len(first) <= 16 or not first.shape[1] or first.shape[1] % 8 or second.shape[1] % 8:
            refuse("self.size(1) needs to be greater than 0 and a multiple of 8")
        if second.stride(0) != 1:
            refuse("CUDA error: CUBLAS_STATUS_NOT_SUPPORTED when calling cublasLtMatmul")
        product = (first.long() @ second.long()).int()
        return product if out is None else out.copy_(product)

    load_torch()._int_mm = int_mm
    PARTS["sweep/int_mm"] = (BY_NAME["int_mm"].on("cuda"), list(KINDS))


def least_squares_as_on_cuda():
    PARTS["sweep/lstsq_deficient"] = (BY_NAME["lstsq_deficient"].on("cuda"), list(KINDS))


def no_waiting():
    torch.cuda.synchronize = lambda: None


def only_many_matrices():
    operation = changed(BY_NAME["inv"], dtypes=["complex64"])
    PARTS["sweep/inv"] = (operation, ["repeat"])
    KINDS["repeat"] = variations.crowded


class Fault(NamedTuple):
    broken: Callable
    says: str
    status: str = "wrong"
    path: str = "torch.cumsum"
    probe: str = "sweep/cumsum"
    timeout: float = 120
    setup: Callable = lambda: None
    device: str = "cpu"
    """`cpu:0` is not the host to the sweep, which then takes the paths that it takes for a GPU."""


ONE_PERCENT = scaled(1.01)
FAULTS = {
    "from the third call": Fault(from_call(3), "[repeat: call 3]"),
    "in a crowd": Fault(
        when(lambda x: len(x) > 500 and x.dtype == torch.complex64, scaled(1.01)),
        "[repeat: many matrices, call 1]",
        path="linalg.inv",
        probe="sweep/inv",
        setup=only_many_matrices,
    ),
    "negative NaN": Fault(by_bits, "[sign: negative NaN in x", path="torch.sort", probe="sweep/sort-sign"),
    "negative NaN that nobody asked for": Fault(
        lambda real, x, *arguments, **options: (
            refuse("negative") if (x.isnan() & x.signbit()).any() else real(x, *arguments, **options)
        ),
        "",
        "pass",
        path="torch.topk",
        probe="sweep/topk",
    ),
    "1% in float32": Fault(when(lambda x: x.dtype == torch.float32, ONE_PERCENT), "[layout: contiguous]"),
    "transposed": Fault(when(is_transposed, ONE_PERCENT), "x [3, 5, 77] strides [385, 1, 5]"),
    "channels_last": Fault(
        when(lambda x: x.dim() == 4 and x.stride(1) == 1, ONE_PERCENT),
        "x and grad channels_last]",
        path="F.max_pool2d",
        probe="sweep/max_pool2d",
    ),
    "sliced": Fault(when(lambda x: x.stride(-1) == 2, ONE_PERCENT), "[layout: x and grad sliced]"),
    "padded": Fault(when(lambda x: x.stride(-2) == x.shape[-1] + 3, ONE_PERCENT), "with padded rows]"),
    "misaligned": Fault(when(lambda x: x.storage_offset() == 65, ONE_PERCENT), "at an offset]"),
    "second argument": Fault(
        lambda real, x, y, **options: real(x, y * (1.01 if y.stride(-1) == 2 else 1), **options),
        "y sliced",
        path="torch.maximum",
        probe="sweep/clamp",
    ),
    "conjugate": Fault(
        when(lambda x: x.is_conj(), lambda real, x: real(x.conj())), "conjugated", path="linalg.inv", probe="sweep/inv"
    ),
    "gradient": Fault(on_gradient(lambda g: g * 1.01 if is_transposed(g) else g), "the gradient of x is off"),
    "expanded gradient": Fault(on_gradient(lambda g: g if any(g.stride()) else -g), "grad expanded from one value]"),
    "expanded": Fault(when(lambda x: x.stride() == (5, 1, 0), ONE_PERCENT), "[expanded: x expanded along the last"),
    "overlapping": Fault(when(lambda x: x.stride() == (81, 1, 1), ONE_PERCENT), "[overlap: x with overlapping"),
    "size 1": Fault(when(lambda x: x.shape[-2] == 1 and x.dtype == torch.float32, ONE_PERCENT), "[small: contiguous]"),
    "stride at size 1": Fault(
        when(lambda x: x.stride(0) > 2 * x.numel(), ONE_PERCENT), "[unit: x and grad with an odd"
    ),
    "batch": Fault(when(lambda x: x.dim() == 3, leak_across_samples), "[batching: samples in pieces]"),
    "no batch dimension": Fault(when(lambda x: x.dim() == 2, ONE_PERCENT), "[batching: samples unbatched]"),
    "threads": Fault(
        when(lambda x: x.numel() > 32768 and torch.get_num_threads() > 1, ONE_PERCENT), "[threads: large, 3 threads]"
    ),
    "buffer read": Fault(into_buffer(lambda out, result: out.mul_(0).add_(result)), "[out: out= contiguous]"),
    "buffer's strides": Fault(into_buffer(write_densely), "[out: out= transposed]"),
    "buffer overrun": Fault(into_buffer(write_before), "wrote outside the buffer"),
    "beta=0": Fault(
        lambda real, c, a, b, beta, **options: real(c, a, b, beta=beta or 1e-30, **options),
        "[layout: contiguous]: the result has NaN",
        path="torch.addr",
        probe="sweep/addr",
    ),
    "input changed": Fault(consume_input, "it changed x"),
    **{
        f"{dtype} sums": Fault(
            when(lambda x, dtype=dtype: str(x.dtype) == f"torch.{dtype}" and x.shape[1] > 2000, round_every_step),
            f"(tolerance {tolerance})\n  with {dtype} x [1, 2053, 9]",
        )
        for dtype, tolerance in (("bfloat16", 0.062), ("float16", 0.0078))
    },
    "without oneDNN": Fault(
        when(lambda x: not torch.backends.mkldnn.enabled, scaled(2)),
        "[layout: oneDNN off]",
        path="torch.mm",
        probe="sweep/mm",
    ),
    "variance by squares": Fault(
        lambda real, x, *arguments, **options: (
            real(x, *arguments, **options) if options else mean_of_squares(real, x, *arguments)
        ),
        "x near 1024, x transposed",
        path="torch.var",
        probe="sweep/var",
    ),
    "NaN in the body": Fault(drop_nan(slice(16, -16)), "[nan: NaN in x at 494]"),
    "NaN in the tail": Fault(drop_nan(slice(-1, None)), "[nan: NaN in x at 1154]"),
    "NaN in the gradient": Fault(on_gradient(lambda g: g.nan_to_num()), "[nan: NaN in grad at 494]"),
    "gradient at NaN": Fault(
        when(lambda x: x.is_contiguous() and x.requires_grad, lambda real, x: real(x.nan_to_num()) + x.detach() * 0),
        "[tails: NaN in x",
        path="torch.tanh",
        probe="sweep/exp",
    ),
    "exception": Fault(
        when(is_transposed, instead(lambda: refuse("bad stride"))), "transposed]: RuntimeError", "error"
    ),
    "segfault": Fault(
        when(is_transposed, instead(lambda: ctypes.string_at(0))),
        "[layout: x and grad transposed]: the process died of SIGSEGV",
        "crash",
    ),
    "segfault, then more": Fault(and_sliced_wrong(instead(lambda: ctypes.string_at(0))), "[layout: x and grad sliced]"),
    "lost context, then more": Fault(
        and_sliced_wrong(lose_the_context),
        "[layout: x and grad transposed]: RuntimeError: CUDA error: misaligned address, which killed the context",
    ),
    "segfault that does not recur": Fault(
        lambda real, x, *arguments, **options: crash_once() or real(x, *arguments, **options),
        "did not happen again",
        "crash",
    ),
    "a library's error": Fault(
        and_sliced_wrong(instead(lambda: refuse("CUDA error: operation not supported"))),
        "transposed]: RuntimeError: CUDA error: operation not supported",
    ),
    "declined layout": Fault(
        when(is_transposed, instead(lambda: refuse("strides are not supported"))), "torch declines it", "pass"
    ),
    "bad casts of conjugates": Fault(
        None, "conjugated lazily into contiguous", probe="sweep/transfer-conjugate", setup=casts_of_conjugates
    ),
    "bad casts, in plain copies": Fault(None, "", "pass", probe="sweep/transfer", setup=casts_of_conjugates),
    "bad casts, in an operation": Fault(None, "", "pass", probe="sweep/inv", setup=casts_of_conjugates),
    "bad placing": Fault(None, "did not arrive", probe="sweep/transfer", setup=transposed_copies),
    "bad placing, in an operation": Fault(
        None, "see sweep/transfer", "pass", probe="sweep/inv", setup=transposed_copies
    ),
    "CUDA's sizes": Fault(None, "library declines it", "pass", probe="sweep/int_mm", setup=within_the_limits_of_cuda),
    "another device": Fault(None, "", "pass", probe="sweep/inv", device="cpu:0"),
    "transfers to another device": Fault(
        None, "", "pass", probe="sweep/transfer-conjugate", setup=no_waiting, device="cpu:0"
    ),
    "lost context on another device": Fault(and_sliced_wrong(lose_the_context), "killed the context", device="cpu:0"),
    "CUDA's driver": Fault(None, "full rank", "skipped", probe="sweep/lstsq_deficient", setup=least_squares_as_on_cuda),
    "no kernel": Fault(
        instead(lambda: refuse("Could not run 'aten::cumsum' with arguments from the 'CUDA' backend. This could")),
        "has no kernel for it on this device",
        "skipped",
    ),
    "hang": Fault(instead(hang), "in _attempt", "timeout", timeout=LIMIT),
    "no such dtype": Fault(
        when(lambda x: x.dtype == torch.bfloat16, instead(lambda: refuse("not implemented for 'BFloat16'"))),
        "left out bfloat16",
        "pass",
    ),
    "no such call": Fault(instead(lambda: torch.absent), "this torch lacks it", "skipped"),
    "no memory": Fault(when(is_transposed, instead(lambda: refuse("can't allocate memory"))), "ran out", "skipped"),
}
if sys.platform == "linux":
    FAULTS["stale memory"] = Fault(stale_memory, "the result has NaN even for contiguous float64")
