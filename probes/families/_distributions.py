"""An installed distribution, its modules, and why one of them does not import."""

from __future__ import annotations

import mmap
import re
from importlib import metadata
from pathlib import Path, PurePosixPath
from typing import Sequence

from probes.protocol.versions import normalised_name

# Careless packaging installs these beside the real modules. Nobody imports them, and they need tools that are absent.
STRAYS = {"benchmark", "benchmarks", "build", "conftest", "docs", "example", "examples", "setup", "test", "tests"}


def distribution_named(name: str) -> metadata.Distribution | None:
    # Older Pythons do not find `fast-jl` in a folder named `fast_jl`, or the reverse.
    return next((each for each in metadata.distributions() if name_of(each) == normalised_name(name)), None)


def name_of(distribution: metadata.Distribution) -> str:
    """Its normalised name, or nothing if its metadata is damaged."""
    try:
        text = distribution.read_text("METADATA") or distribution.read_text("PKG-INFO") or ""
    except (OSError, ValueError):
        return ""
    declared = re.search(r"^Name: *(\S+)", text, re.MULTILINE)
    return normalised_name(declared[1]) if declared else ""


def importable_files(distribution: metadata.Distribution) -> list[PurePosixPath]:
    if not distribution.read_text("RECORD"):
        return []
    files = [PurePosixPath(file) for file in distribution.files or []]
    return [file for file in files if all(part.isidentifier() for part in file.parent.parts)]


def top_modules(files: Sequence[PurePosixPath], distribution: str) -> list[str]:
    """The outermost packages, also inside namespaces, and the modules that stand alone."""
    sources = [file for file in files if file.suffix == ".py" and file.stem.isidentifier()]
    packages = {file.parent for file in sources if file.stem == "__init__" and file.parent.parts}
    outermost = [package for package in packages if packages.isdisjoint(package.parents)]
    alone = [file for file in sources if len(file.parts) == 1 and not file.stem.startswith("__")]
    names = sorted(map(module_name, (*outermost, *alone)))
    names = names or sorted({file.parts[0] for file in sources if len(file.parts) > 1})
    return [name for name in names if name.partition(".")[0] not in STRAYS - {distribution}]


def module_name(file: PurePosixPath) -> str:
    return ".".join((*file.parent.parts, file.name.partition(".")[0]))


def is_module(path: Path) -> bool:
    """Whether Python can import it. A library of operators has no entry point, even if it is named like a module."""
    if not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(f"PyInit_{path.name.partition('.')[0]}\0".encode()) >= 0


def causes(error: BaseException) -> list[BaseException]:
    """The errors behind this one. torch and many packages replace the loader's own message with a vague one."""
    behind: list[BaseException] = []
    while len(behind) < 5:
        cause = error.__cause__ or error.__context__
        if not cause:
            break
        behind.append(cause)
        error = cause
    return behind


def with_causes(message: str, error: BaseException) -> str:
    return "\n".join([message, *(f"because of {type(cause).__name__}: {cause}" for cause in causes(error))])
