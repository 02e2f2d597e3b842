"""The nightly workflow's own steps, against a real engine, registry and git remote. Only GitHub's API is a stand-in."""

import json

import pytest
import requests

from builder.runtimes.registry import MANIFEST_TYPES
from tests.support.actions import FAILURE, OUTAGE, Repository
from tests.support.github import GitHub
from tests.support.library import WAIVERS, stub_torch
from tests.support.samples import write_matrix, write_site

pytestmark = pytest.mark.slow

CELL = "test-night"
CHECK = {"name": "check", "command": "python -c 'import torch; torch.old_api()'"}


@pytest.fixture
def repository(project, engine, standins, tmp_path):
    with GitHub() as github:
        yield Repository(project, github, tmp_path)
    # A hosted runner is thrown away with its images.
    for image in engine.images.list(filters={"label": f"torchmatrix.cell={CELL}"}):
        image.remove(force=True)


@pytest.fixture
def registry(repository, start_registry):
    registry = start_registry()
    repository.context["needs.plan.outputs.images"] = f"{registry.host}/torch"
    return registry


def moving_tag(registry):
    headers = {"Accept": ", ".join(MANIFEST_TYPES)}
    answer = requests.head(f"{registry.url}/v2/torch/manifests/{CELL}", headers=headers, timeout=10)
    return answer.headers.get("Docker-Content-Digest")


def write_cell(project, standins, **keys):
    write_matrix(project, {"name": CELL} | keys, base={"image": standins.PYTHON, "python": "3.11"})


def write_stub_cell(project, standins, pypi, torch_index, **keys):
    torch_index.add(stub_torch("2.4.0+cpu", more="def old_api(): pass\n"))
    write_site(project, pypi, torch_index, network="host")
    write_cell(project, standins, cuda="cpu", torch="2.4", probes=[CHECK], waive=WAIVERS, **keys)


def check_two_nights(repository, registry, break_it):
    """The first night publishes, and the second fails and leaves that image where it is. Returns the issue."""
    repository.project.run("init", "--ci", "--publish", "--pages")
    repository.push()
    night = repository.night()
    assert (night.failed, repository.github.issues) == ([], []), night.log
    (entry,) = json.loads(repository.git("show", "nightly-history:known-good.json"))["images"]
    assert moving_tag(registry) == entry["digest"]

    break_it()
    repository.push()
    night = repository.night()
    assert night.failed == [FAILURE], night.log
    assert moving_tag(registry) == entry["digest"]
    (row,) = json.loads(night.deployed["table.json"])["cells"]
    assert (row["targets"]["cpu"]["verdict"], row["published"][0]["targets"]["cpu"]["verdict"]) == ("bad", "good")
    assert repository.git("rev-list", "--count", "nightly-history").strip() == "2"
    assert repository.git("ls-tree", "--name-only", "nightly-history:results").count(".json") == 3
    (issue,) = repository.github.issues
    return issue


def test_two_nights_of_which_the_second_has_numpy_2_beside_torch_2_2(project, standins, repository, registry):
    write_site(project, network="host", **{key: value for key, value in standins.site().items() if key == "ca-bundle"})
    keys = {"cuda": "cu121", "torch": "2.2.2", "packages": ["numpy"]}
    write_cell(project, standins, **keys)
    issue = check_two_nights(
        repository, registry, lambda: write_cell(project, standins, **keys, overrides=["numpy==2.0.2"])
    )
    assert "`identity/numpy`" in issue["body"]
    assert "numpy 1.26.4 to 2.0.2" in issue["body"]


def test_a_patch_release_breaks_a_published_cell(project, standins, repository, registry, pypi, torch_index):
    write_stub_cell(project, standins, pypi, torch_index)
    issue = check_two_nights(repository, registry, lambda: torch_index.add(stub_torch("2.4.1+cpu")))
    assert "torch 2.4.0+cpu to 2.4.1+cpu" in issue["body"]


def test_an_older_night_that_is_repeated_moves_no_tag_and_leaves_the_branch(
    project, standins, repository, registry, pypi, torch_index
):
    write_stub_cell(project, standins, pypi, torch_index)
    project.run("init", "--ci", "--publish", "--pages")
    repository.push()
    old = repository.night()
    first_image = moving_tag(registry)
    write_cell(project, standins, cuda="cpu", torch="2.4", probes=[CHECK], waive=WAIVERS, env={"IS_NEWER": "1"})
    repository.push()
    repository.night()
    image, tip = moving_tag(registry), repository.git("rev-parse", "nightly-history")
    assert image not in (None, first_image)

    for job in ("report", None):
        old = old.again(job)
        assert (old.failed, old.deployed) == ([], None), old.log
        assert (moving_tag(registry), repository.git("rev-parse", "nightly-history")) == (image, tip)


def test_a_push_that_is_refused_is_red_and_skips_no_probe(
    project, standins, repository, start_registry, pypi, torch_index
):
    write_stub_cell(project, standins, pypi, torch_index)
    repository.context["needs.plan.outputs.images"] = f"{start_registry('password').host}/torch"
    project.run("init", "--ci", "--publish")
    repository.push()
    night = repository.night()
    assert night.failed == [f"{CELL}: Build, push and probe", "report: Publish", OUTAGE], night.log
    assert f"| {CELL} | good |" in night.summary


def test_a_night_in_images_that_pushes_nothing(project, standins, repository, pypi, torch_index):
    write_stub_cell(project, standins, pypi, torch_index)
    project.run("init", "--ci", "--runtime", "docker", "--pages")
    repository.push()
    night = repository.night()
    assert night.failed == [], night.log
    assert f"| {CELL} | good |" in night.deployed["table.md"].decode()
    assert repository.git("branch", "--format=%(refname:short)").split() == ["trunk"]


def test_an_image_made_from_ngcs_is_tested_and_not_pushed(project, standins, repository, registry, pypi, torch_index):
    write_stub_cell(project, standins, pypi, torch_index, env={"NVIDIA_BUILD_ID": "1"})
    project.run("init", "--ci", "--publish")
    repository.push()
    night = repository.night()
    assert night.failed == [], night.log
    assert f"| {CELL} | good |" in night.summary
    assert "Not pushed: it is made from an NGC image" in night.log
    assert requests.get(f"{registry.url}/v2/_catalog", timeout=10).json() == {"repositories": []}
