import pytest

from builder import host
from builder.cells import CPU, Target
from builder.errors import Outage
from builder.facts.gpus import Gpu, parse


@pytest.mark.parametrize(
    ("text", "model", "capability"),
    [
        ("Tesla V100-SXM2-32GB", "V100", "7.0"),
        ("Tesla V100S-PCIE-32GB", "V100S", "7.0"),
        ("rtx4090", "RTX 4090", "8.9"),
        ("4090", "RTX 4090", "8.9"),
        ("NVIDIA GeForce RTX 2080 Ti", "RTX 2080 Ti", "7.5"),
        ("NVIDIA H100 80GB HBM3", "H100", "9.0"),
        ("NVIDIA H20", "H20", "9.0"),
        ("NVIDIA GH200 480GB", "GH200", "9.0"),
        ("NVIDIA A10G", "A10G", "8.6"),
        ("a6000", "RTX A6000", "8.6"),
        ("Quadro RTX 6000", "RTX 6000", "7.5"),
        ("NVIDIA RTX 6000 Ada Generation", "RTX 6000 Ada", "8.9"),
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", "RTX PRO 6000", "12.0"),
        ("sm_86", None, "8.6"),
        ("sm_120", None, "12.0"),
        ("8.6", None, "8.6"),
    ],
)
def test_names_are_read_as_people_write_them(text, model, capability):
    assert parse(text) == Gpu(model, capability)


@pytest.mark.parametrize("text", ["H1000", "A1", "MI300X", ""])
def test_an_unknown_name_is_not_guessed(text):
    assert parse(text) is None


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    def install(script):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    return install


MIXED = "echo 'GPU-a, Tesla T4, 535.1, 7.5'; echo 'GPU-b, NVIDIA H20, 535.1, 9.0'; echo 'GPU-c, Tesla T4, 535.1, 7.5'"


def uuids(target):
    return [[device.uuid for device in group] for group in host.device_groups(host.devices(), target)]


def test_each_gpu_model_gets_a_run_of_its_own(nvidia_smi, monkeypatch):
    nvidia_smi(MIXED)
    assert uuids(None) == [["GPU-a", "GPU-c"], ["GPU-b"]]
    assert uuids(Target("t4", parse("T4"), "535.216.01")) == [["GPU-a", "GPU-c"]]
    assert uuids(CPU) == [[]]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,GPU-b")
    assert uuids(None) == [["GPU-c"], ["GPU-b"]]


@pytest.mark.parametrize("target", [Target("h100", parse("H100")), Target("t4", parse("T4"), "550")])
def test_insisting_on_another_gpu_or_driver_is_an_outage(nvidia_smi, target):
    nvidia_smi(MIXED)
    with pytest.raises(Outage, match="this machine has NVIDIA H20"):
        uuids(target)


def test_an_old_driver_that_reports_no_capability(nvidia_smi):
    nvidia_smi("case $1 in *compute_cap*) exit 2;; esac; echo 'GPU-a, Tesla K80, 470.1'")
    assert host.devices() == [host.Device("GPU-a", "Tesla K80", "3.7", "470.1")]


def test_a_broken_driver_is_never_a_quiet_cpu_run(nvidia_smi):
    nvidia_smi("echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18")
    with pytest.raises(Outage, match="version mismatch"):
        host.devices()
