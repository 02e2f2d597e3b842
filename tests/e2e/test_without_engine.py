import contextlib
import os
import platform
import pty
import re
import sys
from pathlib import Path

import pytest

from tests.support.samples import module, write_matrix, write_site
from tests.support.wheels import wheel

ROOT = Path(__file__).parents[2]
PYTHON = ".".join(platform.python_version_tuple()[:2])
BLOCK = {"name": "cell", "cuda": "cpu", "torch": "9.0", "python": PYTHON}


def test_every_shipped_cell_is_rendered_and_committed(project):
    cells = project.run("plan", "--matrix", ROOT / "matrix.yaml", "--format", "json").json["cells"]
    assert sorted(cell["name"] for cell in cells) == sorted(path.name for path in (ROOT / "images").iterdir())
    project.run("render", "--check", "--matrix", ROOT / "matrix.yaml")


def test_the_yaml_in_the_docs_is_valid(project):
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    samples = [text for page in pages for text in re.findall(r"```yaml\n(version: 1\n.*?)```", page.read_text(), re.S)]
    assert len(samples) >= 2
    for text in samples:
        if "\nmatrix:" in text:
            for name in re.findall(r"file: ([\w/.]+)", text):
                project.write(name, "")
            project.write("matrix.yaml", text)
            project.run("plan")
        else:
            project.write("company-ca.pem", "")
            project.run("plan", "--matrix", ROOT / "matrix.yaml", "--site", project.write("site.yaml", text))


def test_init_writes_a_matrix_once(project):
    assert "torchmatrix init" in project.run("plan", code=2).stderr
    project.run("init")
    assert "torch-latest" in project.run("plan").stdout
    project.write("matrix.yaml", "mine")
    project.run("init", code=2)
    assert project.read("matrix.yaml") == "mine"


@pytest.mark.parametrize("command", ["plan", "lock", "render", "build", "probe", "run", "report"])
def test_bad_input_writes_nothing(project, command):
    write_matrix(project, BLOCK)
    assert "Did you mean 'cell'?" in project.run(command, "--cell", "cel", code=2).stderr
    assert project.files() == ["matrix.yaml"]


def test_build_without_an_engine_names_the_option(project):
    write_matrix(project, BLOCK)
    assert "--runtime venv" in project.run("build", code=3).stderr


def test_a_cell_of_another_platform_names_what_can_run(project, linux_x86_64):
    write_matrix(project, BLOCK, BLOCK | {"name": "arm", "platform": "linux/arm64"})
    stderr = project.run("run", "--cell", "arm", code=3).stderr
    assert "needs linux/arm64" in stderr
    assert "These cells can run here: cell." in stderr


def test_unpinned_wheels_stop_the_dockerfile_and_locked_builds(project, linux_x86_64):
    write_matrix(project, BLOCK)
    project.run("render")
    assert "run lock" in project.read("images/cell/Dockerfile")
    assert "unpinned: wheels" in project.run("run", "--locked", code=1).stderr


def test_a_failure_is_a_result_and_stops_no_other_cell(project, pypi, torch_index, linux_x86_64):
    torch_index.add(wheel("torch", "9.0.0+cpu", files={"torch/__init__.py": "raise OSError('libcudart is gone')"}))
    write_site(project, pypi, torch_index)
    write_matrix(project, BLOCK, BLOCK | {"name": "other", "packages": ["absent"]}, targets={"t4": "T4"})
    done = project.run("run", "--format", "json", code=1)
    assert "uses the venv runtime" in done.stderr
    assert {result["cell"]: result["outcome"] for result in done.json} == {"cell": "probed", "other": "resolve-failed"}
    cell, other = project.run("report", "--format", "json").json["cells"]
    for row in (cell, other):
        assert {(entry["verdict"], entry["scope"]) for entry in row["targets"].values()} == {("bad", "wheels")}
    assert "libcudart is gone" in cell["targets"]["t4"]["reasons"][0]["text"]

    write_matrix(project, BLOCK | {"env": {"CHANGED": "1"}}, BLOCK | {"name": "other"})
    for row in project.run("plan", "--format", "json").json["cells"]:
        assert row["targets"]["cpu"]["evidence"] == "predicted"


def test_a_file_that_differs_from_its_hash_is_not_installed(project, pypi, torch_index, linux_x86_64):
    torch_index.add(module("torch", "9.0.0+cpu"))
    write_site(project, pypi, torch_index)
    write_matrix(project, BLOCK)
    lock = project.run("lock") and project.read("images/cell/lock.json")
    project.write("images/cell/lock.json", re.sub(r'"sha256:\w{64}"\n    ]', f'"sha256:{"1" * 64}"]', lock))
    assert "differs from its locked hash" in project.run("build", "--runtime", "venv", code=1).stderr


def test_a_corrupt_result_is_named_and_skipped(project):
    write_matrix(project, BLOCK)
    project.write("results/cut.json", '{"schema": 1, "id"')
    assert "cut.json: it is damaged" in project.run("report").stderr
    assert "| cell |" in project.read("report/table.md")


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_live_line(project, pypi, torch_index):
    torch_index.add(module("torch", "9.0.0+cpu"))
    torch_index.stall()
    write_site(project, pypi, torch_index)
    write_matrix(project, BLOCK)
    ours, theirs = pty.openpty()
    process = project.start("lock", stderr=theirs, env={"CI": None, "COLUMNS": None, "TERM": "xterm"})
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):  # how Linux ends a terminal
        while chunk := terminal.read(4096):
            shown += chunk
            if shown.count(b"resolving wheels") > 1:
                torch_index.recover()
    assert process.wait() == 0, shown
    assert shown.count(b"resolving wheels") > 1
    assert b"cell: resolving wheels" not in shown
