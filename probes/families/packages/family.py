"""The probes of each package that the user named, and of the known ones that are installed."""

from __future__ import annotations

import functools
import os
import sys
import tempfile
from dataclasses import replace
from typing import Callable, Iterable

from probes.api import Probe, Run
from probes.families.packages import attention, compilers, layers, media, models, quantization
from probes.families.packages.failures import cure, finding_of
from probes.families.packages.modules import installed_as, modules_of
from probes.families.packages.proof import load
from probes.lazy import torch
from probes.machine.environment import installed_packages
from probes.protocol import messages
from probes.protocol.outcomes import Ended, Finding
from probes.protocol.packages import CHECKS, UNNAMED_PROJECT, PackageProbe, package_probes
from probes.protocol.versions import normalised_name

SECONDS = 600  # some compile at their first call, and a large one can take minutes to import from a network's disk
# `answer` calls these on the CPU and `gpu` on the GPU. `CHECKS` says which package has which.
ANSWERS: dict[str, Callable[[Run], None]] = {
    "bitsandbytes": quantization.bitsandbytes,
    "causal-conv1d": layers.causal_conv1d,
    "cupy-cuda11x": compilers.cupy,
    "cupy-cuda12x": compilers.cupy,
    "cupy-cuda13x": compilers.cupy,
    "flash-attn": attention.flash_attn,
    "flashinfer-python": layers.flashinfer,
    "jax": compilers.jax,
    "mamba-ssm": layers.mamba_ssm,
    "onnxruntime": models.onnxruntime,
    "onnxruntime-gpu": models.onnxruntime_gpu,
    "torch-scatter": layers.torch_scatter,
    "torchao": quantization.torchao,
    "torchaudio": media.torchaudio,
    "torchcodec": media.torchcodec,
    "torchvision": media.torchvision,
    "transformer-engine": layers.transformer_engine,
    "transformers": models.transformers,
    "triton": compilers.triton,
    "vllm": layers.vllm,
    "xformers": attention.xformers,
}
FILES = {"torchaudio": media.torchaudio_files}
_UNATTENDED = {
    "HF_HUB_OFFLINE": "1",
    "MPLBACKEND": "Agg",
    "QT_QPA_PLATFORM": "offscreen",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # JAX would take three quarters of the GPU's memory
}


def requested(named: Iterable[str]) -> list[Probe]:
    names = {name if name == UNNAMED_PROJECT else normalised_name(name) for name in named}
    return list(map(_probe, package_probes(names, installed_packages())))


def of_known_packages() -> list[Probe]:
    """What `--only` may ask for even where the package is not installed."""
    return list(map(_probe, package_probes((), CHECKS)))


def _probe(declared: PackageProbe) -> Probe:
    arguments = {"check": declared.check, "name": declared.package}
    return Probe(
        declared.id, examine, arguments, declared.blocking, declared.devices, SECONDS, "warm", own_process=True
    )


def examine(run: Run, check: str, name: str) -> None:
    """Import the package, and then make the check. Every failure ends with what to do."""
    distribution = installed_as(name) or run.skip("the package is not installed")
    name = "the project" if name == UNNAMED_PROJECT else name
    if run.resumed:
        ending = run.resumed.ending
        raise Ended(_with_cure(replace(ending, message=f"{run.resumed.state}: {ending.message}"), name))
    modules = modules_of(distribution) or run.skip("the package has no module to import")
    _prepare_process(name)
    if check in ("answer", "files"):
        # Packages choose their libraries by the GPU that they see, and these checks are of the CPU's.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        run.gpu_count = 0
    for module in modules:
        _attempt(run, functools.partial(load, module), name, failed=f"`import {module}` fails")
    if check != "import":
        function = FILES[name] if check == "files" else ANSWERS[name]
        failed = f"{name} {distribution.version} does not work beside torch {torch.__version__}"
        _attempt(run, functools.partial(function, run), name, failed=failed)


def _prepare_process(name: str) -> None:
    """Modules read the command line, open windows and write files when they are imported."""
    sys.argv = [name]
    folder = tempfile.mkdtemp()
    os.chdir(folder)
    if not os.access(os.path.expanduser("~"), os.W_OK):
        os.environ["HOME"] = folder
    for variable, value in _UNATTENDED.items():
        os.environ.setdefault(variable, value)


def _attempt(run: Run, step: Callable[[], object], name: str, *, failed: str) -> None:
    run.checkpoint(failed, doing=name)  # a crash starts the probe again, only to say what crashed
    try:
        step()
    except Ended as ended:
        finding = ended.finding
        if not finding.failed:
            raise
        raise Ended(_with_cure(replace(finding, message=f"{failed}: {finding.message}"), name)) from None
    except (Exception, SystemExit) as error:
        raise Ended(finding_of(error, run, name, failed=failed)) from None


def _with_cure(finding: Finding, name: str) -> Finding:
    error, advice = messages.split(finding.message)
    if advice:
        return finding
    return replace(finding, message=messages.with_advice(error, cure(name, error), ""))
