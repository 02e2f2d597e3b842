"""Which `packages` probes an environment has. The host asks too, to know what `good` waits for."""

from __future__ import annotations

from typing import Collection, Iterable, NamedTuple

FAMILY = "packages"
UNNAMED_PROJECT = "."
"""Stands for a project whose name only its build tells."""

# The checks of each package beside `import`. Their functions are in `probes.families.packages.family`.
CHECKS: dict[str, tuple[str, ...]] = {
    "bitsandbytes": ("answer", "gpu"),
    "causal-conv1d": ("gpu",),
    "cupy-cuda11x": ("gpu",),
    "cupy-cuda12x": ("gpu",),
    "cupy-cuda13x": ("gpu",),
    "deepspeed": (),
    "flash-attn": ("gpu",),
    "flashinfer-python": ("gpu",),
    "jax": ("answer", "gpu"),
    "mamba-ssm": ("gpu",),
    "onnxruntime": ("answer",),
    "onnxruntime-gpu": ("answer", "gpu"),
    "pyg-lib": (),
    "torch-scatter": ("gpu",),
    "torchao": ("answer", "gpu"),
    "torchaudio": ("answer", "files", "gpu"),
    "torchcodec": ("answer",),
    "torchvision": ("answer", "gpu"),
    "transformer-engine": ("gpu",),
    "transformers": ("answer", "gpu"),
    "triton": ("answer", "gpu"),
    "vllm": ("gpu",),
    "xformers": ("answer", "gpu"),
}
_BLOCK_IF_NAMED = ("import", "answer")


class PackageProbe(NamedTuple):
    check: str
    package: str
    is_named: bool

    @property
    def id(self) -> str:
        return f"{FAMILY}/{self.check}[{self.package}]"

    @property
    def devices(self) -> tuple[str, ...]:
        return ("cuda",) if self.check == "gpu" else ("cpu",)

    @property
    def blocking(self) -> bool:
        return self.is_named and self.check in _BLOCK_IF_NAMED


def package_probes(named: Collection[str], installed: Iterable[str]) -> list[PackageProbe]:
    """The probes of the packages that the user named, and of the installed ones that have a place in `CHECKS`."""
    probes = []
    for package in sorted({*named, *CHECKS.keys() & installed}):
        checks = ("import", *CHECKS.get(package, ()))
        probes += [PackageProbe(check, package, package in named) for check in checks]
    return probes
