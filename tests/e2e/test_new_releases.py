"""`latest` and ranges, with the real uv and indexes on which releases appear that the facts do not know."""

import json

import pytest

from tests.support.samples import PINNED_BASE, locked_versions, write_matrix, write_site
from tests.support.wheels import wheel

FILE = "images/torch-releases.json"
BASES = {"bases": {"b": PINNED_BASE}, "defaults": {"base": "b"}}
ONLY = ("lock", "--releases", "only")


@pytest.fixture(autouse=True)
def indexes(project, pypi, torch_index):
    pypi.add(wheel("torch", "2.14.1"), wheel("torch", "2.16.0"))
    pypi.add(wheel("cuda-toolkit", "13.6.1"), wheel("nvidia-cuda-runtime-cu14", "14.0.7"))
    write_site(project, pypi, torch_index)
    project.env["UV_HTTP_RETRIES"] = "0"


def cells(project):
    return {row["name"]: (row["torch"], row["cuda"]) for row in project.run("plan", "--format", "json").json["cells"]}


def frozen(project, *keys):
    entries = json.loads(project.read(FILE))["entries"]
    return [tuple(release[key] for key in keys) for entry in entries for release in entry["releases"]]


def test_the_lock_freezes_them_and_an_upgrade_meets_a_new_torch(project, pypi):
    write_matrix(project, {"torch": [">=2.15", "latest"], "python": "3.11"}, **BASES)
    assert list(cells(project)) == ["cu132-torch2.15", "cu132-torch2.16", "torch-latest"]
    assert "not locked yet" in project.run("build", "--locked", "--runtime", "venv", code=1).stderr
    assert not pypi.requests

    project.run("lock")
    pypi.add(wheel("torch", "2.90.0", requires=["cuda-toolkit==13.6.1"]), wheel("torch", "2.91.0rc1"))
    pypi.requests.clear()
    project.run("lock")
    assert cells(project) == {"cu132-torch2.16": ("2.16", "cu132"), "torch-latest": ("2.16", "cu132")}
    assert not pypi.requests

    said = " ".join(project.run("lock", "--upgrade").stderr.split())
    assert "is now 2.90 (cu136); it was 2.16 (cu132)" in said
    assert "2.90 (cu136) is new to torchmatrix" in said
    assert list(cells(project)) == ["cu132-torch2.16", "cu136-torch2.90", "torch-latest"]
    assert locked_versions(project, "torch-latest")["torch"] == "2.90.0"


def test_a_new_release_gets_a_flavour_a_python_and_a_base(project, pypi):
    tag = "cp313-cp313-manylinux_2_28_x86_64"
    pypi.add(wheel("torch", "3.0.0", requires=["nvidia-cuda-runtime-cu14==14.0.7"], tag=tag))
    pypi.add(wheel("torch", "3.1.0", tag=tag.replace("x86_64", "aarch64")))
    write_matrix(project, {"torch": "latest"})
    project.run(*ONLY)
    assert frozen(project, "torch", "cuda", "python", "base") == [("3.0", "cu140", "3.13", "ubuntu:24.04")]
    assert project.files() == [FILE, "matrix.yaml", "site.yaml"]


def test_a_new_release_whose_requirements_do_not_resolve_is_a_failure_unless_the_index_is_down(project, pypi):
    requires = ["cuda-toolkit[cublas]==13.7.0; platform_system == 'Linux'", "cuda-toolkit==12.1; os_name == 'nt'"]
    pypi.add(wheel("torch", "2.90.0", requires=requires[::-1]))
    write_matrix(project, {"torch": "latest", "python": "3.11"}, **BASES)
    pypi.fail(503, match="cuda-toolkit")
    assert "cannot be looked up" in project.run(*ONLY, code=3).stderr
    assert FILE not in project.files()
    pypi.recover()
    assert "do not resolve" in project.run("lock", "--runtime", "venv", code=1).stderr
    assert frozen(project, "torch", "cuda") == [("2.90", "cu137")]


def test_pytorchs_index_is_asked_only_for_what_the_default_one_lacks(project, pypi, torch_index):
    torch_index.add(wheel("torch", "2.15.0+cu130"), wheel("torch", "2.14.1+cu130"))
    write_matrix(project, {"torch": "latest", "cuda": "cu132", "python": "3.11"})
    project.run(*ONLY)
    assert not torch_index.requests
    (project.path / FILE).unlink()
    write_matrix(project, {"torch": ">=2.14", "cuda": "cu130", "python": "3.11"})
    project.run(*ONLY)
    assert frozen(project, "torch", "on_default_index") == [("2.14", True), ("2.15", False)]


def test_an_outage_keeps_the_releases_and_stops_no_other_cell(project, pypi, torch_index):
    torch_index.add(wheel("torch", "2.6.0+cpu"))
    blocks = {"torch": "latest", "cuda": "cpu", "python": "3.11"}, {"torch": "2.16"}
    write_matrix(project, *blocks, **BASES)
    project.run(*ONLY)
    before = project.read(FILE)
    torch_index.fail(503)
    assert "cannot be looked up" in project.run("lock", "--upgrade", code=3).stderr
    assert project.read(FILE) == before
    assert locked_versions(project, "cu132-torch2.16")["torch"] == "2.16.0"


@pytest.mark.slow
def test_a_nightly_moves_the_releases_once(project, pypi):
    write_matrix(project, {"torch": "latest", "python": "3.11"}, **BASES)
    project.run(*ONLY, "--upgrade")
    pypi.add(wheel("torch", "2.90.0"))
    project.run("lock", "--cell", "torch-latest", "--upgrade", "--releases", "keep")
    assert locked_versions(project, "torch-latest")["torch"] == "2.16.0"
    project.run(*ONLY, "--upgrade")
    assert cells(project) == {"torch-latest": ("2.90", "cpu")}


@pytest.mark.slow
def test_a_cell_that_only_the_index_knows_can_be_selected(project, pypi):
    pypi.add(wheel("torch", "2.90.0", requires=["cuda-toolkit==13.6.1"]), wheel("torch", "2.91.0"))
    write_matrix(project, {"torch": [">=2.91", "2.90"], "python": "3.11"}, **BASES)
    assert "Did you mean" in project.run("lock", "--cell", "cpu-torch2.92", code=2).stderr
    assert FILE not in project.files()
    project.run("lock", "--cell", "cpu-torch2.91")
    assert list(cells(project)) == ["cpu-torch2.91", "cu136-torch2.90"]


@pytest.mark.slow
def test_latest_on_an_index_of_nightlies(project, torch_index):
    torch_index.add(*(wheel("torch", f"2.90.0.dev2027010{day}+cu136") for day in (1, 2)))
    write_matrix(project, {"torch": "latest", "python": "3.11", "index-url": f"{torch_index.url}/cu136"}, **BASES)
    project.run("lock")
    assert locked_versions(project, "cu136-torch-latest")["torch"] == "2.90.0.dev20270102+cu136"


@pytest.mark.slow
@pytest.mark.parametrize(("torch", "problem"), [("2.90", "the index has no wheel"), (">=2.90", "there are no cells")])
def test_what_no_release_answers_is_refused_and_not_frozen(project, torch, problem):
    write_matrix(project, {"torch": torch, "python": "3.11"})
    project.run("plan")
    assert problem in project.run("lock", code=2).stderr
    assert FILE not in project.files()


def test_an_edited_file_is_checked(project):
    write_matrix(project, {"torch": "latest", "python": "3.11"})
    project.run(*ONLY)
    text = project.read(FILE)
    project.write(FILE, text.replace("\n", "\r\n").encode("utf-16"))
    assert cells(project) == {"torch-latest": ("2.16", "cu132")}
    project.write(FILE, text.replace("nvidia/cuda", "a b"))
    assert "is damaged (bad value at entries.0.releases.0.base)" in project.run("plan", code=2).stderr
