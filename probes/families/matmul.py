"""Products in half precision, of whole numbers so small that the answer is exact."""

from __future__ import annotations

from probes.api import Run, probe
from probes.families._capacity import gpu_memory, need_dtype
from probes.lazy import DType, Tensor, torch

# Rows, inputs and outputs. The first two have killed the process on an H20; the third has raised on other GPUs.
REPORTED_SHAPES = ((2, 1024, 18432), (64, 14688, 1536), (14, 4096, 4096))
TERMS = 255  # with a bias, no partial sum passes 256, up to which bfloat16 holds every whole number


def signs(*shape: int) -> Tensor:
    return torch.empty(shape).random_(2).mul_(2).sub_(1)


@probe("matmul/bfloat16-accumulation", blocking=False)
def bfloat16_accumulation(run: Run) -> None:
    """A sum that is kept in bfloat16 stops growing at 256."""
    need_dtype(run, torch.bfloat16)
    torch.backends.mkldnn.enabled = False  # processors without bfloat16 instructions take this path anyway
    left, right = (torch.ones(shape, dtype=torch.bfloat16, device=run.device) for shape in ((48, 768), (768, 48)))
    run.close(left @ right, torch.full((48, 48), 768), 0, "768 ones add up to 768")


@probe("matmul/half-shapes", devices=("cuda",), dtype=("float16", "bfloat16"))
def half_shapes(run: Run, dtype: DType) -> None:
    """cuBLAS picks a kernel by shape and layout, and cuBLASLt takes over when there is a bias."""
    need_dtype(run, dtype)
    for count, inputs, outputs in REPORTED_SHAPES:
        rows = torch.zeros(count, inputs).scatter_(1, torch.randint(inputs, (count, TERMS)), signs(count, TERMS))
        weight, bias = signs(outputs, inputs), signs(outputs)
        product = rows @ weight.T
        shape = f"{count} x {inputs} by {inputs} x {outputs}"
        with gpu_memory(run, 0.25):
            x, w, b = (tensor.to(dtype).to(run.device) for tensor in (rows, weight, bias))
            run.close(torch.nn.functional.linear(x, w, b), product + bias, 0, f"linear with a bias, {shape}")
            run.close(torch.nn.functional.linear(x, w), product, 0, f"linear, {shape}")
            run.close(torch.matmul(x, w.T.contiguous()), product, 0, f"matmul, {shape}")
