"""Small Python projects for the key `project`, and git to keep them in."""

import os
import subprocess
import textwrap

from tests.support.wheels import wheel

# Its script shows which environment a console script starts.
TORCH = wheel(
    "torch",
    "2.4.0+cpu",
    files={
        "torch.py": "__version__ = '2.4.0+cpu'\nclass version: cuda = None\n"
        "def run(): import demo; print(demo.ANSWER)\n",
        "torch-2.4.0+cpu.dist-info/entry_points.txt": "[console_scripts]\ntorchrun = torch:run\n",
    },
)
SCM_PROJECT = {
    "pyproject.toml": """
        [build-system]
        requires = ["setuptools", "setuptools-scm"]
        build-backend = "setuptools.build_meta"
        [project]
        name = "demo"
        readme = "README.md"
        dynamic = ["version"]
        [tool.setuptools_scm]
    """,
    "README.md": "# Demo\n<!-- torchmatrix:start -->\n<!-- torchmatrix:end -->\n",
    ".gitignore": "*.bin\n",
    "src/demo/__init__.py": "ANSWER = 1\n",
    "src/demo/images/cat.png": "a cat",
}
COMPILED_PROJECT = {
    "setup.py": """
        import torch
        from setuptools import Extension, setup

        built_for = [("TORCH", f'"{torch.__version__}"')]
        setup(name="demo", version="1", packages=["demo"],
              ext_modules=[Extension("demo._C", ["ops.cpp"], define_macros=built_for)])
    """,
    "ops.cpp": """
        #include <Python.h>
        static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_C", TORCH, -1};
        PyMODINIT_FUNC PyInit__C() { return PyModule_Create(&definition); }
    """,
    "demo/__init__.py": "from demo._C import __doc__ as ANSWER\n",
}
DESCRIBE = """
import demo, importlib.metadata as metadata
files = [str(path) for path in metadata.files("demo") if path.parts[0] == "demo" and path.suffix != ".pyc"]
assert metadata.distribution("demo").read_text("torchmatrix-project") == ""
print(demo.ANSWER, metadata.version("demo"), *sorted(files))
"""


def write_files(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())


def git(folder, *arguments):
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    subprocess.run(["git", *identity, *arguments], cwd=folder, env=env, check=True, capture_output=True)


def commit(folder, tag=None):
    if not (folder / ".git").exists():
        git(folder, "init")
    git(folder, "add", "--all")
    git(folder, "commit", "--allow-empty", "--message=Work")
    if tag:
        git(folder, "tag", tag)
