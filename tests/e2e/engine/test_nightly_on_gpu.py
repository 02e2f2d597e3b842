"""The nightly's GPU job with images. The runner has an engine of its own, and stand-ins for NVIDIA's parts."""

import json
import subprocess

import pytest

from tests.conftest import required
from tests.support.actions import FAILURE, OUTAGE, Repository
from tests.support.github import GitHub
from tests.support.library import WAIVERS
from tests.support.samples import write_matrix, write_site
from tests.support.toolkit import engine_with_toolkit, torch_that_needs_the_hook

pytestmark = pytest.mark.slow

GPU_CELL, CPU_CELL = "test-night-gpu", "test-night-cpu"
# It fails on the device that the cell's `env` names. The toolkit's hook leaves /has-driver in a container with a GPU.
CHECK = """
    import os
    device = os.environ["TORCHMATRIX_DEVICE"]
    assert device == "cpu" or os.path.exists("/has-driver")
    assert device != os.environ["FAILS_ON"], "It is broken here"
"""


class Runner:
    def __init__(self, toolkit, variables):
        self.toolkit, self.variables = toolkit, variables

    def docker(self, *arguments, **options):
        command = ["docker", "--host", self.variables["DOCKER_HOST"], *arguments]
        return subprocess.check_output(command, text=True, **options)

    def images(self):
        return set(self.docker("images", "--quiet", "--no-trunc", "--filter=label=torchmatrix.cell").split())


@pytest.fixture
def runner(standins, tmp_path):
    """A self-hosted runner keeps its images and its cache from night to night."""
    with required(), engine_with_toolkit() as (toolkit, variables):
        toolkit.install_driver("535.216.01", "12.2")
        yield Runner(toolkit, variables | {"TORCHMATRIX_CACHE": str(tmp_path / "gpu-cache")})


@pytest.fixture
def repository(project, engine, runner, pypi, torch_index, tmp_path):
    torch_index.add(torch_that_needs_the_hook("cu121"), torch_that_needs_the_hook("cpu"))
    write_site(project, pypi, torch_index, network="host")
    project.env.pop("CUDA_VISIBLE_DEVICES", None)
    project.write("check.py", CHECK)
    with GitHub() as github:
        context = {"vars.TORCHMATRIX_GPU_RUNNERS": '["rtx"]', "vars.TORCHMATRIX_REQUIRE": "cpu rtx"}
        yield Repository(project, github, tmp_path, context, {"rtx": runner.variables})
    for cell in (GPU_CELL, CPU_CELL):
        for image in engine.images.list(filters={"label": f"torchmatrix.cell={cell}"}):
            image.remove(force=True)


def write_cells(repository, standins, **fails_on):
    """Such as cu121="cuda", for a cell of that flavour whose check fails on the GPU."""
    blocks = [
        {"name": CPU_CELL if cuda == "cpu" else GPU_CELL, "cuda": cuda, "env": {"FAILS_ON": device}}
        for cuda, device in fails_on.items()
    ]
    defaults = {"torch": "9.0", "probes": [{"name": "check", "command": "python check.py"}], "waive": WAIVERS}
    base = {"image": standins.PYTHON, "python": "3.11"}
    write_matrix(repository.project, *blocks, base=base, defaults=defaults, targets={"rtx": "RTX 4090"})


def verdicts(entry):
    return {name: (target["verdict"], target["evidence"]) for name, target in entry["targets"].items()}


def row_of(night, cell=GPU_CELL):
    rows = json.loads(night.artifact("report")["table.json"])["cells"]
    return next(row for row in rows if row["name"] == cell)


def published(repository):
    return json.loads(repository.git("show", "nightly-history:known-good.json"))["images"]


GOOD, BAD = ("good", "measured"), ("bad", "measured")


def test_the_staged_image_is_published_for_the_gpu_and_stays_when_the_next_fails_there(
    project, standins, repository, runner, start_registry
):
    repository.context["needs.plan.outputs.images"] = f"{start_registry().host}/torch"
    write_cells(repository, standins, cu121="neither")
    project.run("init", "--ci", "--publish")
    repository.push()
    night = repository.night()
    assert night.failed == [], night.log
    (entry,) = published(repository)
    assert entry["targets"] == ["cpu", "rtx"]
    assert runner.images() == {entry["image"]}  # it has no base to build on, so it pulled this

    write_cells(repository, standins, cu121="cuda", cpu="cpu")
    repository.push()
    night = repository.night()
    assert night.failed == [FAILURE], night.log
    row = row_of(night)
    assert verdicts(row) == {"cpu": GOOD, "rtx": BAD}
    assert verdicts(row["published"][0]) == {"cpu": GOOD, "rtx": GOOD}
    (sent,) = [json.loads(data) for data in night.artifact("night-gpu-*").values() if b'"published"' in data]
    assert (sent["image"], sent["environment"]["driver"]) == (entry["image"], "535.216.01")
    assert [each["digest"] for each in published(repository)] == [entry["digest"]]
    (issue,) = repository.github.issues
    assert "`user/check` gave a wrong answer on `the RTX 4090 with driver 535`" in issue["body"]
    (kept,) = runner.images()
    assert kept != entry["image"]


def test_a_runner_builds_the_nights_lock_and_its_broken_toolkit_is_an_outage(project, standins, repository, runner):
    with subprocess.Popen(["docker", "save", standins.PYTHON], stdout=subprocess.PIPE) as saving:
        runner.docker("load", stdin=saving.stdout)
    write_cells(repository, standins, cu121="neither", cpu="neither")
    project.run("init", "--ci", "--runtime", "docker")
    repository.push()
    runner.toolkit.break_down()
    night = repository.night()
    assert (night.failed, repository.github.issues) == (["gpu: Probe on the GPU", OUTAGE], []), night.log
    assert verdicts(row_of(night))["cpu"] == GOOD

    runner.toolkit.install_driver("535.216.01", "12.2")
    night = night.again("gpu")
    assert night.failed == [], night.log
    assert verdicts(row_of(night)) == {"cpu": GOOD, "rtx": GOOD}
    assert len(runner.images()) == 1
