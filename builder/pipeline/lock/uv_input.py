"""Writes a request as the files and arguments of `uv pip compile`."""

import re
import sys
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tomli_w

from builder.facts.values import requirement_name
from builder.pipeline.lock.request import Placeholder, Request, Server


def target_options(request: Request) -> list[str]:
    return ["--python", sys.executable, "--python-version", request.python, "--python-platform", request.platform]


def write_request(folder: Path, request: Request) -> list[str | Path]:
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
        *target_options(request),
        *request.options,
        *(
            f"--only-binary={name}"
            for name in sorted(request.binary_only | request.offered.keys() if request.options else request.binary_only)
        ),
    ]


def _write_project(path: Path, request: Request) -> None:
    routes = routes_of(request)
    labels = {server: f"index-{number}" for number, server in enumerate(dict.fromkeys(routes.values()))}
    settings = {
        # An explicit index serves only the names routed to it.
        "index": [index_table(server) | {"name": label, "explicit": True} for server, label in labels.items()],
        "sources": {name: {"index": labels[server]} for name, server in routes.items()},
    }
    metadata = {"name": "this-cell", "version": "0", "dependencies": request.requirements}
    path.write_text(tomli_w.dumps({"project": metadata, "tool": {"uv": settings}}), "utf-8")


def routes_of(request: Request) -> dict[str, Server]:
    if not request.torch_index:
        return request.routes
    return request.routes | dict.fromkeys(request.from_torch_index, Server(request.torch_index, None))


def index_table(server: Server) -> dict[str, Any]:
    # PyTorch's index, like any on S3, answers 403 for a name that it lacks.
    return {"url": server.url, "format": "flat" if server.is_flat else "simple", "ignore-error-codes": [403]}


def write_preferences(path: Path, request: Request) -> None:
    """Writes them as uv's output file: uv keeps the versions that it finds there, where they still fit."""
    routes = routes_of(request)
    packages = []
    for name, version in request.preferences.items():
        package = {"name": name, "version": version}
        if name in routes:
            package["index"] = routes[name].url
        packages.append(package)
    path.write_text(tomli_w.dumps({"lock-version": "1.0", "created-by": "uv", "packages": packages}), "utf-8")


def write_file(path: Path, lines: Iterable[str]) -> Path:
    path.write_text("\n".join([*lines, "# end"]), "utf-8")
    return path


def _write_listing(path: Path, lines: Iterable[str]) -> str:
    # uv splits a plain path at its spaces: https://github.com/astral-sh/uv/issues/12639
    return write_file(path, lines).as_uri()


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
