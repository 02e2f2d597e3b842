"""Breaks each package's answer. Run as a module, it tries the sabotages of the named packages on the CPU.

The packages in `STAND_INS` have kernels only for a GPU, so torch's own operators stand in for those. That tests the
references and the proofs, and not the packages. The others have to be installed.
"""

from __future__ import annotations

import functools
import importlib
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace as Space
from typing import Any, Callable

from probes.api import Probe, Run
from probes.families.packages import attention
from probes.families.packages.family import ANSWERS
from probes.lazy import torch
from probes.protocol.outcomes import Finding
from probes.supervisor import workspace
from probes.workers.execution import execute
from probes.workers.forkserver import fork_server
from tests.probes.harness import ROOT
from tests.probes.sabotages.tools import DAMAGE, Sabotage, together

TOO_LARGE = DAMAGE["1% too large"]


def replacing(module: str, path: str, make: Callable[[Any], Any]) -> Callable[[], None]:
    def apply() -> None:
        *owners, name = path.split(".")
        owner = functools.reduce(getattr, owners, importlib.import_module(module))
        setattr(owner, name, make(getattr(owner, name)))

    return apply


def changing(module: str, path: str, change: Callable[[Any], Any] = TOO_LARGE) -> Callable[[], None]:
    return replacing(module, path, lambda real: lambda *arguments, **options: change(real(*arguments, **options)))


def attend(query: Any, key: Any, value: Any) -> Any:
    weights = (torch.einsum("bqhd,bkhd->bhqk", query.float(), key.float()) / 8).softmax(-1)
    return torch.einsum("bhqk,bkhd->bqhd", weights, value.float()).half()


def convolve(signal: Any, weights: Any) -> Any:
    return torch.nn.functional.conv1d(signal, weights[:, None], padding=3, groups=len(weights))[..., :-3]


def scan(u: Any, step: Any, a: Any, b: Any, c: Any) -> Any:
    """In closed form: each input decays by the steps that have passed since."""
    passed = step.cumsum(-1)[..., :, None] - step.cumsum(-1)[..., None, :]
    decay = (passed.clamp(min=0)[:, :, None] * a[:, :, None, None]).exp().tril()
    return torch.einsum("bnt,bdnts,bns,bds->bdt", c, decay, b, step * u)


def rms_norm(rows: Any, weight: Any, _epsilon: float) -> Any:
    return (torch.nn.functional.normalize(rows.float()) * rows.shape[1] ** 0.5 * weight).half()


def rms_norm_into(output: Any, *arguments: Any) -> None:
    with torch.autograd.profiler.record_function("_C::rms_norm"):
        output.copy_(rms_norm(*arguments))


class Linear:
    def __init__(self, inputs: int, outputs: int, *, bias: bool, params_dtype: Any) -> None:
        self.weight = torch.randn(outputs, inputs).to(params_dtype)

    def __call__(self, rows: Any) -> Any:
        return (rows.float() @ self.weight.float().T).half()


def scatter_max(values: Any, groups: Any) -> Any:
    with torch.autograd.profiler.record_function("torch_scatter::scatter_max"):
        return plain_scatter_max(values, groups)


def plain_scatter_max(values: Any, groups: Any) -> Any:
    return torch.zeros(7).scatter_reduce(0, groups, values, "amax", include_self=False), None


def providing(module: str, **attributes: Any) -> Callable[[], None]:
    return lambda: sys.modules.update({module: Space(__spec__=None, **attributes)})


def through(native: str, entry: str, kernel: Any, module: str, function: str) -> Callable[[], None]:
    """A package's function that calls the kernel in a compiled module."""
    call = {function: lambda *arguments: getattr(sys.modules[native], entry)(*arguments)}
    return together(providing(native, **{entry: kernel}), providing(module, **call))


_SCANS = "mamba_ssm.ops.selective_scan_interface"
STAND_INS = {
    "flash-attn": together(
        through("flash_attn_2_cuda", "fwd", attend, "flash_attn", "flash_attn_func"),
        lambda: setattr(attention, "release_of", lambda _name: (2, 8)),
    ),
    "causal-conv1d": through("causal_conv1d_cuda", "causal_conv1d_fwd", convolve, "causal_conv1d", "causal_conv1d_fn"),
    "mamba-ssm": through("selective_scan_cuda", "fwd", scan, _SCANS, "selective_scan_fn"),
    "vllm": providing("vllm._custom_ops", rms_norm=rms_norm_into),
    "flashinfer-python": providing("flashinfer.norm", rmsnorm=rms_norm),
    "transformer-engine": providing("transformer_engine.pytorch", Linear=Linear),
    "torch-scatter": providing("torch_scatter", scatter_max=scatter_max),
    "cupy-cuda12x": providing(
        "cupy",
        array=lambda values, dtype: torch.tensor(values),
        ElementwiseKernel=lambda *_source: lambda x: 2 * x + torch.arange(len(x)),
    ),
}


def wrong(package: str, apply: Callable[[], None]) -> Sabotage:
    return Sabotage("a wrong answer", package, apply)


def fallback(package: str, apply: Callable[[], None], says: str = "fell back") -> Sabotage:
    return Sabotage("a fallback", package, apply, "error", says)


def only_cpu_provider(_real: Any) -> Any:
    return lambda _session: ["AzureExecutionProvider"]


def dequantize_in_python(_real: Any) -> Any:
    return lambda *_arguments, **_options: torch.zeros(8, 64)


SABOTAGES = [
    wrong("flash-attn", changing("flash_attn_2_cuda", "fwd")),
    fallback("flash-attn", providing("flash_attn", flash_attn_func=attend)),
    wrong("causal-conv1d", changing("causal_conv1d_cuda", "causal_conv1d_fwd")),
    fallback("causal-conv1d", providing("causal_conv1d", causal_conv1d_fn=convolve)),
    wrong("mamba-ssm", changing("selective_scan_cuda", "fwd")),
    fallback("mamba-ssm", providing(_SCANS, selective_scan_fn=scan)),
    wrong("vllm", changing(__name__, "rms_norm")),
    fallback("vllm", providing("vllm._custom_ops", rms_norm=lambda output, *rest: output.copy_(rms_norm(*rest)))),
    wrong("flashinfer-python", changing("flashinfer.norm", "rmsnorm")),
    wrong("transformer-engine", changing(__name__, "Linear.__call__")),
    wrong("torch-scatter", changing("torch_scatter", "scatter_max", lambda pair: (TOO_LARGE(pair[0]), None))),
    fallback("torch-scatter", providing("torch_scatter", scatter_max=plain_scatter_max)),
    wrong("cupy-cuda12x", changing("cupy", "array")),
    wrong("torchvision", changing("torchvision.ops", "nms", lambda kept: kept[:-1])),
    fallback("torchvision", replacing("torchvision.ops", "nms", lambda _real: lambda _, scores, __: scores.argsort())),
    wrong("torchaudio", changing("torchaudio.functional", "lfilter")),
    fallback("torchaudio", replacing("torchaudio.functional", "lfilter", lambda _real: lambda x, *_, **__: x)),
    wrong("transformers", changing("transformers.pytorch_utils", "Conv1D.forward")),
    wrong("bitsandbytes", changing("bitsandbytes.functional", "dequantize_4bit")),
    fallback("bitsandbytes", replacing("bitsandbytes.functional", "dequantize_4bit", dequantize_in_python)),
    wrong("torchao", changing("torch.nn", "Linear.forward")),
    fallback("torchao", replacing("torchao.quantization", "quantize_", lambda _real: lambda *_: None), "as they were"),
    wrong("onnxruntime", changing("onnxruntime", "InferenceSession.run", lambda outputs: [TOO_LARGE(outputs[0])])),
    fallback("onnxruntime", replacing("onnxruntime", "InferenceSession.get_providers", only_cpu_provider), "runs on"),
    wrong("jax", changing("jax.numpy", "correlate")),
    wrong("triton", changing("triton.runtime.interpreter", "_interpreter.load")),
    fallback("triton", changing("triton.compiler", "compile", lambda _: Space(asm={"cubin": b""})), "no machine code"),
]
SABOTAGES += [Sabotage("nothing", package, lambda: None, "pass") for package in STAND_INS]


def trial(index: int) -> Finding:
    sabotage = SABOTAGES[index]
    STAND_INS.get(sabotage.glob, lambda: None)()
    sabotage.apply()
    return execute(Probe(sabotage.glob, ANSWERS[sabotage.glob], {}, True, ("cpu",), 300, "warm"), Run("cpu"))


def unnoticed(packages: list[str], folder: Path, *overlays: Path) -> list[str]:
    """How each of these packages' sabotages ended, if not as it should have."""
    path = os.pathsep.join(map(str, (ROOT, *overlays)))
    env = {**os.environ, "PYTHONPATH": path, "TMPDIR": str(folder), "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-m", "tests.probes.sabotages.packages", *packages]
    return json.loads(subprocess.run(command, cwd=folder, env=env, check=True, stdout=subprocess.PIPE).stdout)


def main(*packages: str) -> None:
    assert set(packages) <= {sabotage.glob for sabotage in SABOTAGES}
    surprises = []
    workspace.share_the_processor()
    with workspace.scratch_folder(Path()), fork_server() as server:
        assert server.imported(300).status == "pass"
        for index, sabotage in enumerate(SABOTAGES):
            if sabotage.glob in packages:
                finding = server.isolated(functools.partial(trial, index), 300)
                if finding.status != sabotage.status or sabotage.says not in finding.message:
                    surprises.append(f"{sabotage.glob} with {sabotage.name}: {finding.status} {finding.message}")
    print(json.dumps(surprises))


if __name__ == "__main__":
    main(*sys.argv[1:])
