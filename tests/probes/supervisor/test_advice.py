"""A failure's advice fits its environment and its error, and ends its message however it fails."""

from __future__ import annotations

from typing import Any

import pytest

from probes.catalog import built_in
from probes.protocol import advice
from probes.protocol.faults.of_probes import FALLBACKS
from probes.protocol.selection import matches
from tests.probes.fake_clock import LIMIT
from tests.probes.harness import STUB_TORCH, Sandbox

SOLVE = "linalg/threaded-solve"
SYEVD = "_LinAlgError: cusolver error: CUSOLVER_STATUS_EXECUTION_FAILED, when calling `cusolverDnXsyevd("
NO_KERNEL = "RuntimeError: CUDA error: no kernel image is available for execution on the device"
NO_RESOURCES = "RuntimeError: CUDA error: too many resources requested for launch"
ZEROS = "project_rademacher_32 of 32 x 1031 to 512 returned all zeros, and no error"
ILLEGAL = "rank 0: RuntimeError: CUDA error: an illegal memory access was encountered"
WORKSPACE = "RuntimeError: linalg.eigh: Argument 8 has illegal value."
SIGFPE = "the process died of SIGFPE"
FRAME = "frame 3 of 124: error 0.7, tolerance 0.00781"


def environment(torch: str, cuda: str, capability: str = "8.0", python: str = "3.11.2", **libraries: str) -> Any:
    return {
        "torch": torch,
        "cuda": cuda,
        "python": python,
        "gpus": [{"name": "a GPU", "capability": capability}],
        "libraries": [{"name": name, "version": version} for name, version in libraries.items()],
    }


OLD = environment("2.1.0+cu118", "11.8")
V100 = environment("1.13.1+cu117", "11.7", "7.0")
ADA = environment("2.0.1+cu117", "11.7", "8.9")
H100 = environment("2.11.0+cu130", "13.0", "9.0", cudnn="9.19.0", cublas="13.1.0", nccl="2.28.9")
NEWEST = environment("2.16.0+cu132", "13.2", "12.0", "3.12.3", cudnn="9.28.1", cublas="13.4.3", nccl="2.32.3")

# The probe, its device, the environment and the error; then a part of the cure, and the end of the report's URL.
CASES = [
    ("eigh/rank-one", "cuda", OLD, SYEVD, "CUDA 12.1", "94772"),
    ("eigh/rank-one", "cuda", environment("2.1.0", "12.1", cusolver="11.4.4"), SYEVD, "update 1", "94772"),
    ("eigh/rank-one", "cuda", environment("2.1.0", "12.1", cusolver="11.4.5"), SYEVD, "on the CPU", None),
    ("eigh/rank-one", "cuda", H100, SYEVD, "on the CPU", None),
    ("eigh/rank-one", "cpu", OLD, "the eigenvalues hold NaN", "another torch release", None),
    ("eigh/null-space[rank-one]", "cuda", OLD, "V'V = I: error 4.66", "zero eigenvalues", None),
    ("eigh/large-diagonal", "cpu", environment("2.5.1", "12.4"), WORKSPACE, "torch 2.7", "145801"),
    ("fast_jl/values[normal-32]", "cuda", H100, NO_KERNEL, "Rebuild it for capability 9.0", "31285"),
    ("fast_jl/reported-shape", "cuda", H100, NO_KERNEL, "Rebuild it for capability 9.0", "31285"),
    ("fast_jl/launch[32]", "cuda", V100, NO_RESOURCES, "proj_max_batch_size", "24"),
    ("fast_jl/parity[32]", "cuda", V100, ZEROS, "proj_max_batch_size", "24"),
    ("fast_jl/parity[8]", "cuda", V100, ZEROS.replace("_32", "_8"), "rebuild fast_jl", None),
    ("fast_jl/parity[32]", "cuda", H100, ZEROS, "rebuild fast_jl", "81"),
    ("fast_jl/parity[32]", "cuda", OLD, "the provided PTX was compiled with an unsupported toolchain", "driver", "68"),
    ("fast_jl/import", "cpu", OLD, "ImportError: undefined symbol", "slow projector", None),
    ("inverse/read-back", "cuda", OLD, "CUDA error: invalid device function", "MAGMA", None),
    ("inverse/read-back", "cpu", OLD, "A times its inverse: error 1", "another torch release", None),
    ("fft/transforms[float32]", "cuda", ADA, "cuFFT error: CUFFT_INTERNAL_ERROR", "CUDA 11.8", "88038"),
    ("fft/transforms[float32]", "cuda", V100, "cuFFT error: CUFFT_INTERNAL_ERROR", "another torch release", None),
    ("matmul/half-shapes[float16]", "cuda", environment("2.4.1", "12.1", cublas="12.1.3"), SIGFPE, "12.4", "133548"),
    ("matmul/half-shapes[float16]", "cuda", environment("2.6.0", "12.4", cublas="12.1.3"), SIGFPE, "LD_LIB", "133548"),
    ("matmul/bfloat16-accumulation", "cpu", V100, "768 ones add up to 768: error 0.667", "torch 2.1", "95125"),
    ("matmul/bfloat16-accumulation", "cuda", V100, "768 ones add up to 768: error 0.667", "float32", None),
    ("convolution/large-3d", "cuda", environment("2.8.0", "12.8", cudnn="9.10.2"), FRAME, "cuDNN 9.15", "163539"),
    ("convolution/large-3d", "cuda", H100, FRAME, "in pieces", None),
    ("threads/first-linalg-call", "cuda", H100, "lazy wrapper should be called at most once", "DDP", "90613"),
    ("ddp/collectives", "cuda", environment("2.7.1", "12.8", "12.0", nccl="2.26.2"), ILLEGAL, "2.26.2", "2418"),
    ("ddp/collectives", "cuda", NEWEST, ILLEGAL, "NCCL_DEBUG", None),
    ("ddp/collectives", "cpu", OLD, "rank 1 died of SIGSEGV", "another torch release", None),
    ("ddp/store", "cpu", environment("2.3.1", "12.1", python="3.12.1"), "it died of SIGSEGV", "3.11", "125990"),
    ("sweep/sort-sign", "cuda", H100, "the result has NaN or infinity in the wrong places", "nan_to_num", "190781"),
    ("attention/extremes[cudnn]", "cuda", H100, "the query's gradient holds NaN", "enable_cudnn_sdp", "196678"),
    ("ddp/store", "cpu", OLD, "it died of SIGSEGV", "another torch release", None),
]


@pytest.mark.parametrize(("probe_id", "device", "installed", "error", "cure", "report"), CASES)
def test_advice_follows_the_environment_and_the_error(
    probe_id: str, device: str, installed: Any, error: str, cure: str, report: str | None
) -> None:
    lines = str(advice.advised(probe_id, device, error, installed)).splitlines()
    told = dict(line.split(": ", 1) for line in lines[1:])
    assert lines[0] == error
    assert cure in told["What to do"]
    assert told.get("Report", "").rpartition("/")[2] == (report or "")
    assert "Known fault" in told or not report


@pytest.mark.parametrize(("probe_id", "device", "error"), sorted({(case[0], case[1], case[3]) for case in CASES}))
def test_the_newest_environment_is_never_told_to_upgrade(probe_id: str, device: str, error: str) -> None:
    assert "or later" not in str(advice.advised(probe_id, device, error, NEWEST))


def test_fallbacks_name_real_probes_and_no_release() -> None:
    ids = [probe.id for probe in built_in()]
    for fallback in FALLBACKS:
        assert all(any(matches(glob, probe_id) for probe_id in ids) for glob in fallback.probes), fallback
        assert "or later" not in fallback.cure.text, fallback


@pytest.mark.parametrize("damaged", [{}, {"gpus": 3, "libraries": ["x"], "binaries": {"uses": {"cudnn": 1}}}])
def test_an_unknown_environment_gets_the_general_advice(damaged: Any) -> None:
    assert advice.advised("fast_jl/launch[8]", "cuda", NO_KERNEL, damaged)
    assert "Report" not in str(advice.advised("eigh/rank-one", "cuda", SYEVD, damaged))


def test_an_own_probe_gets_the_advice_for_a_known_error_after_its_own() -> None:
    message = str(advice.advised("user/eigh", "cuda", f"{SYEVD}\nWhat to do: ask Ops", OLD))
    assert message.splitlines()[1] == "What to do: ask Ops"
    assert "CUDA 12.1" in message
    assert advice.renewed("user/eigh", "cuda", message, OLD) == message
    assert advice.advised("user/eigh", "cuda", SYEVD, H100) is None
    assert advice.advised("user/eigh", "cuda", ILLEGAL, OLD) is None


@pytest.mark.parametrize(
    ("status", "action", "ending"),
    [
        ("wrong", "assert False", "What to do: solve the matrices one at a time"),
        ("error", "raise RuntimeError('long ' * 2000 + 'SLASWP' + 'long ' * 2000)", "issues/142815"),
        ("crash", "os.abort()", "What to do: solve the matrices one at a time"),
        ("timeout", "fake_clock.hang()", "issues/142815"),
    ],
)
def test_every_kind_of_failure_ends_with_it(sandbox: Sandbox, status: str, action: str, ending: str) -> None:
    sandbox.with_fake_clock()
    sandbox.module("torch", STUB_TORCH, f"import fake_clock, os\ndef set_num_threads(count): {action}")
    entry = sandbox.run("--only", SOLVE, "--timeout", str(LIMIT)).probe(SOLVE)
    assert entry["status"] == status
    assert entry["message"].endswith(ending)


def test_what_is_no_failure_gets_no_advice(sandbox: Sandbox) -> None:
    sandbox.module("torch", STUB_TORCH)
    entry = sandbox.run("--only", "fast_jl/import").probe("fast_jl/import")
    assert (entry["status"], "What to do" in entry["message"]) == ("skipped", False)
