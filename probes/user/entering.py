"""Puts this process in a probe's workspace, with the variables that the probe is given."""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
from pathlib import Path

from probes.protocol import passed
from probes.user import read_only
from probes.user.workspace import Workspace

_CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT")


def enter(place: Workspace) -> None:
    """Move into the working copy and the user's environment. It cannot be undone, so call it in a child."""
    read_only.protect(place.user.mounts)
    os.chdir(place.start)
    if place.user.certificates:
        os.environ.update(dict.fromkeys(_CERTIFICATE_VARIABLES, str(place.user.certificates)))
    os.environ.update(passed.take())
    os.environ.update(PWD=str(place.start), PYTHONDONTWRITEBYTECODE="1", TORCHMATRIX_RECORD=str(place.record))
    sys.dont_write_bytecode = True
    os.environ["PATH"] = os.pathsep.join([*_python_folders(), os.environ.get("PATH", os.defpath)])
    _furnish_home(place)


def _python_folders() -> list[str]:
    """Where `python` and `python3` mean this interpreter. A system's Python may lack the names, or share its folder."""
    python = Path(sys.executable)
    strays = [name for name in ("python", "python3") if python.with_name(name).resolve() != python.resolve()]
    if not strays or sys.prefix != sys.base_prefix:  # a link would lead out of a virtual environment
        return [str(python.parent)]
    links = Path(tempfile.mkdtemp(prefix="bin-"))
    for name in strays:
        (links / name).symlink_to(python)
    return [str(links), str(python.parent)]


def _furnish_home(place: Workspace) -> None:
    """A home that can be written stays, since it may hold caches. The host's mounted caches are linked into it."""
    home = Path(os.environ.get("HOME") or "/")
    if home == Path("/") or not (os.path.isdir(home) and os.access(home, os.W_OK)):
        home = place.home
        home.mkdir(exist_ok=True)
        os.environ["HOME"] = str(home)
    mounted = [Path(mount.path) for mount in place.user.mounts]
    for mount in place.user.mounts:
        if mount.in_home and not set(mounted) & set(Path(mount.path).parents):
            link = home / mount.in_home
            with contextlib.suppress(OSError):  # it is there already
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(mount.path)
