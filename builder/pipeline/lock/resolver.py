"""One resolution by uv, for a platform that need not be the host's."""

import re
import sys
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomli_w

from builder.errors import ResolveFailed
from builder.facts.values import requirement_name
from builder.matrix.project import Project
from builder.pipeline.lock import downloads
from builder.recipe.lock import Wheel
from builder.runtimes import uv
from builder.util import invocation, temporary
from builder.util.progress import Task
from builder.util.tool_failures import diagnose

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


@dataclass(frozen=True)
class Placeholder:
    """Stands for a package in the resolution, so that no index is asked for it."""

    version: str
    requires: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Request:
    """All that uv is told for one resolution."""

    python: str
    platform: str  # as uv names it
    requirements: list[str]
    constraints: list[str] = field(default_factory=list)
    overrides: list[str] = field(default_factory=list)
    preferences: dict[str, str] = field(default_factory=dict)
    torch_index: str | None = None
    from_torch_index: frozenset[str] = frozenset()
    offered: dict[str, Placeholder] = field(default_factory=dict)  # beside the index's own versions
    forced: frozenset[str] = frozenset()  # offered placeholders that satisfy any requirement
    binary_only: frozenset[str] = frozenset()
    sizes: dict[tuple[str, ...], int] = field(default_factory=dict)  # those of the stored lock, by hashes


@dataclass(frozen=True)
class Resolution:
    wheels: list[Wheel]
    placeholders: dict[str, str]  # those that something needs, with their versions
    request: Request


def compile_packages(project: Project, request: Request, task: Task, *options: str) -> list[dict[str, Any]]:
    """Runs `uv pip compile`, and returns the packages of its pylock.toml."""
    with temporary.folder() as folder:
        done = uv.run(project, task, "pip", "compile", "--quiet", *_write_request(folder, request), *options)
        if done.code:
            raise diagnose(done.output, ResolveFailed("The packages do not resolve. Change them as uv explains:"))
        return list(tomllib.loads((folder / "pylock.toml").read_text("utf-8")).get("packages", []))


def resolve(project: Project, request: Request, task: Task) -> Resolution:
    """Resolves a request into the wheels to lock, and the placeholders that stood in for others."""
    real = []
    placeholders = {}
    for package in compile_packages(project, request, task):
        name = package["name"]
        offered = request.offered.get(name)
        if offered and (name in request.forced or package["version"] == offered.version):
            placeholders[name] = offered.version
        else:
            real.append(package)
    with invocation.thread_pool(8) as pool:  # each size may take a request
        wheels = list(pool.map(lambda package: _wheel(project, package, request), real))
    return Resolution(wheels, placeholders, request)


def _write_request(folder: Path, request: Request) -> list[str | Path]:
    """Writes the request as uv's input files, and returns the arguments that name them."""
    _write_project(folder / "pyproject.toml", request)
    _write_preferences(folder / "pylock.toml", request)
    (folder / "offered").mkdir()
    offered = {name: _write_placeholder(folder / "offered", name, entry) for name, entry in request.offered.items()}
    forced = [f"{name} @ {offered[name].as_uri()}" for name in request.forced]
    constraints = [text for text in request.constraints if requirement_name(text) not in request.forced]
    return [
        folder / "pyproject.toml",
        *("--output-file", folder / "pylock.toml", "--generate-hashes", "--refresh"),
        *("--constraints", _write_listing(folder / "constraints.txt", constraints)),
        *("--overrides", _write_listing(folder / "overrides.txt", request.overrides + forced)),
        *("--find-links", (folder / "offered").as_uri()),
        *("--python", sys.executable, "--python-version", request.python, "--python-platform", request.platform),
        *(f"--only-binary={name}" for name in sorted(request.binary_only)),
    ]


def _write_project(path: Path, request: Request) -> None:
    settings: dict[str, Any] = {}
    if request.torch_index:
        # An explicit index serves only the names routed to it. PyTorch's answers 403 for a name that it lacks.
        index = {"name": "torch", "url": request.torch_index, "explicit": True, "ignore-error-codes": [403]}
        settings = {"index": [index], "sources": {name: {"index": "torch"} for name in request.from_torch_index}}
    metadata = {"name": "this-cell", "version": "0", "dependencies": request.requirements}
    path.write_text(tomli_w.dumps({"project": metadata, "tool": {"uv": settings}}), "utf-8")


def _write_preferences(path: Path, request: Request) -> None:
    """Writes them as uv's output file: uv keeps the versions that it finds there, where they still fit."""
    packages = []
    for name, version in request.preferences.items():
        package = {"name": name, "version": version}
        if request.torch_index and name in request.from_torch_index:
            package["index"] = request.torch_index
        packages.append(package)
    path.write_text(tomli_w.dumps({"lock-version": "1.0", "created-by": "uv", "packages": packages}), "utf-8")


def _write_listing(path: Path, lines: Iterable[str]) -> str:
    path.write_text("\n".join([*lines, "# end"]), "utf-8")
    return path.as_uri()  # uv splits a plain path at its spaces: https://github.com/astral-sh/uv/issues/12639


def _write_placeholder(folder: Path, name: str, placeholder: Placeholder) -> Path:
    """Writes a wheel that has metadata and nothing else."""
    stem = f"{name.replace('-', '_')}-{placeholder.version}"
    extras = set(re.findall(r"extra *== *['\"](.*?)['\"]", "\n".join(placeholder.requires)))
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {placeholder.version}"]
    metadata += [f"Provides-Extra: {extra}" for extra in sorted(extras)]
    metadata += [f"Requires-Dist: {line}" for line in placeholder.requires]
    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(metadata) + "\n")
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{stem}.dist-info/RECORD", "")
    return path


def _wheel(project: Project, package: dict[str, Any], request: Request) -> Wheel:
    name = package["name"]
    files = package.get("wheels") or []
    if not files and "sdist" in package:
        files = [package["sdist"]]
    hashes = {f"sha256:{file['hashes']['sha256']}" for file in files if "sha256" in file.get("hashes", {})}
    if not hashes:
        raise ResolveFailed(f"{name} comes without a SHA-256 hash, so it cannot be locked. Take it from an index.")
    # A wheel's size picks its layer, so the same wheel keeps the size that it was locked with.
    megabytes = request.sizes.get(tuple(sorted(hashes)))
    if megabytes is None:
        megabytes = downloads.megabytes(project.site, files[0], name)
    return Wheel(
        name=name,
        version=package["version"],
        index="torch" if request.torch_index and name in request.from_torch_index else "default",
        source_only=not package.get("wheels"),
        megabytes=megabytes,
        hashes=sorted(hashes),
    )
