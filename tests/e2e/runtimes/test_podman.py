"""Where rootless Podman differs from Docker."""

import json

import pytest
import requests

from builder.runtimes.registry import MANIFEST_TYPES
from tests.e2e.runtimes.cells import TINY, build, evaluate, run_script
from tests.support.samples import locked_versions, module, read_lock, write_matrix, write_site
from tests.support.toolkit import Toolkit

pytestmark = pytest.mark.cluster


def images(user):
    return {f"sha256:{one['Id']}" for one in json.loads(user.run("podman", "images", "--all", "--format=json"))}


def test_it_is_the_default_without_docker_and_pins_a_local_base_by_id(new_project, user, base):
    assert user.run("podman", "info", "--format={{.Host.Security.Rootless}}").strip() == "true"
    project = new_project("podman")
    (record,) = project.run("build", "--format", "json").json
    assert record["runtime"] == "podman"
    assert record["image"] == user.run("podman", "images", "-q", "--no-trunc", "torchmatrix:test-tiny").strip()

    # Podman shows a repository digest for this base, which was only loaded.
    loaded = json.loads(user.run("podman", "image", "inspect", base))[0]
    assert loaded["RepoDigests"]
    assert read_lock(project, "test-tiny")["base"] == {"image": base, "id": f"sha256:{loaded['Id']}", "glibc": "2.36"}


def test_a_short_name_means_docker_hub_and_goes_through_its_mirror(new_project, user, base, start_registry):
    registry = start_registry()
    digest = user.home / "digest"
    user.run("podman", "push", "--tls-verify=false", f"--digestfile={digest}", base, f"{registry.host}/hub/team/base:1")
    project = new_project("podman", registries={"docker.io": f"{registry.host}/hub"})
    write_matrix(project, TINY, base={"image": "team/base:1", "python": "3.8"})
    record = build(project, "podman")
    assert f"FROM team/base:1@{digest.read_text()}" in project.read("images/test-tiny/Dockerfile")
    assert evaluate(project, record, "os.environ['CUDA_VERSION']") == "12.1.1"


def test_stages_of_packages_and_a_folder_of_pythons_build(new_project, user, base, index, pypi):
    pypi.add(module("small", "1.0"), module("sympy", "1.12"), module("nvidia-cublas-cu11", "11.0"))
    project = new_project("podman")
    write_matrix(project, TINY | {"python": "3.11", "packages": ["small", "sympy", "nvidia-cublas-cu11"]}, base=base)
    write_site(project, pypi, index, network="host", python=str(user.home.parent / "pythons"))
    record = build(project, "podman")
    seen = "[sys.version_info[1], __import__('sympy').__version__, __import__('small').__version__]"
    assert evaluate(project, record, seen) == [11, "1.12", "1.0"]

    pypi.add(module("small", "2.0"), module("nvidia-cublas-cu11", "11.1"))
    newer = ["small==2.0", "sympy", "nvidia-cublas-cu11==11.1"]
    write_matrix(project, TINY | {"python": "3.11", "packages": newer}, base=base)
    seen = "[__import__(name).__version__ for name in ('small', 'nvidia_cublas_cu11')]"
    assert evaluate(project, build(project, "podman"), seen) == ["2.0", "11.1"]

    # A base's own torch is listed by running the base, under its short name.
    user.run("podman", "tag", record["image"], "docker.io/team/with-torch:1")
    pypi.add(module("gentle", "1.0", requires=["torch", "small"]))
    block = {"name": "test-around", "base": "cpu", "torch": "preinstalled", "packages": ["gentle"]}
    write_matrix(project, block, base="team/with-torch:1")
    assert evaluate(project, build(project, "podman"), "__import__('gentle').__version__") == "1.0"
    assert locked_versions(project, "test-around") == {"gentle": "1.0"}


def test_a_push_keeps_the_config_digest_and_uses_podmans_login(new_project, user, start_registry):
    registry = start_registry(password="secret")
    project = new_project("podman")
    settings = project.write("zstd.conf", '[engine]\ncompression_format = "zstd"\n')
    push = ("--push", f"{registry.host}/torch")
    assert "refused access" in project.run("build", *push, code=3).stderr

    user.run("podman", "login", "--tls-verify=false", "-u", registry.user, "-p", registry.password, registry.host)
    record = build(project, "podman", *push, env={"CONTAINERS_CONF_OVERRIDE": settings})
    url = f"{registry.url}/v2/torch/manifests/{record['digests'][0].partition('@')[2]}"
    manifest = requests.get(url, headers={"Accept": ", ".join(MANIFEST_TYPES)}, auth=registry.auth, timeout=10).json()
    assert manifest["config"]["digest"] == record["image"]

    user.run("podman", "rmi", record["image"])
    (result,) = project.run("probe", "--staged", "--only", "identity/import", "--format", "json", code=None).json
    assert (result["cell"], result["image"], result["scope"]) == ("test-tiny", record["image"], "image")

    build(project, "podman")  # gives it a tag beside the name that it was pulled by
    project.run("prune", "--all")
    assert record["image"] not in images(user)


def test_a_failed_step_is_the_cells_fault_and_a_failed_engine_is_not(new_project, base):
    project = new_project("podman")
    write_matrix(project, TINY | {"python": "3.9"}, base={"image": base, "python": "3.9"})
    stderr = project.run("build", code=1).stderr
    assert "No interpreter found for Python 3.9" in stderr
    assert "--mount" not in stderr

    # A runtime that answers Podman's question for its version, and can start nothing.
    broken = project.write("runtime", '#!/bin/sh\n[ "$1" = --version ] && echo runtime version 1\n')
    broken.chmod(0o755)
    settings = project.write("broken.conf", f'[engine]\nruntime = "{broken}"\n')
    assert "Podman cannot build here" in project.run("build", code=3, env={"CONTAINERS_CONF_OVERRIDE": settings}).stderr


def test_cdi_gives_the_jobs_gpus_and_no_other(new_project, user):
    project = new_project("podman")
    record = build(project, "podman")
    devices = [{"name": f"GPU-{name}", "containerEdits": {"env": [f"HAS_GPU={name}"]}} for name in "ab"]
    (user.home / "cdi/nvidia.json").write_text(
        json.dumps({"cdiVersion": "0.5.0", "kind": "nvidia.com/gpu", "devices": devices})
    )
    seen = "[os.environ.get('HAS_GPU'), os.environ['NVIDIA_VISIBLE_DEVICES']]"
    assert evaluate(project, record, seen, gpus=["GPU-a"]) == ["a", "void"]
    assert evaluate(project, record, seen) == [None, "void"]
    assert "nvidia-ctk cdi generate" in run_script(project, record, "", gpus=["GPU-c"])["outage"]
    assert user.run("podman", "ps", "--all", "--quiet") == ""


def test_a_hook_that_refuses_the_driver_is_no_outage(new_project, user):
    project = new_project("podman")
    record = build(project, "podman")
    toolkit = Toolkit(user.home / "toolkit", user.python)
    hooks = [{"hookName": "createRuntime", "path": str(toolkit.hook)}]
    devices = [{"name": "GPU-0", "containerEdits": {"hooks": hooks}}]
    (user.home / "cdi/nvidia.json").write_text(
        json.dumps({"cdiVersion": "0.5.0", "kind": "nvidia.com/gpu", "devices": devices})
    )
    toolkit.install_driver("525.147.05", "12.0")
    assert run_script(project, record, "", gpus=["GPU-0"]) == {"refused": "cuda>=12.1"}
    toolkit.break_down()
    assert "driver not loaded" in run_script(project, record, "", gpus=["GPU-0"])["outage"]


def test_prune_takes_its_own_steps_and_leaves_what_the_user_made(new_project, user):
    project = new_project("podman", TINY | {"name": "test-pruned"})
    project.run("prune")
    before = images(user)
    record = build(project, "podman")
    project.write("own/Dockerfile", "FROM localhost/torchmatrix:test-pruned\nENV OWN=1\n")
    own = "sha256:" + user.run("podman", "build", "--quiet", project.path / "own").strip()
    user.run("podman", "tag", record["image"], "mine")
    assert "kept" in project.run("prune", "--all").stderr
    assert {own, record["image"]} <= images(user)

    user.run("podman", "untag", "mine", "mine")
    assert "another image is built on it" in project.run("prune", "--all", "--dry-run").stderr
    user.run("podman", "tag", own, "localhost/torchmatrix:test-pruned")
    assert "did not build" in project.run("build", "--runtime=podman", code=1).stderr

    user.run("podman", "rmi", "--no-prune", own)
    listed = project.run("prune", "--all", "--dry-run", "--format=json").json
    assert [removal["kind"] for removal in listed] == ["build", "build cache"]
    assert project.run("prune", "--all", "--format=json").json == listed
    assert project.run("prune", "--all", "--dry-run", "--format=json").json == []
    assert images(user) == before


def test_the_tag_is_taken_from_an_image_of_ours_that_no_ledger_names(new_project, user):
    project = new_project("podman", TINY | {"name": "test-cloned"})
    first = build(project, "podman")
    clone = new_project("podman", TINY | {"name": "test-cloned", "env": {"OTHER": "1"}})
    assert build(clone, "podman")["handle"] != first["handle"]
    for each in (clone, project):
        each.run("prune", "--all")


def test_an_image_without_python_gets_a_diagnosis(new_project, user, base):
    project = new_project("podman")
    project.write("bare/Dockerfile", f"FROM docker.io/{base}\nENV PATH=/usr/bin:/bin\n")
    user.give(project.folder)
    user.run("podman", "build", "--tag=bare", project.path / "bare")
    for runtime in ("podman", "apptainer"):
        assert "no python3" in project.run("probe", "--image", "bare", "--runtime", runtime, code=1).stdout
