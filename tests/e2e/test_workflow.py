"""`init --ci`, and the job matrix."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from builder.nightly.actions import take_secrets
from builder.nightly.workflow import OTHER_PLACE, PLACE, Workflow
from tests.conftest import required
from tests.support import Unavailable
from tests.support.actions import as_texts, is_due
from tests.support.projects import commit, git
from tests.support.samples import write_matrix

ROOT = Path(__file__).parents[2]
BLOCK = {"name": "cell", "cuda": "cpu", "torch": "2.4"}
NGC = {"name": "ngc", "base": "cu121", "torch": "preinstalled"}


@pytest.fixture(autouse=True)
def repository(project):
    (project.path / ".git").mkdir()
    write_matrix(project, BLOCK)


def writers(project):
    """What each job may write to."""
    workflow = yaml.safe_load(project.read(PLACE))
    assert workflow["permissions"] == {}
    scopes = {name: job["permissions"].items() for name, job in workflow["jobs"].items()}
    written = {name: {scope for scope, level in levels if level == "write"} for name, levels in scopes.items()}
    return {name: each for name, each in written.items() if each}


def test_this_repositorys_nightly_is_what_init_writes():
    assert (ROOT / PLACE).read_text() == Workflow("matrix.yaml", ".", "docker", publish=True, pages=True).text()


def test_actionlint_and_shellcheck_accept_every_variant(tmp_path):
    with required():
        if not (shutil.which("actionlint") and shutil.which("shellcheck")):
            raise Unavailable("needs actionlint and shellcheck")
    for runtime, publish in (("venv", False), ("docker", False), ("docker", True)):
        for pages in (False, True):
            secrets = ["HF_TOKEN", "NO"] if pages == publish else []
            workflow = Workflow(
                "ci/matrix.yaml", "", runtime, publish, pages, secrets, has_submodules=pages, has_lfs_files=publish
            )
            (tmp_path / f"{runtime}-{publish}-{pages}.yml").write_text(workflow.text())
    subprocess.run(["actionlint", *tmp_path.glob("*.yml"), *ROOT.glob(".github/workflows/*")], check=True)


PUBLISHING = {"cell": {"packages"}, "report": {"issues", "contents", "packages"}}
DEPLOYING = {"pages": {"pages", "id-token"}}


@pytest.mark.parametrize(
    ("options", "runtime", "expected"),
    [
        ([], "venv", {"report": {"issues"}}),
        (["--runtime", "docker"], "docker", {"report": {"issues"}}),
        (["--pages"], "venv", {"report": {"issues"}} | DEPLOYING),
        (["--publish"], "docker", PUBLISHING),
        (["--publish", "--pages"], "docker", PUBLISHING | DEPLOYING),
    ],
)
def test_it_may_write_only_what_was_asked_for(project, options, runtime, expected):
    said = project.run("init", "--ci", *options).stderr
    assert writers(project) == expected
    assert f'nightly test --cells "$CELLS" --runtime {runtime}' in project.read(PLACE)
    assert project.read(PLACE).count("persist-credentials: true") == ("--publish" in options)
    assert ("public even for a private repository" in said) == ("--pages" in options)


def test_a_cell_that_needs_an_image_gets_one(project):
    write_matrix(project, BLOCK, NGC)
    assert "The torch of ngc exists only in an image" in project.run("init", "--ci", "--runtime=venv", code=2).stderr
    assert "each cell in an image" in project.run("init", "--ci").stderr


def test_options_that_do_not_fit_write_nothing(project):
    assert "Add --ci" in project.run("init", "--pages", code=2).stderr
    assert "a venv makes none" in project.run("init", "--ci", "--publish", "--runtime=venv", code=2).stderr
    assert project.files() == ["matrix.yaml"]


@pytest.mark.slow
def test_a_first_matrix_decides_on_the_runtime_too_and_a_refusal_leaves_none(project):
    (project.path / "matrix.yaml").unlink()
    project.write(
        "setup.py", "from setuptools import setup\nsetup(name='ops', version='1', install_requires=['torch'])\n"
    )
    project.write("ops.cu", "")
    project.run("init", "--ci", "--publish", "--runtime=venv", code=2)
    assert project.files() == ["ops.cu", "setup.py"]
    assert "each cell in an image" in project.run("init", "--ci").stderr


def test_only_the_steps_that_probe_get_the_secrets_and_never_the_jobs_token(project):
    write_matrix(project, BLOCK | {"pass-env": ["HF_TOKEN", "GITHUB_TOKEN", "PATH"]})
    assert "secrets for `pass-env`: HF_TOKEN." in project.run("init", "--ci", "--publish").stderr
    steps = [step for job in yaml.safe_load(project.read(PLACE))["jobs"].values() for step in job["steps"]]
    given = {step["name"]: list(step["env"]) for step in steps if "secrets." in str(step)}
    assert given == {name: ["TORCHMATRIX_SECRET_HF_TOKEN"] for name in ("Build, push and probe", "Probe on the GPU")}


@pytest.mark.parametrize(("secret", "expected"), [("", "the runner's"), ("the repository's", "the repository's")])
def test_only_a_secret_that_exists_replaces_the_runners_own_value(monkeypatch, secret, expected):
    step = yaml.safe_load(Workflow("matrix.yaml", ".", secrets=["HF_TOKEN"]).text())["jobs"]["gpu"]["steps"][-2]
    variables = {"HF_TOKEN": "the runner's"} | as_texts(step["env"], {"secrets.HF_TOKEN": secret})
    monkeypatch.setattr(os, "environ", variables)
    take_secrets()
    assert variables == {"HF_TOKEN": expected}


@pytest.mark.parametrize(("runners", "expected"), [("", False), ("[]", False), ("[ ]", False), ('["h100"]', True)])
def test_the_gpu_job_runs_only_with_a_runner(runners, expected):
    job = yaml.safe_load(Workflow("matrix.yaml", ".").text())["jobs"]["gpu"]
    context = {"needs.plan.outputs.matrix": "{}", "vars.TORCHMATRIX_GPU_RUNNERS": runners}
    assert bool(is_due(job, context, all_went_well=True)) == expected


def test_a_second_init_loses_nothing(project):
    matrix = project.read("matrix.yaml")
    options = ("init", "--ci", "--publish", "--pages")
    project.run(*options)
    project.write(PLACE, project.read(PLACE).replace("\n", "\r\n").encode("utf-8-sig"))
    assert "is up to date" in project.run(*options).stderr
    assert "use `init --ci --publish --pages`" in project.run("init", "--ci", code=2).stderr
    edited = project.read(PLACE).replace("23 2 * * *", "0 4 * * 1")
    project.write(PLACE, edited.encode())
    assert "already exists" in project.run(*options, code=2).stderr
    assert (project.read(PLACE), project.read("matrix.yaml")) == (edited, matrix)


def test_a_nightly_of_the_users_own_stays(project):
    project.write(PLACE, "name: Wheels\n")
    project.write("envs/new.yaml", project.read("matrix.yaml"))
    project.run("init", "--ci", "--matrix", "envs/new.yaml")
    assert project.read(PLACE) == "name: Wheels\n"
    assert 'working-directory: "envs"' in project.read(OTHER_PLACE)
    assert "is up to date" in project.run("init", "--ci", "--matrix", "envs/new.yaml").stderr


def test_files_in_git_lfs_are_checked_out(project):
    project.write("tests/weights.bin", "1")
    git(project.path, "init")
    commit(project.path)
    project.run("init", "--ci")
    assert "lfs" not in project.read(PLACE)
    (project.path / PLACE).unlink()
    project.write(".gitattributes", "*.bin filter=lfs\n")
    project.run("init", "--ci")
    assert project.read(PLACE).count("lfs: true") == project.read(PLACE).count("actions/checkout")


def test_a_step_says_where_it_belongs(project):
    assert "is for the workflow that `init --ci` writes" in project.run("nightly", "plan", code=2).stderr


def test_the_job_matrix_stays_within_githubs_limit(project):
    write_matrix(project, *({"name": f"c{number}", "cuda": "cpu", "torch": "2.4"} for number in range(300)))
    jobs = project.run("plan", "--format", "github").json["include"]
    assert len(jobs) <= 256
    assert " ".join(job["cells"] for job in jobs).split() == [f"c{number}" for number in range(300)]
    assert project.run("plan", "--format", "github", "--cell", "c1").json == {
        "include": [{"cell": "c1", "cells": "c1", "runner": "ubuntu-24.04"}]
    }
