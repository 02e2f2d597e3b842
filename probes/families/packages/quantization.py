"""bitsandbytes and torchao."""

from __future__ import annotations

import os
from pathlib import Path

from probes.api import Run
from probes.families._numerics import exact
from probes.families.packages.proof import calling_into, load, release_of, unusable
from probes.lazy import Tensor, torch

_NF4_KERNELS = {"cpu": "cdequantize_blockwise_cpu_nf4_fp32", "cuda": "cdequantize_blockwise_fp32_nf4"}
_NF4_LAST_QUANTILE = 0.9677083
_BLOCK = 64


def bitsandbytes(run: Run) -> None:
    """Values that lie near the levels of NF4 come back as those levels, each block with a scale of its own."""
    if run.device == "cpu" and release_of("bitsandbytes") < (0, 49):
        run.skip("bitsandbytes has 4-bit kernels for the CPU from 0.49 on")
    functional = load("bitsandbytes.functional")
    levels = _nf4_levels()[torch.rand(8, _BLOCK).argsort() % 16]
    noise = 0.02 * torch.rand(8, _BLOCK) * (levels.abs() < 1)  # the largest value of a block sets its scale
    scales = 1 + torch.rand(8, 1)
    given = ((levels + noise) * scales).float().to(run.device)
    packed, state = functional.quantize_4bit(given, blocksize=_BLOCK, quant_type="nf4")
    with calling_into(load("bitsandbytes.cextension").lib, _NF4_KERNELS[run.device]):
        restored = functional.dequantize_4bit(packed, state, blocksize=_BLOCK, quant_type="nf4")
    run.close(restored, levels * scales, 1e-5, "a round trip through NF4")


def _nf4_levels() -> Tensor:
    """Evenly spaced quantiles of the normal distribution: seven below zero, and eight above."""
    below, above = (torch.linspace(0.5, _NF4_LAST_QUANTILE, count, dtype=torch.float64) for count in (8, 9))
    quantiles = torch.special.ndtri(torch.cat([1 - below[1:], above]))
    return quantiles / quantiles.max()


def torchao(run: Run) -> None:
    """A layer with int8 weights is close to the float one. That needs none of its libraries, so they are looked for."""
    if release_of("torchao") < (0, 4):
        run.skip("the check is for torchao 0.4 and later")
    quantization = load("torchao.quantization")
    settings = getattr(quantization, "Int8WeightOnlyConfig", None) or quantization.int8_weight_only
    model = torch.nn.Sequential(torch.nn.Linear(64, 512, bias=False)).to(run.device)
    rows = torch.randn(4, 64)
    expected = exact(rows) @ exact(model[0].weight).T
    quantization.quantize_(model, settings())
    output = model(rows.to(run.device))
    run.close(output, expected, 2 / 255, "a layer with int8 weights")  # twice what the rounding gives
    if torch.allclose(exact(output), expected, atol=1e-5):
        unusable("quantize_ left the weights as they were")
    _need_torchaos_libraries()


def _need_torchaos_libraries() -> None:
    """One is enough, since a wheel also holds some for a single Python."""
    if not torch.version.cuda or os.environ.get("TORCHAO_FORCE_SKIP_LOADING_SO_FILES") == "1":
        return
    package = load("torchao")
    libraries = {str(path.resolve()) for path in Path(package.__file__).parent.glob("_C*.so")}
    if libraries and libraries.isdisjoint(map(os.path.realpath, torch.ops.loaded_libraries)):
        cure = (
            f"choose the torchao that was built for torch {torch.__version__}, "
            "or waive this probe if you use only what torchao writes in Python, such as int8 weights"
        )
        unusable("it has loaded none of its compiled kernels", cure)
