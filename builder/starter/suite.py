"""Where a project's tests are, and what they use."""

import configparser
import re
import shlex
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from typing import Any

from builder.matrix.needs import tables
from builder.starter.layout import TEST_FOLDERS
from builder.util.user_text import decode, read_text

DEFAULT_PATTERNS = ("test_*.py", "*_test.py")
OTHER_PATTERNS = ("test*.py", "*_tests.py")  # pytest runs these only when they are named
NOT_OURS = re.compile(r"(^|/)(third.?party|3rdparty|vendor(ed)?|external|extern|examples?|docs?|benchmarks?|scripts)/")
DEFINES_A_TEST = re.compile(r"^\s*(async )?def test", re.MULTILINE)
MAX_NAMED = 10
MAX_READ = 300
# pytest refuses these options without their plugins.
PLUGINS = {
    r"--(no-)?cov": "pytest-cov",
    r"-n|--numprocesses|--dist": "pytest-xdist",
    r"--timeout": "pytest-timeout",
    r"--reruns": "pytest-rerunfailures",
    r"--benchmark-": "pytest-benchmark",
    r"--doctest-(plus|rst)": "pytest-doctestplus",
    r"--jaxtyping-": "jaxtyping",
}
# Only listed names are ever added: a package that is merely named like a module could be anyone's.
SAME_NAME = (
    *("einops", "expecttest", "hypothesis", "matplotlib", "mock", "numpy", "packaging", "pandas", "parameterized"),
    *("scipy", "torchaudio", "torchvision", "tqdm", "transformers"),
)
PACKAGES = {name: name for name in SAME_NAME} | {"PIL": "pillow", "sklearn": "scikit-learn", "yaml": "pyyaml"}


@dataclass(frozen=True)
class Suite:
    arguments: list[str]  # for pytest; empty where its own settings name the tests
    places: list[str]
    plugins: list[str]
    imports: list[str]  # the well-known packages that the tests import


def find_suite(folder: Path, files: dict[str, Path]) -> Suite | None:
    """`files` are the project's, by their paths from its folder."""
    settings = _settings(folder)
    patterns = _words(settings.get("python_files")) or DEFAULT_PATTERNS
    tests = [name for name in files if any(fnmatch(PurePosixPath(name).name, pattern) for pattern in patterns)]
    testpaths = [path for path in _words(settings.get("testpaths")) if _exists(folder, path)]
    places = testpaths or _places(tests, files) or _oddly_named(files)
    if not places:
        return None
    options = _words(settings.get("addopts"))
    plugins = [name for option, name in PLUGINS.items() if any(re.match(option, word) for word in options)]
    sources = [name for name in files if name.endswith("conftest.py")] + tests + places
    sources = [name for name in sources if name in files and not NOT_OURS.search(name)]
    return Suite([] if testpaths else places, places, plugins, _imports([files[name] for name in sources]))


def _settings(folder: Path) -> dict[str, Any]:
    """pytest's own, from the first file that has any: https://docs.pytest.org/en/stable/reference/customize.html"""
    for name in ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg"):
        if not (folder / name).is_file():
            continue
        text = read_text(folder / name)
        try:
            section = _toml_section(name, text) if name.endswith(".toml") else _ini_section(name, text)
        except (ValueError, configparser.Error):
            continue  # pytest will say what is wrong with it
        if section or "pytest" in name:
            return section
    return {}


def _toml_section(name: str, text: str) -> dict[str, Any]:
    keys = ("tool", "pytest") if name == "pyproject.toml" else ("pytest",)
    section = tables.table(tables.parse(text, name), *keys)
    return tables.table(section, "ini_options") or section


def _ini_section(name: str, text: str) -> dict[str, Any]:
    parser = configparser.RawConfigParser(strict=False)
    parser.read_string(text)
    section = "tool:pytest" if name == "setup.cfg" else "pytest"
    return dict(parser[section]) if section in parser else {}


def _words(value: object) -> list[str]:
    if isinstance(value, list):
        return list(map(str, value))
    try:
        return shlex.split(str(value or ""))
    except ValueError:
        return []


def _exists(folder: Path, path: str) -> bool:
    if path.startswith("/") or not path.strip("./"):
        return path in (".", "./")
    try:
        return any(folder.glob(path))
    except ValueError:
        return False


def _places(tests: list[str], files: dict[str, Path]) -> list[str]:
    """The usual folder if it holds tests, or else wherever they are."""
    for usual in TEST_FOLDERS:
        if any(name.startswith(f"{usual}/") for name in tests):
            return [usual]
    own = [PurePosixPath(name) for name in tests if not NOT_OURS.search(name)]
    in_folders = []
    for path in own:
        depths = [depth for depth, part in enumerate(path.parts, 1) if part.lower() in TEST_FOLDERS]
        if depths:
            in_folders.append("/".join(path.parts[: depths[0]]))
    # A package's test_helpers.py has such a name too.
    places = sorted(set(in_folders)) or sorted(
        str(path) for path in own if DEFINES_A_TEST.search(_start(files[str(path)]))
    )
    if len(places) > MAX_NAMED:
        places = sorted({place.partition("/")[0] for place in places})
    return places if len(places) <= MAX_NAMED else ["."]


def _oddly_named(files: dict[str, Path]) -> list[str]:
    """Such as tests/test.py. At the top, that name is more often a script that evaluates a model."""
    names = []
    for name in files:
        home, _, file = name.partition("/")
        if home in TEST_FOLDERS and any(fnmatch(file, pattern) for pattern in OTHER_PATTERNS):
            names.append(name)
    return sorted(names)


def _imports(paths: list[Path]) -> list[str]:
    modules = set()
    for path in paths[:MAX_READ]:
        modules.update(re.findall(r"^(?:from|import) (\w+)", _start(path), re.MULTILINE))
    return sorted(package for module, package in PACKAGES.items() if module in modules)


def _start(path: Path) -> str:
    with path.open("rb") as file:
        return decode(file.read(50_000))
