"""One error is told once, however many probes, devices and cells meet it."""

from builder.pipeline.installation_evidence import _probes_failed
from builder.report.text import for_terminal
from builder.results.models import Probe
from probes.protocol import advice
from probes.protocol.summary import summary
from tests.builder.report.lab import H100, healthy
from tests.support.evidence import probe

ENVIRONMENT = {"torch": "2.11.0+cu130", "cuda": "13.0", "gpus": [{"name": H100[0], "capability": H100[1]}]}
NO_KERNEL = (
    "RuntimeError: CUDA error: no kernel image is available for execution on the device\n"
    "CUDA kernel errors might be asynchronously reported at some other API call, so the stacktrace below might be "
    "incorrect.\nFor debugging consider passing CUDA_LAUNCH_BLOCKING=1\n (at fast_jl.py:{})"
)


def fast_jl_without_kernels():
    failures = []
    for line, name in enumerate(("launch[8]", "values[normal-8]", "parity[32]", "reported-shape")):
        message = advice.advised(f"fast_jl/{name}", "cuda", NO_KERNEL.format(line), ENVIRONMENT)
        failures.append(probe("error", "cuda", f"fast_jl/{name}", blocking=line > 0, message=message))
    return failures


def assert_told_once(text):
    words = " ".join(text.split())
    assert (words.count("no kernel image"), words.count("Rebuild it for capability 9.0")) == (1, 1), text
    assert "fast_jl/reported-shape" in words
    assert "proj_max_batch_size" not in words
    assert "CUDA_LAUNCH_BLOCKING" not in words


def test_in_doctors_summary():
    result = {"outcome": "probed", "selection": None, "environment": ENVIRONMENT, "probes": fast_jl_without_kernels()}
    assert_told_once(summary(result))
    assert "fast_jl/launch[8] (cuda)\n      The same error as fast_jl/values[normal-8], above." in summary(result)


def test_after_a_run():
    assert_told_once(str(_probes_failed("cell", [Probe(**each) for each in fast_jl_without_kernels()], [])))


def test_under_the_verdicts(lab):
    cells = ("cu128-torch2.10", "cu130-torch2.14")
    for cell in cells:
        lab.run(cell, *healthy("cuda"), *fast_jl_without_kernels(), gpu=H100, driver="580.65.06")
    assert_told_once(for_terminal(lab.table(*cells)))


def test_the_users_errors_from_different_lines_stay_apart():
    failures = [Probe(id=f"user/{n}", status="wrong", message=f"AssertionError (at own.py:{n})") for n in (3, 9)]
    text = str(_probes_failed("cell", failures, []))
    assert "own.py:3" in text
    assert "own.py:9" in text
