"""torchmatrix.pyz, and the commands that use it. tests/e2e/engine/test_site_commands.py runs them."""

import dataclasses
import io
import re
import subprocess
import sys
import zipfile

import pytest

from builder.matrix.cells import Cell
from builder.matrix.own_output import without_output
from builder.matrix.project import Project
from builder.recipe.identity import committed_inputs
from builder.report.carried import launcher, wheel
from tests.builder.report.conftest import ROOT
from tests.builder.report.pages import Page
from tests.support.repositories import git
from tests.support.samples import module
from tests.support.search import files_in, search

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

PRIVATE = "kept-to-ourselves"


def unpacked(lab, name):
    """The cell as a visitor gets it, in the working folder."""
    with zipfile.ZipFile(lab.report / "torchmatrix.pyz") as archive:
        project = Project.load(launcher.unpack_cell(archive, name, ["build"]), None)
    (cell,) = project.matrix.cells
    return project, cell


def test_a_visitor_gets_the_very_dockerfile_and_lock_of_each_shipped_cell(shipped_site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for original in shipped_site.project.matrix.cells:
        project, cell = unpacked(shipped_site, original.name)
        assert committed_inputs(project, cell) == committed_inputs(shipped_site.project, original), cell.name


def test_every_key_that_decides_the_image_is_carried_also_by_a_report_of_other_cells(lab, monkeypatch):
    lab.write_matrix("""
        version: 1
        bases: {mine: {image: "example.com/base:1", build: "example.com/devel:1", python: "3.10"}}
        gpus: {Z9: "8.6"}
        targets: {z: {gpu: Z9, driver: "550.10"}, any: sm_90, ti: RTX 4070 Ti}
        matrix:
          - {name: other, torch: "2.1"}
          - name: full
            base: mine
            cuda: cu121
            torch: "2.4"
            python: "3.12"
            index-url: https://example.com/whl/cu121
            platform: linux/arm64
            packages: ["scipy>=1; python_version > '3.9'", "torch==2.1"]
            overrides: [numpy<2]
            extensions: [fast_jl==0.1.3]
            apt: [git]
            env: {TEXT: 'a: "b" # \\ é 🙂', EMPTY: ""}
            compiler: false
            cuda-compat: true
    """)
    lab.write_report("full")
    lab.write_report("other")
    monkeypatch.chdir(lab.root)
    original = lab.project.matrix.cells[1]
    assert unpacked(lab, "full")[1] == original
    # A new field has to be set above, or be known to leave the image alone.
    plain = Cell("", original.base, None, None, None)
    unset = {
        field.name for field in dataclasses.fields(Cell) if getattr(original, field.name) == getattr(plain, field.name)
    }
    assert unset == {"base", "probes", "require", "waivers", "pass_env", "project", "follows_default_flavour"}


@pytest.mark.parametrize("keys", ["", "cuda: cu126"])
def test_a_torch_that_is_newer_than_the_facts_keeps_its_index(lab, monkeypatch, keys):
    lab.write_matrix(f"{{version: 1, matrix: [{{name: new, torch: '2.99', {keys}}}]}}")
    lab.write_report()
    monkeypatch.chdir(lab.root)
    assert unpacked(lab, "new")[1] == lab.project.matrix.cells[0]


def test_a_cell_that_has_no_page_is_not_disclosed(lab):
    lab.write_matrix(f"""
        version: 1
        defaults: {{torch: "2.4"}}
        matrix: [{{name: public}}, {{name: internal, packages: [{PRIVATE}]}}]
    """)
    lab.write_report("public")
    assert search({"private": PRIVATE}, files_in(lab.report)) == {}

    lab.write_report()
    lab.write_report("public")
    assert PRIVATE.encode() in (lab.report / "torchmatrix.pyz").read_bytes()
    (lab.report / "cells/internal.html").unlink()
    lab.write_report("public")
    assert search({"private": PRIVATE}, files_in(lab.report)) == {}


def test_no_file_of_the_project_is_carried_and_its_cells_fetch_the_commit(lab):
    for name, text in {
        "pyproject.toml": '[project]\nname = "widgets"\nversion = "1"\n[build-system]\nrequires = ["hatchling"]\n',
        "widgets/__init__.py": f"# {PRIVATE}",
        "ops/setup.py": f"from setuptools import setup\nsetup(name='ops')  # {PRIVATE}",
        "site.yaml": f"version: 1  # {PRIVATE}",
    }.items():
        (lab.root / name).parent.mkdir(exist_ok=True)
        (lab.root / name).write_text(text)
    lab.write_matrix(f"""
        version: 1  # {PRIVATE}
        defaults: {{torch: "2.4"}}
        matrix:
          - {{name: plain, probes: [{{name: train, command: python {PRIVATE}.py}}]}}
          - {{name: package, project: .}}
          - {{name: extension, extensions: [./ops]}}
          - {{name: link, packages: ["x @ https://example.com/{PRIVATE}/x-1-py3-none-any.whl"]}}
    """)
    git(lab.root, "init", "--quiet")
    git(lab.root, "add", ".")
    git(lab.root, "commit", "--quiet", "--message", "Start")
    git(lab.root, "remote", "add", "origin", "https://github.com/acme/widgets.git")
    lab.write_matrix((lab.root / "matrix.yaml").read_text())
    lab.write_report()

    assert search({"private": PRIVATE}, files_in(lab.report)) == {}
    with zipfile.ZipFile(lab.report / "torchmatrix.pyz") as archive:
        notes = {f"cells/{cell}/torchmatrix-source.json" for cell in ("package", "extension", "link")}
        carried = {name for name in archive.namelist() if name.startswith("cells/")}
        assert carried == {"cells/plain/matrix.yaml", "cells/plain/images/plain/lock.json", *notes}
    for cell in ("package", "extension", "link"):
        page = Page(lab.read(f"cells/{cell}.html"))
        assert f"python3 torchmatrix.pyz cell {cell} build && docker run" in page.text
        assert "it fetches and builds widgets at commit" in page.text
        assert f"https://github.com/acme/widgets/commit/{git(lab.root, 'rev-parse', 'HEAD')}" in page.values("href")

    # Fetched into the checkout, it is no part of the project.
    (lab.report / "torchmatrix.pyz").rename(lab.root / "torchmatrix.pyz")
    assert without_output(lab.root, ["torchmatrix.pyz", "site.yaml"]) == ["site.yaml"]


def test_the_wheel_is_the_program_that_pyproject_describes():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert list(wheel.REQUIREMENTS) == declared["dependencies"]
    assert (declared["requires-python"], declared["scripts"]["torchmatrix"]) == (wheel.PYTHON, wheel.ENTRY_POINT)
    present = {path for folder in ("builder", "probes") for path in (ROOT / folder).rglob("[!.]*.*") if path.is_file()}
    wanted = {path.relative_to(ROOT).as_posix() for path in present if "__pycache__" not in path.parts}
    assert wanted - set(zipfile.ZipFile(io.BytesIO(wheel.content())).namelist()) == set()


def test_no_page_names_a_command_that_a_visitor_lacks(nights, shipped_site):
    for path in (
        *nights.report.rglob("*.html"),
        *shipped_site.report.glob("cells/*"),
        *shipped_site.report.glob("*.html"),
    ):
        snippets = re.findall(r"(?s)<code>(.*?)</code>", path.read_text("utf-8"))
        texts = [re.sub("<[^>]*>", "", snippet) for snippet in snippets]
        assert [
            text for text in texts if re.search(r"(^|&& )(torchmatrix|git clone|curl) |install torchmatrix", text)
        ] == []


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["cell", "gone", "build"], 2, "This file has no cell 'gone'"),
        (["cell", "cpu-torch2.16"], 2, "`cell` takes a cell's name and a command"),
        (["plan"], 3, "has no pip-"),
    ],
)
def test_the_launcher_says_what_is_wrong(shipped_site, pypi, tmp_path, arguments, code, message):
    pypi.add(module("pip", "1.0"))
    variables = {"HOME": str(tmp_path), "PIP_INDEX_URL": pypi.url}
    command = [sys.executable, shipped_site.report / "torchmatrix.pyz", *arguments]
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert (done.returncode, message in done.stderr) == (code, True), done.stderr


def test_the_launcher_runs_no_pip_with_another_hash(pypi, monkeypatch):
    pypi.add(module("pip", launcher.PIP.split("-")[1]))
    monkeypatch.setenv("PIP_INDEX_URL", pypi.url)
    with pytest.raises(launcher.Failure, match="wrong hash"):
        launcher.fetch_pip()
