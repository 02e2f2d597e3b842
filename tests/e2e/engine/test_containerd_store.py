"""Docker's containerd image store, on an engine of this file's own. `tox -e containerd` runs the other tests there."""

import contextlib
import itertools
import json
import os
import shutil
import uuid

import docker
import pytest
import requests

from builder.matrix.project import Project
from builder.pipeline.installation import Installation
from builder.pipeline.slurm import image_archive
from builder.results.store import Store
from builder.runtimes.build_cache import HEAVY_REPOSITORY
from builder.runtimes.docker import Docker
from builder.runtimes.registry import MANIFEST_TYPES
from builder.util.progress import Task
from tests.conftest import required
from tests.e2e.test_bisect import CHECK, TORCH
from tests.support.engines import config_digest, copies_of_a_layer, private_engine
from tests.support.evidence import probe, result, whole
from tests.support.registry import registry as running_registry
from tests.support.samples import read_lock, write_matrix, write_site
from tests.support.wheels import wheel

# From 0.36 on, buildx leaves the config digest out of its metadata on this store: build/build.go in docker/buildx.
NEW_BUILDX = """\
#!/bin/sh
{docker} "$@" || exit
for argument; do
    case $argument in --metadata-file=*) sed -i '/"containerimage.config.digest"/d' "${{argument#*=}}" ;; esac
done
"""


@pytest.fixture(scope="module")
def containerd(standins):
    """Its base comes from the engine of the other tests, which may have the other store."""
    with contextlib.ExitStack() as stack:
        with required():
            private = stack.enter_context(private_engine("containerd"))
        private.copy_in(standins.PYTHON)
        yield private


@pytest.fixture
def client(containerd):
    with contextlib.closing(docker.DockerClient(containerd.host)) as client:
        yield client


@pytest.fixture(autouse=True)
def site(project, containerd, pypi, torch_index):
    project.env["DOCKER_HOST"] = containerd.host
    write_site(project, pypi, torch_index, network="host")


@pytest.fixture
def cell(project, standins, torch_index):
    name = f"test-{uuid.uuid4().hex[:8]}"
    torch_index.add(wheel("torch", "2.4.0+cpu", files={"torch.py": f"raise ImportError({name!r})"}))
    write_matrix(
        project, {"name": name, "cuda": "cpu", "torch": "2.4"}, base={"image": standins.PYTHON, "python": "3.11"}
    )
    return name


def build(project, *options, **settings):
    (record,) = project.run("build", "--format=json", *options, **settings).json
    return record


def manifest(registry, name):
    url = f"{registry.url}/v2/{name.replace(':', '/manifests/')}"
    return requests.get(url, headers={"Accept": ", ".join(MANIFEST_TYPES)}, timeout=10)


def tiny_image(containerd, folder, name, *options):
    (folder / "Dockerfile").write_text(f"FROM scratch\nCOPY Dockerfile /{uuid.uuid4().hex}\n")
    containerd.docker("buildx", "build", "--quiet", f"--tag={name}", *options, folder)


def test_a_local_base_is_built_on_staged_probed_and_published(project, engine, client, cell, standins, start_registry):
    registry = start_registry()
    # The lock is made on the other tests' engine, and must hold on this one.
    project.run("lock", env={"DOCKER_HOST": os.environ.get("DOCKER_HOST")})
    assert read_lock(project, cell)["base"]["id"] == config_digest(engine, standins.PYTHON)
    project.write("bin/docker", NEW_BUILDX.format(docker=shutil.which("docker"))).chmod(0o755)
    new_buildx = {"PATH": f"{project.path}/bin:{project.env['PATH']}"}
    record = build(project, "--locked", "--push", f"{registry.host}/staged", env=new_buildx)
    staged = manifest(registry, f"staged:candidate-{cell}-{record['image'][7:19]}")
    assert staged.json()["config"]["digest"] == record["image"] != record["handle"]
    assert "already built" in project.run("build").stderr

    # As on a GPU machine, which pulls the staged image, and should not be left with it.
    project.run("prune", "--all", "--runtime=docker")
    (probed,) = project.run("probe", "--staged", "--only=identity", "--format=json", code=1).json
    assert (probed["cell"], probed["image"]) == (cell, record["image"])
    project.run("prune", "--all", "--runtime=docker")
    assert [image.tags for image in client.images.list()] == [[standins.PYTHON]]

    # Its torch is not real, so the passing result is a fixture.
    for path in project.path.glob("results/*.json"):
        path.unlink()
    Store(project.path / "results").add_result(
        result(*whole(probe()), cell=cell, inputs=record["inputs"], image=record["image"])
    )
    project.run("publish", "--to", f"{registry.host}/torch", "--require", "cpu")
    assert manifest(registry, f"torch:{cell}").json()["config"]["digest"] == record["image"]
    (probed,) = project.run("probe", "--published", "--force", "--only=identity", "--format=json", code=1).json
    assert (probed["role"], probed["image"]) == ("published", record["image"])
    project.run("prune", "--all", "--runtime=docker")


def test_a_build_leaves_the_image_before_it_and_prune_frees_its_bytes(project, containerd, client, cell, torch_index):
    first = build(project)
    before = containerd.megabytes()
    torch_index.add(wheel("torch", "2.4.1+cpu", files={"weights.bin": os.urandom(20_000_000)}))
    project.run("lock", "--upgrade")
    second = build(project)
    assert client.images.get(first["handle"]).tags == []
    assert client.images.get(f"torchmatrix:{cell}").id == second["handle"]
    assert before + 38 <= containerd.megabytes() < before + 45  # as a blob and unpacked, and no third time

    removed = project.run("prune", "--all", "--runtime=docker", "--format=json").json
    assert {removal["handle"] for removal in removed} == {first["handle"], second["handle"], None}
    assert containerd.megabytes() <= before + 2


@pytest.mark.slow
def test_heavy_layers_are_unpacked_once_and_outlive_a_small_change(project, containerd, standins, pypi, torch_index):
    pypi.add(wheel("nvidia-cublas-cu12", "12.1", files={"cublas.bin": os.urandom(20_000_000)}))
    for version in ("2.4.0", "2.5.0", "2.6.0"):
        torch_index.add(wheel("torch", f"{version}+cpu", files={"torch.bin": os.urandom(10_000_000)}))
    pypi.add(wheel("small", "1.0"), wheel("small", "2.0"))

    def lock_with(small, torch):
        block = {"cuda": "cpu", "torch": torch, "packages": ["nvidia-cublas-cu12", f"small=={small}"]}
        write_matrix(project, block, base={"image": standins.PYTHON, "python": "3.11"})
        project.run("lock")

    def megabytes():
        """Without the copies of uv, which BuildKit makes for builds that run at once."""
        containerd.docker("buildx", "prune", "--force", "--filter=type=source.local")
        return containerd.megabytes()

    lock_with("1.0", ["2.4", "2.5", "2.6"])
    # A cell that fails in its heavy stage must not leave the others waiting.
    broken = read_lock(project, "cpu-torch2.6")
    (torch,) = (package for package in broken["wheels"]["packages"] if package["name"] == "torch")
    torch["hashes"] = [f"sha256:{'0' * 64}"]
    project.write("images/cpu-torch2.6/lock.json", json.dumps(broken))
    empty = megabytes()
    assert "cpu-torch2.6" in project.run("build", "--cell=cpu-torch2.6", code=1).stderr
    project.run("prune", "--runtime=docker")
    with_uv = megabytes()
    assert with_uv - empty < 60
    assert len(project.run("build", "--format=json", code=1).json) == 2
    # 40 MB that do not compress, as blobs and unpacked. BuildKit's own copy would make it 120.
    assert 75 < megabytes() - with_uv < 85

    lock_with("2.0", ["2.4", "2.5"])
    project.run("prune", "--runtime=docker", "--cell=cpu-torch2.5")
    steps = project.run("build", "--verbose", "--cell=cpu-torch2.4").stderr
    assert "wheels/packages.txt" in steps
    assert "wheels/cuda.txt" not in steps
    assert "wheels/torch.txt" not in steps
    code = "import importlib.metadata as m; print(*map(m.version, ['torch', 'nvidia-cublas-cu12', 'small']))"
    run = ("run", "--rm", "--network=none", "torchmatrix:cpu-torch2.4", "python", "-c", code)
    assert containerd.docker(*run) == "2.4.0+cpu 12.1 2.0"

    project.run("prune", "--all", "--runtime=docker")
    assert megabytes() <= with_uv + 2


@pytest.mark.slow
def test_cells_with_one_heavy_stage_build_it_once_and_leave_nothing(project, client, cell, standins):
    blocks = [{"name": f"{cell}-{letter}", "cuda": "cpu", "torch": "2.4", "env": {"CELL": letter}} for letter in "abc"]
    write_matrix(project, *blocks, base={"image": standins.PYTHON, "python": "3.11"})
    before = {image.id for image in client.images.list()}
    built = project.run("build", "--verbose", "--format=json")
    assert len(built.json) == 3
    assert built.stderr.count(f" as {HEAVY_REPOSITORY}:") == 1
    project.run("prune", "--all", "--runtime=docker")
    assert {image.id for image in client.images.list()} <= before


@pytest.mark.slow
def test_a_record_without_its_config_digest_is_made_anew(project, cell):
    record = build(project)
    (path,) = project.path.glob("results/builds/*.record")
    path.write_text(json.dumps(record | {"image": None}))
    assert "Run `build" in project.run("probe", code=1).stderr
    again = build(project)
    assert (again["handle"], again["image"]) == (record["handle"], record["image"])
    assert len(project.run("prune", "--all", "--runtime=docker", "--format=json").json) == 2


def test_the_disk_check_counts_every_copy_in_containerds_folder(project, containerd, client, cell):
    write_matrix(project, {"name": cell, "cuda": "cpu", "torch": "2.4"})
    project.run("lock")
    lock = read_lock(project, cell)
    lock["wheels"]["packages"][0]["megabytes"] = 10**9
    project.write(f"images/{cell}/lock.json", json.dumps(lock))
    refusal = project.run("build", code=3).stderr
    needed = 1_900_000 * copies_of_a_layer(client)
    assert f"needs at least {needed:.1f} GB in {containerd.folder}/data/containerd," in refusal


@pytest.mark.slow
@pytest.mark.parametrize("platforms", ["linux/amd64", "linux/amd64,linux/arm64"])
def test_a_base_is_local_until_it_is_pushed_or_pulled(project, containerd, client, start_registry, tmp_path, platforms):
    def pin():
        project.run("lock", "--upgrade")
        return {key: value for key, value in read_lock(project, "cell")["base"].items() if key != "image"}

    registry = start_registry()
    repository = f"base-{uuid.uuid4().hex[:8]}"
    name = f"{registry.host}/{repository}:1"
    write_matrix(project, {"name": "cell", "base": "cpu", "torch": "preinstalled"}, base=name)
    tiny_image(containerd, tmp_path, name, f"--platform={platforms}")
    assert pin() == {"id": config_digest(client, name)}
    # From now on the engine has it marked as pulled.
    containerd.docker("buildx", "build", "--quiet", "--output=type=cacheonly", "-", input=f"FROM {name}\nWORKDIR /a")
    assert pin() == {"id": config_digest(client, name)}

    containerd.docker("push", name)
    pushed = {"digest": manifest(registry, f"{repository}:1").headers["Docker-Content-Digest"]}
    assert pin() == pushed
    containerd.docker("rmi", name)
    containerd.docker("pull", name)
    shutil.rmtree(project.cache)
    assert pin() == pushed

    # A local build that takes the name is not what the registry has.
    tiny_image(containerd, tmp_path, name)
    assert pin() == {"id": config_digest(client, name)}
    containerd.docker("rmi", name)


@pytest.mark.slow
def test_an_image_that_no_record_names_is_known_by_its_config_digest(
    project, containerd, client, start_registry, tmp_path
):
    def probed():
        shutil.rmtree(project.cache, ignore_errors=True)
        done = project.run("probe", "--image", name, "--force", "--format=json", "--verbose", code=1)
        return done.json[0]["image"], "API: save" in done.stderr

    name = f"{start_registry().host}/image:1"
    tiny_image(containerd, tmp_path, name)
    config = config_digest(client, name)
    assert probed()[0] == config
    containerd.docker("push", name)
    containerd.docker("rmi", name)
    assert probed() == (config, False), "the registry tells it, so the archive is not read"
    containerd.docker("rmi", name)


@pytest.mark.slow
def test_a_pulled_base_is_built_on_while_its_registry_is_out(project, containerd, cell, standins):
    with contextlib.ExitStack() as stack:
        with required():
            name = f"{stack.enter_context(running_registry()).host}/base:1"
        containerd.docker("tag", standins.PYTHON, name)
        containerd.docker("push", name)
        containerd.docker("rmi", name)
        containerd.docker("pull", name)
        write_matrix(project, {"name": cell, "cuda": "cpu", "torch": "2.4"}, base={"image": name, "python": "3.11"})
        project.run("lock")
    assert "digest" in read_lock(project, cell)["base"]
    build(project, "--locked")
    project.run("prune", "--all", "--runtime=docker")
    containerd.docker("rmi", name)


@pytest.mark.slow
def test_bisect_leaves_the_cells_own_image_and_no_other(project, client, standins, torch_index):
    for version in ("2.5.1", "2.6.0", "2.7.0"):
        torch_index.add(wheel("torch", f"{version}+cpu", files={"torch.py": TORCH.format(version)}))
    probes = [{"name": "mine", "command": ["python", "-c", CHECK, "2.7.0"]}]
    block = {"name": "test-bisect", "cuda": "cpu", "torch": "2.6", "probes": probes}
    write_matrix(project, block, base={"image": standins.PYTHON, "python": "3.11"})
    build(project)
    before = {image.id: image.tags for image in client.images.list()}
    asked = ("--cell=test-bisect", "--probe=user/mine", "--good=2.5", "--bad=2.7.0", "--runtime=docker")
    found = project.run("bisect", *asked, "--format=json").json
    assert (found["good"], found["bad"]) == ("2.6.0", "2.7.0")
    assert {image.id: image.tags for image in client.images.list()} == before
    project.run("prune", "--all", "--runtime=docker")


@pytest.mark.slow
@pytest.mark.parametrize(("login", "node"), list(itertools.product(["classic", "containerd"], repeat=2)))
def test_a_slurm_node_borrows_the_image_whichever_store_it_has(project, cell, monkeypatch, tmp_path, login, node):
    def docker_at(private):
        monkeypatch.setenv("DOCKER_HOST", private.host)
        return Docker(Project.load(project.path / "matrix.yaml", None))

    monkeypatch.setenv("TORCHMATRIX_CACHE", str(project.cache))
    task, archive = Task("job", tmp_path / "log"), tmp_path / "image.tar"
    with private_engine(login) as private:
        tiny_image(private, tmp_path, "tiny")
        runtime = docker_at(private)
        built = runtime.identified(runtime.inspect("tiny"), task)
        installation = Installation(built.id, built.image)
        image_archive.pack(runtime, installation, archive, task)
    with private_engine(node) as private:
        runtime = docker_at(private)
        with image_archive.unpacked(runtime, installation, archive, task) as borrowed:
            assert config_digest(runtime.client, borrowed.handle) == built.image
        assert runtime.client.images.list() == []
