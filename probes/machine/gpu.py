"""Whether there is a GPU, and whose fault it is when it cannot be used. Pure functions."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Sequence

from probes.machine.driver import Driver
from probes.protocol.outcomes import Finding, outage
from probes.protocol.request import Gpu, Request
from probes.protocol.versions import numbers

_STUB_LIBRARY, _NO_DEVICE, _NOT_READY, _DRIVER_MISMATCH, _NO_FORWARD_COMPATIBILITY = 34, 100, 802, 803, 804
_MISMATCH = "the NVIDIA kernel module and the driver's libraries differ in version; reboot, or reload the module"
_HOST_ERRORS = {
    2: "the GPU is out of memory; run again when other jobs have left it",
    46: "the GPU is busy or unavailable; run again when other jobs have left it",
    _NO_DEVICE: "CUDA sees no GPU; check CUDA_VISIBLE_DEVICES, and that the container is given the GPU",
    _NOT_READY: "the GPU system is not ready; start nvidia-fabricmanager",
    _DRIVER_MISMATCH: _MISMATCH,
}


def gpus_of(request: Request, driver: Driver) -> tuple[Gpu, ...]:
    """The GPUs to record: those that CUDA can use, else those that the host passed in, else those that NVML lists."""
    installed = () if driver.hidden else driver.installed
    return driver.usable or request.gpus or installed


def has_gpu(request: Request, driver: Driver) -> bool:
    """Whether there is a GPU to probe. A driver that is too broken to list its GPUs counts too."""
    if gpus_of(request, driver):
        return True
    if driver.hidden:
        return False
    broken = driver.error in (_NOT_READY, _DRIVER_MISMATCH, _NO_FORWARD_COMPATIBILITY)
    return broken or driver.mismatched or driver.unresponsive


def obstacle(driver: Driver, torch_cuda: str | None) -> Finding | None:
    """Why torch cannot use the GPU that is present, as far as that is known before it tries."""
    if torch_cuda is None:
        level = f" whose driver supports CUDA {driver.cuda}" if driver.cuda else ""
        return Finding("error", f"this machine has an NVIDIA GPU{level}, but torch was built without CUDA")
    if driver.unresponsive:
        return outage("the NVIDIA driver crashed or did not answer; check nvidia-smi and dmesg")
    if driver.library is None:
        return outage(
            "the GPU was not passed through: there is no libcuda.so.1 here; "
            "install the NVIDIA Container Toolkit and give the container the GPU"
        )
    if driver.usable and not driver.error:
        return None
    if driver.hidden:
        return outage("CUDA_VISIBLE_DEVICES hides the GPU that this run was given; unset it")
    if driver.mismatched:
        return outage(_MISMATCH)
    if driver.error == _STUB_LIBRARY:
        return Finding("error", f"the toolkit's stub {driver.library} shadows the driver; take it off the library path")
    if driver.error == _NO_FORWARD_COMPATIBILITY or (driver.error == _DRIVER_MISMATCH and "/compat/" in driver.library):
        return Finding(
            "error",
            f"the environment's own {driver.library} does not work with this GPU and driver; "
            "remove cuda-compat, as `cuda-compat: false` does in a matrix, or update the driver",
        )
    unknown = f"the NVIDIA driver fails without torch, with CUDA error {driver.error}; check nvidia-smi and dmesg"
    return outage(_HOST_ERRORS.get(driver.error or _NO_DEVICE, unknown))


def explained(failure: Finding, driver: Driver, torch_cuda: str, architectures: Sequence[str]) -> Finding:
    """Add the likely cause to torch's failure on a GPU that works without torch."""
    gpu = driver.usable[0]
    old_major = driver.cuda and numbers(driver.cuda)[0] < numbers(torch_cuda)[0]
    if old_major or re.search("driver.*(too old|insufficient)|unsupported toolchain", failure.message):
        cause = (
            f"torch was built for CUDA {torch_cuda}, but the driver supports {driver.cuda}; "
            "use a torch built for an older CUDA, or update the driver"
        )
    elif "no kernel image" in failure.message or not has_kernels(architectures, gpu.capability):
        cause = (
            f"torch has no kernels for the {gpu.name} (capability {gpu.capability}), "
            f"only {' '.join(architectures)}; use a build that has"
        )
    else:
        cause = f"the {gpu.name} works without torch, but torch cannot use it"
    return replace(failure, message=f"{cause}\n{failure.message}")


def has_kernels(architectures: Sequence[str], capability: str | None) -> bool:
    """False only if the list, such as `sm_80 sm_90a compute_90`, rules the GPU out."""
    built = re.findall(r"(sm|compute)_(\d+)(\d)([af]?)", " ".join(architectures))
    if not built or capability is None:
        return True
    gpu = numbers(capability)
    for kind, major, minor, suffix in built:
        target = (int(major), int(minor))
        if target == gpu:
            return True
        runs_on_later_gpus = suffix != "a"
        crosses_majors = kind == "compute" and not suffix
        if runs_on_later_gpus and target < gpu and (crosses_majors or target[0] == gpu[0]):
            return True
    return False
