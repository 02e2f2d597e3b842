"""A library's nightly in a venv, night after night: the workflow's own steps, with the real uv, git and pytest."""

import copy
import json
import platform

import pytest
import yaml

from builder.nightly.workflow import PLACE
from tests.e2e.slurm import lab
from tests.support.actions import FAILURE, OUTAGE, Repository
from tests.support.github import Artifact, GitHub
from tests.support.library import TAGGED_BUILD, WAIVERS, pytest_wheels, stub_torch
from tests.support.projects import commit, git, write_files
from tests.support.samples import write_site
from tests.support.wheels import wheel

pytestmark = pytest.mark.slow

TOKEN = "opensesame-0123456789"
OLD_API = "def old_api(): return 1\n"
LIBRARY = {
    **TAGGED_BUILD,
    "src/demo.py": "import torch\n\ndef answer(token):\n    return torch.old_api()\n",
    "tests/test_demo.py": """
        import importlib.metadata, os
        import demo

        def test_answer():
            assert demo.answer(os.environ["TOKEN"]) == 1

        def test_version():
            assert importlib.metadata.version("demo").startswith("1.2")

        def test_device():
            assert os.environ["TORCHMATRIX_DEVICE"] == "cpu"
    """,
}


@pytest.fixture
def github():
    with GitHub() as github:
        yield github


@pytest.fixture
def library(project, pypi, github, tmp_path, linux_x86_64):
    """A repository with its matrix in a subfolder, and the workflow that `init --ci` writes."""
    pypi.add(stub_torch("2.90.0", more=OLD_API), wheel("helper", "1.0"), *pytest_wheels())
    pypi.add(*(wheel(name, "1.0") for name in ("pip", "setuptools", "setuptools-scm", "wheel", "ninja")))
    write_site(project, pypi)
    project.env["UV_HTTP_RETRIES"] = "0"
    write_files(project.path, LIBRARY)
    write_block(project)
    repository = Repository(project, github, tmp_path, {"secrets.TOKEN": TOKEN})
    project.run("init", "--ci", "--matrix", "ci/torch.yaml")
    repository.push("v1.2.0")
    return repository


def write_block(project, **keys):
    block = {"torch": "latest", "python": platform.python_version(), "project": "..", "compiler": False}
    block |= {"pass-env": ["TOKEN"], "probes": [{"name": "tests", "pytest": "tests"}], "waive": WAIVERS}
    project.write("ci/torch.yaml", yaml.safe_dump({"version": 1, "matrix": [block | keys]}))


def test_a_new_torch_keeps_it_red_through_an_outage_until_the_library_is_mended(library, project, pypi, github):
    night = library.night()
    assert (night.failed, github.issues) == ([], []), night.log
    assert "| torch-latest (wheels) | good |" in night.summary
    assert "index.html" in night.artifact("report")

    pypi.add(stub_torch("2.91.0"))
    night = library.night()
    assert night.failed == [FAILURE], night.log
    (issue,) = github.issues
    assert issue["title"] == "The nightly fails in torch-latest"
    assert "tests/test_demo.py:6: in test_answer" in issue["body"]
    assert "AttributeError: module 'torch' has no attribute 'old_api'" in issue["body"]
    assert "torch 2.90.0 to 2.91.0" in issue["body"]

    pypi.fail(503, match="helper")
    night = library.night()
    assert night.failed == ["torch-latest: Lock, build and probe", FAILURE, OUTAGE], night.log
    assert "## Outage" in issue["body"]
    pypi.recover()

    project.write("README.md", "A commit that mends nothing.")
    library.push()
    night = library.night()
    assert night.failed == [FAILURE], night.log
    assert (issue["state"], issue["comments"]) == ("open", [])
    assert "actions/runs/4" in issue["body"]
    assert "torch 2.90.0 to 2.91.0" in issue["body"]

    project.write("src/demo.py", "def answer(token):\n    return 1\n")
    library.push()
    night = library.night()
    assert night.failed == [], night.log
    assert (github.issues, issue["state"]) == ([issue], "closed")
    assert "user/tests passes again" in night.summary
    assert library.git("branch", "--format=%(refname:short)").split() == ["trunk"]


def test_only_the_newest_night_changes_anything_when_it_is_repeated(library, project, github):
    (project.path / PLACE).unlink()
    project.run("init", "--ci", "--pages", "--matrix", "ci/torch.yaml")
    library.push()
    old = library.night()
    assert (old.failed, bool(old.deployed)) == ([], True), old.log
    project.write("src/demo.py", "def answer(token):\n    return 2\n")
    library.push()
    new = library.night()
    assert new.failed == [FAILURE], new.log
    issues = copy.deepcopy(github.issues)
    history = new.artifact("history-*")

    for job in ("pages", "report", "cell", None):
        old = old.again(job)
        assert old.failed == ["pages: Refuse to be repeated alone"] * (job == "pages"), old.log
        assert (old.deployed, github.issues) == (None, issues)
        assert [each.files for each in github.artifacts if each.name.startswith("history-")][-1] == history
    assert "::notice title=An older run::" in old.log
    assert "| torch-latest (wheels) | good |" in old.summary

    new = new.again("cell")
    assert (new.failed, bool(new.deployed)) == ([FAILURE], True), new.log
    results = {name for name in new.artifact("history-*") if name.startswith("results/") and name.endswith(".json")}
    assert (len(results & set(history)), len(results)) == (2, 3)


def test_a_range_gains_a_release_that_does_not_lock(library, project, pypi, github):
    write_block(project, torch=">=2.91")
    library.push()
    pypi.add(stub_torch("2.91.0", more=OLD_API, requires=["sympy>=2"]), wheel("sympy", "2.0"))
    pypi.add(wheel("helper", "1.0", requires=["sympy<2"]))
    night = library.night()
    assert night.failed == [FAILURE], night.log
    (issue,) = github.issues
    assert issue["title"] == "The nightly fails in cpu-torch2.91"
    assert "It does not lock" in issue["body"]
    assert "sympy<2" in issue["body"]

    pypi.add(wheel("helper", "2.0"))
    night = library.night()
    assert (night.failed, issue["state"]) == ([], "closed"), night.log


def test_releases_that_cannot_be_looked_up_stop_no_other_cell(library, project, pypi, torch_index):
    torch_index.add(stub_torch("2.4.0+cpu", more=OLD_API))
    write_site(project, pypi, torch_index)
    matrix = yaml.safe_load(project.read("ci/torch.yaml"))
    matrix["matrix"].append(matrix["matrix"][0] | {"torch": "2.4", "cuda": "cpu"})
    project.write("ci/torch.yaml", yaml.safe_dump(matrix))
    library.push()
    pypi.fail(503, match="/torch/")
    night = library.night()
    assert night.failed == ["plan: Look for new torch releases", "torch-latest: Lock, build and probe", OUTAGE], (
        night.log
    )
    assert "| cpu-torch2.4 (wheels) | good |" in night.summary


def test_a_run_on_another_branch_leaves_the_issue_alone_and_shows_no_secret(library, project, github):
    project.write("src/demo.py", "def answer(token):\n    raise ValueError(token)\n")
    library.push(branch="trial")
    night = library.night("trial")
    assert (night.failed, github.issues) == ([FAILURE], []), night.log
    assert "ValueError: <secret>" in night.summary
    assert TOKEN not in night.log + night.summary + str(github.artifacts)


def test_the_history_comes_from_an_earlier_workflows_branch_and_never_from_a_strangers_artifact(
    library, github, tmp_path
):
    library.night()
    (history,) = [artifact for artifact in github.artifacts if artifact.name.startswith("history-")]
    earlier = tmp_path / "earlier"
    write_files(earlier, history.files | {"torch.yaml": "["})
    commit(earlier)
    git(earlier, "push", library.origin, "HEAD:refs/heads/nightly-history")
    github.artifacts[:] = [
        Artifact(2, "night-cell-other", {"parcel/torch.yaml": b"["}),
        Artifact(50, history.name, {}, from_repository=2),
        Artifact(51, history.name, {}, branch="trial"),
        Artifact(52, history.name, {}, expired=True),
    ]
    night = library.night()
    assert night.failed == [], night.log
    assert len(json.loads(night.artifact("report")["table.json"])["cells"][0]["results"]) == 2
    assert library.git("rev-list", "--count", "nightly-history") == "1\n"


def test_a_refusal_that_skips_the_probes_is_red(library, project, github):
    project.write("ci/images/torch-latest/Dockerfile", "FROM mine\n")
    library.push()
    night = library.night()
    assert night.failed == ["torch-latest: Lock, build and probe", OUTAGE], night.log
    assert "::error title=Outage::torch-latest: It sent no result." in night.log
    assert github.issues == []


def test_one_runners_gpu_fails_the_tests_and_another_runner_shows_no_gpu(library, project, pypi, torch_index, github):
    torch_index.add(lab.tiny_torch())
    write_site(project, pypi, torch_index)
    only_on_cpu = {"name": "tests", "pytest": "tests -k test_device"}
    driver = {"FAKE_DRIVER": json.dumps({"gpus": lab.GPUS})}
    write_block(project, torch="9.0", cuda="cu121", env=driver, probes=[only_on_cpu])
    library.push()
    nvidia_smi = project.write("../tools/nvidia-smi", lab.NVIDIA_SMI.format(v100=lab.V100, a100=lab.A100))
    nvidia_smi.chmod(0o755)
    path = f"{nvidia_smi.parent}:{project.env['PATH']}"
    library.runners = {"a100": {"PATH": path, "LISTED_GPUS": "2"}, "none": {"PATH": path, "LISTED_GPUS": ""}}
    library.context["vars.TORCHMATRIX_GPU_RUNNERS"] = json.dumps(list(library.runners))
    night = library.night()
    assert night.failed == ["gpu: Probe on the GPU", FAILURE, OUTAGE], night.log
    assert night.log.count("shows no GPU") == 1
    (issue,) = github.issues
    assert "`user/tests` gave a wrong answer on `the A100 with driver 535`" in issue["body"]
    assert "the CPU" not in issue["body"]
