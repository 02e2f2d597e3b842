"""Working in an image: as any user, in a login shell, and with pip and uv. The wheels are tiny, but for pip's."""

import io
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from builder.runtimes import uv
from tests.support.samples import locked_versions, module, write_matrix, write_site
from tests.support.wheels import Distribution

STRANGER = "12345:12345"
TEXT = 'it\'s "b" $HOME $(id) \\ {{ c }} `d`'


@pytest.fixture
def cell(project, engine, standins, pypi, torch_index):
    name = f"test-{uuid.uuid4().hex[:8]}"
    pypi.add(module("numpy", "1.26.4"), module("sympy", "1.0"), module("small", "1.0"))
    torch_index.add(module("torch", "2.1.0+cpu", requires=["sympy<2", "small[all]>=1", "absent==1; extra == 'more'"]))
    write_site(project, pypi, torch_index, network="host")
    yield {"name": name, "cuda": "cpu", "torch": "2.1", "packages": ["numpy"]}
    subprocess.run(["docker", "rmi", "--force", f"torchmatrix:{name}"], capture_output=True)


@pytest.fixture
def derive(engine):
    """Makes a base from another and some steps."""
    name = f"test.invalid/base:{uuid.uuid4().hex}"

    def make(parent, steps):
        engine.images.build(fileobj=io.BytesIO(f"FROM {parent}\n{steps}\n".encode()), tag=name, network_mode="none")
        return name

    yield make
    subprocess.run(["docker", "rmi", name], capture_output=True)


def shell(cell, script, *options, user=STRANGER):
    command = ["docker", "run", "--rm", "--network=host", f"--user={user}", "--entrypoint=bash", *options]
    done = subprocess.run([*command, f"torchmatrix:{cell['name']}", "-ec", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.splitlines()


def constraints(cell):
    lines = shell(cell, 'test "$UV_CONSTRAINT" = "$PIP_CONSTRAINT"; grep -v "^#" "$PIP_CONSTRAINT"')
    return {line.replace(" ", "") for line in lines}


def test_a_stranger_has_a_home_a_login_shell_and_uv_within_torchs_constraints(project, standins, pypi, cell):
    write_matrix(project, cell | {"env": {"TEXT": TEXT}}, base={"image": standins.PYTHON, "python": "3.11"})
    project.run("build")
    pypi.add(module("numpy", "2.0"), module("sympy", "2.0"), module("small", "2.0"), module("torch", "2.9.0"))
    pypi.add(module("vision", "1.0", requires=["numpy"]), module("vision", "2.0", requires=["numpy>=2"]))
    script = """
        mkdir -p ~/.cache/huggingface ~/.triton && echo $HOME
        bash -lc 'command -v python ldconfig'
        env -i bash -lc 'command -v python; echo "$TEXT"; echo $PIP_CONSTRAINT'
        TEXT=mine bash -lc 'echo $TEXT'
        uv pip install --quiet --upgrade vision numpy sympy small
        if uv pip install --quiet torch==2.9.0; then echo replaced; fi
        uv pip freeze --quiet
    """
    options = (f"--volume={uv.executable()}:/usr/local/bin/uv:ro", f"--env=UV_DEFAULT_INDEX={pypi.url}")
    assert shell(cell, script, *options) == [
        "/home/user",
        *("/opt/venv/bin/python", "/usr/sbin/ldconfig"),
        *("/opt/venv/bin/python", TEXT, "/etc/torchmatrix/constraints.txt"),
        "mine",
        *("numpy==1.26.4", "small==2.0", "sympy==1.0", "torch==2.1.0+cpu", "vision==1.0"),
    ]
    assert shell(cell, "id -un; touch ~/a", user="user") == ["user"]


@pytest.mark.slow
def test_pip_comes_with_the_image_and_keeps_the_constraints(project, standins, pypi, cell, tmp_path):
    fetch = [uv.executable(), "tool", "run", "--system-certs", "--python", sys.executable, "pip", "download", "pip"]
    subprocess.run([*fetch, "--dest", tmp_path], check=True, capture_output=True)
    (path,) = tmp_path.glob("pip-*.whl")
    pypi.add(Distribution("pip", path.name.split("-")[1], path.name, path.read_bytes()))
    pypi.add(module("tool", "1.0"))
    write_matrix(project, cell | {"packages": ["numpy", "tool"]}, base={"image": standins.PYTHON, "python": "3.11"})
    project.run("build")
    pypi.add(module("tool", "2.0"))
    assert "pip" in locked_versions(project, cell["name"])
    pypi.add(module("numpy", "2.0"), module("sympy", "2.0"), module("small", "2.0"), module("torch", "2.9.0"))
    pypi.add(module("vision", "1.0", requires=["numpy", "torch"]), module("vision", "2.0", requires=["numpy>=2"]))
    script = """
        python -m pip install --quiet --user --upgrade sympy small
        pip install --quiet --user --upgrade vision numpy tool
        if pip install --quiet torch==2.9.0 || pip install --quiet --user torch==2.9.0; then echo replaced; fi
        python -c 'import tool, vision; assert tool.__version__ == "2.0"'
        echo 'import sys; assert "--user" in sys.argv' > /tmp/kernels.py && cd /tmp && python -m kernels install --user
        pip freeze
    """
    installed = shell(cell, script, f"--env=PIP_INDEX_URL={pypi.url}")
    assert installed == ["numpy==1.26.4", "small==2.0", "sympy==1.0", "tool==2.0", "torch==2.1.0+cpu", "vision==1.0"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "naming",
    [
        "ENV PIP_CONSTRAINT=/etc/theirs/all.txt",
        "ENV UV_CONSTRAINT=/etc/theirs/all.txt",
        "RUN printf '[global]\\nconstraint = /etc/theirs/all.txt\\n' > /etc/pip.conf",
    ],
)
def test_a_bases_constraints_stay_unless_the_lock_chose_otherwise(project, standins, cell, derive, naming):
    steps = f"""
        RUN mkdir /etc/theirs && printf 'Torch==1.0\\r\\nnumpy==1.0\\n-c more.txt\\n' > /etc/theirs/all.txt
        RUN echo 'protobuf<4' > /etc/theirs/more.txt
        {naming}
    """
    base = {"image": derive(standins.PYTHON, steps), "python": "3.11"}
    write_matrix(project, cell | {"overrides": ["sympy==1.0"]}, base=base)
    project.run("build")
    assert constraints(cell) == {"torch==2.1.0+cpu", "small>=1", "numpy<2", "protobuf<4"}


@pytest.mark.slow
def test_beside_a_bases_own_torch_a_stranger_installs_into_their_home(project, standins, pypi, cell):
    write_matrix(project, {"name": cell["name"], "base": "cpu", "torch": "preinstalled"}, base=standins.NGC)
    project.run("build")
    theirs = shell(cell, "cat /etc/pip/constraint.txt")
    assert {f"torch=={standins.NGC_TORCH}", *theirs} <= constraints(cell)
    script = """
        pip install --quiet small
        bash -lc 'python -c "import small, torch; print(small.__file__)"'
    """
    (installed,) = shell(cell, script, f"--env=PIP_INDEX_URL={pypi.url}")
    assert Path(installed).is_relative_to("/home/user/.local")


def with_cuda_compat(version, folder="compat"):
    """Steps that lay the library out as NVIDIA's packages do, behind the link /usr/local/cuda."""
    place = f"/usr/local/cuda-x/{folder}"
    files = f"echo elf >{place}/libcuda.so.{version} && ln -s libcuda.so.{version} {place}/libcuda.so.1"
    return f"RUN mkdir -p {place} && {files} && ln -s /usr/local/cuda-x /usr/local/cuda"


@pytest.mark.parametrize(
    ("version", "folder", "keys", "is_kept"),
    [
        ("550.54.15", "compat", {}, False),
        pytest.param("595.58.03", "compat", {}, True, marks=pytest.mark.slow),
        pytest.param("595.58.03", "compat", {"env": {"NVIDIA_DISABLE_REQUIRE": "1"}}, False, marks=pytest.mark.slow),
        pytest.param("550.54.15", "compat", {"cuda-compat": True}, True, marks=pytest.mark.slow),
        pytest.param("520.61.05", "compat/lib.real", {"cuda-compat": False}, True, marks=pytest.mark.slow),
    ],
)
def test_the_bases_forward_compatibility_library(project, standins, cell, derive, version, folder, keys, is_kept):
    base = derive(standins.PYTHON, with_cuda_compat(version, folder))
    write_matrix(project, cell | keys, base={"image": base, "python": "3.11"})
    project.run("build")
    left = shell(cell, "find /usr/local/cuda/compat -name 'libcuda*' -printf '%f\n' | sort")
    assert left == (["libcuda.so.1", f"libcuda.so.{version}"] if is_kept else [])
