"""When explain names a cause, when it calls the environment sound, and what it asks for otherwise."""

import pytest

from builder.diagnose.explain.explanation import explain
from builder.diagnose.explain.text import for_terminal
from probes.protocol.faults.conditions import When
from probes.protocol.faults.model import Fault

NO_KERNEL = "RuntimeError: CUDA error: no kernel image is available for execution on the device"
NO_CUDA = "AssertionError: Torch not compiled with CUDA enabled"
UNSEEN = ">>> torch.cuda.is_available()\nFalse"
UNKNOWN = "RuntimeError: the flux integrator did not settle"
SITE = "/srv/env/lib/python3.11/site-packages"
XFORMERS = (
    "WARNING[XFORMERS]: xFormers can't load C++/CUDA extensions. xFormers was built for:\n"
    "PyTorch 2.3.0+cu121 with CUDA 1201 (you have {})\n"
)


def collected(torch="2.4.1+cu121", cuda="12.1", available=True, gpu="GPU 0: NVIDIA A40", driver="550.90.07", more=""):
    return (
        f"PyTorch version: {torch}\nIs debug build: False\nCUDA used to build PyTorch: {cuda}\n"
        "ROCM used to build PyTorch: N/A\n\nOS: Debian GNU/Linux 12 (bookworm) (x86_64)\nLibc version: glibc-2.36\n"
        f"Python version: 3.11.2 (64-bit runtime)\nIs CUDA available: {available}\n"
        f"GPU models and configuration: {gpu}\nNvidia driver version: {driver}\nHIP runtime version: N/A\n"
        "Model name: AMD Ryzen 7 7840U w/ Radeon 780M Graphics\nVulnerability Mds: Not affected\n\n"
        f"Versions of relevant libraries:\n[pip3] nvidia-cufft-cu12==11.0.2.54\n[pip3] torch=={torch}\n{more}"
    )


CPU_BESIDE_A_GPU = collected("2.3.1", "Could not collect", available=False)
OLD_DRIVER = collected(available=False, driver="470.161.03")


def traceback(file, error):
    return f'Traceback (most recent call last):\n  File "{file}", line 8, in step\n    go()\n{error}\n'


def ids(text, key="findings", faults=()):
    return [one["id"] for one in explain(text, faults).data()[key]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"Every epoch runs without the GPU, and I would like to know why.\n{CPU_BESIDE_A_GPU}", "cpu-build"),
        (CPU_BESIDE_A_GPU, "cpu-build"),
        (f"{CPU_BESIDE_A_GPU}ValueError: mixed precision needs a GPU", "cpu-build"),
        (f"On Windows 11 I ran pip install torch torchvision\n{UNSEEN}", "cpu-build"),
        ("My GPU: RX 6600\nRuntimeError: Torch is not able to use GPU", "cuda-build-on-amd"),
        ("With torch 2.2.2+cpu I get False from torch.cuda.is_available()", "cpu-build"),
        (f"torch 2.7.0+cpu\n{UNSEEN}", "cpu-build"),
        ("It won't detect my GPU. Asking torch for its version gave 2.2.0+cpu", "cpu-build"),
        (f"C:\\work> pip list\ntorch 2.4.1\n{UNSEEN}", "cpu-build"),
        (XFORMERS.format("2.3.0+cpu"), "cpu-build"),
        (OLD_DRIVER, "driver-too-old"),
        (f"{OLD_DRIVER}\nValueError: ProcessGroupNCCL is only supported with GPUs, no GPUs found!", "driver-too-old"),
        (f"torch==2.5.1+cu121\nNVRM version: NVIDIA UNIX Open Kernel Module 515.43.04\n{UNSEEN}", "driver-too-old"),
        (f"torch 1.6.0+cu102, driver 418.67\n{UNSEEN}", "driver-too-old"),
        (f"torch 2.9.0+cu130 says that my driver is too old.\n{UNSEEN}", "driver-too-old"),
        ("pytorch=1.4.0 on my GTX 3090\nRuntimeError: cuDNN error: CUDNN_STATUS_MAPPING_ERROR", "no-kernels"),
        ("model.cuda() hangs for ten minutes. torch 1.5.1+cu101, GPU: A100", "no-kernels"),
        (f"torch 2.7.0.dev20250301+cu124\nGPU: RTX 5080\n{NO_KERNEL}", "no-kernels"),
        (
            "torch==2.4.1\ntorchaudio==2.6.0\n" + traceback(f"{SITE}/torchaudio/a.py", "OSError: it would not load"),
            "torchaudio-mismatch",
        ),
        (
            "torch==2.1.0\ntransformers==4.56.0\n"
            + traceback(f"{SITE}/transformers/a.py", "AttributeError: 'torch.thing' lacks a part"),
            "pair-transformers",
        ),
    ],
    ids=lambda value: value[:40],
)
def test_the_cause_is_named_first(text, cause):
    assert ids(text)[0] == cause


@pytest.mark.parametrize(
    "text",
    [
        f"torch 2.0.1+cu118 on my V100\n{UNKNOWN}",
        f"eigh is in my code somewhere. torch 2.0.1+cu118\n{UNKNOWN}",
        f"{UNKNOWN}\n{CPU_BESIDE_A_GPU}",
        f"{UNKNOWN}\n{OLD_DRIVER}",
        f"The documentation of torch.flip has a misleading example in its last paragraph.\n{CPU_BESIDE_A_GPU}",
        "Sorting gives a surprising order. I am not using a GPU. torch 2.6.0+cpu",
        "if torch.cuda.is_available() == False: pass\nMy plot is empty with torch 2.6.0+cpu",
        f"UserWarning: CUDA is not available. Disabling.\ntorch 2.6.0+cpu\n{UNKNOWN}",
        f"torch==2.1.0\nnumpy==2.0.1\ntorchvision==0.20.0\n{UNKNOWN}",
        XFORMERS.format("2.4.1+cu121") + UNKNOWN,
        "RuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED",  # of an old torch on a new GPU, or of much else
        "torch 2.6.0+cpu\n10:00:01: I tensorflow/tsl/cuda/stub.cc:28] Could not find cuda drivers on your machine",
        "Windows 11, torch 2.7.1+cu128, GPU: GTX 1080\nRuntimeError: CUDA error: unspecified launch failure",
        collected(driver="470.161.03"),  # a compatibility library is at work
        "torch.compile gives wrong numbers. torch 2.11.0+cu130 on an H100",
    ],
    ids=lambda value: value[:40],
)
def test_what_the_report_does_not_point_to_is_no_finding(text):
    data = explain(text).data()
    assert (data["findings"], data["change"]) == ([], [])


@pytest.mark.parametrize(
    "text",
    [
        collected(),
        collected("2.0.1+cu118", "11.8") + traceback("fit.py", "KeyError: 'label'"),
        traceback("/home/me/fit.py", "NameError: name 'loader' is not defined"),
        "torch 2.0.1+cu118\nRuntimeError: mat1 and mat2 shapes cannot be multiplied (8x64 and 32x4)",
    ],
    ids=lambda value: value[-40:],
)
def test_the_environment_looks_sound(text):
    explanation = explain(text)
    assert (explanation.conclusion.verdict, explanation.conclusion.ask, explanation.change) == ("sound", None, [])
    assert "The environment looks sound" in for_terminal(explanation)


@pytest.mark.parametrize(
    ("text", "ask"),
    [
        (f"torch 2.4.1\n{UNKNOWN}", "python -m torch.utils.collect_env"),
        (collected() + UNKNOWN, "torchmatrix doctor"),
        (collected() + traceback(f"{SITE}/lib/a.py", "KeyError: 'label'"), "torchmatrix doctor"),
        (collected() + traceback("fit.py", "TypeError: f() got an unexpected keyword argument"), "torchmatrix doctor"),
        ("torch 2.4.1\n" + traceback(f"{SITE}/torch/a.py", "ImportError: something odd"), "python -m pip list"),
        (collected() + traceback("fit.py", "NameError: name 'fused_cuda' is not defined"), "torchmatrix doctor"),
        (f"torch 2.4.1+cu121\n{UNSEEN}", "nvidia-smi"),
        (f"{UNSEEN}\n{collected(available=False)}", "torch.cuda.init()"),
        (f"{UNSEEN}\n{collected()}", "torch.__file__"),
        (f"It says torch 2.4.1+cpu here\nName: torch\nVersion: 2.4.1+cu121\n{UNSEEN}", "torch.__file__"),
    ],
    ids=lambda value: value[-30:],
)
def test_an_open_case_asks_for_one_command(text, ask):
    explanation = explain(text)
    assert explanation.conclusion.verdict == "undecided"
    assert ask in explanation.conclusion.ask
    assert ask in for_terminal(explanation)


def test_a_warning_gives_way_to_the_error_that_ended_the_program():
    text = XFORMERS.format("2.4.1+cu121") + "RuntimeError: Failed to find C compiler. Please specify via CC"
    assert ids(text) == ["no-c-compiler"]
    assert "xformers-other-torch" in ids(text, "advisories")
    assert ids(XFORMERS.format("2.4.1+cu121")) == ["xformers-other-torch"]


def test_two_faults_with_one_error_wait_for_what_tells_them_apart():
    faults = [
        Fault(name, name, errors=("flux integrator",), needs=(When(python=python),), ask="python -V")
        for name, python in (("old", "<3.10"), ("new", ">=3.10"))
    ]
    assert (ids(UNKNOWN, faults=faults), ids(UNKNOWN, "possible", faults)) == ([], ["old", "new"])
    assert explain(UNKNOWN, faults).conclusion.ask == "python -V"
    assert ids(f"Python 3.12.1\n{UNKNOWN}", faults=faults) == ["new"]


def test_a_fault_of_a_rare_system_needs_a_trace_of_it():
    faults = [Fault("ours", "Ours", errors=("flux integrator",), needs=(When(on=("WSL",)),))]
    assert (ids(UNKNOWN, faults=faults), ids(UNKNOWN, "possible", faults)) == ([], ["ours"])
    assert ids(f"This is on WSL2.\n{UNKNOWN}", faults=faults) == ["ours"]


def test_a_hint_is_certain_where_the_fault_is_known():
    faults = [Fault("ours", "Ours", hints=("flux integrator",), known_in=(When(torch="2.4"),))]
    assert ids(f"torch 2.4.1\n{UNKNOWN}", faults=faults) == ["ours"]
    assert ids(f"torch 2.5.1\n{UNKNOWN}", faults=faults) == []


def test_an_extension_is_blamed_when_torch_has_the_kernels():
    explanation = explain(collected() + traceback(f"{SITE}/voxel_ops/pool.py", NO_KERNEL))
    assert "voxel-ops" in explanation.findings[0].text
    (step,) = explanation.change
    assert step.command is None
    assert "TORCH_CUDA_ARCH_LIST=8.6" in step.text


def test_a_cpu_builds_error_beside_a_cuda_build_means_two_torches():
    explanation = explain(collected() + NO_CUDA)
    assert "another Python" in explanation.findings[0].text
    assert [step.command for step in explanation.change] == [None]


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (
            f"torch==2.4.0+cu121\ntorchvision==0.19.0\ntorchaudio==2.4.0\nGPU: RTX 5090\n{NO_KERNEL}",
            "pip install torch==2.7.1+cu128 torchvision==0.22.1+cu128 torchaudio==2.7.1+cu128 --index-url",
        ),
        (f"torch==2.0.1+cpu\ntorchvision==0.15.2+cpu\nGPU: RTX 4090\n{UNSEEN}", "torchvision==0.15.2+cu118 --index"),
        (f"torch 2.6.0+cpu\n{UNSEEN}", "add torchvision==0.21.0+cu124 torchaudio==2.6.0+cu124"),
        (f"My 5090 stops with\n{NO_KERNEL}", "torch==2.7.1+cu128"),
        (f"torch 2.8.0+cu128\nGPUs: RTX 4070 (12 GB) and a spare GTX 1060\n{NO_KERNEL}", "torch==2.8.0+cu126"),
        (
            f"pytorch 2.4.1 py3.11_cpu_0 pytorch\ncpuonly 2.0 0 pytorch\ntorchvision 0.19.1\n{UNSEEN}",
            'conda remove --force cpuonly\nconda install "pytorch=2.4.1=*cuda12.1*" torchvision=0.19.1 pytorch-cuda',
        ),
        (
            f"pytorch 2.4.1 py3.11_cuda12.1_cudnn9_0 pytorch\nGPU: RTX 5090\n{NO_KERNEL}",
            "conda remove pytorch\npip install torch==2.7.1+cu128",
        ),
        (
            "torch==2.5.1+cu121\ntorchvision==0.22.0\nRuntimeError: operator torchvision::nms does not exist",
            "--no-deps torchvision==0.20.1+cu121 --index-url",
        ),
        (f"torch 2.4.1+cu121, driver 472.12, in WSL2\n{UNSEEN}", "upgrade the driver in Windows"),
        (
            "torch==2.0.1+cu118\ntorchvision==0.15.2\nAttributeError: module 'torch' has no attribute 'float8_e4m3fn'",
            "pip install torch==2.2.2+cu118 torchvision==0.17.2+cu118",
        ),
        ("C:\\work> python fit.py\nRuntimeError: Numpy is not available", 'pip install "numpy<2"'),
        (f"torch 1.7.1+cu102, driver 418.67\n{UNSEEN}", "Upgrade the driver"),
        (OLD_DRIVER, "That build brings a known fault, which this report does not show: cuSOLVER"),
    ],
    ids=lambda value: value[:40],
)
def test_the_cure_is_whole_and_only_for_the_cause(text, wanted):
    (step,) = explain(text).change
    assert wanted in f"{step.text} {step.command}"
    assert step.avoids == ids(text)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (f"On my MacBook, with torch 2.5.1:\n{NO_CUDA}", "mps"),
        (f"My laptop has no GPU. torch 2.5.1+cpu\n{NO_CUDA}", "no NVIDIA GPU"),
        (f"Apple M2, torch 2.5.1\n{UNSEEN}", "mps"),
        (f"Jetson Orin Nano, torch 2.5.1+cpu\n{UNSEEN}", "JetPack"),
        (f"My card is a Radeon RX 7800 XT, on Ubuntu. torch 2.5.1+cpu\n{NO_CUDA}", "ROCm"),
        (collected("2.5.1+cpu", "None", False, "No CUDA", "No CUDA") + NO_CUDA, "no NVIDIA GPU"),
    ],
    ids=lambda value: value[:30],
)
def test_no_cuda_wheel_is_advised_where_none_runs(text, wanted):
    (step,) = explain(text).change
    assert wanted in step.text
    assert "+cu" not in (step.command or "")


@pytest.mark.parametrize(
    ("text", "systems"),
    [
        (collected(), ["Linux"]),
        (r'File "E:\app\venv\Lib\site-packages\torch\nn.py"', ["Windows"]),
        ("I run Ubuntu in WSL2 on Windows 11", ["Linux", "WSL"]),
        ("It works on Linux but fails on Windows 10", ["Windows"]),
        ("OS (e.g., Linux): Windows 11", ["Windows"]),
        ("- [ ] macOS\n- [x] Linux", ["Linux"]),
        ("The sliding windows overlap", []),
        ("/Users/me/miniforge3/envs/a/lib/python3.11/site-packages/torch", ["conda", "macOS"]),
        ("Linux-5.10.120-tegra-aarch64", ["Jetson", "Linux", "arm64"]),
        ("RuntimeError: HIP error: something", ["AMD GPU", "ROCm"]),
        ("docker run --gpus all ours/train:3", ["container"]),
        ("I use an AMD Radeon GTX 6750 GPU", ["AMD GPU"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_the_system_is_read(text, systems):
    assert explain(f"torch==2.4.1\n{text}").data()["systems"] == systems


@pytest.mark.parametrize(
    "text",
    [
        "Working setup:\ntorch==2.3.1+cu118\n\nBroken setup:\ntorch==2.6.0+cu124",
        "### Failing environment\ntorch==2.6.0+cu124\n### Working environment\ntorch==2.3.1+cu118",
        "Before:\ntorch==2.3.1+cu118\nNow:\ntorch==2.6.0+cu124",
        "I went from torch 2.3.1+cu118 to 2.6.0+cu124 and it stopped.",
    ],
)
def test_of_before_and_after_the_broken_one_counts(text):
    data = explain(text).data()
    assert (data["environment"]["torch"], data["conflicts"]) == ("2.6.0+cu124", [])


def test_an_extensions_cuda_is_not_torchs():
    text = "PyTorch has CUDA Version=11.7 and torchvision has CUDA Version=11.8."
    assert explain(text).data()["environment"]["cuda"] == "11.7"


def test_the_matrix_is_of_the_gpu_that_fails_and_of_the_torch_that_counts():
    text = f"pip install torch==2.1.0 torchvision==0.16.0\ntorch 2.9.0+cu128\nGPU: A100 + P100\n{NO_KERNEL}"
    explanation = explain(text)
    assert (explanation.data()["gpus"], "conflict-gpu" in ids(text, "conflicts")) == (["A100", "P100"], False)
    assert "gpu: P100" in explanation.reproduction.matrix
    assert "torchvision" not in explanation.reproduction.matrix


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{CPU_BESIDE_A_GPU}RuntimeError: \"addmm_impl_cpu_\" not implemented for 'Half'", "cpu-build"),
        (f"{OLD_DRIVER}RuntimeError: No CUDA GPUs are available", "driver-too-old"),
        ("torch 2.4.1+cu121, GPU: RTX 5090\nerror in pool_cuda: no kernel image is available", "no-kernels"),
    ],
    ids=["half", "no GPUs", "extension"],
)
def test_what_only_follows_from_the_cause_is_no_second_finding(text, cause):
    assert ids(text) == [cause]


@pytest.mark.parametrize("prefix", ["[rank3]: ", "(Worker pid=41) ", "#9 12.30 ", "2026-01-02T03:04:05.6789Z "])
def test_a_launchers_prefix_hides_nothing(prefix):
    text = "torch 2.4.1+cu121\nGPU: RTX 5090\n" + NO_KERNEL
    assert explain(prefix + text.replace("\n", "\n" + prefix)).data() == explain(text).data()


def test_a_reporters_base_still_has_its_forward_compatibility_library():
    def report(gpu):
        machine = collected("2.6.0+cu124", "12.4", available=False, gpu=f"GPU 0: NVIDIA {gpu}", driver="535.183.01")
        return f"In the image nvidia/cuda:12.4.1-base-ubuntu22.04:\n{UNSEEN}\n{machine}"

    assert ids(report("GeForce RTX 4090")) == ["forward-compatibility"]
    assert "cuda-compat: true" in str(explain(report("GeForce RTX 4090"), ()).data())
    assert "forward-compatibility" not in ids(report("A40"))


def test_a_reproduction_takes_no_base_that_would_refuse_the_reporters_driver():
    def said(driver):
        machine = collected("2.7.1+cu126", "12.6", gpu="GPU 0: NVIDIA GeForce RTX 4090", driver=driver)
        return str(explain(machine, ()).data())

    assert "nvidia/cuda:12.6" in said("560.35.03")
    assert "nvidia/cuda" not in said("550.90.07")


def test_a_driver_that_has_dropped_the_gpu_is_the_cause():
    assert ids(UNSEEN + "\n" + collected(available=False, gpu="GPU 0: Tesla V100", driver="595.58.03")) == [
        "driver-too-new"
    ]
