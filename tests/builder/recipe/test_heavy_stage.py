"""An image stands in for the heavy stage of every cell with its key, so the key must cover all that the stage holds."""

import pytest

from builder.matrix.load import load_matrix
from builder.recipe.heavy_stage import heavy_stage
from builder.recipe.lock import ImagePin, Lock, PythonPin, Wheel, WheelPins

MATRIX = """\
version: 1
bases: {{cu121: "base.invalid/cuda:1"}}
matrix:
  - {{name: {name}, cuda: cu121, torch: 2.4, python: 3.11, {keys}}}
"""
WHEELS = {"nvidia-cublas-cu12": "1", "nvidia-cudnn-cu12": "2", "torch": "3", "numpy": "4"}


@pytest.fixture
def stage_of(tmp_path):
    def stage_of(name="cell", keys="", base="0", python="3.11.9", python_build="a", wheels=WHEELS):
        (tmp_path / "matrix.yaml").write_text(MATRIX.format(name=name, keys=keys))
        (cell,) = load_matrix(tmp_path / "matrix.yaml").cells
        packages = [Wheel(name=name, version="1", hashes=[f"sha256:{digit * 64}"]) for name, digit in wheels.items()]
        lock = Lock(
            uv="0.9.0",
            base=ImagePin(image="base.invalid/cuda:1", id=f"sha256:{base * 64}"),
            python=PythonPin(source="folder", version=python, build=python_build),
            wheels=WheelPins(request="", packages=packages),
        )
        return heavy_stage(cell, lock)

    return stage_of


@pytest.mark.parametrize(
    "change",
    [
        {"base": "1"},
        {"python": "3.11.10"},
        {"python_build": "b"},
        {"keys": "platform: linux/arm64"},
        {"wheels": WHEELS | {"nvidia-cublas-cu12": "9"}},
        {"wheels": WHEELS | {"nvidia-cudnn-cu12": "9"}},
        {"wheels": WHEELS | {"torch": "9"}},
        {"wheels": WHEELS | {"triton": "9"}},
    ],
)
def test_what_the_stage_holds_changes_its_key(stage_of, change):
    assert stage_of(**change).key != stage_of().key


@pytest.mark.parametrize(
    "change",
    [{"name": "other"}, {"keys": "apt: [git], env: {A: b}, compiler: false"}, {"wheels": WHEELS | {"numpy": "9"}}],
)
def test_what_lies_above_it_does_not(stage_of, change):
    assert stage_of(**change) == stage_of()


def test_each_heavy_step_has_a_mark_and_a_cell_without_such_wheels_has_no_stage(stage_of):
    assert stage_of().stages == ["cuda", "heavy"]
    assert len(set(stage_of().marks)) == 3
    assert stage_of(wheels={"torch": "3"}).stages == ["heavy"]
    assert stage_of(wheels={"numpy": "4"}) is None
