"""Makes the working copy's packages what was built from them.

pytest and `python script.py` put the copy first on `sys.path`, where a package would hide its installed self, and with
it the compiled modules and the generated version file. Deleting the package would delete the tests inside it too.
"""

from __future__ import annotations

import re
import shutil
from pathlib import Path
from typing import Collection

_SOURCE_FOLDERS = (".", "src", "python", "lib")
_TEST_FILE = re.compile(r"test_.*\.py|.*_test\.py|conftest\.py")


def lay_over(project: Path, name: str | None, *, locked: Collection[str]) -> None:
    """Copy the files of the distribution `name` over the packages that `project` has of it.

    Without a name, it is whichever distribution is not `locked`, and has the same code.
    """
    for files in _distributions(name, locked):
        for subfolder in _SOURCE_FOLDERS:
            folder = project / subfolder
            if name or _shares_code(folder, files):
                _copy_into(folder, files)


def _distributions(name: str | None, locked: Collection[str]) -> list[dict[Path, Path]]:
    """The files of each distribution that may be the project, by their paths from site-packages."""
    from importlib import metadata  # slow to import, and the host imports this package

    candidates = []
    for distribution in metadata.distributions():
        its_name = re.sub(r"[-_.]+", "-", distribution.metadata["Name"] or "").lower()
        if its_name == name or (name is None and its_name not in locked):
            paths = [path for path in distribution.files or () if not {"..", "__pycache__"} & set(path.parts)]
            relative = [path for path in paths if not path.is_absolute()]
            candidates.append({Path(path): Path(str(path.locate())) for path in relative})
    return candidates


def _shares_code(folder: Path, files: dict[Path, Path]) -> bool:
    for path, installed in files.items():
        if path.suffix == ".py" and (folder / path).is_file() and installed.is_file():
            code = installed.read_bytes()
            if code.strip() and code == (folder / path).read_bytes():
                return True
    return False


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
