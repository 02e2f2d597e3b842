import shutil
from pathlib import Path

import pytest

from tests.support.samples import write_matrix

ROOT = Path(__file__).parents[2]
BLOCK = {"cuda": "cu121", "torch": "2.4"}


def test_the_best_shipped_cell_for_a_v100(project):
    shutil.copy(ROOT / "matrix.yaml", project.path)
    asked = ("recommend", "--gpu", "Tesla V100-SXM2-32GB", "--driver", "535.216.01")
    assert "--gpus all --shm-size=2g torchmatrix:cu126-torch2.14" in project.run(*asked).stdout
    cells = project.run(*asked, "--torch", "2.1", "--format", "json").json["cells"]
    assert [(one["cell"], one["verdict"]) for one in cells] == [
        ("cu121-torch2.1", "likely"),
        ("cu118-torch2.1", "risky"),
    ]


def test_the_block_that_it_suggests_fits(project):
    write_matrix(project, BLOCK)
    asked = ("recommend", "--gpu", "rtx5090", "--driver", "575.57", "--format", "json")
    project.write("matrix.yaml", "version: 1\n" + project.run(*asked, code=1).json["add"]["block"])
    assert project.run(*asked).json["cells"][0]["verdict"] == "likely"


def test_the_block_needs_no_base_where_the_built_in_one_fits(project):
    project.write("matrix.yaml", "version: 1\nmatrix: [{torch: latest}]")
    block = project.run("recommend", "--gpu", "V100", "--format", "json", code=1).json["add"]["block"]
    assert block == "matrix:\n  - {cuda: cu126, torch: 2.14, python: 3.11}\n"


def test_without_a_matrix_it_suggests_a_block_and_init(project):
    done = project.run("recommend", "--gpu", "V100", code=1)
    assert "matrix:" in done.stdout
    assert "`torchmatrix init` writes one" in done.stderr


def test_a_fault_beside_a_likely_verdict_says_that_it_does_not_block(project):
    write_matrix(project, BLOCK | {"torch": "2.1"}, base="nvidia/cuda:12.1.1-base-ubuntu22.04")
    assert "Known, but does not block: A process's first CUDA" in project.run("recommend", "--gpu", "T4").stdout


def test_it_says_why_nothing_can_work(project):
    assert "needs driver 570" in project.run("recommend", "--gpu", "B200", "--driver", "535", code=1).stdout
    assert "no kernels" in project.run("recommend", "--gpu", "RTX 6000 Pro Blackwell", "--torch", "2.4", code=1).stdout
    assert "no data on torch 2.4.9" in project.run("recommend", "--gpu", "A100", "--torch", "2.4.9", code=1).stdout
    assert "platform: linux/arm64" in project.run("recommend", "--gpu", "GH200", code=1).stdout
    assert "Did you mean 'V100'" in project.run("recommend", "--gpu", "V10O", code=2).stderr


def test_users_add_gpus_and_faults(project):
    fault = {"id": "ours", "text": "Our kernel hangs", "when": {"gpu": "z9", "torch": ">=2.3,<2.5"}}
    project.write("faults.yaml", "version: 1\nfaults:\n- {id: other, text: Also, when: {cuda: 12.1, gpu: Z9}}\n")
    sections = {"gpus": {"Z9": "8.6"}, "targets": {"z": "NVIDIA Z9", "a": "A10"}, "faults": [fault, "faults.yaml"]}
    write_matrix(project, BLOCK, **sections)
    targets = project.run("plan", "--format", "json").json["cells"][0]["targets"]
    assert (targets["z"]["verdict"], targets["a"]["verdict"]) == ("risky", "likely")
    assert [reason["id"] for reason in targets["z"]["reasons"]][:2] == ["ours", "other"]


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"when": {"troch": "2"}}, "Did you mean 'torch'"),
        ({"when": {"torch": "~2"}}, "not a range"),
        ({"when": {"gpu": "V10O"}}, "unknown GPU"),
        ({"errors": ["("]}, "not a regular expression"),
        ({"errors": ["a"], "url": "javascript:a()"}, "not a link"),
        ({}, "can match nothing"),
        ({"when": {"gpu": None}}, "is empty"),
        ({"errors": ["a"], "probe": "ddp/colectives"}, "Did you mean 'ddp/collectives'"),
    ],
)
def test_a_bad_fault_is_named(project, keys, problem):
    write_matrix(project, BLOCK, faults=[{"id": "ours", "text": "It hangs"} | keys])
    assert problem in project.run("plan", code=2).stderr


def test_a_cloud_machine_stands_for_its_gpu_or_is_refused(project):
    write_matrix(project, BLOCK)
    assert project.run("recommend", "--gpu", "p4d.24xlarge", "--format", "json").json["gpu"] == "A100"
    assert "unknown GPU 'Standard_A2_v2'" in project.run("recommend", "--gpu", "Standard_A2_v2", code=2).stderr
