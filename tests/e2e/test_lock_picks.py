"""What `lock` picks beyond what was asked for, and what it says of its picks."""

import re

import pytest

from tests.support.samples import locked_versions, write_matrix, write_site
from tests.support.wheels import sdist, wheel

CELL = "cu118-torch2.1"
BLOCK = {"cuda": "cu118", "torch": "2.1"}


@pytest.fixture(autouse=True)
def indexes(project, pypi, torch_index):
    pypi.add(wheel("filelock", "3.0"))
    torch_index.add(wheel("torch", "2.1.0+cu118", requires=["filelock"]))
    write_site(project, pypi, torch_index)
    write_matrix(project, BLOCK)
    project.env["UV_HTTP_RETRIES"] = "0"


def test_pip_and_setuptools_are_locked_without_a_word(project, pypi):
    pypi.add(wheel("pip", "25.0"), wheel("setuptools", "69.0"), wheel("setuptools", "80.0"))
    project.run("lock")
    assert "setuptools" not in locked_versions(project, CELL)
    write_matrix(project, BLOCK | {"compiler": True, "packages": ["filelock"]})
    assert "added pip" not in project.run("lock").stderr
    versions = locked_versions(project, CELL)
    assert (versions["pip"], versions["setuptools"]) == ("25.0", "69.0")


def said(done):
    """stderr on one line, whatever the terminal's width."""
    return " ".join(done.stderr.split())


def test_it_says_what_it_picked_and_what_changed_and_otherwise_nothing(project, pypi):
    pypi.add(wheel("timm", "1.0", requires=["pillow"]), wheel("pillow", "9.0"))
    write_matrix(project, BLOCK | {"packages": ["timm"]})
    first = said(project.run("lock"))
    assert re.search(r"picked torch 2\.1\.0 \(cu118\), Python 3\.\d+\.\d+, timm 1\.0 and 2 other packages", first)
    assert "changed" not in first

    pypi.add(wheel("timm", "1.1", requires=["safetensors"]), wheel("safetensors", "0.4"))
    assert not re.search("picked|changed", project.run("lock").stderr)
    upgraded = said(project.run("lock", "--upgrade"))
    for line in ("changed timm 1.0 to 1.1", "new in the lock: safetensors 0.4", "gone from the lock: pillow 9.0"):
        assert line in upgraded


def test_a_pair_that_does_not_work_is_avoided_unless_the_user_pins_it(project, pypi):
    pypi.add(wheel("transformers", "4.53.3"), wheel("transformers", "5.27.1"))
    write_matrix(project, BLOCK | {"packages": ["transformers"]})
    done = said(project.run("lock"))
    assert "added transformers<4.54: later releases of transformers need a newer torch" in done
    assert "far behind" not in done
    assert locked_versions(project, CELL)["transformers"] == "4.53.3"
    assert "does not work" not in project.run("plan").stdout

    write_matrix(project, BLOCK | {"packages": ["transformers>=5"]})
    assert "Use transformers<4.54" in " ".join(project.run("plan").stdout.split())
    assert "transformers 5.27.1 does not work here" in said(project.run("lock"))


def test_package_by_cell_needs_no_network(project, pypi, torch_index):
    torch_index.add(wheel("torch", "2.4.1+cu118", requires=["filelock", "sympy"]))
    pypi.add(wheel("sympy", "1.13"), sdist("abc", "1.0"))
    blocks = [{"cuda": "cu118", "torch": ["2.1", "2.4"], "packages": ["abc"]}]
    write_matrix(project, *blocks)
    project.run("lock")
    write_matrix(project, *blocks, {"cuda": "cu121", "torch": "2.4"})
    asked = len(pypi.requests)

    lines = [line.split() for line in project.run("plan", "--packages").stdout.splitlines()]
    assert lines[:2] == [["package", CELL, "cu118-torch2.4"], ["torch", "2.1.0+cu118", "2.4.1+cu118"]]
    assert lines[3:6] == [["sympy", "-", "1.13"], ["abc", "1.0", "(source)", "1.0", "(source)"], []]
    assert "filelock" in project.run("plan", "--packages", "--cell", CELL).stdout
    table = project.run("plan", "--packages", "--format", "json").json
    assert table["unlocked"] == ["cu121-torch2.4"]
    assert [(row["name"], row["named"], row["differs"]) for row in table["packages"][2:]] == [
        ("sympy", False, True),
        ("abc", True, False),
        ("filelock", False, False),
    ]
    assert len(pypi.requests) == asked
    project.run("plan", "--packages", "--format", "github", code=2)


@pytest.fixture
def vllm(pypi, torch_index):
    torch_index.add(wheel("torch", "2.7.1+cu118"), wheel("torch", "2.6.0+cu118"))
    pypi.add(wheel("vllm", "0.2.5", requires=["torch>=2.1"]), wheel("vllm", "0.35.0", requires=["torch==2.6.0"]))


def test_recommend_passes_over_a_cell_whose_package_fell_far_behind(project, vllm):
    write_matrix(project, {"cuda": "cu118", "torch": ["2.6", "2.7"], "packages": ["vllm"]})
    project.run("lock")
    cells = project.run("recommend", "--gpu", "A100", "--format", "json").json["cells"]
    assert [(cell["cell"], cell["behind"]) for cell in cells] == [("cu118-torch2.6", []), ("cu118-torch2.7", ["vllm"])]


def test_a_package_that_fell_far_behind_is_told_with_uvs_reason(project, vllm):
    write_matrix(project, BLOCK | {"packages": ["vllm"]})
    assert "vllm 0.2.5 is far behind the index's 0.35.0: vllm 0.35.0 depends on torch==2.6.0" in said(
        project.run("lock")
    )
    write_matrix(project, BLOCK | {"packages": ["vllm<0.3"]})
    assert "far behind" not in said(project.run("lock", "--upgrade"))


def test_a_source_archive_is_told_with_the_reason(project, pypi):
    pypi.add(wheel("trainer", "1.0", requires=["deepspeed", "vllm"]), sdist("deepspeed", "0.20"))
    pypi.add(sdist("vllm", "0.17"), wheel("vllm", "0.17", tag="cp38-abi3-manylinux_2_31_x86_64"))
    write_matrix(project, BLOCK | {"packages": ["trainer"]})
    done = said(project.run("lock"))
    assert "deepspeed 0.20 is locked as source, and will be built: it has no wheel at all" in done
    assert "its wheel needs glibc 2.31, and the base is taken by its name to have 2.28" in done


@pytest.mark.slow
def test_an_index_that_fails_after_the_resolution_does_not_fail_the_lock(project, pypi, vllm, monkeypatch):
    answer = pypi.answer

    def only_once(request):
        return (401, b"") if request.path.endswith("/vllm/") and request.path in pypi.paths else answer(request)

    write_matrix(project, {"name": "cell", "torch": "2.1", "packages": ["vllm"]})
    pypi.add(wheel("torch", "2.1.0"))
    monkeypatch.setattr(pypi, "answer", only_once)
    assert "far behind" not in said(project.run("lock"))
    assert locked_versions(project, "cell")["vllm"] == "0.2.5"
