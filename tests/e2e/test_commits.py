"""A project's commits, from `run` to the report, in a virtual environment."""

import platform
from pathlib import Path

import pytest

from tests.probes.harness import STUB_TORCH
from tests.support.projects import commit, write_files
from tests.support.repositories import git
from tests.support.samples import write_matrix, write_site
from tests.support.wheels import wheel

REPORTED = Path(__file__).parents[2] / "results/reported/h100-torch2.11.json"
PROJECT = {
    "pyproject.toml": """
        [build-system]
        requires = ["flit-core"]
        build-backend = "flit_core.buildapi"
        [project]
        name = "demo"
        version = "1"
        description = "Demo"
    """,
    "demo.py": "ANSWER = 1\n",
}
BLOCK = {"name": "cell", "cuda": "cpu", "torch": "2.4", "python": platform.python_version(), "project": "."}
PROBES = [{"name": "answer", "command": "python -c 'import demo; exit(demo.ANSWER - 1)'"}]


@pytest.mark.slow
def test_a_commit_alone_reruns_nothing_and_a_breaking_one_is_named(project, torch_index, linux_x86_64):
    def run(code=0):
        [result] = project.run("run", "--runtime=venv", "--only=user", "--format=json", code=code).json
        return result

    torch = STUB_TORCH.replace("2.1.0+cu121", "2.4.0+cpu").replace('"12.1"', "None")
    torch_index.add(wheel("torch", "2.4.0+cpu", files={"torch/__init__.py": torch}))
    write_site(project, torch_index=torch_index)
    write_matrix(project, BLOCK | {"probes": PROBES})
    write_files(project.path, PROJECT)
    commit(project.path)
    git(project.path, "remote", "add", "origin", "git@github.com:acme/demo.git")
    first = run()
    good = git(project.path, "rev-parse", "HEAD")
    assert (first["commit"]["id"], first["commit"]["dirty"]) == (good, False)

    project.write("results/reported/h100.json", REPORTED.read_text("utf-8"))
    project.write("results/reported/cut.json", "{")
    project.write("results/h100.txt", REPORTED.read_text("utf-8"))
    commit(project.path)
    assert run()["id"] == first["id"]
    assert len(list(project.path.glob("results/builds/*"))) == 1

    project.write("demo.py", "ANSWER = 2\n")
    git(project.path, "commit", "--quiet", "--all", "--message=Change the answer")
    run(code=1)
    bad = git(project.path, "rev-parse", "HEAD")
    told = " ".join(project.run("report", "--fail-on=regression", code=1).stdout.split())
    assert f'{good[:7]}..{bad[:7]}, which end at {bad[:7]} "Change the answer". No package changed.' in told
    assert f"https://github.com/acme/demo/compare/{good}...{bad}" in told
    assert "[demo](<https://github.com/acme/demo>), tested at" in project.read("report/table.md")
