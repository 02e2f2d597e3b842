import pytest

from builder.errors import Outage
from builder.runtimes import containers, startup
from builder.runtimes.base import Job
from builder.runtimes.gpus import Device
from builder.runtimes.podman_command import failed_start

ON_A_GPU = Job(None, ["suite.pyz"], [Device("GPU-0", "Tesla T4", "7.5", "535.1")], as_users_start_it=True)


@pytest.mark.parametrize(
    ("words", "condition"),
    [
        # From NVIDIA/nvidia-docker's issues 1442, 688 and 895.
        ("requirement error: unsatisfied condition: cuda>=11.0, please update your driver", "cuda>=11.0"),
        (r'requirement error: unsatisfied condition: cuda >= 9.0\\n\"": unknown.', "cuda >= 9.0"),
        (r'requirement error: unsatisfied condition: brand = tesla\\n\"": unknown.', "brand = tesla"),
    ],
)
def test_the_toolkits_refusal_is_recognised(words, condition):
    with pytest.raises(containers.DriverRefused) as refusal:
        failed_start(f"Error: error running hook: exit status 1, stderr: nvidia-container-cli: {words}", ON_A_GPU)
    assert refusal.value.condition == condition


@pytest.mark.parametrize(
    "words",
    [
        "nvidia-container-cli: requirement error: invalid expression",
        'exec: "nvidia-container-runtime-hook": executable file not found in $PATH',
    ],
)
def test_any_other_trouble_of_the_toolkit_is_an_outage(words):
    with pytest.raises(Outage, match="cannot pass the GPU through"):
        failed_start(f"Error: {words}", ON_A_GPU)


def test_only_the_probes_of_an_ngc_image_go_through_a_shell():
    ngc = {"_CUDA_COMPAT_PATH": "/usr/local/cuda/compat"}
    assert startup.command(ON_A_GPU, ngc)[0] == "sh"
    assert startup.command(ON_A_GPU, {"CUDA_VERSION": "12.1.1"}) == ["python3", "suite.pyz"]
    assert startup.command(Job(None, ["inventory.py"]), ngc) == ["python3", "inventory.py"]
