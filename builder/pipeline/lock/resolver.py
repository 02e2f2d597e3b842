"""One resolution by uv, for a platform that need not be the host's."""

import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import tomli_w

from builder.errors import Outage, ResolveFailed
from builder.facts.values import requirement_name
from builder.matrix.needs.lines import logical_lines
from builder.matrix.project import Project
from builder.pipeline.lock.locked_files import locked_wheel
from builder.pipeline.lock.request import Placeholder, Request, Server
from builder.pipeline.lock.uv_input import (
    index_table,
    routes_of,
    target_options,
    write_file,
    write_preferences,
    write_request,
)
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
        write_preferences(output, request)
        _compile(project, task, *write_request(folder, request), "--output-file", output, "--generate-hashes", *options)
        packages = list(tomllib.loads(output.read_text("utf-8")).get("packages", []))
        for package in packages:
            for file in (*package.get("wheels", []), package.get("sdist", {}), package.get("archive", {})):
                if "path" in file:  # it is relative to the output, which is about to go
                    file["url"] = Path(os.path.normpath(folder.resolve() / file["path"])).as_uri()
        return packages


def explore(project: Project, request: Request, servers: Sequence[Server], task: Task) -> dict[str, list[str]]:
    """The names in a resolution that looks on these indexes before the default one, each with what needs it."""
    with temporary.folder() as folder:
        output = write_file(folder / "explored.txt", [f"{name}=={pin}" for name, pin in request.preferences.items()])
        # Beside a flat index, uv overlooks a name that only `--find-links` has.
        servers = [Server((folder / "offered").as_uri(), None, is_flat=True), *servers]
        settings = {"index": [index_table(server) for server in servers], "index-strategy": "unsafe-first-match"}
        (folder / "uv.toml").write_text(tomli_w.dumps(settings), "utf-8")
        arguments = [*write_request(folder, request), "--output-file", output, "--config-file", folder / "uv.toml"]
        _compile(project, task, *arguments, "--no-header")
        rows = logical_lines(output.read_text("utf-8"))
        return {row.text.partition("==")[0]: row.via or [] for row in rows if re.match(r"[\w.-]+==", row.text)}


def name_of(project: Project, request: Request, url: str, task: Task) -> str:
    """The name of the package at a URL."""
    with temporary.folder() as folder:
        wanted = write_file(folder / "wanted.txt", [url])
        output = folder / "pylock.toml"
        _compile(project, task, wanted, "--no-deps", "--output-file", output, *target_options(request))
        return str(tomllib.loads(output.read_text("utf-8"))["packages"][0]["name"])


def _compile(project: Project, task: Task, *arguments: str | Path) -> None:
    done = uv.run(project, task, "pip", "compile", "--quiet", "--refresh", *arguments)
    if not done.code:
        return
    if "Git executable not found" in done.output:
        raise Outage("A package comes from a git repository, and git is missing. Install it.")
    needs_torch = "No module named 'torch'" in done.output
    raise diagnose(done.output, ResolveFailed(NEEDS_TORCH_TO_BUILD if needs_torch else NO_SOLUTION))


def resolve(project: Project, request: Request, task: Task) -> Resolution:
    """Resolves a request into the wheels to lock, and the placeholders that stood in for others."""
    real = []
    placeholders = {}
    overridden = _overridden_on_their_indexes(project, request, task)
    for package in compile_packages(project, _with_files_as_overrides(request, overridden), task):
        name = package["name"]
        offered = request.offered.get(name)
        if offered and (name in request.forced or package["version"] == offered.version):
            placeholders[name] = offered.version
        else:
            real.append(overridden.get(name, package))
    with invocation.thread_pool(8) as pool:  # each size may take a request
        wheels = list(pool.map(lambda package: locked_wheel(project, package, request), real))
    return Resolution(wheels, placeholders, request)


def _overridden_on_their_indexes(project: Project, request: Request, task: Task) -> dict[str, dict[str, Any]]:
    """The routed packages that have an override, each resolved alone. uv would take them from the default index."""
    routed = routes_of(request)
    wanted = [text for text in request.overrides if requirement_name(text) in routed]
    if not wanted:
        return {}
    alone = replace(request, requirements=wanted, overrides=[], constraints=[])
    return {package["name"]: package for package in compile_packages(project, alone, task, "--no-deps")}


def _with_files_as_overrides(request: Request, packages: dict[str, dict[str, Any]]) -> Request:
    overrides = [text for text in request.overrides if requirement_name(text) not in packages]
    for name, package in packages.items():
        url = (package.get("wheels") or [package["sdist"]])[0]["url"]
        server = urlsplit(routes_of(request)[name].url).netloc
        overrides.append(f"{name} @ " + url.replace(f"//{server.rpartition('@')[2]}/", f"//{server}/", 1))
    return replace(request, overrides=overrides)
