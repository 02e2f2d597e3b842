"""Where a project is, and where it keeps its requirements."""

import re
from pathlib import Path

from builder.matrix.git import repository_of

BUILD_FILES = ("pyproject.toml", "setup.py")
CONDA_FILES = ("environment.yml", "environment.yaml")
RUNTIME_FILES = (
    "requirements.txt",
    *(f"requirements/{name}.txt" for name in ("base", "main", "runtime", "requirements", "common")),
    "requirements.in",
    *CONDA_FILES,
)
TEST_FOLDERS = ("tests", "test", "testing", "unittests", "unit_tests")
# What an extra, a group or a requirements file for the tests is called, best first.
TEST_NAMES = ("test", "tests", "testing", "unittest", "unit-tests", "test-core")
DEVELOPMENT_NAMES = ("dev", "devel", "develop", "development", "ci")


def project_folder(matrix: Path) -> Path | None:
    """The matrix's folder or one above it, as far up as the repository's top or the working folder."""
    start = matrix.parent.resolve()
    around = [start, *start.parents]
    top = repository_of(start) or Path.cwd().resolve()
    folders = around[: around.index(top) + 1] if top in around else [start]
    for folder in folders:
        if any((folder / name).is_file() for name in BUILD_FILES):
            return folder
    # A requirements.txt in ci/ does not make that the project.
    working = Path.cwd().resolve()
    for folder in sorted(folders, key=lambda folder: folder != working):
        has_tests = any((folder / name).is_dir() for name in TEST_FOLDERS) or any(folder.glob("test_*.py"))
        if has_tests or runtime_file(folder):
            return folder
    return None


def runtime_file(folder: Path) -> Path | None:
    return next((folder / name for name in RUNTIME_FILES if (folder / name).is_file()), None)


def requirement_files(folder: Path, purpose: str) -> list[Path]:
    """Those such as requirements-test.txt, test_requirements.txt, requirements/test.txt and test/requirements.txt."""
    spelling = re.compile(rf"(requirements/)?requirements[-_./]{purpose}|{purpose}[-_./]requirements")
    paths = [*folder.glob("*.txt"), *folder.glob("requirements/*.txt"), *folder.glob("*/requirements.txt")]
    return sorted(path for path in paths if spelling.fullmatch(path.relative_to(folder).as_posix()[:-4].lower()))
