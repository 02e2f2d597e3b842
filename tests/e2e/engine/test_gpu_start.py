"""Starting a container with a GPU. Docker is real, and NVIDIA's toolkit and driver are stand-ins."""

import os
import shlex
import subprocess

import pytest

from tests.conftest import required
from tests.e2e.slurm.cluster import cluster as start_cluster
from tests.support.samples import write_matrix, write_site
from tests.support.toolkit import BROKEN, engine_with_toolkit, rootless_engine_with_toolkit, torch_that_needs_the_hook

BASE = "test.invalid/cuda:12.1"
OLD, NEW = ("525.147.05", "12.0"), ("535.216.01", "12.2")
TARGETS = {"any": "RTX 4090", "old": {"gpu": "RTX 4090", "driver": "525"}}
CELL = {"name": "cell", "cuda": "cu121", "torch": "9.0", "python": "3.11"}
FEW = ("--only=identity/python", "--format=json")


def copy_image(image, source, target):
    """From one engine to another, each given by its variables."""
    with subprocess.Popen(["docker", "save", image], stdout=subprocess.PIPE, env=source) as saving:
        subprocess.run(["docker", "load"], stdin=saving.stdout, env=target, check=True)


@pytest.fixture(scope="module")
def machine(standins):
    with required(), engine_with_toolkit() as (toolkit, variables):
        env = os.environ | variables
        copy_image(standins.PYTHON, os.environ, env)
        steps = f'FROM {standins.PYTHON}\nENV NVIDIA_REQUIRE_CUDA="cuda>=12.1 brand=tesla,driver>=525,driver<526"'
        subprocess.run(["docker", "buildx", "build", f"--tag={BASE}", "-"], input=steps.encode(), env=env, check=True)
        yield toolkit, variables


@pytest.fixture
def toolkit(machine, project, pypi, torch_index):
    """Of a machine whose driver is too old for the base of the project's one cell."""
    toolkit, variables = machine
    toolkit.install_driver(*OLD)
    project.env |= variables
    project.env.pop("CUDA_VISIBLE_DEVICES", None)
    torch_index.add(torch_that_needs_the_hook("cu121"))
    write_site(project, pypi, torch_index, network="host")
    write_cell(project)
    return toolkit


def write_cell(project, **keys):
    write_matrix(project, CELL | keys, base={"image": BASE, "python": "3.11"}, targets=TARGETS)


def failing(project):
    """The targets with a measured failure."""
    (cell,) = project.run("plan", "--format=json").json["cells"]
    return {name for name, one in cell["targets"].items() if (one["verdict"], one["evidence"]) == ("bad", "measured")}


def statuses(result):
    return {(probe["id"], probe["device"]): probe["status"] for probe in result["probes"]}


@pytest.mark.slow
def test_a_refusal_is_bad_until_the_driver_changes_and_a_broken_toolkit_is_an_outage(project, toolkit):
    refused = project.run("run", *FEW, code=1)
    (result,) = refused.json
    assert statuses(result) == {
        ("identity/import", "cpu"): "pass",
        ("identity/python", "cpu"): "pass",
        ("identity/gpu", "cuda"): "error",
    }
    told = " ".join(refused.stderr.split())
    assert "with driver 525.147.05: it asks for cuda>=12.1 What to do: Update the driver" in told
    assert failing(project) == {"any", "old"}
    assert "No cell fits" in project.run("recommend", code=1).stdout

    toolkit.install_driver(*NEW)
    toolkit.break_down()
    assert BROKEN in " ".join(project.run("probe", *FEW, "--force", code=3).stderr.split())
    assert failing(project) == {"any", "old"}

    toolkit.install_driver(*NEW)
    (result,) = project.run("probe", *FEW, "--force", "--target=any").json
    assert statuses(result)["identity/gpu", "cuda"] == "pass"
    assert failing(project) == {"old"}
    assert "driver 525" in " ".join(project.run("probe", *FEW, code=1).stderr.split())


@pytest.mark.slow
def test_the_cure_ends_a_refusal(project, toolkit):
    project.run("run", *FEW, code=1)
    write_cell(project, env={"NVIDIA_DISABLE_REQUIRE": "1"})
    project.run("run", *FEW)
    assert failing(project) == set()


@pytest.mark.cluster
def test_rootless_docker_runs_gpu_probes_and_the_printed_command(project, toolkit):
    project.run("build")
    builder = dict(project.env)
    with required(), rootless_engine_with_toolkit() as (users_toolkit, variables):
        project.env |= variables
        assert "rootless" in subprocess.check_output(["docker", "info"], env=project.env, text=True)
        copy_image("torchmatrix:cell", builder, project.env)
        users_toolkit.install_driver(*NEW)
        (result,) = project.run("probe", *FEW).json
        assert statuses(result)["identity/gpu", "cuda"] == "pass"

        (choice,) = project.run("recommend", "--format=json").json["cells"]
        *command, image = [word for word in shlex.split(choice["command"]) if word != "-it"]

        def start(*options):
            whole = [*command, "--network=none", *options, image, "ls", "/has-driver"]
            return subprocess.run(whole, env=project.env, capture_output=True, text=True)

        assert start().stdout == "/has-driver\n"
        assert "rlimit" in start("--ulimit=memlock=-1").stderr


@pytest.mark.slow
def test_a_refusal_does_not_fail_a_cpu_build(project, toolkit, torch_index):
    torch_index.add(torch_that_needs_the_hook("cpu"))
    write_cell(project, cuda="cpu")
    (result,) = project.run("run", *FEW).json
    assert set(statuses(result).values()) == {"pass"}


@pytest.mark.slow
def test_bisect_does_not_call_a_release_good_that_never_reached_the_gpu(project, toolkit):
    asked = ("--cell=cell", "--probe=identity/import", "--good=9.0", "--bad=9.1")
    told = " ".join(project.run("bisect", *asked, code=1).stderr.split())
    assert "ran only on the CPU with torch 9.0.0, so it is neither good nor bad: the base refuses" in told


@pytest.mark.cluster
def test_a_refusal_comes_back_from_a_slurm_job(project, toolkit, pypi, torch_index):
    project.run("build")
    slurm = {"cpus": 1, "memory": "1G", "targets": {"any": {"gres": "gpu:v100:1"}}}
    write_site(project, pypi, torch_index, network="host", slurm=slurm)
    with required(), start_cluster() as cluster:
        project.env |= cluster.env
        project.env["PATH"] = f"{toolkit.folder}:{project.env['PATH']}"
        (result,) = project.run("probe", "--executor=slurm", "--runtime=docker", "--target=any", *FEW, code=1).json
    assert (result["outcome"], statuses(result)["identity/gpu", "cuda"]) == ("probed", "error")
    assert failing(project) == {"any", "old"}
