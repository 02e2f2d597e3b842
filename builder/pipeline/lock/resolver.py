"""One resolution by uv, for a platform that need not be the host's."""

import os
import re
import sys
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w

from builder.errors import Outage, ResolveFailed
from builder.facts.values import requirement_name
from builder.matrix.needs.lines import logical_lines
from builder.matrix.project import Project
from builder.pipeline.lock.locked_files import locked_wheel
from builder.pipeline.lock.request import Placeholder, Request, Server
from builder.recipe.lock import Wheel
from builder.runtimes import uv
from builder.util import invocation, temporary
from builder.util.progress import Task
from builder.util.tool_failures import diagnose

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

__all__ = ["Placeholder", "Request", "Resolution", "compile_packages", "resolve"]

NO_SOLUTION = "The packages do not resolve. Change them as uv explains:"
NEEDS_TORCH_TO_BUILD = (
    "A package has no wheel, and its build imports torch. Name a wheel's URL, or list it under `extensions`:"
)


@dataclass(frozen=True)
class Resolution:
    wheels: list[Wheel]
    placeholders: dict[str, str]  # those that something needs, with their versions
    request: Request


def compile_packages(project: Project, request: Request, task: Task, *options: str) -> list[dict[str, Any]]:
    """Runs `uv pip compile`, and returns the packages of its pylock.toml."""
    with temporary.folder() as folder:
        output = folder / "pylock.toml"
        _write_preferences(output, request)
        _compile(
            project, task, *_write_request(folder, request), "--output-file", output, "--generate-hashes", *options
        )
        packages = list(tomllib.loads(output.read_text("utf-8")).get("packages", []))
        for package in packages:
            for file in (*package.get("wheels", []), package.get("sdist", {}), package.get("archive", {})):
                if "path" in file:  # it is relative to the output, which is about to go
                    file["url"] = Path(os.path.normpath(folder.resolve() / file["path"])).as_uri()
        return packages


def explore(project: Project, request: Request, servers: Sequence[Server], task: Task) -> dict[str, list[str]]:
    """The names in a resolution that looks on these indexes before the default one, each with what needs it."""
    with temporary.folder() as folder:
        output = _write_file(folder / "explored.txt", [f"{name}=={pin}" for name, pin in request.preferences.items()])
        # Beside a flat index, uv overlooks a name that only `--find-links` has.
        servers = [Server((folder / "offered").as_uri(), None, is_flat=True), *servers]
        settings = {"index": [_index(server) for server in servers], "index-strategy": "unsafe-first-match"}
        (folder / "uv.toml").write_text(tomli_w.dumps(settings), "utf-8")
        arguments = [*_write_request(folder, request), "--output-file", output, "--config-file", folder / "uv.toml"]
        _compile(project, task, *arguments, "--no-header")
        rows = logical_lines(output.read_text("utf-8"))
        return {row.text.partition("==")[0]: row.via or [] for row in rows if re.match(r"[\w.-]+==", row.text)}


def name_of(project: Project, request: Request, url: str, task: Task) -> str:
    """The name of the package at a URL."""
    with temporary.folder() as folder:
        wanted = _write_file(folder / "wanted.txt", [url])
        output = folder / "pylock.toml"
        _compile(project, task, wanted, "--no-deps", "--output-file", output, *_target(request))
        return str(tomllib.loads(output.read_text("utf-8"))["packages"][0]["name"])


def _compile(project: Project, task: Task, *arguments: str | Path) -> None:
    done = uv.run(project, task, "pip", "compile", "--quiet", "--refresh", *arguments)
    if not done.code:
        return
    if "Git executable not found" in done.output:
        raise Outage("A package comes from a git repository, and git is missing. Install it.")
    needs_torch = "No module named 'torch'" in done.output
    raise diagnose(done.output, ResolveFailed(NEEDS_TORCH_TO_BUILD if needs_torch else NO_SOLUTION))


def _target(request: Request) -> list[str]:
    return ["--python", sys.executable, "--python-version", request.python, "--python-platform", request.platform]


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
        wheels = list(pool.map(lambda package: locked_wheel(project, package, request), real))
    return Resolution(wheels, placeholders, request)


def _write_request(folder: Path, request: Request) -> list[str | Path]:
    """Writes the request as uv's input files, and returns the arguments that name them."""
    _write_project(folder / "pyproject.toml", request)
    (folder / "offered").mkdir()
    offered = {name: _write_placeholder(folder / "offered", name, entry) for name, entry in request.offered.items()}
    forced = [f"{name} @ {offered[name].as_uri()}" for name in request.forced]
    constraints = [text for text in request.constraints if requirement_name(text) not in request.forced]
    return [
        folder / "pyproject.toml",
        *("--constraints", _write_listing(folder / "constraints.txt", constraints)),
        *("--overrides", _write_listing(folder / "overrides.txt", request.overrides + forced)),
        *("--find-links", (folder / "offered").as_uri()),
        *("--excludes", _write_listing(folder / "excludes.txt", request.excludes)),
        *_target(request),
        *request.options,
        *(
            f"--only-binary={name}"
            for name in sorted(request.binary_only | request.offered.keys() if request.options else request.binary_only)
        ),
    ]


def _write_project(path: Path, request: Request) -> None:
    routes = _routes(request)
    labels = {server: f"index-{number}" for number, server in enumerate(dict.fromkeys(routes.values()))}
    settings = {
        # An explicit index serves only the names routed to it.
        "index": [_index(server) | {"name": label, "explicit": True} for server, label in labels.items()],
        "sources": {name: {"index": labels[server]} for name, server in routes.items()},
    }
    metadata = {"name": "this-cell", "version": "0", "dependencies": request.requirements}
    path.write_text(tomli_w.dumps({"project": metadata, "tool": {"uv": settings}}), "utf-8")


def _routes(request: Request) -> dict[str, Server]:
    if not request.torch_index:
        return request.routes
    return request.routes | dict.fromkeys(request.from_torch_index, Server(request.torch_index, None))


def _index(server: Server) -> dict[str, Any]:
    # PyTorch's index, like any on S3, answers 403 for a name that it lacks.
    return {"url": server.url, "format": "flat" if server.is_flat else "simple", "ignore-error-codes": [403]}


def _write_preferences(path: Path, request: Request) -> None:
    """Writes them as uv's output file: uv keeps the versions that it finds there, where they still fit."""
    routes = _routes(request)
    packages = []
    for name, version in request.preferences.items():
        package = {"name": name, "version": version}
        if name in routes:
            package["index"] = routes[name].url
        packages.append(package)
    path.write_text(tomli_w.dumps({"lock-version": "1.0", "created-by": "uv", "packages": packages}), "utf-8")


def _write_file(path: Path, lines: Iterable[str]) -> Path:
    path.write_text("\n".join([*lines, "# end"]), "utf-8")
    return path


def _write_listing(path: Path, lines: Iterable[str]) -> str:
    # uv splits a plain path at its spaces: https://github.com/astral-sh/uv/issues/12639
    return _write_file(path, lines).as_uri()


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
