"""The key `project` in Docker's images."""

import pytest

from tests.support.engines import image_bytes, top_layer_bytes
from tests.support.projects import COMPILED_PROJECT, DESCRIBE, SCM_PROJECT, TORCH, commit, write_files
from tests.support.samples import write_matrix, write_site
from tests.support.wheels import wheel

pytestmark = pytest.mark.slow
BLOCK = {"cuda": "cpu", "torch": "2.4", "project": ".", "compiler": False}


@pytest.fixture(autouse=True)
def _site(project, engine, standins, torch_index):
    torch_index.add(TORCH)
    write_site(project, torch_index=torch_index, **standins.site())


def build(project, engine):
    (record,) = project.run("build", "--format=json").json
    return engine.images.get(record["handle"])


def output(engine, image, program, script):
    options = {"entrypoint": program, "network_mode": "none", "remove": True}
    return engine.containers.run(image.id, ["-c", script], **options).decode().split()


def test_a_change_of_code_is_one_small_layer(project, engine, standins):
    private = {"src/demo/weights.bin": "not-for-images", "src/demo/.env": "TOKEN=not-for-images"}
    write_files(project.path, SCM_PROJECT | private | {".dockerignore": "*\n"})
    write_matrix(project, BLOCK | {"name": "test-project"}, base=standins.DEBIAN)
    commit(project.path, "v1.2.3")
    first = build(project, engine)
    assert output(engine, first, "python", DESCRIBE) == ["1", "1.2.3", "demo/__init__.py", "demo/images/cat.png"]
    assert b"not-for-images" not in image_bytes(first)

    project.write("src/demo/__init__.py", "ANSWER = 2\n")  # of the same size
    second = build(project, engine)
    assert output(engine, second, "python", DESCRIBE)[:2] == ["2", "1.2.4.dev0"]
    assert first.attrs["RootFS"]["Layers"][:-1] == second.attrs["RootFS"]["Layers"][:-1]
    assert 0 < top_layer_bytes(second) < 50_000

    project.write("tests/test_new.py", "")
    assert build(project, engine).id == second.id


def test_compiled_parts_build_without_a_compiler_in_the_image(project, engine, standins):
    write_files(project.path, COMPILED_PROJECT)
    base = {"image": standins.DEBIAN, "build": "never.invalid/pulled:1"}
    write_matrix(project, BLOCK | {"name": "test-project-cpp"}, base=base)
    image = build(project, engine)
    assert output(engine, image, "sh", "torchrun; command -v g++ ninja || echo bare") == ["2.4.0+cpu", "bare"]

    # This makes the engine compile again, which must give the same bytes.
    project.write("NOTES", "no part of the wheel")
    assert build(project, engine).id == image.id

    project.write("ops.cpp", "not C++;\n" * 30)
    assert "ops.cpp:1:" in project.run("build", code=1).stderr


def test_cuda_sources_are_compiled_in_the_build_image_after_the_extensions(project, engine, standins, torch_index):
    torch_index.add(
        wheel("torch", "2.4.0+cu118", files={"torch.py": "__version__ = 0\nclass version: cuda = '11.8'\n"})
    )
    setup = COMPILED_PROJECT["setup.py"].replace("import torch", 'import os, helper; cuda = os.getenv("CUDA_VERSION")')
    setup = setup.replace("torch.__version__", "cuda")
    write_files(project.path, COMPILED_PROJECT | {"setup.py": setup, "kernel.cu": ""})
    project.write("helper/setup.py", "import setuptools; setuptools.setup(name='helper', py_modules=['helper'])")
    project.write("helper/helper.py", "")
    block = BLOCK | {"name": "test-project-cu", "cuda": "cu118", "extensions": ["./helper"]}
    write_matrix(project, block, base={"image": standins.DEBIAN, "build": standins.CUDA_118})
    assert output(engine, build(project, engine), "python", "import demo, helper; print(demo.ANSWER)") == ["11.8.0"]
