"""Masks and dropout with more entries than 32 bits count. The inputs are such that no large reference is needed."""

from __future__ import annotations

import functools
import math
from typing import Iterator

from probes.api import Run
from probes.families._capacity import gpu_memory
from probes.families._cases import Case
from probes.families._numerics import epsilon
from probes.families.attention import backends, dropout, reference
from probes.lazy import DType, Tensor, torch

HEAD_SIZE = 32
# The math back end would hold all the scores, several times over. The CPU runs the same code at small sizes.
BACKENDS = {"cuda": ("flash", "efficient", "cudnn"), "cpu": ("flash", "math")}
MASK_BITS = {"cuda": (31, 32), "cpu": (17,)}
DROPOUT_BITS = {"cuda": 32, "cpu": 17}
# With a power of two, an offset that wraps lands on the same place in another head. That shows a repeated dropout, but
# would hide a misread mask.
MASK_LENGTH = {"cuda": 33 * 128, "cpu": 3 * 32}
DROPOUT_LENGTH = {"cuda": 4096, "cpu": 128}
RATE = 0.5


def mask_cases(run: Run) -> Iterator[Case]:
    """Past each limit with one long head, and with many short ones."""
    short = MASK_LENGTH[run.device]
    for bits in MASK_BITS[run.device]:
        long = 128 * math.ceil(1.01 * math.sqrt(2**bits) / 128)
        for heads, length in ((1, long), (2**bits // short**2 + 2, short)):
            for backend in BACKENDS[run.device]:
                name = f"{backend}, a mask of {heads} x {length} x {length}"
                yield name, functools.partial(_check_mask, run, backend, heads, length)


def dropout_cases(run: Run) -> Iterator[Case]:
    length = DROPOUT_LENGTH[run.device]
    heads = 2 ** DROPOUT_BITS[run.device] // length**2 + 2
    for backend in BACKENDS[run.device]:
        name = f"{backend}, dropout over {heads} x {length} x {length}"
        yield name, functools.partial(_check_dropout, run, backend, heads, length)


def _check_mask(run: Run, backend: str, heads: int, length: int) -> None:
    """Each query sees only its own key, so the output is the value, and the value's gradient is the upstream one."""
    dtype = _dtype(run)
    _release_cached_memory(run)
    with gpu_memory(run, math.ceil(heads * length**2 * 2 / 2**30) + 2):
        shape = (1, heads, length, HEAD_SIZE)
        query, key, value, upstream = (torch.randn(shape, dtype=dtype, device=run.device) for _ in range(4))
        value.requires_grad_()
        mask = torch.full((1, heads, length, length), -1e4, dtype=dtype, device=run.device)
        mask.diagonal(dim1=2, dim2=3).zero_()
        arguments = (query.requires_grad_(), key.requires_grad_(), value)
        with backends.using(run, backend, *arguments, attn_mask=mask):
            output = torch.nn.functional.scaled_dot_product_attention(*arguments, attn_mask=mask)
        _check_rows(run, output, value, "the output")
        (gradient,) = torch.autograd.grad((output * upstream).sum(), value)
        _check_rows(run, gradient, upstream, "the value's gradient")


def _check_dropout(run: Run, backend: str, heads: int, length: int) -> None:
    """With equal scores and values whose mean is zero, all that comes out of a head is its dropout's noise."""
    dtype = _dtype(run)
    _release_cached_memory(run)
    with gpu_memory(run, 2):
        value = _orthogonal_signs(length).to(run.device, dtype).repeat(1, heads, 1, 1)
        arguments = [tensor.requires_grad_() for tensor in (torch.zeros_like(value), torch.zeros_like(value), value)]
        with backends.using(run, backend, *arguments, dropout_p=RATE):
            output = torch.nn.functional.scaled_dot_product_attention(*arguments, dropout_p=RATE)
        noise = _by_head(output)
        run.require(noise.isfinite().all(), "the output holds NaN or infinity")
        variance = noise.square().mean(1) / (RATE / (1 - RATE) / length)
        tolerance = dropout.DEVIATIONS * math.sqrt(2 / noise.shape[1])
        run.within((variance - 1).abs().max(), tolerance, "the variance of a head's noise")
        dropout.check_independent(run, noise, what="the noise of heads")

        # The output is linear in the value. So <upstream, output> = <gradient, value>, if backward has the same mask.
        upstream = output.detach() * length  # large enough for its gradient not to underflow
        (gradient,) = torch.autograd.grad((output * upstream).sum(), value)
        ratio = (_by_head(gradient) * _by_head(value)).sum(1) / (_by_head(upstream) * noise).sum(1)
        run.within((ratio - 1).abs().max(), _tolerance(dtype), "the agreement of backward's mask with forward's")


def _orthogonal_signs(length: int) -> Tensor:
    """Columns of a Hadamard matrix, without its column of ones. `length` is a power of two."""
    common_bits = torch.arange(length)[:, None] & torch.arange(1, HEAD_SIZE + 1)
    parity = sum(common_bits >> bit & 1 for bit in range(HEAD_SIZE.bit_length())) % 2
    return 1 - 2 * parity


def _check_rows(run: Run, actual: Tensor, expected: Tensor, what: str) -> None:
    """Compared on the device, since there may be a million rows."""
    actual, expected = (tensor.detach()[0].float() for tensor in (actual, expected))
    errors = (actual - expected).norm(dim=-1) / expected.norm(dim=-1)
    tolerance = _tolerance(_dtype(run))
    wrong = (~(errors <= tolerance)).nonzero()
    if len(wrong):
        head, row = wrong[0].tolist()
        what = f"{what}, in {len(wrong)} rows from row {row} of head {head}"
    run.within(errors.max(), tolerance, what)


def _by_head(tensor: Tensor) -> Tensor:
    return tensor.detach()[0].flatten(1).float()


def _dtype(run: Run) -> DType:
    """Every GPU with a fused kernel has float16, and older releases lack it on the CPU."""
    return torch.float16 if run.device == "cuda" else torch.float32


def _tolerance(dtype: DType) -> float:
    """The roundings to `dtype`, and those of a score that backward works out again in float32."""
    return reference.ROUNDINGS * epsilon(dtype) / 2 + 3 * HEAD_SIZE * epsilon(torch.float32)


def _release_cached_memory(run: Run) -> None:
    """What the last case left in torch's cache would not count as free."""
    if run.device == "cuda":
        torch.cuda.empty_cache()
