"""Locking extensions, and the keys that bring the user's own probes and rules."""

import subprocess

import pytest

from tests.support.samples import locked_versions, module, read_lock, write_matrix, write_site
from tests.support.wheels import sdist

BLOCK = {"name": "cell", "cuda": "cu121", "torch": "2.4"}


@pytest.fixture(autouse=True)
def index(project, pypi):
    names = ("pip", "setuptools", "wheel", "ninja", "packaging", "einops", "cmake")
    pypi.add(module("torch", "2.4.0"), *(module(name, "1.0") for name in names))
    write_site(project, pypi)


def test_an_extension_is_pinned_by_its_source_and_brings_its_requirements(project, pypi):
    source = sdist("kernels", "1.0", requires=["einops", "torch>=2"])
    pypi.add(source, module("kernels", "1.0"), module("user", "1.0", requires=["kernels"]))
    write_matrix(project, BLOCK | {"extensions": ["kernels"], "packages": ["user"]})
    project.run("lock")
    pinned = [{"name": "kernels", "version": "1.0", "hash": f"sha256:{source.sha256}"}]
    assert read_lock(project, "cell")["wheels"]["extensions"] == pinned
    assert set(locked_versions(project, "cell")) == {"torch", "einops", "user", "pip"}

    pypi.add(sdist("kernels", "2.0"))
    write_matrix(project, BLOCK | {"extensions": ["kernels"]})
    project.run("lock")
    assert read_lock(project, "cell")["wheels"]["extensions"] == pinned
    project.run("lock", "--upgrade")
    assert read_lock(project, "cell")["wheels"]["extensions"][0]["version"] == "2.0"


def test_a_folder_is_pinned_by_its_content_and_copied_without_litter(project):
    project.write("pyproject.toml", '[build-system]\nrequires = ["cmake", "torch==9"]\n[project]\nname = "My_Ops"\n')
    for name in ("src/ops.cu", "src/ops.o", "data/big.bin", "build/x", ".git/HEAD"):
        project.write(name, "one")
    project.write(".gitignore", "data/\n")
    write_matrix(project, BLOCK | {"extensions": ["."]})
    project.run("lock")
    prefix = "images/cell/extensions/folders/my-ops/"
    copied = {name.removeprefix(prefix) for name in project.files() if name.startswith(prefix)}
    assert copied == {".gitignore", "pyproject.toml", "src/ops.cu"}
    assert "cmake" in {tool["name"] for tool in read_lock(project, "cell")["wheels"]["build_tools"]}
    project.run("render", "--check")
    project.write("src/ops.cu", "two")
    assert "out of date" in project.run("render", "--check", code=1).stderr


def test_an_extension_that_needs_another_torch_does_not_resolve(project, pypi):
    pypi.add(sdist("kernels", "1.0", requires=["torch>=3"]))
    write_matrix(project, BLOCK | {"extensions": ["kernels"]})
    assert "torch>=3" in project.run("lock", code=1).stderr


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"extensions": ["../elsewhere"]}, "outside the matrix's folder"),
        ({"extensions": ["./missing"]}, "no folder with a setup.py"),
        ({"extensions": ["git+https://example.invalid/x"]}, "not a requirement"),
        ({"extensions": ["a_b", "A-B==1"]}, "listed twice"),
        ({"extensions": ["a"], "cuda": "cu118"}, "has CUDA 12, which cannot compile"),
        ({"probes": [{"name": "a"}]}, "either {name, command}"),
        ({"probes": [{"nmae": "a", "command": "true"}]}, "Did you mean 'name'"),
        ({"probes": [{"file": "absent.py"}]}, "not a Python file"),
        ({"probes": [{"name": "a", "command": "true"}] * 2}, "listed twice"),
        ({"require": ["user/typo"]}, "matches none of the matrix's `probes`"),
        ({"require": ["eihg"]}, "Did you mean 'eigh'"),
        ({"waive": [{"probe": "eigh"}]}, "`reason` is missing"),
        ({"waive": [{"probe": "eigh", "reason": "x", "until": "soon"}]}, "not a date"),
    ],
)
def test_bad_entries_are_named(project, keys, problem):
    write_matrix(project, BLOCK | keys, base="nvidia/cuda:12.1.1-devel-ubuntu22.04")
    stderr = project.run("plan", code=2).stderr
    assert problem in stderr
    assert stderr.startswith("matrix.yaml:")


def git(project, *arguments):
    subprocess.run(["git", *arguments], cwd=project.path, check=True, capture_output=True)


def copied(project):
    prefix = "images/cell/extensions/folders/ops/"
    return {name.removeprefix(prefix) for name in project.files() if name.startswith(prefix)}


@pytest.fixture
def ops(project):
    project.write("ops/pyproject.toml", '[project]\nname = "ops"\n')
    for name in ("ops.cu", "new.cu", "notes.txt", ".env", ".netrc", ".pypirc"):
        project.write(f"ops/{name}", "one")
    write_matrix(project, BLOCK | {"extensions": ["./ops"]})


@pytest.mark.usefixtures("ops")
def test_an_extension_gets_neither_secret_nor_untracked_files(project):
    git(project, "init")
    git(project, "add", "--force", "ops/pyproject.toml", "ops/ops.cu", "ops/.env")
    assert "left out of the extension: ops/new.cu." in project.run("lock").stderr
    assert copied(project) == {"pyproject.toml", "ops.cu"}
    git(project, "add", "ops/new.cu")
    assert "left out" not in project.run("lock").stderr
    assert copied(project) == {"pyproject.toml", "ops.cu", "new.cu"}


@pytest.mark.usefixtures("ops")
@pytest.mark.parametrize("state", ["no repository", "nothing added", "ignored"])
def test_where_git_has_no_say_an_extension_gets_all_but_secret_files(project, state):
    if state != "no repository":
        git(project, "init")
    if state == "ignored":
        project.write(".gitignore", "ops/\n")
        git(project, "add", "matrix.yaml")
    project.run("lock")
    assert copied(project) == {"pyproject.toml", "ops.cu", "new.cu", "notes.txt"}


@pytest.mark.usefixtures("ops")
def test_an_extension_that_was_never_added_is_refused(project):
    git(project, "init")
    git(project, "add", "matrix.yaml")
    assert "git does not track ops/pyproject.toml" in project.run("lock", code=2).stderr
