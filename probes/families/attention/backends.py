"""Chooses the kernel behind `scaled_dot_product_attention`, and skips what a release or a kernel does not offer."""

from __future__ import annotations

import contextlib
import importlib.util
import re
import warnings
from typing import Any, Iterator

from probes.api import Run
from probes.families._capacity import need_dtype
from probes.families._half import skipping_what_the_cpu_lacks
from probes.families._numerics import epsilon
from probes.lazy import DType, Tensor, torch

# By their numbers in torch's SDPBackend.
KERNELS = {0: "math", 1: "flash", 2: "efficient", 3: "cudnn"}
_MEMBERS = {"math": "MATH", "flash": "FLASH_ATTENTION", "efficient": "EFFICIENT_ATTENTION", "cudnn": "CUDNN_ATTENTION"}

_REFUSAL = re.compile("No available kernel|No viable backend")
# torch also warns about each kernel that was switched off, under a heading for each.
_NO_REASON = re.compile("not used because|runtime disabled")


def need_attention(run: Run) -> None:
    if getattr(torch.nn.functional, "scaled_dot_product_attention", None) is None:
        run.skip("this torch has no scaled_dot_product_attention")


def need_arithmetic(run: Run, dtype: DType) -> None:
    """Skip a half precision that the device lacks, or in which it cannot add up."""
    need_dtype(run, dtype)
    if run.device != "cpu" or dtype == torch.float32:
        return
    with skipping_what_the_cpu_lacks(run):
        sums = torch.ones(1, 2, 4096, dtype=dtype) @ torch.ones(1, 4096, 2, dtype=dtype)
    if float(sums[0, 0, 0]) == 2 / epsilon(dtype):  # where a sum of ones stops growing
        run.skip(f"on this CPU, this torch keeps sums in {name_of(dtype)}; see matmul/bfloat16-accumulation")


def name_of(dtype: DType) -> str:
    return str(dtype).rpartition(".")[2]


def rounds_scores(kernel: str, dtype: DType) -> bool:
    """Before torch 2.5, which added this switch, the math back end kept its scores in half precision."""
    has_switch = hasattr(torch.backends.cuda, "allow_fp16_bf16_reduction_math_sdp")
    return kernel == "math" and dtype != torch.float32 and not has_switch


@contextlib.contextmanager
def using(run: Run, backend: str, *inputs: Tensor, **options: Any) -> Iterator[str]:
    """Allow only this back end, or all for `default`. Gives the name of the kernel that takes these arguments."""
    schema = torch.ops.aten.scaled_dot_product_attention.default._schema
    for option in options:
        if option not in [argument.name for argument in schema.arguments]:
            run.skip(f"this torch's attention has no {option}")
    if backend == "default":
        yield _chosen(inputs, options)
        return
    with _only(run, backend):
        _skip_if_refused(run, backend, inputs, options)
        yield backend


@contextlib.contextmanager
def skipping_a_late_refusal(run: Run) -> Iterator[None]:
    """Before 2.2, torch can pick a flash kernel whose backward pass then declines the GPU, as 2.1 does on a T4.

    https://github.com/pytorch/pytorch/issues/111210
    """
    try:
        yield
    except RuntimeError as error:
        if "Expected is_sm80" not in str(error):
            raise
        run.skip("on this GPU, this torch's flash kernel refuses to train heads larger than 64; see attention/shapes")


def _only(run: Run, backend: str) -> Any:
    """The context in which torch may use only this back end."""
    if importlib.util.find_spec("torch.nn.attention"):  # from torch 2.3
        selection = importlib.import_module("torch.nn.attention")
        if hasattr(selection, "sdpa_kernel"):
            return selection.sdpa_kernel(getattr(selection.SDPBackend, _MEMBERS[backend]))
    if backend == "cudnn":
        run.skip("this torch has no cuDNN back end")
    return torch.backends.cuda.sdp_kernel(  # it governs the CPU too
        enable_flash=backend == "flash",
        enable_mem_efficient=backend == "efficient",
        enable_math=backend == "math",
    )


def _chosen(inputs: tuple[Tensor, ...], options: dict[str, Any]) -> str:
    """Ask torch which kernel it would launch. The function is private, so a later release may not say."""
    choose = getattr(torch, "_fused_sdp_choice", None)
    number = choose(*inputs, **options) if choose else -1
    return KERNELS.get(number, "default")


def _skip_if_refused(run: Run, backend: str, inputs: tuple[Tensor, ...], options: dict[str, Any]) -> None:
    """Nothing is launched here, so an error from the call itself is never taken for a refusal."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            chosen = _chosen(inputs, options)
        except RuntimeError as error:
            if not _REFUSAL.search(str(error)):
                raise
            chosen = None
    if chosen is None:
        run.skip(f"the {backend} back end refuses it: {_reason(caught)}")
    if chosen != backend:
        run.skip(f"this torch does not select the {backend} back end on this device")


def _reason(caught: list[warnings.WarningMessage]) -> str:
    """The first sentence of torch's warning. The rest quotes the arguments, and would make each case's differ."""
    for warning in caught:
        text = str(warning.message)
        if not _NO_REASON.search(text):
            return re.split(r"\. |\s*\(Triggered|,? Got ", text)[0].strip(" .")
    return "torch gives no reason"
