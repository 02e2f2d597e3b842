"""A stand-in for NVIDIA's container toolkit, and private engines that call it."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.e2e.slurm.cluster import until
from tests.e2e.slurm.lab import TORCH
from tests.support.engines import SCRIPT, private_engine
from tests.support.unprivileged import ordinary_user
from tests.support.wheels import wheel

ROOT = Path(__file__).parents[2]
ENGINE_PROGRAMS = ("dockerd", "docker-proxy", "containerd", "containerd-shim-runc-v2", "runc")
ROOTLESS = ("rootlesskit", "--net=host", "--copy-up=/etc", "--copy-up=/run", "--propagation=rslave")
INSIDE_ROOTLESS = """
rm -f /run/docker /run/containerd  # links to the system's folders, where the user may not write
export ROOTLESSKIT_STATE_DIR=/none  # Docker 26 panics when RootlessKit tells it of no network driver
exec engine "$0"
"""
# As a user's engine printed them in https://github.com/MauriceNino/dashdot/issues/1226
REFUSAL = (
    "Auto-detected mode as 'legacy'\nnvidia-container-cli: requirement error: unsatisfied condition: cuda>={}, "
    "please update your driver to a newer version, or use an earlier cuda container"
)
BROKEN = "nvidia-container-cli: initialization error: nvml error: driver not loaded"

# It reads only the `cuda>=` of a requirement. In place of the driver's libraries it leaves a mark in the container.
HOOK = f"""\
import json, pathlib, re, sys
cuda = pathlib.Path(__file__).with_name("cuda").read_text()
if not cuda:
    sys.exit({BROKEN!r})
bundle = pathlib.Path(json.load(sys.stdin)["bundle"])
spec = json.loads((bundle / "config.json").read_text())
env = dict(line.split("=", 1) for line in spec["process"]["env"])
asked = re.match(r"cuda>=(\\S+)", env.get("NVIDIA_REQUIRE_CUDA", ""))
if asked and env.get("NVIDIA_DISABLE_REQUIRE") != "1" and float(cuda) < float(asked[1]):
    sys.exit({REFUSAL!r}.format(asked[1]))
(bundle / spec["root"]["path"] / "has-driver").touch()
"""
DRIVER_IF_GIVEN = """\
import os
if os.path.exists("/has-driver"):
    os.environ["FAKE_DRIVER"] = '{"gpus": [["NVIDIA GeForce RTX 4090", 8, 9]]}'
    import fake_driver
"""


def torch_that_needs_the_hook(flavour):
    files = {
        "torch/__init__.py": TORCH.replace("9.0.0+cu121", f"9.0.0+{flavour}"),
        "fake_driver.py": (ROOT / "tests/probes/fake_driver.py").read_text(),
        "driver_if_given.py": DRIVER_IF_GIVEN,
        "driver_if_given.pth": "import driver_if_given\n",
    }
    return wheel("torch", f"9.0.0+{flavour}", files=files)


class Toolkit:
    """The hook and the nvidia-smi of a machine with an RTX 4090, in `folder`."""

    def __init__(self, folder, python=sys.executable):
        self.folder = folder
        self.path = f"{folder}:{os.environ['PATH']}"  # a PATH on which its programs come first
        self.hook = folder / "nvidia-container-runtime-hook"
        folder.mkdir()
        self.hook.write_text(f"#!{python}\n{HOOK}")
        self.hook.chmod(0o755)

    def install_driver(self, driver, cuda):
        (self.folder / "cuda").write_text(cuda)
        (self.folder / "nvidia-smi").write_text(f"#!/bin/sh\necho 'GPU-0, NVIDIA GeForce RTX 4090, {driver}, 8.9'\n")
        (self.folder / "nvidia-smi").chmod(0o755)

    def break_down(self):
        (self.folder / "cuda").write_text("")


@contextlib.contextmanager
def engine_with_toolkit():
    """Gives the toolkit, and the variables with which a command uses it and its engine."""
    with tempfile.TemporaryDirectory() as name:
        toolkit = Toolkit(Path(name, "bin"))
        with private_engine("classic", env=os.environ | {"PATH": toolkit.path}) as engine:
            yield toolkit, {"PATH": toolkit.path, "DOCKER_HOST": engine.host}


@contextlib.contextmanager
def rootless_engine_with_toolkit():
    """The same, run by an ordinary user. Build elsewhere: its builds can land in a past container's network.

    That comes of sharing the host's network, which spares the user /dev/net/tun. Rootless Docker usually has its own.
    """
    with ordinary_user() as user:
        toolkit = Toolkit(user.home / "bin", user.python)
        # The checkout and these programs may lie where only root can read.
        for program in filter(None, map(shutil.which, [SCRIPT, *ENGINE_PROGRAMS])):
            shutil.copy(program, toolkit.folder)
        user.env["PATH"] = f"{toolkit.folder}:{user.env['PATH']}"
        user.need("rootlesskit", "newuidmap")
        folder = user.home / "engine"
        host = f"unix://{folder}/docker.sock"
        ask = ["docker", "--host", host, "info"]
        command = ["prlimit", f"--memlock={1 << 16}", *ROOTLESS, "sh", "-c", INSIDE_ROOTLESS, folder]
        daemon = subprocess.Popen(command, env=user.env, cwd=user.home, stderr=subprocess.DEVNULL, **user.identity)
        try:
            until(lambda: not subprocess.run(ask, capture_output=True).returncode, "Docker")
            yield toolkit, {"PATH": toolkit.path, "DOCKER_HOST": host}
        finally:
            daemon.terminate()
            daemon.wait()
            user.run("rootlesskit", "rm", "-rf", folder)  # its files belong to mapped ids
