"""Where Docker's containerd image store lies on this machine, which is seldom in Docker's own folder."""

import contextlib
import os
import sys
from pathlib import Path
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

SYSTEM_SOCKETS = ("/run/containerd/containerd.sock", "/var/run/containerd/containerd.sock")
SYSTEM_CONFIG = Path("/etc/containerd/config.toml")
DEFAULT_ROOT = Path("/var/lib/containerd")


def containerd_folder(info: dict[str, Any]) -> Path:
    """`info` is what `docker info` says. Docker uses the system's containerd if that runs, and else starts its own."""
    own = Path(info["DockerRootDir"], "containerd")
    address = info.get("Containerd", {}).get("Address")
    if address:
        uses_systems = address in SYSTEM_SOCKETS
    else:  # before Engine 27
        uses_systems = not os.path.exists(own) and any(map(os.path.exists, SYSTEM_SOCKETS))
    return _system_root() if uses_systems else own


def _system_root() -> Path:
    with contextlib.suppress(OSError, ValueError):
        return Path(tomllib.loads(SYSTEM_CONFIG.read_text("utf-8")).get("root") or DEFAULT_ROOT)
    return DEFAULT_ROOT
