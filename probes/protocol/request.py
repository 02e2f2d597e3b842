"""What the host tells the suite: what should be installed, which GPUs it passed in, and the user's own probes."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from probes.protocol.outcomes import BadInput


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


@dataclass(frozen=True)
class UserCommand:
    name: str
    command: str | tuple[str, ...]
    """A line for `sh -c`, or a program and its arguments."""
    timeout: float = 600
    blocking: bool = True
    folder: str | None = None
    """Its own copy of the user's files, in place of the shared one."""

    @property
    def source(self) -> str:
        """Its key in a result's `own`."""
        return self.name


@dataclass(frozen=True)
class UserFile:
    file: str
    """Relative to the user's folder."""
    folder: str | None = None

    @property
    def source(self) -> str:
        return f"./{self.file}"


@dataclass(frozen=True)
class User:
    folder: Path = Path()
    probes: tuple[UserCommand | UserFile, ...] = ()

    def folder_of(self, probe: UserCommand | UserFile) -> Path:
        """The folder that a probe runs in. A probe's own copy lies beside the shared one."""
        return self.folder.with_name(probe.folder) if probe.folder else self.folder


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
    request = _fields(document, "the --request file", expect=dict, gpus=list, driver=str, user=dict, done=dict)
    gpus = [_fields(gpu, "a GPU", name=str, capability=str) for gpu in request.get("gpus", [])]
    return Request(
        _expected(request.get("expect", {})),
        tuple(Gpu(gpu.get("name", "unknown"), gpu.get("capability")) for gpu in gpus),
        request.get("driver"),
        _user(request["user"]) if "user" in request else User(),
        _done(request.get("done", {})),
    )


def _done(value: object) -> frozenset[tuple[str, str]]:
    by_device = _fields(value, "done", cpu=list, cuda=list)
    done: set[tuple[str, str]] = set()
    for device, probe_ids in by_device.items():
        done.update((probe_id, device) for probe_id in _texts(probe_ids, "done"))
    return frozenset(done)


def _expected(value: object) -> Expected:
    expect = _fields(value, "expect", torch=str, cuda=str, python=str, packages=dict, extensions=list, named=list)
    for name, version in expect.get("packages", {}).items():
        if not isinstance(version, str):
            raise ValueError(f"the version of {name} must be a str")
    extensions = _texts(expect.pop("extensions", []), "extensions in expect")
    named = _texts(expect.pop("named", []), "named in expect")
    return Expected(**expect, extensions=tuple(dict.fromkeys(extensions)), named=tuple(dict.fromkeys(named)))


def _user(value: object) -> User:
    user = _fields(value, "user", folder=str, probes=list)
    if not user.get("folder") or not Path(user["folder"]).is_dir():
        raise ValueError("folder in user must name a folder that exists")
    probes = tuple(map(_user_probe, user.get("probes", [])))
    names = [re.sub("^user/", "", probe.name) for probe in probes if isinstance(probe, UserCommand)]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"two commands are named {name!r}")
    return User(Path(user["folder"]).resolve(), probes)


def _user_probe(value: object) -> UserCommand | UserFile:
    if isinstance(value, dict) and value.get("file") is not None:
        return UserFile(**_fields(value, "a probe with a file", file=str, folder=str))
    probe = _fields(
        value, "a user's probe", name=str, command=(str, list), timeout=(int, float), blocking=bool, folder=str
    )
    if not probe.get("name") or not probe.get("command"):
        raise ValueError("a user's probe needs a name and a command, or a file")
    if not probe.get("timeout", 1) > 0:
        raise ValueError(f"the timeout of {probe['name']} must be above 0")
    if isinstance(probe["command"], list):
        probe["command"] = _texts(probe["command"], f"the command of {probe['name']}")
    return UserCommand(**probe)


def _texts(items: list[Any], what: str) -> tuple[str, ...]:
    if not all(isinstance(item, str) for item in items):
        raise ValueError(f"{what} must be a list of str")
    return tuple(items)


def _fields(value: object, where: str, **types: type | tuple[type, ...]) -> dict[str, Any]:
    """The keys of a JSON object that are not null, once each has been checked against `types`."""
    if not isinstance(value, dict):
        raise ValueError(f"{where} must be an object")
    given = {key: item for key, item in value.items() if item is not None}
    for key, item in given.items():
        if key not in types:
            raise ValueError(f"unknown key {key!r} in {where}; the keys are {', '.join(types)}")
        allowed = types[key]
        if not isinstance(item, allowed):
            kinds = allowed if isinstance(allowed, tuple) else (allowed,)
            names = [kind.__name__ for kind in kinds]
            raise ValueError(f"{key} in {where} must be a {' or '.join(names)}")
    return given
