"""`doctor` in real virtual environments. Their torch is a stub: tests/probes covers the real one."""

import json
import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from builder import __version__
from builder.results.models import Result
from tests.probes.harness import STUB_TORCH
from tests.support.cli import Project
from tests.support.disclosure import undisclosed
from tests.support.repositories import git
from tests.support.samples import write_matrix

QUICK = ("--only", "identity/python")


@pytest.fixture
def here(tmp_path, forks):
    project = Project(tmp_path, engine=False, forks=forks)
    for name in ("PYTHONPATH", "PYTHONSAFEPATH", "PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX"):
        project.env.pop(name, None)
    project.env["CUDA_VISIBLE_DEVICES"] = ""
    yield project
    project.close()


def environment(folder, torch=STUB_TORCH):
    venv.create(folder, symlinks=True)
    if torch is not None:
        (next(folder.glob("lib/*/site-packages")) / "torch.py").write_text(torch)
    return folder


def test_it_needs_no_matrix_and_changes_nothing(here, tmp_path):
    env = environment(tmp_path / "my env")
    before = sorted(env.rglob("*"))
    here.write("torch/__init__.py", "raise SystemExit('the working directory shadowed torch')")
    done = here.run("doctor", "--python", env, *QUICK, "--matrix", "absent.yaml", "--format=json", "--output=r.json")
    assert done.json == [json.loads(here.read("r.json"))]
    result = Result.model_validate(done.json[0])
    assert (result.environment.torch, result.selection, result.cell) == ("2.1.0+cu121", ["identity/python"], None)
    assert (sorted(env.rglob("*")), here.files()) == (before, ["r.json", "torch/__init__.py"])


def test_the_default_is_the_python_on_the_path(here, tmp_path):
    path = f"{environment(tmp_path / 'env')}/bin{os.pathsep}{os.defpath}"
    here.write("torch/__init__.py", "")
    done = here.run("doctor", *QUICK, env={"PATH": path})
    assert "torch 2.1.0+cu121" in done.stdout
    assert "in the working directory was not probed" in done.stdout


def test_the_bundle_prints_the_same_summary(here, tmp_path):
    python = environment(tmp_path / "env") / "bin/python"
    here.run("doctor", "--bundle", "check.pyz")
    alone = subprocess.run([python, "check.pyz", *QUICK], cwd=here.path, env=here.env, capture_output=True, text=True)
    assert (alone.returncode, alone.stdout) == (0, here.run("doctor", "--python", python, *QUICK).stdout)
    assert os.access(here.path / "check.pyz", os.X_OK)


def test_a_result_names_its_maker_and_shows_in_the_report(here, tmp_path):
    python = environment(tmp_path / "env") / "bin/python"
    here.run("doctor", "--bundle", "check.pyz")
    here.write("results/printed.txt", here.run("doctor", "--python", python, *QUICK, "--format=json").stdout)
    subprocess.run([python, "../check.pyz", *QUICK], cwd=here.path / "results", env=here.env, check=True)
    write_matrix(here, {"name": "cell", "cuda": "cu121", "torch": "2.1"})
    done = here.run("report", "--format=json")
    assert "Found 2 reported environments" in done.stderr
    head = git(Path(__file__).parent, "rev-parse", "HEAD")
    for reported in done.json["reported"]:
        assert (reported["torch"], reported["older_probes"]) == ("2.1.0+cu121", False)
        assert (reported["made_by"]["version"], reported["made_by"]["commit"][: len(head)]) == (__version__, head)
    assert undisclosed(json.loads(here.read("results/printed.txt"))[0]) == set()


@pytest.mark.parametrize(
    ("torch", "code", "says"),
    [
        (None, 1, "The Python that runs has no torch"),
        ("import os; os.abort()", 1, "SIGABRT"),
        ("raise MemoryError", 3, "No verdict"),
    ],
)
def test_a_broken_torch_is_a_diagnosis(here, tmp_path, torch, code, says):
    assert says in here.run("doctor", "--python", environment(tmp_path / "env", torch), code=code).stdout


def test_an_old_python_is_a_diagnosis(here, tmp_path):
    env = environment(tmp_path / "env")
    pretence = "import sys; sys.version_info, sys.version = (3, 6, 15), '3.6.15 (default)'\n"
    (next(env.glob("lib/*/site-packages")) / "old.pth").write_text(pretence)
    (found,) = here.run("doctor", "--python", env, "--format=json", code=1).json
    (probe,) = Result.model_validate(found).probes
    assert (probe.id, probe.status) == ("identity/import", "error")
    assert "need Python 3.8 or later, and this is 3.6.15" in probe.message


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["--python", "absent"], "does not exist"),
        (["--python", "."], "holds no bin/python"),
        (["--python", "notes.txt"], "cannot be executed"),
        (["--python", "moved"], "which is gone"),
        (["--python", "true"], "did not run the probes"),
        (["--python", sys.executable, "--only", "eihg"], "did you mean 'eigh'?"),
        (["--output", "absent/result.json"], "missing or read-only"),
        (["--bundle", "absent/check.pyz"], "missing or read-only"),
        (["--bundle", "check.pyz", "--only", "eigh"], "only writes the file"),
    ],
)
def test_bad_input_exits_2(here, arguments, says):
    here.write("notes.txt", "")
    (here.path / "moved/bin").mkdir(parents=True)
    (here.path / "moved/bin/python").symlink_to(Path(here.path, "gone"))
    done = here.run("doctor", *arguments, code=2)
    assert (says in done.stderr, done.stdout) == (True, ""), done
