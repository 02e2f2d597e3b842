"""Which faults explain finds, what it advises, and the matrix that it writes."""

import random
from pathlib import Path

import pytest

from builder.diagnose.explain.explanation import explain
from builder.diagnose.explain.text import for_terminal
from builder.errors import BadInput
from builder.matrix.load import load_matrix
from builder.verdicts import software
from builder.verdicts.suggestions import verdict_by_facts

REPORTS = {path.name: path.read_text() for path in (Path(__file__).parents[2] / "data" / "reports").iterdir()}


def findings(text, key="findings"):
    return {one["id"]: one for one in explain(text).data()[key]}


def advice(text):
    return {name: step for step in reversed(explain(text).change) for name in step.avoids}


def cell(explanation, folder):
    (folder / "matrix.yaml").write_text(explanation.reproduction.matrix)
    (only,) = load_matrix(folder / "matrix.yaml").cells
    return only


@pytest.mark.parametrize(
    ("name", "url"),
    [
        ("zeros-v100.md", "MadryLab/trak/issues/24"),
        ("zeros-h100.md", "MadryLab/trak/issues/81"),
        ("eigh.txt", "pytorch/issues/94772"),
        ("magma-k80.txt", "pytorch/issues/29096"),
        ("lazy-wrapper.md", "pytorch/issues/90613"),
    ],
)
def test_the_fault_behind_the_symptom_comes_first(name, url):
    first = explain(REPORTS[name]).data()["findings"][0]
    assert first["url"].endswith(url)
    assert first["kind"] == "symptom"


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("RuntimeError: CUDA error: no kernel image is available for execution", "no-kernels"),
        ("ImportError: /x/ext.so: undefined symbol: _ZN2at4_ops5zeros4callE", "extension-other-torch"),
        ("cpp_extension.py\nImportError: cannot import name 'packaging' from 'pkg_resources'", "setuptools-70"),
        (
            "detected CUDA version (11.8) mismatches the version that was used to compile\nPyTorch (12.4)",
            "nvcc-mismatch",
        ),
        ("requirement error: unsatisfied condition: cuda>=12.6, please update your driver", "base-requirement"),
        ("Nvidia H20\u673a\u5668: Floating point exception", "cublas-h20"),
        ("AssertionError: Torch not compiled with CUDA enabled", "cpu-build"),
        ("libcusparse.so.12: undefined symbol: __nvJitLinkComplete_12_4", "nvjitlink-shadowed"),
        ("cuFFT error: CUFFT_INTERNAL_ERROR on a 4090, with CUDA 12.1 on the host", "cufft-ada"),
    ],
)
def test_an_error_alone_is_recognised(text, fault):
    assert {name: one["kind"] for name, one in findings(text).items()} == {fault: "symptom"}


@pytest.mark.parametrize(
    "text",
    [
        "torch 2.6.0+cu124 on an A100 with driver 550.54.15",
        "torch 2.5.1+cu124 on a V100",
        "torch 2.4.1+cu121, fast_jl 0.1.3, A100",
        "torch 2.6.0+cu124\nRuntimeError: inverse_cuda: U(4,4) is zero, singular U.",
        "torch 2.1.0+rocm5.6",
    ],
)
def test_a_healthy_environment_gets_no_finding_and_no_change(text):
    data = explain(text).data()
    assert (data["findings"], data["possible"], data["change"]) == ([], [], [])


def test_corner_cases_stand_apart_until_the_report_speaks_of_them():
    assert "lstsq-rank" in findings("torch 2.3.1+cu121", "advisories")
    assert "lstsq-rank" not in findings("torch 2.3.1+cu121")
    assert list(findings("lstsq is off in torch 2.3.1+cu121")) == ["lstsq-rank"]


def test_what_only_follows_from_the_facts_is_conditional():
    def hint(text):
        return findings(text, "advisories")["cusolver-syevd"]["text"]

    assert hint("torch==2.0.1").startswith("If torch is PyPI's wheel, built for CUDA 11.7")
    assert not hint("torch==2.0.1+cu117").startswith("If")
    ngc = "FROM nvcr.io/nvidia/pytorch:22.11-py3"
    assert hint(ngc).startswith("If torch is the 1.13.0a0 that")
    assert explain(ngc).data()["environment"]["torch"] is None


def test_each_gpu_of_a_machine_is_judged():
    found = findings("torch 2.6.0+cu124\nGPU 0: Tesla V100-SXM2\nGPU 1: NVIDIA B200")
    assert found["no-kernels"]["text"].startswith("If the program uses the B200: ")


def test_a_fault_is_left_open_only_when_the_report_is_about_it():
    assert "cusolver-syevd" in findings("eigh dies with torch 2.1.0", "possible")
    assert findings("My GPU is an H20", "possible") == {}


def test_an_error_outside_the_known_versions_is_only_a_resemblance():
    text = REPORTS["eigh.txt"].replace("2.1.0+cu118", "2.6.0+cu124").replace("PyTorch: 11.8", "PyTorch: 12.4")
    assert findings(text) == {}
    assert findings(text, "possible")["cusolver-syevd"]["kind"] == "resembles"


def test_trak_in_prose_puts_fast_jl_in_play():
    assert "fast-jl-launch-v100" in findings("TRAK crashes on my V100, torch 2.1.0+cu121")
    assert "fast-jl-launch-v100" not in findings("tracking crashes on my V100, torch 2.1.0+cu121")


@pytest.mark.parametrize(
    ("text", "problem", "wheel"),
    [
        (REPORTS["eigh.txt"], "cusolver-syevd", "2.1.0+cu121"),
        # torch 2.1 is nearer, but would bring attention-backward-heap.
        (REPORTS["eigh.txt"].replace("2.1.0+cu118", "2.0.1+cu118"), "cusolver-syevd", "2.2.2+cu121"),
        (REPORTS["padded.txt"], "no-kernels", "2.11.0+cu126"),
        (REPORTS["padded.txt"], "driver-too-old", "2.11.0+cu126"),
        ("torch 2.16.0+cu132 on my V100, driver 535.216.01", "no-kernels", "2.14.1+cu126"),
        ("torch 2.6.0+cu124 on my RTX 5090, driver 570.124.06", "no-kernels", "2.7.1+cu128"),
        ("torch 2.4.1+cu121, driver 470.82.01", "driver-too-old", "2.4.1+cu118"),
        (
            "torch 2.4.1\nThe NVIDIA driver on your system is too old (found version 11040)",
            "driver-too-old",
            "2.4.1+cu118",
        ),
        ("stft fails. torch 2.0.1+cu117 on an RTX 4090, driver 520.56.06", "cufft-ada", "2.0.1+cu118"),
        ("torch 2.6.0+cpu on my A100, driver 550.54.15", "cpu-build", "2.6.0+cu124"),
        ("SIGFPE: torch 2.2.1+cu121 on an H20, driver 550.54.15", "cublas-h20", "2.5.1+cu124"),
    ],
)
def test_the_nearest_wheel_that_suits_the_driver_is_advised(text, problem, wheel):
    assert f"torch=={wheel} " in advice(text)[problem].command


def test_it_says_when_only_a_newer_driver_helps():
    step = advice(REPORTS["eigh.txt"].replace("535.104.05", "470.82.01"))["cusolver-syevd"]
    assert step.command is None
    assert "driver to 525.60.13" in step.text


@pytest.mark.parametrize(
    ("text", "cure"),
    [
        ("torch==2.1.0+cu121\nnumpy==2.0.1\nFailed to initialize NumPy: _ARRAY_API not found", "numpy<2"),
        (REPORTS["lazy-wrapper.md"], "torchrun"),
        (REPORTS["magma-k80.txt"], "1.3.1"),
        ("FROM nvidia/cuda:12.8.1-base-ubuntu24.04\ntorch 2.8.0+cu128\nRTX 4090, driver 550.120", "plain base"),
    ],
)
def test_torch_stays_when_something_smaller_helps(text, cure):
    (step,) = explain(text).change
    assert "torch==" not in (step.command or "")
    assert cure in step.text


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("zeros-h100.md", "fast-jl-zeros-h100"),
        ("eigh.txt", "cusolver-syevd"),
        ("lazy-wrapper.md", "lazy-linalg-threads"),
        ("padded.txt", "no-kernels"),
    ],
)
def test_the_matrix_loads_and_meets_the_same_fault(name, reason, tmp_path):
    only = cell(explain(REPORTS[name]), tmp_path)
    assert reason in [one.id for one in verdict_by_facts(software.of_cell(only, None), only.targets[-1]).reasons]


def test_the_matrix_keeps_the_reported_base_and_numpy(tmp_path):
    only = cell(explain(REPORTS["zeros-v100.md"]), tmp_path)
    assert (only.base.image, only.torch, only.cuda) == ("nvcr.io/nvidia/pytorch:22.11-py3", "1.13.1", "cu117")
    assert cell(explain("FROM nvcr.io/nvidia/pytorch:23.10-py3"), tmp_path).preinstalled
    assert cell(explain(REPORTS["environment.yml"]), tmp_path).overrides == ("numpy==2.0.1",)


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (REPORTS["magma-k80.txt"], "too old"),
        ("my GPU is a V100", "does not give"),
        ("torch 2.1.0.dev20230721+cu121", "not a release"),
        ("torch 2.1.0+cu124", "no cu124 wheel"),
        ("torch==2.1.0\ntorch==2.4.0", "several"),
    ],
)
def test_it_says_why_no_matrix_reproduces_a_report(text, why):
    reproduction = explain(text).reproduction
    assert reproduction.matrix is None
    assert why in reproduction.notes[0]


PIECES = [
    *(f"torch=={version}" for version in ("1.13.1", "2.1.0+cu118", "2.4", "2.9.1+cpu", "2.16.0", "2.40.0+cu140")),
    *(f"Python {version}" for version in ("2.7.18", "3.7.4", "3.10.2", "3.15.0")),
    *(
        f"FROM {base}"
        for base in ("nvcr.io/nvidia/pytorch:24.02-py3", "pytorch/pytorch:2.1.0-cuda11.8-cudnn8", "a/b:1")
    ),
    *("my GPU is a V100", "GPU 0: NVIDIA Z9", "my RTX 3080 Ti", "compute capability 8.6", "driver 470", "CUDA 10.2"),
    *("fast_jl==0.1.3", "TRAK", "numpy==2.0.1", "nvidia-nccl-cu12==2.27.3", "OS: Ubuntu (aarch64)", "\x1b]0;x\x07\x9b"),
]


def test_any_mix_of_reports_gives_clean_text_and_a_matrix_that_loads(tmp_path):
    chance, loaded = random.Random(0), 0
    lines = [line for name in sorted(REPORTS) for line in REPORTS[name].splitlines()]
    for _ in range(70):
        cut = [line[: chance.randint(1, 90)] for line in chance.sample(lines, 3)]
        try:
            explanation = explain("\n".join(chance.sample(PIECES, 6) + cut))
        except BadInput:
            continue
        assert for_terminal(explanation).replace("\n", "").replace("\x1b[1m", "").replace("\x1b[0m", "").isprintable()
        if explanation.reproduction.matrix:
            loaded += cell(explanation, tmp_path).name == "reported"
    assert loaded > 20


def test_an_advisory_fault_needs_a_mention_and_is_not_cured_by_an_untried_release():
    stock = "torch 2.11.0+cu130 on an H100 with driver 580.178.04"
    data = explain(stock).data()
    assert (data["findings"], data["possible"], data["change"]) == ([], [], [])
    assert findings("My GPU is an H100", "possible") == {}
    report = f"make_graphed_callables gives wrong gradients. {stock}"
    assert list(findings(report, "possible")) == ["graphed-accumulation"]
    assert explain(report).change == []
