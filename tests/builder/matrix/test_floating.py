"""What a block may leave unsaid, and what `latest` and ranges give by the facts alone."""

import pytest

from builder.errors import BadInput
from builder.facts import releases
from builder.matrix.load import load_matrix
from builder.recipe.lock import wheel_request

NEWEST = releases.newest()


@pytest.fixture
def load(tmp_path):
    def load(block, rest=""):
        (tmp_path / "matrix.yaml").write_text(f"version: 1\nmatrix: [{{{block}}}]\n{rest}")
        return {cell.name: cell for cell in load_matrix(tmp_path / "matrix.yaml").cells}

    return load


def test_a_projects_whole_matrix(load, tmp_path):
    probes = "[{name: tests, pytest: tests}, {name: train, command: python train.py --steps 3}]"
    cells = load(f"torch: [2.4, latest], project: ., probes: {probes}")
    assert {name: (cell.torch, cell.cuda, cell.index_url) for name, cell in cells.items()} == {
        "cu121-torch2.4": ("2.4", "cu121", None),
        "torch-latest": (NEWEST.series, NEWEST.pypi, None),
    }
    assert "pytest" in cells["torch-latest"].packages


def test_what_is_left_unsaid_locks_like_what_is_written_out(load):
    image = "nvidia/cuda:12.1.1-{}-ubuntu22.04"
    bases = f"bases: {{cu121: {{image: '{image.format('base')}', build: '{image.format('devel')}'}}}}"
    (written,) = load("torch: 2.4, cuda: cu121, python: 3.11", bases).values()
    for block in ("torch: 2.4", "torch: 2.4, cuda: Default", "torch: 2.4, base: cu121"):
        (cell,) = load(block).values()
        assert (cell, wheel_request(cell, None)) == (written, wheel_request(written, None))


@pytest.mark.parametrize(
    ("block", "name", "image", "build"),
    [
        ("torch: 2.4, platform: linux/arm64", "cpu-torch2.4", "ubuntu:24.04", "ubuntu:24.04"),
        ("torch: 2.15, cuda: cu134", "cu134-torch2.15", "ubuntu:24.04", "nvidia/cuda:13.2.1-devel-ubuntu24.04"),
        ("torch: 9.0, cuda: cu190", "cu190-torch9.0", "ubuntu:24.04", "ubuntu:24.04"),
        ("torch: 2.4, index-url: 'https://example.com/whl/cpu/'", "cpu-torch2.4", "ubuntu:24.04", "ubuntu:24.04"),
    ],
)
def test_each_flavour_has_a_base(load, block, name, image, build):
    base = load(block)[name].base
    assert (base.image, base.build) == (image, build)


def test_the_matrixs_own_base_replaces_the_built_in_one(load):
    assert load("torch: 2.4", "bases: {cu121: mine}")["cu121-torch2.4"].base.image == "mine"
    assert load("torch: 2.4, base: b", "bases: {b: mine}")["cu121-torch2.4"].base.image == "mine"


@pytest.mark.parametrize(
    ("keys", "torches"),
    [
        ("torch: '>2.11, <= 2.14'", ["2.12", "2.13", "2.14"]),
        ("torch: '>=2.3,<2.7,!=2.5'", ["2.3", "2.4", "2.6"]),
        ("torch: '>=2.3,<2.4.1'", ["2.3", "2.4.0"]),
        ("torch: '<2.1'", ["1.13", "2.0"]),
        ("torch: '>=2.6', cuda: cu118", ["2.6", "2.7"]),
        ("torch: '<2.4', python: 3.12", ["2.2", "2.3"]),
        ("torch: [2.4.0, '>=2.4,<2.6']", ["2.4.0", "2.5"]),
        ("torch: Latest, cuda: cu126", ["2.14"]),
        ("torch: latest, python: 3.9", ["2.8"]),
        (f"torch: [{NEWEST.series}, latest]", [NEWEST.series, NEWEST.series]),
    ],
)
def test_a_range_has_a_cell_for_each_series_with_a_wheel(load, keys, torches):
    assert [cell.torch for cell in load(keys).values()] == torches


def test_no_name_of_a_latest_cell_shows_the_release(load):
    assert list(load("torch: latest, cuda: [default, cpu]")) == ["torch-latest", "cpu-torch-latest"]
    template = "name: '{{ base }}-{{ cuda }}-{{ torch | minor }}-{{ python }}'"
    assert list(load(f"torch: latest, {template}")) == ["default-default-latest-default"]


def test_exclusions_take_the_new_values_too(load):
    block = "torch: ['>=2.4,<2.7', latest], cuda: [default, cpu]"
    rest = "exclude: [{torch: latest, cuda: cpu}, {torch: '<=2.5', cuda: default}, {torch: 2.6, cuda: cpu}]"
    assert list(load(block, rest)) == ["cu124-torch2.6", "torch-latest", "cpu-torch2.4", "cpu-torch2.5"]


@pytest.mark.parametrize(
    ("requires", "torch", "pythons"),
    [(">=3.9", "2.4", ["3.11"]), (">=3.12.2", "'<2.4'", ["3.12", "3.12"]), ("<3.11", "[2.1, latest]", ["3.10"] * 2)],
)
def test_the_default_python_fits_the_project(load, tmp_path, requires, torch, pythons):
    (tmp_path / "pyproject.toml").write_text(f"[project]\nname = 'a'\nversion = '1'\nrequires-python = '{requires}'\n")
    assert [cell.python for cell in load(f"torch: {torch}, project: .").values()] == pythons


def test_a_torch_with_no_python_of_the_projects_is_refused(load, tmp_path):
    (tmp_path / "pyproject.toml").write_text("[project]\nname = 'a'\nversion = '1'\nrequires-python = '>=3.12'\n")
    with pytest.raises(BadInput, match=r"requires Python >=3\.12, for which torch 2\.1 has no wheel"):
        load("torch: 2.1, project: .")


@pytest.mark.parametrize("block", ["matrix:\n- torch: >=2.14\n", "matrix: [{torch: [>=2.14]}]"])
def test_a_range_without_quotes_is_told_so(tmp_path, block):
    (tmp_path / "matrix.yaml").write_text(f"version: 1\n{block}")
    with pytest.raises(BadInput, match="Put quotes around a range"):
        load_matrix(tmp_path / "matrix.yaml")
