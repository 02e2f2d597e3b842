"""xformers and flash-attn. Neither falls back to plain torch, and neither has a kernel for the CPU."""

from __future__ import annotations

from typing import Callable

from probes.api import Run
from probes.families._distributions import with_causes
from probes.families._numerics import epsilon, exact
from probes.families.packages.proof import calling_into, load, release_of, unusable
from probes.lazy import Tensor, torch


def xformers(run: Run) -> None:
    """On the CPU, only that its kernels have loaded. It drops them with a warning."""
    if not torch.version.cuda:
        run.skip("xformers has kernels only for a GPU, and this torch is for the CPU")
    operators = load("xformers.ops")
    error = getattr(load("xformers._cpp_lib"), "_cpp_library_load_exception", None)
    if error:
        unusable(with_causes("it has dropped its compiled kernels", error))
    if not hasattr(operators, "memory_efficient_attention"):
        cure = "take mslk from PyTorch's index, since PyPI's is empty, or an older xformers with its own torch"
        unusable("xformers.ops has no memory_efficient_attention, which it takes from mslk", cure)
    if run.device == "cuda":
        check_attention(run, operators.memory_efficient_attention)


def flash_attn(run: Run) -> None:
    if release_of("flash-attn") < (2,):
        run.skip("the check is for flash-attn 2")
    if run.device == "cuda" and torch.cuda.get_device_capability()[0] < 8:
        run.skip("flash-attn needs a GPU of capability 8.0 or later")
    with calling_into(load("flash_attn_2_cuda"), "fwd"):
        check_attention(run, load("flash_attn").flash_attn_func)


def check_attention(run: Run, attend: Callable[[Tensor, Tensor, Tensor], Tensor]) -> None:
    """Softmax attention in float16, on tensors of batch x token x head x feature."""
    features = 64
    given = [torch.randn(2, 100, 4, features).half() for _ in range(3)]
    output = attend(*(tensor.to(run.device) for tensor in given))
    query, key, value = (exact(tensor).transpose(1, 2) for tensor in given)
    expected = (query @ key.transpose(2, 3) / features**0.5).softmax(-1) @ value
    run.close(output, expected.transpose(1, 2), 4 * epsilon(torch.float16), "attention")
