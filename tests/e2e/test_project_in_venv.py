"""The key `project` in virtual environments, with the real build back ends."""

import platform
import subprocess

import pytest

from tests.support.projects import COMPILED_PROJECT, DESCRIBE, SCM_PROJECT, TORCH, commit, write_files
from tests.support.samples import write_matrix, write_site

BLOCK = {"name": "cell", "cuda": "cpu", "torch": "2.4", "python": platform.python_version(), "project": "."}
MODULE = {"demo/__init__.py": '"""Demo."""\nANSWER = 1\n'}
NATIVE = {"demo/__init__.py": "from demo._C import __doc__ as ANSWER\n"}
NATIVE["ops.cpp"] = COMPILED_PROJECT["ops.cpp"].replace("TORCH", '"1"')
STATIC = '[project]\nname = "demo"\nversion = "1.2"\ndescription = "Demo"\n'
DYNAMIC = '[project]\nname = "demo"\ndynamic = ["version"]\n'
CMAKE = """
    cmake_minimum_required(VERSION 3.18)
    project(demo CXX)
    find_package(Python COMPONENTS Interpreter Development.Module REQUIRED)
    python_add_library(_C MODULE ops.cpp WITH_SOABI)
    install(TARGETS _C DESTINATION demo)
"""
MESON = """
    project('demo', 'cpp')
    python = import('python').find_installation(pure: false)
    python.extension_module('_C', 'ops.cpp', install: true, subdir: 'demo')
    python.install_sources('demo/__init__.py', subdir: 'demo')
"""
TORCH_EXTENSION = {
    "setup.py": """
        from setuptools import setup
        from torch.utils.cpp_extension import BuildExtension, CppExtension

        setup(name="demo", version="1", packages=["demo"], cmdclass={"build_ext": BuildExtension},
              ext_modules=[CppExtension("demo._C", ["ops.cpp"], extra_compile_args=["-O0", "-g0"])])
    """,
    "ops.cpp": """
        #include <ATen/core/Tensor.h>
        #include <torch/library.h>
        TORCH_LIBRARY(demo, library) { library.def("twice", [](const at::Tensor& x) { return x.mul(2); }); }
    """,
    "demo/__init__.py": """
        import importlib.util, torch
        torch.ops.load_library(importlib.util.find_spec("demo._C").origin)
    """,
}
BACK_ENDS = {
    "hatchling.build": (["hatchling", "hatch-vcs"], DYNAMIC + '[tool.hatch.version]\nsource = "vcs"\n', MODULE),
    "flit_core.buildapi": (["flit-core"], STATIC, MODULE),
    "poetry.core.masonry.api": (["poetry-core"], STATIC, MODULE),
    "pdm.backend": (["pdm-backend"], DYNAMIC + '[tool.pdm.version]\nsource = "scm"\n', MODULE),
    "uv_build": (["uv-build"], STATIC + '[tool.uv.build-backend]\nmodule-root = ""\n', MODULE),
    "scikit_build_core.build": (["scikit-build-core"], STATIC, NATIVE | {"CMakeLists.txt": CMAKE}),
    "mesonpy": (["meson-python"], STATIC, NATIVE | {"meson.build": MESON}),
}


@pytest.fixture(autouse=True)
def _matrix(project, torch_index, linux_x86_64):
    torch_index.add(TORCH)
    write_site(project, torch_index=torch_index)
    write_matrix(project, BLOCK)


def build(project):
    (record,) = project.run("build", "--runtime=venv", "--format=json").json
    return project.cache / "envs" / record["handle"]


def output(environment, program, *arguments):
    return subprocess.check_output([environment / "bin" / program, *arguments], cwd="/", text=True).split()


def committed(project):
    return {path: path.read_bytes() for path in project.path.glob("images/**/*") if path.is_file()}


def evidence(project):
    return project.run("plan", "--format=json").json["cells"][0]["targets"]["cpu"]["evidence"]


def test_a_change_of_code_installs_only_the_project_again(project):
    write_files(project.path, SCM_PROJECT | {"src/demo/weights.bin": "ignored", "src/demo/.env": "TOKEN=1"})
    commit(project.path, "v1.2.3")
    first = build(project)
    assert output(first, "python", "-c", DESCRIBE) == ["1", "1.2.3", "demo/__init__.py", "demo/images/cat.png"]
    images = committed(project)
    assert not any(b"ANSWER" in content for content in images.values())

    project.run("probe", "--runtime=venv", "--only=identity/import", code=None)
    project.run("report", "--readme=README.md")
    commit(project.path)
    assert evidence(project) == "measured"

    write_files(project.path, {"src/demo/__init__.py": "from demo.new import ANSWER\n", "src/demo/new.py": "ANSWER=2"})
    assert evidence(project) == "predicted"
    second = build(project)
    assert committed(project) == images
    assert output(first, "torchrun") + output(second, "torchrun") == ["1", "2"]
    (torch,) = first.glob("lib/*/site-packages/__pycache__/torch.*")
    assert torch.samefile(second / torch.relative_to(first))

    project.run("prune")
    assert not first.exists()
    assert output(second, "torchrun") == ["2"]
    assert len(list(project.cache.glob("envs/*"))) == 2  # the template stays, for the next change
    listed = project.run("prune", "--all", "--dry-run", "--format=json").json
    assert project.run("prune", "--all", "--format=json").json == listed
    assert not list(project.cache.glob("envs/*"))


def test_an_application_is_not_built(project):
    write_files(project.path, {"pyproject.toml": STATIC, "main.py": ""})
    environment = build(project)
    assert not list(environment.glob("lib/*/site-packages/demo*"))
    project.write("main.py", "changed = True")
    assert build(project) == environment


@pytest.mark.slow
def test_a_failed_build_says_the_cause(project):
    write_files(project.path, COMPILED_PROJECT)
    assert output(build(project), "torchrun") == ["2.4.0+cpu"]
    project.write("ops.cpp", "not C++;\n" * 30)
    project.write("setup.py", "print('using CUDA_HOME')\n" + project.read("setup.py"))  # as torch does
    assert "ops.cpp:1:" in project.run("build", "--runtime=venv", code=1).stderr
    project.write("setup.py", COMPILED_PROJECT["setup.py"].replace("import torch", "import torch; torch.absent"))
    assert "no attribute 'absent'" in project.run("build", "--runtime=venv", code=1).stderr


@pytest.mark.slow
@pytest.mark.parametrize("backend", BACK_ENDS)
def test_each_back_end(project, backend):
    requires, tables, files = BACK_ENDS[backend]
    text = f'[build-system]\nrequires = {requires}\nbuild-backend = "{backend}"\n{tables}'
    write_files(project.path, files | {"pyproject.toml": text})
    commit(project.path, "v1.2")
    assert output(build(project), "python", "-c", DESCRIBE)[:2] == ["1", "1.2"]


@pytest.mark.slow
def test_an_extension_may_use_setuptools_scm(project):
    write_files(project.path / "ops", SCM_PROJECT)
    write_matrix(project, {key: value for key, value in BLOCK.items() if key != "project"} | {"extensions": ["./ops"]})
    script = "import demo, os; print(os.listdir(demo.__path__[0] + '/images'))"
    assert output(build(project), "python", "-c", script) == ["['cat.png']"]


@pytest.mark.slow
def test_a_torch_extension_is_built_against_the_cells_real_torch(project, pythons):
    write_site(project, python=str(pythons))
    write_matrix(project, BLOCK | {"cuda": "cu121", "torch": "2.1", "python": "3.11"})
    write_files(project.path, TORCH_EXTENSION)
    script = "import torch, demo; print(*torch.ops.demo.twice(torch.arange(3)).tolist())"
    assert output(build(project), "python", "-c", script) == ["0", "2", "4"]
