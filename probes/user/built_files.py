"""Makes the working copy's packages what was built from them.

pytest and `python script.py` put the copy first on `sys.path`, where a package would hide its installed self, and with
it the compiled modules and the generated version file. Deleting the package would delete the tests inside it too.
"""

from __future__ import annotations

import re
import shutil
from pathlib import Path

_PROJECT_MARK = "torchmatrix-project"  # a file that the build adds to its dist-info
_SOURCE_FOLDERS = (".", "src", "python", "lib")
_TEST_FILE = re.compile(r"test_.*\.py|.*_test\.py|conftest\.py")


def lay_over(project: Path, name: str | None) -> None:
    """Copy the files of the distribution `name` over the packages that `project` has of it.

    Without a name, it is the one that was installed as the cell's project.
    """
    files = _installed_files(name)
    for subfolder in _SOURCE_FOLDERS:
        _copy_into(project / subfolder, files)


def _installed_files(name: str | None) -> dict[Path, Path]:
    """By their paths from site-packages."""
    from importlib import metadata  # slow to import, and the host imports this package

    for distribution in metadata.distributions():
        if name is None:
            is_wanted = distribution.read_text(_PROJECT_MARK) is not None
        else:
            is_wanted = re.sub(r"[-_.]+", "-", distribution.metadata["Name"] or "").lower() == name
        if is_wanted:
            relative = [path for path in distribution.files or () if not path.is_absolute()]
            paths = [path for path in relative if not {"..", "__pycache__"} & set(path.parts)]
            return {Path(path): Path(str(path.locate())) for path in paths}
    return {}


def _copy_into(folder: Path, files: dict[Path, Path]) -> None:
    packages = {path.parts[0] for path in files if path.suffix == ".py" and (folder / path).is_file()}
    # A compiled module finds the libraries that were bundled with it by a path from its own.
    packages |= {f"{package}.libs" for package in packages}
    for path, installed in files.items():
        copy = folder / path
        # The tests are those of today, also in an image that was built from earlier code.
        if path.parts[0] in packages and installed.is_file() and not _TEST_FILE.fullmatch(path.name):
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(installed, copy)  # no link, through which a probe could write to the environment
            copy.chmod(installed.stat().st_mode & 0o777 | 0o600)
