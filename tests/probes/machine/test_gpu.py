"""A GPU that is present is used or reported. The driver is a fake: none of this needs a GPU."""

from __future__ import annotations

from typing import Any

import pytest

from probes.machine.driver import Driver
from probes.machine.gpu import explained, has_kernels, obstacle
from probes.protocol.outcomes import Finding
from probes.protocol.request import Gpu
from tests.probes.fake_clock import LIMIT
from tests.probes.harness import STUB_TORCH, WORKING_GPU, Finished, Sandbox

V100 = {"name": "Tesla V100", "capability": "7.0"}
PASSED_IN = {"gpus": [V100], "driver": "535.216.01"}
CPU_BUILD = "version.cuda = None"


def raising(message: str) -> str:
    return f"def arange(*_, **__): raise RuntimeError({message!r})"


def run(
    sandbox: Sandbox, torch: str = WORKING_GPU, request: object = None, visible: str | None = None, **driver: Any
) -> Finished:
    sandbox.with_gpu(**driver)
    sandbox.module("torch", STUB_TORCH, torch)
    if visible is not None:
        sandbox.env["CUDA_VISIBLE_DEVICES"] = visible
    sandbox.with_fake_clock()
    return sandbox.run("--only", "ddp/gradients", "--timeout", str(LIMIT), request=request)


def test_a_working_gpu_is_found_and_probed(sandbox: Sandbox) -> None:
    finished = run(sandbox)
    assert finished.statuses("cuda") == {"identity/gpu": "pass", "ddp/gradients": "skipped"}
    assert "without torch.distributed" in finished.probe("ddp/gradients", "cuda")["message"]
    assert (finished.result["environment"]["gpus"], finished.result["environment"]["driver"]) == ([V100], "535.216.01")
    assert finished.code == 0


def test_only_visible_gpus_are_recorded(sandbox: Sandbox) -> None:
    finished = run(sandbox, visible="1", gpus=[["NVIDIA H100", 9, 0], ["Tesla V100", 7, 0]])
    assert finished.result["environment"]["gpus"] == [V100]


@pytest.mark.parametrize(
    "settings",
    [
        {"absent": True},
        {"gpus": []},
        {"visible": ""},
        {"visible": "-1"},
        {"torch": CPU_BUILD, "request": {"expect": {"cuda": "cpu"}, **PASSED_IN}},
        {"torch": CPU_BUILD, "request": {"expect": {"cuda": "cpu"}}, "errors": {"cuInit": 803}},
    ],
)
def test_a_cpu_run_by_design_has_no_cuda_probes(sandbox: Sandbox, settings: dict[str, Any]) -> None:
    finished = run(sandbox, **settings)
    assert (finished.code, finished.statuses("cuda")) == (0, {})


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"torch": raising("CUDA error: no kernel image is available")}, "no kernels for the Tesla V100"),
        ({"torch": raising("The NVIDIA driver is too old"), "cuda": 11040}, "CUDA 12.1, but the driver supports 11.4"),
        ({"torch": "def arange(*_, **__): import os; os.abort()"}, "torch cannot use it"),
        ({"torch": CPU_BUILD}, "built without CUDA"),
        ({"torch": CPU_BUILD, "request": {"expect": {"cuda": "12.1"}}}, "built without CUDA"),
        ({"errors": {"cuInit": 804}}, "cuda-compat"),
        ({"errors": {"cuInit": 34}}, "stub"),
    ],
)
def test_the_cells_fault_is_a_blocking_failure(sandbox: Sandbox, settings: dict[str, Any], says: str) -> None:
    finished = run(sandbox, **settings)
    gpu = finished.probe("identity/gpu", "cuda")
    assert gpu["status"] in ("error", "crash")
    assert gpu["blocking"]
    assert says in gpu["message"]
    assert "see identity/gpu" in finished.probe("ddp/gradients", "cuda")["message"]
    assert (finished.code, finished.result["outcome"]) == (1, "probed")
    assert (finished.result["environment"]["gpus"], finished.result["environment"]["driver"]) == ([V100], "535.216.01")


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"absent": True, "request": PASSED_IN}, "not passed through"),
        ({"gpus": [], "request": PASSED_IN}, "sees no GPU"),
        ({"visible": "", "request": PASSED_IN}, "CUDA_VISIBLE_DEVICES hides"),
        ({"errors": {"cuDevicePrimaryCtxRetain": 46}}, "busy"),
        ({"errors": {"cuDevicePrimaryCtxRetain": 2}}, "out of memory"),
        ({"errors": {"nvmlInit_v2": 18, "cuInit": 804}}, "differ in version"),
        ({"errors": {"cuInit": 999}}, "CUDA error 999"),
        ({"errors": {"cuInit": "hang"}}, "did not answer"),
        ({"torch": raising("CUDA error: CUDA-capable device(s) is/are busy or unavailable")}, "busy"),
        ({"torch": raising("CUDA error: out of memory")}, "out of memory"),
        ({"torch": raising("CUDA out of memory. Tried to allocate 20.00 MiB")}, "out of memory"),
    ],
)
def test_the_hosts_fault_is_an_outage(sandbox: Sandbox, settings: dict[str, Any], says: str) -> None:
    finished = run(sandbox, **settings)
    assert (finished.code, finished.result["outcome"]) == (3, "outage")
    assert says in finished.result["message"]
    assert set(finished.statuses("cuda").values()) == {"skipped"}


@pytest.mark.parametrize(
    ("library", "is_outage"), [("/usr/lib/libcuda.so.1", True), ("/cuda/compat/libcuda.so.1", False)]
)
def test_a_mismatch_is_the_fault_of_whoever_brought_libcuda(library: str, is_outage: bool) -> None:
    finding = obstacle(Driver(library=library, error=803), "12.1")
    assert finding is not None
    assert (finding.outage, finding.failed) == (is_outage, not is_outage)


def test_an_older_minor_driver_is_not_blamed() -> None:
    driver = Driver(cuda="12.0", usable=(Gpu("Tesla K80", "3.7"),))
    finding = explained(Finding("wrong", "the sum is 0"), driver, "12.1", ["sm_50"])
    assert finding.status == "wrong"
    assert finding.message.startswith("torch has no kernels for the Tesla K80")
    assert finding.message.endswith("the sum is 0")


@pytest.mark.parametrize(
    ("architectures", "capability", "runs"),
    [
        ("sm_80", "8.9", True),
        ("sm_86", "8.0", False),
        ("sm_80", "9.0", False),
        ("sm_80 compute_80", "12.0", True),
        ("compute_90", "8.9", False),
        ("sm_90a", "9.0", True),
        ("compute_90a", "10.0", False),
        ("sm_100a", "10.3", False),
        ("sm_120f", "12.1", True),
        ("compute_100f", "12.0", False),
        ("", "7.0", True),
    ],
)
def test_which_kernels_run_where(architectures: str, capability: str, runs: bool) -> None:
    assert has_kernels(architectures.split(), capability) is runs
