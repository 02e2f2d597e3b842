"""Reads conda's environment.yml, for the packages in it that may have a wheel."""

import re
from pathlib import Path

from packaging.utils import canonicalize_name

from builder.facts.values import check_requirement
from builder.matrix.needs import pip_file, torch_pins
from builder.matrix.needs.gathering import Gathering
from builder.matrix.needs.locations import Source
from builder.matrix.needs.model import Needs
from builder.util.user_text import shown
from builder.util.yaml_file import Document

ON_PYPI = {
    **dict.fromkeys(("pytorch", "pytorch-cpu", "pytorch-gpu"), "torch"),
    **dict.fromkeys(("opencv", "py-opencv"), "opencv-python-headless"),
    **dict.fromkeys(("pyg", "pytorch-geometric"), "torch-geometric"),
    **{f"pytorch-{part}": f"torch-{part}" for part in ("scatter", "sparse", "cluster", "spline-conv")},
    **{f"{name}-base": name for name in ("matplotlib", "numpy", "seaborn")},
    "brotli-python": "brotli",
    "dask-core": "dask",
    "faiss": "faiss-cpu",
    "ignite": "pytorch-ignite",
    "msgpack-python": "msgpack",
    "protobuf-python": "protobuf",
    "py-xgboost": "xgboost",
    "pyqt": "pyqt5",
    "pysoundfile": "soundfile",
    "pytables": "tables",
    "python-build": "build",
    "python-duckdb": "duckdb",
    "python-graphviz": "graphviz",
    "python-kaleido": "kaleido",
    "python-lmdb": "lmdb",
    "python-tzdata": "tzdata",
    "python-xxhash": "xxhash",
    "torchtriton": "triton",
    "torchvision-cpu": "torchvision",
}
# The cell settles these.
THE_CELLS = re.compile(r"python(-abi)?|pytorch-(cuda|mutex)|cpuonly|cudatoolkit(-dev)?|cuda(-(?!python).*)?|cudnn|nccl")
# Programs and C libraries. A package of the same name on PyPI is something else, and anyone's.
NOT_PYTHON = re.compile(
    r"-.*|lib(?!rosa|cst|clang|sass|tmux|mambapy).*|.*-(linux|osx|win)-\w+|.*compilers?|mkl(-.*)?|(intel-|llvm-)?openmp"
    r"|xorg-.*|r-.*|(open)?blas|bzip2|ca-certificates|cairo|clang(xx)?|conda(-.*)?|curl|eigen|expat|ffmpeg|freetype|gcc"
    r"|gfortran|git(-lfs)?|glib|gmp|graphviz|gxx|hdf5|htop|icu|jpeg|lame|lz4-c|magma(-.*)?|make|mamba|mpi|mpich|ncurses"
    r"|nodejs|openjdk|openmpi|openssh|openssl|pandoc|perl|pkg-config|qt(-main)?|readline|rust|sox|sqlite|tbb|tk|tmux"
    r"|unzip|vim|wget|x264|xz|yaml|zeromq|zip|zlib|zstd"
)
SPEC = re.compile(r"(?:\S+::)?(?P<name>\w[\w.-]*)\s*(?P<rest>(?:[<>=!~\d*\[].*)?)", re.ASCII)


def add_environment(gathering: Gathering, path: Path, source: Source) -> None:
    document = Document(path, if_empty="Export the environment again, or name another file.")
    entries = document.data.get("dependencies") if isinstance(document.data, dict) else None
    if not isinstance(entries, list):
        raise ValueError(f"{path.name} has no list `dependencies`, as conda's environment.yml does. Name another file.")
    for number, entry in enumerate(entries):
        place = ("dependencies", number)
        try:
            if isinstance(entry, dict) and entry.keys() == {"pip"}:
                _add_pip_lines(gathering, document, number, entry["pip"] or [], source)
            else:
                _add_conda_package(gathering, str(entry), source)
        except ValueError as error:
            document.complain(place, str(error))
    document.check()


def _add_pip_lines(gathering: Gathering, document: Document, number: int, entries: object, source: Source) -> None:
    if not (isinstance(entries, list) and all(isinstance(entry, str) for entry in entries)):
        raise ValueError("`pip` takes a list of requirements. Correct it.")
    known = len(gathering.problems)
    pip_file.add_text(gathering, "\n".join(" ".join(entry.split()) for entry in entries), document.path, source)
    for problem in gathering.problems[known:]:
        path, line, text = problem
        if path == document.path:  # its line counts the entries of this list
            gathering.problems.remove(problem)
            document.complain(("dependencies", number, "pip", line - 1), text)


def _add_conda_package(gathering: Gathering, text: str, source: Source) -> None:
    spec = SPEC.fullmatch(text.strip())
    if not spec:
        raise ValueError(f"{shown(text)} is not a conda package. Write it like numpy=1.26.")
    conda_name = canonicalize_name(spec["name"])
    name = ON_PYPI.get(conda_name, conda_name)
    version, build = _split_build(spec["rest"])
    if THE_CELLS.fullmatch(name):
        return
    # An exported file gives each package's build, and that of a Python package names Python.
    is_python = conda_name in ON_PYPI or name in torch_pins.FAMILY or "py" in build or "*" in build or not build
    if NOT_PYTHON.fullmatch(name) or not is_python:
        gathering.add(Needs(left_out=(spec["name"],)))
        return
    requirement = check_requirement(name + _specifier(version))
    if name in torch_pins.FAMILY or name == "triton":
        gathering.require(requirement, source, is_direct=None)
    else:
        gathering.add(Needs(if_wheel=(requirement,), named=(name,)))


def _split_build(text: str) -> tuple[str, str]:
    """`=1.2=py311_0` and `1.2 py311_0` each give a version and a build."""
    in_brackets = re.search(r"version=['\"]?([^'\"\]]+)", text)
    text = in_brackets[1] if in_brackets else text.partition("[")[0]
    text = re.sub(r"\s*([,|])\s*", r"\1", re.sub(r"([<>=!~])\s+", r"\1", text.strip()))
    version, build, *_ = *re.split(r"(?<=[\w*])[=\s]", text, maxsplit=1), ""
    return version, build


def _specifier(version: str) -> str:
    """conda's versions as pip writes them. `=1.2` means 1.2.*, and pip has no `|`."""
    if "|" in version:
        return ""
    clauses = []
    for clause in filter(None, version.split(",")):
        operator, number = re.findall(r"([<>=!~]*)(.*)", clause)[0]
        is_prefix = operator == "=" or number.endswith("*")
        number = number.rstrip(".*")
        if not re.fullmatch(r"\d+(\.\d+)*((a|b|rc)\d+)?(\.post\d+)?(\.dev\d+)?", number):
            continue
        if operator in ("", "=", "==", "!="):
            wildcard = ".*" if is_prefix and re.fullmatch(r"[\d.]+", number) else ""
            clauses.append(f"{'!=' if operator == '!=' else '=='}{number}{wildcard}")
        else:
            clauses.append(operator + number)
    return ",".join(clauses)
