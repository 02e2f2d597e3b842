"""Packages of fused layers, each against its formula."""

from __future__ import annotations

from probes.api import Run
from probes.families._numerics import epsilon, exact
from probes.families.packages.proof import calling_into, load, running_operator
from probes.lazy import Tensor, torch

_EPSILON = 1e-6


def causal_conv1d(run: Run) -> None:
    signal, weights = torch.randn(2, 8, 32), torch.randn(8, 4)
    with calling_into(load("causal_conv1d_cuda"), "causal_conv1d_fwd"):
        output = load("causal_conv1d").causal_conv1d_fn(signal.to(run.device), weights.to(run.device))
    windows = torch.nn.functional.pad(exact(signal), (3, 0)).unfold(-1, 4, 1)
    run.close(output, (windows * exact(weights)[:, None]).sum(-1), 1e-5, "causal_conv1d_fn")


def mamba_ssm(run: Run) -> None:
    """h[t] = exp(step[t] a) h[t-1] + step[t] b[t] u[t], and y[t] = c[t] . h[t]."""
    width, states, length = 8, 16, 32
    u, step = torch.randn(2, width, length), torch.rand(2, width, length)
    a = -torch.rand(width, states)
    b, c = torch.randn(2, states, length), torch.randn(2, states, length)
    scan = load("mamba_ssm.ops.selective_scan_interface").selective_scan_fn
    with calling_into(load("selective_scan_cuda"), "fwd"):
        output = scan(*(tensor.to(run.device) for tensor in (u, step, a, b, c)))
    u, step, a, b, c = map(exact, (u, step, a, b, c))
    state = torch.zeros(2, width, states)
    expected = []
    for t in range(length):
        state = (step[..., t, None] * a).exp() * state + (step * u)[..., t, None] * b[:, None, :, t]
        expected.append((state * c[:, None, :, t]).sum(-1))
    run.close(output, torch.stack(expected, dim=-1), 1e-3, "selective_scan_fn")  # it is built with fast math


def vllm(run: Run) -> None:
    rows, weight = _rows_and_weight(run)
    output = torch.zeros_like(rows)
    operators = load("vllm._custom_ops")
    with running_operator("_C::rms_norm"):
        operators.rms_norm(output, rows, weight, _EPSILON)
    _check_rms_norm(run, output, rows, weight)


def flashinfer(run: Run) -> None:
    """The call has no fallback: it loads a kernel, or compiles one."""
    if run.device == "cuda" and torch.cuda.get_device_capability() < (7, 5):
        run.skip("FlashInfer needs a GPU of capability 7.5 or later")
    rows, weight = _rows_and_weight(run)
    _check_rms_norm(run, load("flashinfer.norm").rmsnorm(rows, weight, _EPSILON), rows, weight)


def _rows_and_weight(run: Run) -> tuple[Tensor, Tensor]:
    return torch.randn(4, 256).half().to(run.device), torch.randn(256).half().to(run.device)


def _check_rms_norm(run: Run, output: Tensor, rows: Tensor, weight: Tensor) -> None:
    expected = exact(rows) * (exact(rows).square().mean(-1, keepdim=True) + _EPSILON).rsqrt() * exact(weight)
    run.close(output, expected, 2 * epsilon(torch.float16), "the RMS norm")


def transformer_engine(run: Run) -> None:
    """Its linear layer has no fallback. In float32 it would use TF32."""
    layer = load("transformer_engine.pytorch").Linear(64, 32, bias=False, params_dtype=torch.float16)
    rows = torch.randn(16, 64).half()
    run.close(layer(rows.to(run.device)), exact(rows) @ exact(layer.weight).T, 2 * epsilon(torch.float16), "Linear")


def torch_scatter(run: Run) -> None:
    """The maximum of each group. Its sum would prove nothing, being plain torch."""
    values, groups = torch.randn(100), torch.randperm(100) % 7
    with running_operator("torch_scatter::scatter_max"):
        largest, _ = load("torch_scatter").scatter_max(values.to(run.device), groups.to(run.device))
    run.close(largest, torch.stack([values[groups == group].max() for group in range(7)]), 0, "scatter_max")
