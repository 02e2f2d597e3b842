"""Real builds on stand-in bases. The wheels are tiny, since here only their way into the image matters."""

import hashlib
import io
import json
import subprocess
import tarfile
import uuid
from pathlib import Path

import pytest

from builder.runtimes import uv
from tests.support.engines import config_digest, store_of
from tests.support.samples import locked_versions, module, read_lock, write_matrix, write_site
from tests.support.wheels import Distribution

LIBRARIES = ["nvidia-cublas-cu11", "nvidia-cudnn-cu11", "nvidia-nccl-cu11", "triton"]
BLOCK = {"name": "test-cell", "cuda": "cu118", "torch": "2.1", "packages": ["small"]}
IMAGE = "torchmatrix:test-cell"


@pytest.fixture(autouse=True)
def indexes(project, pypi, torch_index, standins):
    pypi.add(*(module(name, "1.0") for name in [*LIBRARIES, "small"]))
    torch_index.add(module("torch", "2.1.0+cu118", requires=LIBRARIES))
    write_site(project, pypi, torch_index, network="host")


def python(engine, code, image=IMAGE):
    """As a user whom the image does not know, and without its entrypoint."""
    options = {"entrypoint": "python", "user": "12345:12345", "network_mode": "none", "remove": True}
    return engine.containers.run(image, ["-c", code], **options).decode().strip()


def unseen_version():
    """One that the engine cannot have in its cache from an earlier run."""
    return f"2.{uuid.uuid4().int % 10**9}"


def layers(engine):
    return engine.images.get(IMAGE).attrs["RootFS"]["Layers"]


@pytest.mark.slow
def test_the_shipped_cu118_cell_builds_on_its_stand_in(project, engine, standins, pypi, torch_index):
    pypi.add(module("numpy", "1.26.4"), module("pip", "24.0"))
    shipped = (Path(__file__).parents[3] / "matrix.yaml").read_text()
    project.write("matrix.yaml", shipped.replace("\ndefaults:\n", "\ndefaults:\n  compiler: false\n"))
    write_site(project, pypi, torch_index, **standins.site())
    (record,) = project.run("build", "--cell", "cu118-torch2.1", "--format", "json").json
    assert set(record["substitutes"]) == {"nvidia/cuda:11.8.0-base-ubuntu22.04", "python"}
    assert not (project.path / "images").exists()
    code = "import sys, torch; print(sys.version_info[:2], torch.__version__)"
    assert python(engine, code, "torchmatrix:cu118-torch2.1") == "(3, 11) 2.1.0+cu118"


def test_an_image_on_the_bases_own_python(project, engine, standins, pypi):
    text = 'a "b" $HOME $(id) \\ {{ c }} `d`'
    base = {"image": standins.PYTHON, "python": "3.11"}
    write_matrix(project, BLOCK | {"env": {"TEXT": text}}, base=base)
    project.run("build")
    assert read_lock(project, "test-cell")["base"] == {
        "image": base["image"],
        "id": config_digest(engine, base["image"]),
        "glibc": "2.36",
    }
    assert python(engine, "import os; print(os.environ['TEXT'])") == text
    assert (
        python(engine, "import getpass, os, torch; getpass.getuser(); print(os.path.exists(torch.__cached__))")
        == "True"
    )

    image = engine.images.get(IMAGE)
    lock_hash = hashlib.sha256(project.read("images/test-cell/lock.json").encode()).hexdigest()
    assert image.labels["org.opencontainers.image.title"] == "test-cell"
    assert image.labels["torchmatrix.lock"] == f"sha256:{lock_hash}"
    steps = [line for line in project.read("images/test-cell/Dockerfile").split() if "source=wheels/" in line]
    assert [Path(step.split("=")[3]).stem for step in steps] == ["cuda", "packages", "cudnn", "nccl-triton", "torch"]

    assert "already built" in project.run("build", "--locked").stderr
    before = layers(engine)
    upgraded = unseen_version()
    pypi.add(module("small", upgraded))
    project.run("lock", "--upgrade")
    project.run("build")
    assert python(engine, "import small; print(small.__version__)") == upgraded
    # The small packages lie on top, so their upgrade replaces that layer and no other.
    after = layers(engine)
    assert after[:-1] == before[:-1]
    assert after[-1] != before[-1]

    if store_of(engine) == "containerd":
        return  # new heavy layers end in a prune, at which BuildKit there forgets every step on a local base

    # The small packages wait for the CUDA libraries, but do not depend on them.
    pypi.add(module("nvidia-cublas-cu11", unseen_version()))
    project.run("lock", "--upgrade")
    pypi.requests.clear()
    project.run("build")
    fetched = {Path(path).name.partition("-")[0] for path in pypi.paths if path.endswith(".whl")}
    assert "nvidia_cublas_cu11" in fetched
    assert "small" not in fetched


@pytest.mark.slow
def test_plain_buildx_builds_a_rendered_folder_with_uvs_python(project, engine, standins, pythons, pypi, torch_index):
    write_matrix(project, BLOCK, base=standins.CUDA_118)
    project.run("lock")

    # uv's own Pythons and image may be out of reach, so it is handed a list of downloads with a local one.
    version = read_lock(project, "test-cell")["python"]["version"]
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
        archive.add(pythons / "3.11", "python")
    tarball = Distribution("cpython", version, "cpython.tar.gz", packed.getvalue())
    pypi.add(tarball)
    version = subprocess.check_output([pythons / "3.11/bin/python3", "-V"], text=True).split()[1]
    entry = {"name": "cpython", "arch": {"family": "x86_64", "variant": None}, "os": "linux", "libc": "gnu"}
    entry |= dict(zip(("major", "minor", "patch"), map(int, version.split(".")), strict=True))
    entry |= {
        "url": f"{pypi.url}/{tarball.filename}",
        "sha256": tarball.sha256,
        "prerelease": "",
        "variant": None,
    }
    lock = read_lock(project, "test-cell")
    lock["python"]["version"] = version
    project.write("images/test-cell/lock.json", json.dumps(lock))
    project.run("render")
    secret = f"""\
        echo '{json.dumps({"python": entry})}' > /dev/shm/pythons.json
        export UV_PYTHON_DOWNLOADS_JSON_URL=/dev/shm/pythons.json
        export UV_DEFAULT_INDEX={pypi.url} TORCH_MIRROR={torch_index.url}/cu118
    """
    project.write("tools/uv", Path(uv.executable()).read_bytes()).chmod(0o755)
    options = ["--network=host", "--build-context=uv=tools", f"--secret=id=site,src={project.write('secret', secret)}"]
    subprocess.run(
        ["docker", "buildx", "build", "-t", IMAGE, *options, "images/test-cell"], cwd=project.path, check=True
    )
    assert python(engine, "import ssl, sys, torch; print(sys.base_prefix)").startswith("/opt/python/cpython-3.11")


def test_a_failed_build_shows_the_telling_part_of_its_log(project, standins):
    write_matrix(project, BLOCK | {"apt": ["no-such-package"]}, base={"image": standins.PYTHON, "python": "3.11"})
    stderr = project.run("build", code=1).stderr
    assert "Unable to locate package no-such-package" in stderr
    assert "transferring" not in stderr
    assert "transferring" in Path(stderr.rpartition("Log: ")[2].strip()).read_text()
    verdict = project.run("plan", "--format", "json").json["cells"][0]["targets"]["cpu"]
    assert (verdict["verdict"], verdict["reasons"][0]["id"]) == ("bad", "build-failed")


@pytest.mark.slow
def test_a_base_is_pinned_by_its_registrys_digest(project, engine, standins, start_registry):
    registry = start_registry()
    name = f"{registry.host}/base"
    engine.images.get(standins.PYTHON).tag(name, "1")
    engine.images.push(name, "1")
    pushed = engine.images.get_registry_data(f"{name}:1").id
    engine.images.remove(f"{name}:1")
    write_matrix(project, BLOCK | {"apt": ["hello"]}, base={"image": f"{name}:1", "python": "3.11"})
    project.run("lock", env={"DOCKER_HOST": f"unix://{project.path}/none"})
    assert f"FROM {name}:1@{pushed}" in project.read("images/test-cell/Dockerfile")
    project.run("build", "--locked")
    assert python(engine, "import shutil; print(shutil.which('hello'))") == "/usr/bin/hello"

    write_matrix(project, BLOCK, base=f"{name}:2")
    assert f"has no {name}:2" in project.run("lock", code=1).stderr


def test_a_local_base_that_changed_is_refused(project, engine, standins):
    name = f"test.invalid/base:{uuid.uuid4().hex}"
    engine.images.get(standins.PYTHON).tag(name)
    write_matrix(project, BLOCK, base={"image": name, "python": "3.11"})
    project.run("lock")
    engine.images.get(standins.DEBIAN).tag(name)
    assert "is not the image that was locked" in project.run("build", code=1).stderr
    engine.images.remove(name)


def test_packages_go_around_a_preinstalled_torch(project, engine, standins, pypi):
    pypi.add(module("torch", "1.13.1"), module("numpy", "9.0"))
    pypi.add(
        module("gentle", "1.0", requires=["torch", "numpy", "small"]),
        module("pushy", "1.0", requires=["torch>=1.13.1"]),
    )
    block = {"name": "test-cell", "base": "cu118", "torch": "preinstalled"}
    write_matrix(project, block | {"packages": ["gentle"]}, base=standins.NGC)
    project.run("build")
    assert locked_versions(project, "test-cell") == {"gentle": "1.0", "small": "1.0"}
    assert python(engine, "import gentle, torch; print(torch.__version__)") == standins.NGC_TORCH

    write_matrix(project, block | {"packages": ["gentle", "pushy"]}, base=standins.NGC)
    assert f"pushy would replace the base's torch {standins.NGC_TORCH}" in project.run("build", code=1).stderr
