"""Products that lose more than their format must, and stand-ins for the TF32 and FP8 that the CPU may lack."""

from __future__ import annotations

import os
from typing import Any, Callable

from probes.families.precision import tf32
from probes.lazy import torch
from tests.probes.sabotages.gpu import gpu
from tests.probes.sabotages.tools import USUAL, Sabotage, after, damaged, fail, patch, together, wrap

PRODUCTS = ("matmul", "nn.functional.linear", "nn.functional.conv2d")
MATMUL, LINEAR, CONV = PRODUCTS
TF32, HALF, FP8, RESULT_SCALE = (f"precision/{name}" for name in ("tf32", "half", "fp8", "fp8-result-scale"))


def cut(tensor: Any, bits: int) -> Any:
    """float32 with its fraction cut to so many bits. Gradients pass unchanged."""
    short = (tensor.detach().contiguous().view(torch.int32) & -(1 << 23 - bits)).view(torch.float32)
    return tensor + (short - tensor.detach())


def tensor_cores(*, bits: int = 10, used: Callable[[], bool] | None = None) -> Callable[[], None]:
    """A GPU with TF32, under the suite's ban. Its libraries obey the ban and torch's switch, unless `used` decides."""

    def as_told() -> bool:
        return os.environ.get(tf32.OVERRIDE) != "0" and torch.backends.cudnn.allow_tf32

    def make(real: Any) -> Any:
        def multiply(x: Any, weight: Any, *bias: Any, **options: Any) -> Any:
            if (used or as_told)():
                x, weight = cut(x, bits), cut(weight, bits)
            return real(x, weight, *bias, **options)

        return multiply

    def apply() -> None:
        os.environ[tf32.OVERRIDE] = "0"
        tf32.has_tf32 = lambda _run: True

    return together(apply, *(patch(path, make) for path in PRODUCTS))


def widened(change: Callable[[Any], Any] = lambda tensor: tensor) -> Callable[[], None]:
    """Half precision by way of float32, which every release has. The sums pass through `change`."""

    def make(real: Any) -> Any:
        def multiply(*tensors: Any, **options: Any) -> Any:
            return change(real(*(each.float() for each in tensors), **options)).to(tensors[0].dtype)

        return multiply

    return together(*(patch(path, make) for path in PRODUCTS))


def with_a_wrong_gradient(result: Any) -> Any:
    if result.requires_grad:
        result.register_hook(lambda gradient: gradient.flip(-1))
    return result


def scaled_mm(*, ignoring: str = "", as_a_pair: bool = False) -> Callable[[], None]:
    """`torch._scaled_mm` with the limits that it has on a GPU."""

    def multiply(left: Any, right: Any, *, out_dtype: Any, **options: Any) -> Any:
        assert left.is_contiguous()
        assert right.T.is_contiguous()
        assert all(size % 16 == 0 for size in (*left.shape, *right.shape))
        assert torch.float8_e4m3fn in (left.dtype, right.dtype)
        assert "bias" not in options or options["bias"].dtype == out_dtype != torch.float32
        options.pop(ignoring, None)
        product = left.float() @ right.float() * options.get("scale_a", 1) * options.get("scale_b", 1)
        result = ((product + options.get("bias", 0)) * options.get("scale_result", 1)).to(out_dtype)
        return (result, product.abs().max()) if as_a_pair else result

    return patch("_scaled_mm", lambda _: multiply)


def one_scale_for_all_rows(real: Any) -> Any:
    return lambda *matrices, scale_a, **options: real(*matrices, scale_a=scale_a.flatten()[0], **options)


def without_subnormals(real: Any) -> Any:
    def multiply(left: Any, right: Any, **options: Any) -> Any:
        flushed = left.float().masked_fill(left.float().abs() < 2**-14, 0)
        return real(flushed.to(left.dtype), right, **options)

    return multiply


def raising(message: str) -> Callable[[], None]:
    return together(scaled_mm(), wrap("_scaled_mm", fail(RuntimeError(message))))


NO_BACKWARD = RuntimeError("DNNL does not support bf16/f16 backward on the platform with avx2_vnni_2")

SABOTAGES = [
    Sabotage("a GPU with TF32", TF32, tensor_cores(), "pass"),
    Sabotage("TF32 that stays on", TF32, tensor_cores(used=lambda: True), says="TF32 off"),
    Sabotage("bfloat16 in its place", TF32, tensor_cores(bits=7), says="TF32 on"),
    Sabotage("TF32 out of reach", TF32, tensor_cores(used=lambda: False), "pass", "TF32 was not reached"),
    *[each for path in PRODUCTS for each in damaged(TF32, path, "1% too large")],
    *after(
        widened(),
        "a healthy device",
        [
            *damaged(HALF, LINEAR, *USUAL),
            *damaged(HALF, MATMUL, "1% too large"),
            *damaged(HALF, CONV, "1% too large"),
            Sabotage("a wrong gradient", HALF, wrap(CONV, with_a_wrong_gradient), says="the input's gradient"),
            Sabotage("a CPU without it", HALF, wrap(CONV, fail(NO_BACKWARD)), "pass", "DNNL does not support"),
        ],
    ),
    Sabotage("truncation", f"{HALF}[bfloat16]", widened(lambda sums: cut(sums, 7)), says="single terms"),
    Sabotage("truncation", f"{HALF}[float16]", widened(lambda sums: cut(sums, 10)), says="single terms"),
    Sabotage("float16's range", f"{HALF}[bfloat16]", widened(lambda sums: sums.half()), says="single terms"),
    *after(
        scaled_mm(),
        "a GPU with FP8",
        [
            *damaged(FP8, "_scaled_mm", *USUAL),
            Sabotage("one scale", FP8, patch("_scaled_mm", one_scale_for_all_rows), says="a scale for each row"),
            Sabotage("no subnormals", FP8, patch("_scaled_mm", without_subnormals), says="every finite float8_e5m2"),
        ],
    ),
    Sabotage("an old signature", "precision/fp8*", scaled_mm(as_a_pair=True), "pass"),
    *[Sabotage(f"{name} ignored", FP8, scaled_mm(ignoring=name)) for name in ("scale_a", "scale_b", "bias")],
    Sabotage("the scale ignored", RESULT_SCALE, scaled_mm(ignoring="scale_result"), says="scale_result is ignored"),
    Sabotage("a refusal", FP8, raising("_scaled_mm is only supported on sm90"), "skipped", "only supported on sm90"),
    Sabotage("a failure", FP8, raising("CUBLAS_STATUS_EXECUTION_FAILED"), "error", "EXECUTION_FAILED"),
    Sabotage("an old GPU", "precision/fp8*", gpu(8), "skipped", "capability 8.9", device="cuda"),
    Sabotage("an old GPU", f"{HALF}[bfloat16]", gpu(7), "skipped", "bfloat16 needs", device="cuda"),
]
