"""Builds the wheel of the user's project in SOURCE, which it writes to, against this Python's packages.

Usage: build_project.py SOURCE TOOLS WHEELS [--cuda [CAPABILITY...]]
"""

from __future__ import annotations

import argparse
import os
import sys
import zipfile
from pathlib import Path

EPOCH = 946684800
MARK = "torchmatrix-project"
EMPTY_HASH = "sha256=47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU"


def settle(source: Path) -> None:
    """Gives the files one date and usual modes, so that the wheel depends on their content alone."""
    for parent, _, names in os.walk(source, topdown=False):
        for path in (*(Path(parent, name) for name in names), Path(parent)):
            if not path.is_symlink():
                path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
                os.utime(path, (EPOCH, EPOCH))


def mark(wheel: Path) -> None:
    """Adds an empty file to the wheel's metadata, by which the probes find the project without its name."""
    with zipfile.ZipFile(wheel) as archive:
        members = [(member, archive.read(member)) for member in archive.infolist()]
    with zipfile.ZipFile(wheel, "w") as archive:
        for member, content in members:
            folder, _, name = member.filename.partition("/")
            if folder.endswith(".dist-info") and name == "RECORD":
                archive.writestr(zipfile.ZipInfo(f"{folder}/{MARK}"), b"")
                content = f"{folder}/{MARK},{EMPTY_HASH},0\n".encode() + content
            archive.writestr(member, content, zipfile.ZIP_STORED)


def main() -> None:
    import compile as compiling  # type: ignore[import-not-found]  # it lies beside this file

    parser = argparse.ArgumentParser()
    for name in ("source", "tools", "wheels"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--cuda", nargs="*")
    options = parser.parse_args()
    if not any((options.source / name).is_file() for name in ("pyproject.toml", "setup.py")):
        sys.exit("error: The project's source is missing. Add `--build-context project=FOLDER`.")

    os.umask(0o022)
    os.environ.update(SOURCE_DATE_EPOCH=str(EPOCH), PYTHONHASHSEED="0")
    compiling.set_up(options.tools, options.cuda)
    version = os.environ.get("PROJECT_VERSION")
    if version:
        compiling.stand_in_for_git(options.source, version)
    settle(options.source)
    build = ("uv", "build", "--wheel", "--no-build-isolation", "--no-sources", "--python", sys.executable)
    compiling.run(*build, "--out-dir", options.wheels, options.source)
    for wheel in options.wheels.glob("*.whl"):
        mark(wheel)


if __name__ == "__main__":
    main()
