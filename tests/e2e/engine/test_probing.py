"""The suite on real torch, in real containers."""

import io
import shutil
from pathlib import Path

from builder.results.suite import built_in_probes
from tests.probes import known_faults
from tests.support.engines import config_digest
from tests.support.samples import write_matrix, write_site

ROOT = Path(__file__).parents[3]
FAMILIES = {"identity", "projection", "inverse", "eigh", "ddp"}
# Triton builds such a module before its first kernel. That needs no GPU, and no driver until it is loaded.
TRITON_BUILDS = """
import pathlib, triton
from triton.common.build import _build
_build("cuda_utils", str(pathlib.Path(triton.__file__).parent / "runtime/backends/cuda.c"), "/tmp")
"""


def cpu_verdict(project, cell):
    verdict = project.run("plan", "--cell", cell, "--format", "json").json["cells"][0]["targets"]["cpu"]
    return verdict["verdict"], verdict["evidence"], verdict["scope"]


def test_the_shipped_cu121_cell_from_its_committed_lock(project, engine, standins):
    shutil.copy(ROOT / "matrix.yaml", project.path)
    shutil.copytree(ROOT / "images", project.path / "images")
    write_site(project, **standins.site())
    project.run("build", "--cell", "cu121-torch2.1", "--locked")
    # tests/probes runs the advisory probes on this very torch.
    blocking = {name for name, declared in built_in_probes().items() if declared.blocking and "cpu" in declared.devices}
    only = [f"--only={glob}" for glob in (*sorted(blocking), "packages", "sweep/mm")]
    probed = project.run("probe", *only, "--format", "json", code=None)
    (result,) = probed.json
    failed = [probe for probe in result["probes"] if probe["blocking"] and probe["status"] not in ("pass", "skipped")]
    assert [probe for probe in failed if known_faults.HEAP not in probe["message"]] == []
    assert probed.code == (1 if failed else 0)
    assert (result["scope"], result["environment"]["torch"]) == ("substitute", "2.1.0+cu121")
    assert {probe["id"].split("/")[0] for probe in result["probes"] if probe["status"] == "pass"} >= FAMILIES
    assert {probe["id"] for probe in result["probes"]} > blocking
    compiled = {probe["id"]: (probe["status"], probe["blocking"]) for probe in result["probes"]}
    assert compiled["compile/kernel"] == compiled["compile/training"] == ("pass", True)
    stranger = {"user": "12345", "network_mode": "none", "remove": True, "entrypoint": ["bash", "-lc"]}
    engine.containers.run("torchmatrix:cu121-torch2.1", [f"python -c '{TRITON_BUILDS}'"], **stranger)
    assert cpu_verdict(project, "cu121-torch2.1") == ("bad" if failed else "good", "measured", "substitute")
    project.run("render", "--check")
    assert project.read("images/cu121-torch2.1/lock.json") == (ROOT / "images/cu121-torch2.1/lock.json").read_text()


def test_only_the_recorded_image_counts_for_its_cell(project, engine, standins):
    write_matrix(project, {"name": "test-ngc", "base": "cu118", "torch": "preinstalled"}, base=standins.NGC)
    assert "Run `build" in project.run("probe", code=1).stderr
    (first,) = project.run("run", "--only", "identity", "--format", "json").json
    assert first["environment"]["torch"] == standins.NGC_TORCH
    assert first["image"] == config_digest(engine, "torchmatrix:test-ngc")
    assert cpu_verdict(project, "test-ngc")[1] != "measured"

    again = ("probe", "--only", "identity", "--format", "json")
    assert project.run(*again, "--image", "torchmatrix:test-ngc").json[0]["id"] == first["id"]
    assert project.run(*again, "--force").json[0]["id"] != first["id"]

    dockerfile = io.BytesIO(b"FROM torchmatrix:test-ngc\nUSER 12345\n")
    engine.images.build(fileobj=dockerfile, tag="test-derived", rm=True)
    (derived,) = project.run(*again, "--image", "test-derived").json
    assert (derived["cell"], derived["inputs"]) == (None, None)

    assert "identity" in project.run("probe", "--only", "idnetity", code=2).stderr
    assert not engine.containers.list(all=True, filters={"ancestor": "torchmatrix:test-ngc"})


def test_an_ngc_image_is_probed_with_its_forward_compatibility(project, standins):
    # Not a command, whose shell might read the start-up script by itself.
    check = "assert os.environ['LD_LIBRARY_PATH'].startswith('/usr/local/cuda/compat/lib.real:')"
    project.write("check.py", f"import os\nfrom probes import probe\n@probe('compat')\ndef f(run): {check}")
    block = {"name": "test-compat", "base": "cu118", "torch": "preinstalled", "probes": [{"file": "check.py"}]}
    write_matrix(project, block, base=standins.NGC)
    (result,) = project.run("run", "--only", "user", "--format", "json").json
    assert {probe["id"]: probe["status"] for probe in result["probes"]}["user/compat"] == "pass"


def test_an_image_without_python_gets_a_diagnosis(project, standins):
    assert "no python3" in project.run("probe", "--image", standins.CUDA_121, code=1).stdout


def test_a_gpu_that_the_engine_cannot_pass_through_is_an_outage(project, standins):
    project.write("bin/nvidia-smi", "#!/bin/sh\necho 'GPU-none, Tesla T4, 535.1, 7.5'\n").chmod(0o755)
    env = {"PATH": f"{project.path}/bin:{project.env['PATH']}", "CUDA_VISIBLE_DEVICES": None}
    assert "cannot pass the GPU through" in project.run("probe", "--image", standins.NGC, env=env, code=3).stderr


def test_the_users_probes_run_in_a_throwaway_copy_and_a_waiver_expires(project, standins):
    project.write(
        "check.py", "import torch\nfrom probes import probe\n@probe('sum')\ndef f(run): assert torch.ones(3).sum() == 3"
    )
    probes = [{"name": "write", "command": "echo changed > check.py; exit 1"}, {"file": "check.py"}]
    block = {"name": "test-own", "base": "cu118", "torch": "preinstalled", "probes": probes}

    def run(until, code):
        waiver = {"probe": "user/write", "reason": "it is meant to fail", "until": until}
        write_matrix(
            project, block | {"waive": [waiver]}, block | {"name": "test-plain", "probes": []}, base=standins.NGC
        )
        own, _ = project.run("run", "--only", "user", "--format", "json", code=code).json
        return own["id"], {one["id"]: (one["status"], one["blocking"]) for one in own["probes"][1:]}

    first, statuses = run("2999-01-01", code=0)
    assert statuses == {"user/write": ("wrong", False), "user/sum": ("pass", True)}
    assert run("2020-01-01", code=1) == (first, statuses | {"user/write": ("wrong", True)})
