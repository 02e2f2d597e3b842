"""What the host tells the suite: what should be installed, and which GPUs it passed in."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from probes.outcomes import BadInput


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: str | None


@dataclass(frozen=True)
class Expected:
    torch: str | None = None
    cuda: str | None = None
    python: str | None = None
    packages: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    expect: Expected = field(default_factory=Expected)
    gpus: tuple[Gpu, ...] = ()
    driver: str | None = None


def read_request(path: Path) -> Request:
    try:
        return _parse(json.loads(path.read_text(encoding="utf-8-sig")))
    except (OSError, ValueError) as error:
        raise BadInput(f"cannot use the request {path}: {error}") from error


def _parse(document: object) -> Request:
    request = _fields(document, "the request", expect=dict, gpus=list, driver=str)
    expect = _fields(request.get("expect", {}), "expect", torch=str, cuda=str, python=str, packages=dict)
    for name, version in expect.get("packages", {}).items():
        if not isinstance(version, str):
            raise ValueError(f"the version of {name} must be a str")
    gpus = [_fields(gpu, "a GPU", name=str, capability=str) for gpu in request.get("gpus", [])]
    return Request(
        Expected(**expect),
        tuple(Gpu(gpu.get("name", "unknown"), gpu.get("capability")) for gpu in gpus),
        request.get("driver"),
    )


def _fields(value: object, where: str, **types: type) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{where} must be an object")
    for key, item in value.items():
        if key not in types:
            raise ValueError(f"unknown key {key!r} in {where}; the keys are {', '.join(types)}")
        if item is not None and not isinstance(item, types[key]):
            raise ValueError(f"{key} in {where} must be a {types[key].__name__}")
    return {key: item for key, item in value.items() if item is not None}
