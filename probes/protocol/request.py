"""What the host tells the suite: what should be installed, which GPUs it passed in, and the user's own probes."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path

from probes.protocol.fields import fields_of, texts_of
from probes.protocol.outcomes import BadInput
from probes.protocol.own_request import User, read_user
from probes.protocol.own_request import UserFile as UserFile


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
    extensions: tuple[str, ...] = ()
    """The names of the distributions that were compiled against this torch."""
    named: tuple[str, ...] = ()
    """The names of the distributions that the user asked for."""
    compiler: bool | None = None
    """True where the image must have a compiler, False where the cell leaves it out. With None it is the machine's."""


@dataclass(frozen=True)
class Request:
    expect: Expected = field(default_factory=Expected)
    gpus: tuple[Gpu, ...] = ()
    driver: str | None = None
    user: User = field(default_factory=User)
    done: frozenset[tuple[str, str]] = frozenset()
    """The ids and devices of the probes that have evidence already, and are left out."""


def read_request(path: Path) -> Request:
    """Read and check the file that `--request` names."""
    try:
        return _parse(json.loads(path.read_bytes()))
    except (OSError, ValueError) as error:
        raise BadInput(f"cannot use --request {path}: {error}") from error


def _parse(document: object) -> Request:
    request = fields_of(document, "the --request file", expect=dict, gpus=list, driver=str, user=dict, done=dict)
    gpus = [fields_of(gpu, "a GPU", name=str, capability=str) for gpu in request.get("gpus", [])]
    return Request(
        _expected(request.get("expect", {})),
        tuple(Gpu(gpu.get("name", "unknown"), gpu.get("capability")) for gpu in gpus),
        request.get("driver"),
        read_user(request["user"]) if "user" in request else User(),
        _done(request.get("done", {})),
    )


def _done(value: object) -> frozenset[tuple[str, str]]:
    by_device = fields_of(value, "done", cpu=list, cuda=list)
    done: set[tuple[str, str]] = set()
    for device, probe_ids in by_device.items():
        done.update((probe_id, device) for probe_id in texts_of(probe_ids, "done"))
    return frozenset(done)


def _expected(value: object) -> Expected:
    expect = fields_of(
        value, "expect", torch=str, cuda=str, python=str, packages=dict, extensions=list, named=list, compiler=bool
    )
    for name, version in expect.get("packages", {}).items():
        if not isinstance(version, str):
            raise ValueError(f"the version of {name} must be a str")
    extensions = texts_of(expect.pop("extensions", []), "extensions in expect")
    named = texts_of(expect.pop("named", []), "named in expect")
    return Expected(**expect, extensions=tuple(dict.fromkeys(extensions)), named=tuple(dict.fromkeys(named)))
