"""How a project is read, which of its files are built, and under which version."""

import shutil
from pathlib import Path

import pytest

from builder.errors import BadInput
from builder.matrix.load import load_matrix
from builder.matrix.project_snapshot import snapshot_of
from tests.support.projects import COMPILED_PROJECT, SCM_PROJECT, commit, git, write_files

STORED = Path(__file__).parents[2] / "data/stored/1"
MATRIX = """
    version: 1
    bases: {cu121: {image: "base:1", build: "devel:1"}, cpu: {image: "base:1", build: "devel:1"}}
    matrix: [{cuda: [cu121, cpu], torch: "2.4", project: %s}]
"""
NAMED = '[project]\nname = "My.App"\nversion = "1"\n'
POETRY = '[build-system]\nrequires = ["poetry-core"]\nbuild-backend = "poetry.core.masonry.api"\n'
POETRY += '[tool.poetry]\nname = "my-app"\n'


def cells(folder, path="."):
    write_files(folder, {"matrix.yaml": MATRIX % path})
    return load_matrix(folder / "matrix.yaml").cells


def snapshot(folder, path="."):
    return snapshot_of(cells(folder, path)[0].project)


@pytest.mark.parametrize(
    ("files", "is_package"),
    [
        ({"requirements.txt": ""}, False),
        ({"pyproject.toml": "[tool.ruff]\n"}, False),
        ({"pyproject.toml": NAMED, "main.py": ""}, False),
        ({"pyproject.toml": NAMED, "src/my_app/__init__.py": ""}, True),
        ({"pyproject.toml": NAMED, "my_app/__init__.py": "", "tests/a.py": ""}, True),
        ({"pyproject.toml": NAMED, "my_app/__init__.py": "", "configs/a.yaml": ""}, False),
        ({"pyproject.toml": NAMED + "[build-system]\nrequires = []\n"}, True),
        ({"pyproject.toml": NAMED + "[build-system]\nrequires = []\n[tool.uv]\npackage = false\n"}, False),
        ({"pyproject.toml": POETRY, "my_app/__init__.py": ""}, True),
        ({"pyproject.toml": POETRY, "train.py": ""}, False),
        ({"pyproject.toml": POETRY + "package-mode = false\n", "my_app/__init__.py": ""}, False),
        ({"setup.py": "from setuptools import setup\nsetup(name=compute())\n"}, True),
        ({"setup.py": "download('weights')\n"}, False),
    ],
)
def test_an_application_is_told_from_a_package(tmp_path, files, is_package):
    write_files(tmp_path, files)
    assert cells(tmp_path)[0].project.is_package is is_package


@pytest.mark.parametrize(
    ("path", "text", "problem"),
    [
        ("absent", "", "is no folder"),
        (".", "[project", "not valid TOML"),
        (".", NAMED + "[build-system]\nrequires = 1\n", "not a list of strings"),
    ],
)
def test_a_wrong_project_is_bad_input(tmp_path, path, text, problem):
    write_files(tmp_path, {"pyproject.toml": text})
    with pytest.raises(BadInput, match=problem):
        cells(tmp_path, path)


def test_only_cuda_sources_that_are_compiled_need_the_build_image(tmp_path):
    write_files(tmp_path, COMPILED_PROJECT | {".gitignore": "old/\n", "old/kernel.cu": ""})
    assert cells(tmp_path)[0].project.is_compiled
    assert [cell.has_build_image for cell in cells(tmp_path)] == [False, False]
    write_files(tmp_path, {"kernel.cu": ""})
    assert [cell.has_build_image for cell in cells(tmp_path)] == [True, False]
    (tmp_path / "setup.py").unlink()
    write_files(tmp_path, {"pyproject.toml": POETRY, "my_app/__init__.py": ""})
    assert [cell.has_build_image for cell in cells(tmp_path)] == [False, False]


@pytest.mark.parametrize("in_git", [True, False])
def test_the_snapshot_has_the_users_files_and_nothing_else(tmp_path, in_git):
    users = [
        "ci/images/cat.png",
        "ci/results/table.csv",
        "ci/results/loss.json",
        "ci/report/paper.tex",
        "build/make.py",
    ]
    others = [".env", "src/demo/.netrc", "src/demo/weights.bin", "env/pyvenv.cfg", "env/lib/a.py", ".dockerignore"]
    others += ["build/lib/demo/old.py", "src/demo/_C.cpython-311-x86_64-linux-gnu.so", "ci/known-good.json"]
    others += ["ci/images/torch-releases.json"]
    write_files(tmp_path, SCM_PROJECT)
    if in_git:
        commit(tmp_path)
    write_files(tmp_path, dict.fromkeys(users + others, "{}"))
    for name in ("images", "results"):
        shutil.copytree(STORED / name, tmp_path / "ci" / name, dirs_exist_ok=True)
    shutil.copy(next(STORED.glob("results/*.json")), tmp_path / "ci/results/renamed.json")
    assert set(snapshot(tmp_path / "ci", "..").contents) == {*SCM_PROJECT, *users}


def test_git_decides_what_is_ignored(tmp_path):
    folder = tmp_path / "repository/lib"
    files = {"src/demo/forced.bin": "", "notes.txt": "", "../LICENSE": "free", "../big.bin": "", "vendor/a.h": ""}
    write_files(folder, SCM_PROJECT | files | {"../.gitignore": "big.bin\n", "../../outside": ""})
    commit(folder / "vendor")
    git(folder.parent, "init")
    git(folder, "add", "--force", "src/demo/forced.bin")
    write_files(folder, {"../.git/info/exclude": "notes.txt\n"})
    links = {"LICENSE": "../LICENSE", "big": "../big.bin", "out": "../../outside", "up": "..", "include": "vendor"}
    for name, target in (links | {"loop": "loop", "config": "../.git/config"}).items():
        (folder / name).symlink_to(target)
    contents = snapshot(folder).contents
    assert contents.keys() - SCM_PROJECT.keys() == {"src/demo/forced.bin", "LICENSE", "vendor/a.h", "include/a.h"}
    assert contents["LICENSE"] == b"free"


def test_a_source_archive_keeps_its_version_and_its_ignored_files(tmp_path):
    write_files(tmp_path, {".gitignore": "downloads/\n"})
    commit(tmp_path, "v9.0")
    folder = tmp_path / "downloads/demo-1.4"
    archive = {"PKG-INFO": "Name: demo\nVersion: 1.4\n", "src/demo/table.bin": "", "later.bin": ""}
    manifest = {"src/demo.egg-info/SOURCES.txt": "src/demo/table.bin\n../../.gitignore\n"}
    write_files(folder, SCM_PROJECT | archive | manifest)
    assert snapshot(folder).version == "1.4"
    assert set(snapshot(folder).contents) == {*SCM_PROJECT, "PKG-INFO", "src/demo/table.bin"}


def test_only_files_and_tags_change_the_hash(tmp_path):
    write_files(tmp_path, SCM_PROJECT)
    assert snapshot(tmp_path).version == "0.1.dev0"
    commit(tmp_path, "v1.2.3")
    tagged = snapshot(tmp_path)
    assert tagged.version == "1.2.3"

    with_table = SCM_PROJECT["README.md"].replace("start -->\n", "start -->\n| cell |\n")
    write_files(tmp_path, {"README.md": with_table})
    shutil.copytree(STORED / "images", tmp_path / "images")
    commit(tmp_path, "nightly-7")
    assert snapshot(tmp_path, "./").digest == tagged.digest

    write_files(tmp_path, {"src/demo/__init__.py": "ANSWER = 2\n"})
    edited = snapshot(tmp_path)
    assert edited.version == "1.2.4.dev0"
    commit(tmp_path)
    assert snapshot(tmp_path).digest == edited.digest != tagged.digest
    git(tmp_path, "tag", "v2.0rc1")
    assert snapshot(tmp_path).version == "2.0rc1"


def test_line_endings_count_only_where_they_are_data(tmp_path):
    write_files(tmp_path, SCM_PROJECT | {"LICENSE": "a\nb\n", "request.http": b"GET\r\n"})
    commit(tmp_path, "v1")
    original = snapshot(tmp_path)
    assert original.contents["request.http"] == b"GET\r\n"
    for name in ("LICENSE", "src/demo/__init__.py"):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes().replace(b"\n", b"\r\n"))
    assert snapshot(tmp_path) == original


def test_a_command_builds_what_it_hashed(tmp_path):
    write_files(tmp_path / "demo", SCM_PROJECT)
    own = cells(tmp_path / "demo")[0].project
    snapshot_of(own)
    write_files(tmp_path / "demo", {"src/demo/__init__.py": "ANSWER = 2\n"})
    snapshot_of(own).write(tmp_path / "copy")
    assert (tmp_path / "copy/src/demo/__init__.py").read_text() == "ANSWER = 1\n"
