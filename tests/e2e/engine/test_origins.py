"""Packages from every place that is not the default index, installed in an image and in a virtual environment."""

import subprocess
import sys
import uuid

import pytest

from tests.support import repositories
from tests.support.engines import image_bytes
from tests.support.index import Index, TorchIndex
from tests.support.samples import write_matrix, write_site
from tests.support.search import files_in, search
from tests.support.wheels import sdist, wheel

NAMES = ("ours", "denied", "linked", "by_url", "from_git", "on_disk", "in_house", "beside")
SCRIPT = f"for name in {NAMES}: print(__import__(name).__version__, end=' ')"
EXPECTED = "1.0 1.1 1.2 2.0 3.0 4.0 4.1 5.0"


@pytest.fixture
def secrets(project, pypi, tmp_path):
    """Writes the requirements, and serves them behind a password and a token."""
    secrets = {place: f"Zq7{uuid.uuid4().hex[:20]}x9Kv" for place in ("password", "token")}
    pypi.add(wheel("torch", "2.4.0"), sdist("linked", "1.2"))
    with Index(password=secrets["password"], token=secrets["token"]) as second, TorchIndex() as like_s3:
        second.add(wheel("ours", "1.0"))
        like_s3.add(wheel("denied", "1.1"), flavour="cpu")
        by_url = wheel("by-url", "2.0")
        second.put(by_url.filename, by_url.content)
        repositories.commit_package(tmp_path, "from-git", "3.0", subdirectory="python")
        wheel("on-disk", "4.0").save(project.path / "my wheels")
        wheel("in-house", "4.1").save(project.path / "wheelhouse")
        repositories.write_package(project.path / "app", "app", "1.0", requires=["beside @ ../beside"])
        repositories.write_package(project.path / "beside", "beside", "5.0")
        project.env["INDEX_PASSWORD"] = secrets["password"]
        private = second.url.replace("://", "://tester:${INDEX_PASSWORD}@")
        links = like_s3.put_links("links.html", wheel("linked", "1.2"))
        lines = [f"--extra-index-url {like_s3.url}/cpu", f"--extra-index-url {private}", f"-f {links}", "-f wheelhouse"]
        lines += ["ours", "denied", "linked", "in-house", f"{private}/{by_url.filename}"]
        lines += [
            f"git+{private}{repositories.serve(tmp_path, second, 'tool')}@main#subdirectory=python".replace(
                secrets["token"], "${INDEX_TOKEN}"
            )
        ]
        project.env["INDEX_TOKEN"] = secrets["token"]
        project.write("r.txt", "\n".join([*lines, "./my wheels/on_disk-4.0-py3-none-any.whl"]))
        yield secrets


def written(project):
    files = files_in(project.path.parent)
    return {name: content for name, content in files.items() if not name.endswith("/r.txt")}


def block(name):
    return {"name": name, "cuda": "cu121", "torch": "2.4", "requirements": ["r.txt", "app/pyproject.toml"]}


def test_in_a_virtual_environment(project, pypi, secrets, linux_x86_64):
    python = ".".join(map(str, sys.version_info[:2]))
    write_site(project, pypi)
    write_matrix(project, block("cell") | {"python": python})
    project.run("build", "--runtime", "venv")
    (interpreter,) = project.cache.glob("envs/*/bin/python")
    assert subprocess.check_output([interpreter, "-c", SCRIPT], text=True).strip() == EXPECTED
    assert search(secrets, written(project)) == {}


@pytest.mark.slow
def test_in_an_image_whose_base_has_no_git(project, engine, standins, pypi, secrets, request):
    cell = f"test-origins-{uuid.uuid4().hex[:8]}"
    write_site(project, pypi, **standins.site() | {"python": None})
    write_matrix(project, block(cell) | {"compiler": False}, base={"image": standins.PYTHON, "python": "3.11"})
    project.run("build", "--runtime", "docker")
    request.addfinalizer(lambda: engine.images.remove(f"torchmatrix:{cell}", force=True))
    command = ["sh", "-c", 'python -c "$0" && ! command -v git', SCRIPT]
    printed = engine.containers.run(f"torchmatrix:{cell}", command, remove=True, network_mode="none")
    assert printed.decode().strip() == EXPECTED
    image = engine.images.get(f"torchmatrix:{cell}")
    saved = {"image": image_bytes(image), "history": str(image.history()).encode()}
    assert search(secrets, written(project) | saved) == {}
