"""What is read from requirements and projects without the network, and when that makes a lock out of date."""

import pickle
import textwrap

import pytest
import yaml

from builder.errors import BadInput
from builder.matrix.load import load_matrix
from builder.recipe.lock import wheel_request
from builder.util.files import fingerprint

HASH = "sha256:" + "a" * 64
BUILT = '[build-system]\nrequires = ["setuptools"]\n'


@pytest.fixture
def load(tmp_path):
    def load(files=None, matrix="matrix.yaml", **keys):
        block = {"cuda": "cu121", "torch": "2.4", **keys}
        content = yaml.safe_dump({"version": 1, "bases": {"cu121": "a:1"}, "matrix": [block]})
        for name, text in {**(files or {}), matrix: content}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(textwrap.dedent(text).encode())
        (cell,) = load_matrix(tmp_path / matrix).cells
        return cell

    return load


def pyproject(rest="", dependencies=(), version="1.0"):
    head = f'{BUILT}[project]\nname = "My_App"\nversion = "{version}"\ndependencies = {list(dependencies)!r}\n'
    return {"pyproject.toml": head + textwrap.dedent(rest)}


EXPORTED = f"""\
    -e .
    colorama==0.4.6 ; sys_platform == 'win32' \\
        --hash={HASH}
        # via tqdm
    nvidia-cudnn-cu13==9.1 ; sys_platform == 'linux'
        # via torch
    nvidia-ml-py==12.0
        # via my-app
    sympy==1.14.0
        # via torch
    torch==2.11.0
        # via
        #   my-app
        #   torchvision
    torchvision==0.26.0
        # via my-app
    tqdm==4.0
        # via my-app
    triton==3.6.0
        # via torch
"""


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_an_exported_file_names_the_project_and_loses_its_torch(load, tmp_path, ending):
    text = "\N{BYTE ORDER MARK}" + textwrap.dedent(EXPORTED).replace("\n", ending)
    needs = load(pyproject() | {"r.txt": text}, requirements="r.txt").needs
    assert needs.project.folder == tmp_path
    assert needs.named == ("nvidia-ml-py", "torchvision", "tqdm")
    assert needs.packages[1:] == ("nvidia-ml-py==12.0", "sympy==1.14.0", "torch", "torchvision", "tqdm==4.0")
    assert [entry.hashes for entry in needs.hashes] == [(HASH,)]


def test_the_matrixs_own_pins_and_a_projects_triton_stay(load):
    files = pyproject(dependencies=["torch==2.1.0", "triton==2.1.0", "nvidia-nccl-cu12==2.18"])
    cell = load(files, project=".", packages=["torchvision==0.19.0"])
    assert cell.packages == ("torchvision==0.19.0", "torch", "triton")


def test_a_lock_of_plain_requirements_keeps_its_hash(load):
    cell = load({"r.txt": "torch>=2\nscipy == 1.11\n"}, packages=["numpy"], requirements="r.txt")
    asked = ["2.4", "cu121", "3.11", None, "linux/amd64", "a:1", ["numpy", "scipy==1.11", "torch>=2"], []]
    assert wheel_request(cell, None) == fingerprint(asked)[:16]


def test_extras_and_groups_may_name_each_other(load):
    rest = """
        [project.optional-dependencies]
        All = ["my-app[lora]; python_version < '3.13'", "my_app[all]"]
        lora = ["peft"]
        unused = ["jax"]
        [dependency-groups]
        dev = ["ruff", {include-group = "test"}]
        test = ["pytest"]
    """
    cell = load(pyproject(rest, ["einops"]), project={"path": ".", "groups": "dev"}, packages=[".[all]"])
    assert set(cell.packages) == {"einops", "ruff", "pytest", 'peft; python_version < "3.13"'}
    assert cell.project.extras == ("all",)


def test_poetrys_tables(load):
    text = """
        [tool.poetry]
        name = "app"
        package-mode = false
        [tool.poetry.dependencies]
        python = "^3.9"
        a = "^0.2.3"
        b = {version = "~1.2.3", python = ">=3.10", extras = ["x"]}
        c = [{version = "1.*", platform = "linux"}]
        d = {version = "*", optional = true}
        e = {git = "https://example.com/e.git", tag = "v1"}
        f = {version = "^1 || ^2", source = "ours"}
        torch = {version = "2.1.0+cu118", source = "pytorch"}
        [tool.poetry.extras]
        more = ["d"]
        [tool.poetry.group.test.dependencies]
        pytest = ">= 7, < 9"
        [[tool.poetry.source]]
        name = "ours"
        url = "https://example.com/simple/"
        priority = "explicit"
        [[tool.poetry.source]]
        name = "pytorch"
        url = "https://download.pytorch.org/whl/cu118"
    """
    needs = load({"pyproject.toml": text}, project={"path": ".", "extras": "more", "groups": "test"}).needs
    assert set(needs.packages) == {
        *("a<0.3,>=0.2.3", 'b[x]<1.3,>=1.2.3; python_version >= "3.10"', 'c==1.*; sys_platform == "linux"'),
        *("d", "f<3,>=1", "torch", "pytest<9,>=7"),
    }
    assert [(link.name, link.ref) for link in needs.links] == [("e", "v1")]
    assert [(route.name, route.index.address.public) for route in needs.routes] == [("f", "https://example.com/simple")]
    assert needs.indexes == ()


@pytest.mark.parametrize(
    ("files", "packages"),
    [
        ({"setup.py": "R = ['a']\nsetup(name='x', install_requires=R, extras_require={'t': ['b']})"}, ("a", "b")),
        (
            {
                "setup.py": "setup()",
                "setup.cfg": "[metadata]\nname=x\n[options]\ninstall_requires = file: r.in\n"
                "[options.extras_require]\nt=b",
                "r.in": "a # why",
            },
            ("a", "b"),
        ),
        ({"setup.py": "R = ['a']\nR.append('c')\nsetup(name='x', install_requires=R)"}, None),
        ({"setup.py": "R = ['a']\nif x:\n  R += ['c']\nsetup(name='x', install_requires=R)"}, None),
        ({"setup.py": "setup(name='x', **more)"}, None),
    ],
)
def test_a_setup_script_is_read_only_where_that_is_certain(load, files, packages):
    needs = load(files, project={"path": ".", "extras": "t"}).needs
    assert (None if needs.computed else needs.packages) == packages


def test_condas_names_and_versions(load):
    text = """
        dependencies:
          - python=3.10
          - pytorch::pytorch=2.1.0=py3.10_cuda11.8_0
          - pytorch-cuda=11.8
          - conda-forge::py-opencv >= 4.5, <5
          - numpy=1.26
          - scipy 1.11.4
          - pillow=10.0.1=py310ha6cbd5a_0
          - ffmpeg
          - nettle=3.7.3=hbbd107a_1
          - pip:
              - einops==0.7
    """
    needs = load({"environment.yml": text}, requirements="environment.yml").needs
    assert needs.packages == ("torch", "einops==0.7")
    assert needs.if_wheel == ("opencv-python-headless<5,>=4.5", "numpy==1.26.*", "scipy==1.11.4", "pillow==10.0.1.*")
    assert needs.left_out == ("ffmpeg", "nettle")


def test_a_file_may_lie_above_the_matrix_inside_the_project(load, tmp_path):
    files = pyproject() | {"requirements/dev.txt": "-e .\n-c pins.txt\nrich", "requirements/pins.txt": "rich<14"}
    needs = load(files, matrix="ci/matrix.yaml", requirements="../requirements/dev.txt").needs
    assert (needs.project.folder, needs.packages, needs.constraints) == (tmp_path, ("rich",), ("rich<14",))


def uv_lock(own="1.0", einops="0.7", unused="1"):
    packages = {"my-app": (own, 'editable = "."'), "einops": (einops, ""), "jax": (unused, "")}
    entry = '[[package]]\nname = "{}"\nversion = "{}"\nsource = {{ {} }}\n'
    return {"uv.lock": "".join(entry.format(name, *rest) for name, rest in packages.items())}


COMPUTED = "# {}\nsetup(name='x', version='{}', install_requires=open('needs.txt').readlines())"
STATIC = pyproject(dependencies=["einops"]) | uv_lock() | {"r.txt": "-i https://me:one@example.com/simple\na\nb"}
DYNAMIC = {"setup.py": COMPUTED.format("", 1), "needs.txt": "a", "r.txt": ""}


@pytest.mark.parametrize(
    ("before", "edit", "is_outdated"),
    [
        (STATIC, {"my_app.py": "code"}, False),
        (STATIC, pyproject("# why\n[tool.ruff]", ["einops"], version="2.0") | uv_lock(own="2.0", unused="2"), False),
        (STATIC, {"r.txt": "b # why\r\na\r\n--index-url=https://me:two@example.com/simple/"}, False),
        (STATIC, pyproject(dependencies=["einops>=0.1"]), True),
        (STATIC, {"pyproject.toml": STATIC["pyproject.toml"].replace("setuptools", "setuptools>60")}, True),
        (STATIC, uv_lock(einops="0.8"), True),
        (STATIC, {"r.txt": "-i https://example.com/other\na\nb"}, True),
        (STATIC, {"r.txt": f"{STATIC['r.txt']} --hash={HASH}"}, True),
        (DYNAMIC, {"setup.py": COMPUTED.format("why", 2), "needs.txt": "a # why", "requirements.txt": "x"}, False),
        (DYNAMIC, {"needs.txt": "a\nb"}, True),
    ],
)
def test_the_lock_is_out_of_date_only_when_something_else_is_asked_for(load, before, edit, is_outdated):
    first, second = (wheel_request(load(files, project=".", requirements="r.txt"), None) for files in (before, edit))
    assert (first != second) == is_outdated


@pytest.mark.parametrize(
    ("line", "public"),
    [
        ("-f https://me:hunter2@example.com/x.html?token=hunter2", "https://example.com/x.html"),
        ("-i https://example.com/t/hunter2hunter2/simple", "https://example.com/t/${URL_TOKEN}/simple"),
        ("-e git+https://hunter2@example.com/a.git@v1#egg=a", "https://example.com/a.git"),
        ("a @ git+ssh://git@example.com/a.git", "ssh://git@example.com/a.git"),
        (f"a @ https://example.com/archive/{'1a' * 20}/a.zip", f"https://example.com/archive/{'1a' * 20}/a.zip"),
    ],
)
def test_a_url_has_a_form_with_no_secret(load, line, public):
    cell = load({"r.txt": line}, requirements="r.txt")
    assert [address.public for address in cell.needs.addresses] == [public]
    stored = pickle.dumps(cell)  # as a Slurm job gets it
    assert b"hunter2" not in stored + repr(cell).encode()
    assert wheel_request(pickle.loads(stored), None) == wheel_request(cell, None)


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        ("r.txt", "a\n--extra-index https://example.com", "r.txt:2: the option '--extra-index' is not supported. Did"),
        ("r.txt", "a --hash=sha256:abc", "is not a hash"),
        ("r.txt", "-r missing.txt", "r.txt:1: "),
        ("r.txt", "./missing.whl", "Correct the path"),
        ("r.txt", "a @ hg+https://example.com/a", "only git"),
        ("r.txt", "a @ git+https://example.com/a@$(id)", "not a branch"),
        ("r.txt", "a @ https://me:hun/hunter2@example.com/a.whl", "percent-encode"),
        ("uv.lock", "version = ", "not valid TOML"),
        ("uv.lock", "package = 3", "not a list of tables"),
        ("Pipfile", "[packages]", "no kind of file"),
        ("environment.yml", "name: x", "no list `dependencies`"),
        ("environment.yml", "", "is empty. Export the environment again"),
        ("environment.yml", "dependencies:\n- pip:\n  - a\n  - b c", "environment.yml:4: 'b c' is not a requirement"),
        ("pyproject.toml", '[project]\nname = "a"\ndependencies = [1]', "not a list of strings"),
        ("pyproject.toml", '[project]\nname = "a"\ndependencies = ["a[tset]"]', "no extra 'tset'"),
    ],
)
def test_a_bad_file_gives_one_problem(load, name, text, problem):
    with pytest.raises(BadInput) as caught:
        load({name: text}, requirements=name)
    (line,) = str(caught.value).splitlines()
    assert problem in line
    assert "hunter2" not in line


def test_a_file_of_another_kind_gives_few_problems(load):
    with pytest.raises(BadInput, match="Is this the right file") as caught:
        load({"notes.txt": "not a requirement\n" * 900}, requirements="notes.txt")
    assert len(str(caught.value).splitlines()) == 11
