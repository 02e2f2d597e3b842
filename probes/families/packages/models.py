"""Packages that run whole models: transformers and ONNX Runtime."""

from __future__ import annotations

import contextlib
import ctypes
import math
from pathlib import Path
from typing import Any

from probes.api import Run
from probes.families._numerics import exact
from probes.families.packages.proof import load, running_operator, unusable
from probes.lazy import Tensor, torch
from probes.machine.binaries import elf

_TOKENS, _WIDTH = 12, 32
_CUDA = "CUDAExecutionProvider"


def transformers(run: Run) -> None:
    """A GPT-2 of one layer and one head, with the attention that a user gets by default."""
    package = load("transformers")
    if not package.is_torch_available():
        cure = f"choose an older transformers, which still supports torch {torch.__version__}, or a newer torch"
        unusable("it imports, but has switched off its support for torch, so every model raises", cure)
    sizes = {"vocab_size": 50, "n_positions": _TOKENS, "n_embd": _WIDTH, "n_layer": 1, "n_head": 1}
    model = package.AutoModel.from_config(package.GPT2Config(**sizes)).eval()
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.3)  # its own are so small that attention would hardly count
    tokens = torch.randint(50, (_TOKENS,))
    expected = _gpt2({name: exact(weight) for name, weight in model.named_parameters()}, tokens)
    is_fused = getattr(model.config, "_attn_implementation", None) == "sdpa"
    with running_operator("aten::scaled_dot_product_attention") if is_fused else contextlib.nullcontext():
        output = model.to(run.device)(tokens[None].to(run.device)).last_hidden_state[0]
    run.close(output, expected, 1e-4, "a small GPT-2")


def _gpt2(weights: dict[str, Tensor], tokens: Tensor) -> Tensor:
    def linear(name: str, rows: Tensor) -> Tensor:
        return rows @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def norm(name: str, rows: Tensor) -> Tensor:
        centred = rows - rows.mean(-1, keepdim=True)
        scaled = centred / (centred.square().mean(-1, keepdim=True) + 1e-5).sqrt()
        return scaled * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    rows = weights["wte.weight"][tokens] + weights["wpe.weight"]
    query, key, value = linear("h.0.attn.c_attn", norm("h.0.ln_1", rows)).chunk(3, dim=-1)
    future = torch.ones(_TOKENS, _TOKENS).triu(1).bool()
    scores = (query @ key.T / math.sqrt(_WIDTH)).masked_fill(future, -math.inf)
    rows = rows + linear("h.0.attn.c_proj", scores.softmax(-1) @ value)
    hidden = linear("h.0.mlp.c_fc", norm("h.0.ln_2", rows))
    hidden = hidden / 2 * (1 + torch.tanh(math.sqrt(2 / math.pi) * (hidden + 0.044715 * hidden**3)))
    return norm("ln_f", rows + linear("h.0.mlp.c_proj", hidden))


def onnxruntime(run: Run) -> None:
    """The sigmoid that ships with it, on the provider that was asked for."""
    provider = _CUDA if run.device == "cuda" else "CPUExecutionProvider"
    model = load("onnxruntime.datasets").get_example("sigmoid.onnx")
    session = load("onnxruntime").InferenceSession(model, providers=[provider])
    session.disable_fallback()
    if session.get_providers()[0] != provider:
        cure = "choose an onnxruntime-gpu for torch's CUDA and cuDNN, and for this GPU"
        unusable(f"it was asked for {provider}, and runs on {session.get_providers()[0]}", cure)
    given = torch.randn(3, 4, 5)
    (output,) = session.run(None, {"x": load("numpy").array(given.tolist(), dtype="float32")})
    run.close(torch.tensor(output.tolist()), 1 / (1 + (-exact(given)).exp()), 1e-5, "a sigmoid")


def onnxruntime_gpu(run: Run) -> None:
    """Also without a GPU, it shows whether a session would fall back to the CPU."""
    package = load("onnxruntime")
    if _CUDA not in package.get_available_providers():
        cure = "remove onnxruntime, which has the same files, and keep onnxruntime-gpu"
        unusable("it has no CUDA provider, so another package has overwritten it", cure)
    missing = _missing_libraries(package) if torch.version.cuda else []
    if missing:
        cure = (
            f"choose an onnxruntime-gpu for torch's CUDA {torch.version.cuda}, and add the nvidia-* packages "
            "that it still lacks; its extras `cuda` and `cudnn` name them"
        )
        unusable(f"it would run on the CPU, since its CUDA provider cannot load {', '.join(missing)}", cure)
    onnxruntime(run)


def _missing_libraries(package: Any) -> list[str]:
    """The CUDA libraries that its provider links to and the loader cannot find, now that torch has loaded its own."""
    provider = Path(package.__file__).parent / "capi/libonnxruntime_providers_cuda.so"
    if not provider.exists():
        return []
    if hasattr(package, "preload_dlls"):
        package.preload_dlls()
    with elf.opened(str(provider)) as library:
        linking = library.linking()
    if linking.rpath or linking.runpath:
        return []  # it may find them there
    needed = [name for name in linking.needed if name.startswith(("libcu", "libnv")) and name != "libcuda.so.1"]
    return [name for name in needed if not _loads(name)]


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
