"""What `init` makes of a project's files. The site's folder of Pythons says which are installed."""

import textwrap

import pytest
import yaml

from builder.errors import BadInput
from builder.facts import releases
from builder.matrix.cells import CPU, Matrix
from builder.matrix.load import load_matrix
from builder.matrix.project import Project
from builder.matrix.site import Site
from builder.runtimes.gpus import Device
from builder.starter import machine
from builder.starter.draft import draft

NEWEST = releases.newest().series
TEST = {"tests/test_a.py": "def test_a(): pass\n"}


def pyproject(*dependencies, rest=""):
    head = "[build-system]\nrequires = ['hatchling']\nbuild-backend = 'hatchling.build'\n"
    head += "[project]\nname = 'a'\nversion = '1'\n"
    return {"pyproject.toml": f"{head}dependencies = {list(dependencies)}\n{rest}"}


@pytest.fixture
def init(tmp_path, monkeypatch, linux_x86_64):
    """Gives the matrix's block keys, its cells' torch and Python, and what was said."""
    root = tmp_path / "project"
    root.mkdir()
    monkeypatch.chdir(root)

    def init(files, *, matrix="matrix.yaml", pythons=("3.11",), gpus=()):
        monkeypatch.setattr(machine, "devices", lambda: gpus)
        files = files | {f"../pythons/{python}/bin/python3": "" for python in pythons}
        for name, text in (files | {matrix: ""}).items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(textwrap.dedent(text))
        site = Site(python=str(tmp_path / "pythons"))
        first = draft(Project(root / matrix, Matrix((), (CPU,)), site, tmp_path / "cache"))
        (root / matrix).write_text(first.text)
        data = yaml.load(first.text, yaml.BaseLoader)
        cells = [(cell.torch, cell.python) for cell in load_matrix(root / matrix).cells]
        return data.get("defaults", {}) | data["matrix"][0], cells, " ".join(first.findings)

    return init


def test_an_ordinary_project(init):
    keys, cells, said = init(pyproject("torch>=2.4", rest="[dependency-groups]\ntest = ['pytest']") | TEST)
    assert keys == {
        "torch": ["2.4", "latest"],
        "project": {"path": ".", "groups": ["test"]},
        "probes": [{"name": "tests", "pytest": "tests"}],
    }
    assert cells == [("2.4", "3.11"), (NEWEST, "3.11")]
    assert "the oldest that meets torch>=2.4" in said


def test_an_empty_folder_gets_the_latest_torch_on_a_python_that_is_here(init):
    assert init({}, pythons=["3.9", "3.12"])[1] == [(NEWEST, "3.12")]


UV_LOCK = """\
    version = 1
    [[package]]
    name = "torch"
    version = "2.8.0"
    source = { registry = "https://pypi.org/simple" }
    resolution-markers = ["python_full_version < '3.10'"]
    [[package]]
    name = "torch"
    version = "2.10.0"
    source = { registry = "https://pypi.org/simple" }
    resolution-markers = ["python_full_version >= '3.10'"]
"""
COMPUTED_EXTRA = "import a\nsetup(name='a', install_requires=['torch>=2.2'], extras_require={'test': a.needs()})"
COMPUTED = "from setuptools import setup\nimport a\nsetup(name='a', install_requires=a.needs() + ['torch>=2.2'])"


@pytest.mark.parametrize(
    ("files", "pythons", "own"),
    [
        (pyproject("torch==2.4.0"), ["3.11"], ("2.4.0", "3.11")),
        (pyproject("Torch==2.4"), ["3.13"], ("2.4.0", "3.11")),
        (pyproject("torch>=2") | {"uv.lock": UV_LOCK}, ["3.11"], ("2.10.0", "3.11")),
        (pyproject("torch>=1.8"), ["3.11"], ("2.0", "3.11")),  # 1.13's torchrun does not start on 3.11
        (pyproject("torch>=1.8"), ["3.10", "3.11"], ("1.13", "3.10")),
        (pyproject("torch"), ["3.12"], ("2.2", "3.12")),
        (pyproject("torch", "torchvision>=0.18"), ["3.11"], ("2.3", "3.11")),
        (pyproject("torch>=2.8; sys_platform == 'linux'", "torch<2.3; os_name == 'nt'"), ["3.11"], ("2.8", "3.11")),
        (pyproject("torch>=2", rest="requires-python = '>=3.12'"), ["3.11"], ("2.2", "3.12")),
        (pyproject("torch>=2.4") | {".python-version": "3.12.3\n"}, ["3.11", "3.12"], ("2.4", "3.12")),
        ({"requirements.txt": "torch~=2.3.0\n"}, ["3.11"], ("2.3", "3.11")),
        ({"environment.yml": "dependencies:\n- python=3.10\n- pytorch=2.1.1\n"}, ["3.10", "3.11"], ("2.1.1", "3.10")),
        ({"setup.py": COMPUTED}, ["3.11"], ("2.2", "3.11")),
        ({"setup.py": COMPUTED_EXTRA} | TEST, ["3.11"], ("2.2", "3.11")),
    ],
)
def test_the_projects_own_torch(init, files, pythons, own):
    first, latest = init(files, pythons=pythons)[1]
    assert (first, latest[0]) == (own, NEWEST)


@pytest.mark.parametrize("files", [pyproject("lightning"), pyproject("torch==1.7.1")])
def test_without_a_usable_version_there_is_only_the_latest(init, files):
    _, cells, said = init(files)
    assert (cells, "only the latest" in said) == ([(NEWEST, "3.11")], True)


def test_it_says_why_the_oldest_admitted_release_is_passed_over(init):
    _, cells, said = init(pyproject("torch>=2.5"))
    assert (cells[0][0], "Not 2.5: " in said, "eigh" in said) == ("2.7", True, True)


def test_a_pinned_flavour_is_kept(init):
    assert init({"requirements.txt": "torch==2.1.0+cu118\n"})[0]["cuda"] == "cu118"


def test_the_oldest_torch_has_kernels_for_this_machines_gpu(init):
    gpu = Device("GPU-0", "NVIDIA GeForce RTX 5090", "12.0", "580.65")
    assert init(pyproject("torch>=2"), gpus=[gpu])[1][0] == ("2.8", "3.11")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            pyproject(rest="[project.optional-dependencies]\ndev = ['ruff']\nTests = ['pytest']"),
            {"path": ".", "extras": ["tests"]},
        ),
        (pyproject(rest="[tool.uv]\ndev-dependencies = ['pytest']"), {"path": ".", "groups": ["dev"]}),
        (pyproject() | {"requirements-dev.txt": "ruff", "test_requirements.txt": "mock"}, ["test_requirements.txt"]),
        (pyproject() | {"requirements/test.txt": "pytest"}, ["requirements/test.txt"]),
        (pyproject() | {"tests/requirements.txt": "pytest"}, ["tests/requirements.txt"]),
    ],
)
def test_the_tests_dependencies(init, files, expected):
    keys = init(files | TEST)[0]
    assert keys.get("requirements", keys["project"]) == expected


def test_what_the_tests_use_and_nothing_declares_is_added(init):
    files = pyproject("scipy", rest="[tool.pytest.ini_options]\naddopts = '--cov=a'")
    files["tests/test_a.py"] = "import numpy\nimport scipy\nimport helpers\nfrom PIL import Image\n"
    assert init(files)[0]["packages"] == ["pytest-cov", "numpy", "pillow"]


@pytest.mark.parametrize(
    ("files", "arguments"),
    [
        ({"pytest.ini": "[pytest]\ntestpaths = checks", "checks/test_a.py": ""} | TEST, []),
        ({"setup.cfg": "[tool:pytest]\ntestpaths = gone"} | TEST, "tests"),
        ({"src/a/tests/test_a.py": "", "examples/test_b.py": ""}, "src/a/tests"),
        ({"tests/test.py": ""}, "tests/test.py"),
        ({"my: code/a_test.py": "def test(): 1", "test_b.py": "def test(): 1"}, ["my: code/a_test.py", "test_b.py"]),
        ({"test.py": "", "tests/data.txt": "", "a/test_helpers.py": "def helper(): 1"}, None),
    ],
)
def test_where_the_tests_are(init, files, arguments):
    probes = init(pyproject() | files)[0].get("probes")
    assert (probes[0]["pytest"] if probes else None) == arguments


def test_a_matrix_in_a_folder_of_its_own(init):
    files = {"environment.yml": "dependencies: [pytorch]", "requirements-test.txt": "pytest", "ci/requirements.txt": ""}
    keys = init(files | TEST, matrix="ci/matrix.yaml")[0]
    assert (keys["project"], keys["requirements"]) == ("..", ["../environment.yml", "../requirements-test.txt"])


def test_a_file_that_would_not_load_is_left_out_and_named(init):
    keys, _, said = init(pyproject() | TEST | {"requirements-test.txt": "-r gone.txt"})
    assert ("requirements" in keys, "Left out requirements-test.txt" in said) == (False, True)


def test_a_damaged_project_is_refused(init):
    with pytest.raises(BadInput, match="not valid TOML"):
        init({"pyproject.toml": "[project"})


@pytest.mark.parametrize(("driver", "is_unchecked"), [("550.54.14", True), ("560.35.03", False)])
def test_a_base_that_would_refuse_this_machines_driver_is_told_not_to(init, driver, is_unchecked):
    gpu = Device("GPU-0", "NVIDIA GeForce RTX 4090", "8.9", driver)
    keys, _, said = init(pyproject("torch==2.7.1"), gpus=[gpu])
    assert (keys.get("env") == {"NVIDIA_DISABLE_REQUIRE": "1"}) == ("NVIDIA_DISABLE_REQUIRE" in said) == is_unchecked
