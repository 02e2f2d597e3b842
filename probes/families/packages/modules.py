"""Which modules stand for a distribution: those that its users import, and none of what else it installed."""

from __future__ import annotations

import importlib.util
import re
from importlib import metadata
from pathlib import Path, PurePosixPath
from typing import Sequence

from probes.families._distributions import (
    STRAYS,
    distribution_named,
    importable_files,
    is_module,
    module_name,
    name_of,
    top_modules,
)
from probes.protocol.packages import UNNAMED_PROJECT

_SCRIPTS = {"bin", "demo", "demos", "doc", "noxfile", "samples", "scripts", "testing", "tools", "versioneer"}
_PROJECT_MARK = "torchmatrix-project"  # a file that the build of the user's project adds to its metadata
_SHORTEST_STEM = 3  # `py` is part of too many names


def installed_as(name: str) -> metadata.Distribution | None:
    if name != UNNAMED_PROJECT:
        return distribution_named(name)
    return next((each for each in metadata.distributions() if each.read_text(_PROJECT_MARK) is not None), None)


def modules_of(distribution: metadata.Distribution) -> list[str]:
    """What to import. Stubs, data and a tool that is only a program have nothing."""
    name = name_of(distribution)
    files = importable_files(distribution)
    paths = {file: Path(str(distribution.locate_file(str(file)))) for file in files if len(file.parts) == 1}
    compiled = [module_name(file) for file, path in paths.items() if _is_compiled_module(path)]
    files = _as_imported(files, [path for path in paths.values() if path.suffix == ".pth"])
    modules = [*top_modules(files, name), *compiled]
    if not files or _is_editable(distribution):
        modules = _unlisted_modules(distribution)
    packages = {module_name(file.parent) for file in files if file.name == "__init__.py" and file.parent.parts}
    return principal(modules, name, packages)


def _is_editable(distribution: metadata.Distribution) -> bool:
    return re.search(r'"editable": *true', distribution.read_text("direct_url.json") or "") is not None


def _unlisted_modules(distribution: metadata.Distribution) -> list[str]:
    """Editable installs, and those of a system's package manager, have no list of their files."""
    declared = (distribution.read_text("top_level.txt") or "").split()
    if declared:
        return [module for module in declared if module.isidentifier()]
    guess = name_of(distribution).replace("-", "_")
    return [guess] if importlib.util.find_spec(guess) else []


def principal(modules: Sequence[str], distribution: str, packages: set[str]) -> list[str]:
    """Those that are named most like the distribution. The others are often scripts, which run when imported."""
    wanted = _letters(distribution)
    for module in modules:
        parts = module.split(".")
        for length in range(1, len(parts) + 1):
            if _letters("".join(parts[:length])) == wanted and not module.startswith("_"):
                return [".".join(parts[:length])]
    public = [module for module in modules if _is_public(module)]
    alike = [module for module in public if len(module) >= _SHORTEST_STEM and _letters(module) in wanted]
    return alike or [module for module in public if module in packages] or public


def _is_public(module: str) -> bool:
    parts = module.split(".")
    is_private = any(part.startswith("_") or part.endswith("__mypyc") for part in parts)
    return not is_private and parts[0] not in STRAYS | _SCRIPTS


def _letters(name: str) -> str:
    return re.sub(r"[-_.]", "", name).lower()


def _is_compiled_module(path: Path) -> bool:
    return path.suffix == ".so" and path.is_file() and is_module(path)


def _as_imported(files: list[PurePosixPath], path_files: Sequence[Path]) -> list[PurePosixPath]:
    """The files' paths from the folder that Python imports them from, which a .pth file can move further in."""
    for path in filter(Path.is_file, path_files):
        for line in path.read_text(errors="replace").splitlines():
            folder = PurePosixPath(line.strip())
            files = [file.relative_to(folder) if folder in file.parents else file for file in files]
    return files
