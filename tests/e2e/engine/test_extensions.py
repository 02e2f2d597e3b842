"""Extensions, compiled for real."""

import platform
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.samples import module, read_lock, write_matrix, write_site
from tests.support.wheels import wheel

ROOT = Path(__file__).parents[3]
TORCH = wheel("torch", "2.4.0+cpu", files={"torch.py": "__version__ = '2.4.0+cpu'\nclass version: cuda = None\n"})
SETUP = """
    import torch
    from setuptools import Extension, setup

    built_for = [("TORCH", f'"{torch.__version__}"')]
    setup(name="my-ops", version="1", install_requires=["six"],
          ext_modules=[Extension("my_ops", ["ops.cpp"], define_macros=built_for)])
"""
SOURCE = """
    #include <Python.h>
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "my_ops", TORCH, -1};
    PyMODINIT_FUNC PyInit_my_ops() { return PyModule_Create(&definition); }
"""


def shell(engine, image, script):
    return engine.containers.run(image, ["-c", script], entrypoint="sh", network_mode="none", remove=True).decode()


@pytest.mark.slow
def test_a_folder_is_compiled_against_the_cells_torch_in_the_build_image(project, engine, standins, torch_index):
    torch_index.add(TORCH)
    project.write("ops/setup.py", SETUP)
    project.write("ops/ops.cpp", SOURCE)
    block = {"name": "test-ops", "cuda": "cpu", "torch": "2.4", "extensions": ["./ops"]}
    write_matrix(project, block, base={"image": standins.DEBIAN, "build": standins.CUDA_121})
    write_site(project, torch_index=torch_index, **standins.site())
    project.run("build")
    script = "python -c 'import my_ops, six; print(my_ops.__doc__)'; command -v g++ ninja pip || echo bare"
    assert shell(engine, "torchmatrix:test-ops", script).split() == ["2.4.0+cpu", "bare"]

    assert engine.images.get("torchmatrix:test-ops").labels["torchmatrix.extensions"] == "my-ops"
    elsewhere = ("--image", "torchmatrix:test-ops", "--matrix", "../absent.yaml", "--only", "extensions")
    (result,) = project.run("probe", *elsewhere, "--format", "json", code=None).json
    assert "extensions/import[my-ops]" in {probe["id"] for probe in result["probes"]}

    project.write("ops/ops.cpp", "not C++")
    stderr = project.run("build", code=1).stderr
    assert "ops.cpp:1" in stderr


def test_the_venv_runtime_compiles_with_this_machines_compiler(project, linux_x86_64, torch_index):
    if not shutil.which("c++"):
        pytest.skip("needs a C++ compiler")
    torch_index.add(TORCH)
    project.write("ops/setup.py", SETUP)
    project.write("ops/ops.cpp", SOURCE)
    write_matrix(project, {"cuda": "cpu", "torch": "2.4", "python": platform.python_version(), "extensions": ["ops"]})
    write_site(project, torch_index=torch_index)
    (record,) = project.run("build", "--runtime", "venv", "--format", "json").json
    command = [project.cache / "envs" / record["handle"] / "bin/python", "-c", "import my_ops; print(my_ops.__doc__)"]
    assert subprocess.check_output(command, text=True).strip() == "2.4.0+cpu"


def test_a_toolkit_of_another_major_is_refused_before_the_build(project, engine, standins, torch_index):
    engine.images.get(standins.CUDA_121).tag("test.invalid/toolkit")
    torch_index.add(module("torch", "2.4.0+cu118"))
    project.write("ops/setup.py", SETUP)
    block = {"name": "test-ops", "cuda": "cu118", "torch": "2.4", "extensions": ["./ops"]}
    write_matrix(project, block, base={"image": standins.CUDA_118, "build": "test.invalid/toolkit"})
    write_site(project, torch_index=torch_index, network="host")
    stderr = project.run("build", code=2).stderr
    assert "has CUDA 12.1.1, which cannot compile extensions for a cu118 torch" in stderr
    assert "building the image" not in stderr
    assert read_lock(project, "test-ops")["build"]["image"] == "test.invalid/toolkit"


@pytest.mark.slow
def test_the_fast_jl_example(project, engine, standins):
    standins.build_toolkit()
    shutil.copytree(ROOT / "examples/fast-jl", project.path, dirs_exist_ok=True)
    write_site(project, **standins.site())
    (result,) = project.run("run", "--locked", "--only", "extensions", "--format", "json", timeout=1800).json
    assert {probe["id"]: probe["status"] for probe in result["probes"]}["extensions/import[fast-jl]"] == "pass"
    assert shell(engine, "torchmatrix:fast-jl", "command -v nvcc g++ || echo bare").strip() == "bare"
