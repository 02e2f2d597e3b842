"""A stand-in for NVIDIA's container toolkit, and a private engine that calls it and has a rootless one's limits."""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.e2e.slurm.cluster import until
from tests.e2e.slurm.lab import TORCH
from tests.support import Unavailable
from tests.support.wheels import wheel

ROOT = Path(__file__).parents[2]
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
    if os.geteuid():
        raise Unavailable("needs root, to start an engine")
    with tempfile.TemporaryDirectory(prefix="tm-", dir="/tmp") as name:  # short, for the sockets' sake
        toolkit = Toolkit(Path(name, "bin"))
        variables = {"PATH": f"{toolkit.folder}:{os.environ['PATH']}", "DOCKER_HOST": f"unix://{name}/docker.sock"}
        env = os.environ | variables
        limits = ["prlimit", f"--memlock={1 << 16}", "setpriv", "--bounding-set=-sys_resource"]
        with subprocess.Popen([*limits, ROOT / ".ci/engine", name], env=env, stderr=subprocess.DEVNULL) as daemon:
            try:
                until(lambda: not subprocess.run(["docker", "info"], env=env, capture_output=True).returncode, "Docker")
                yield toolkit, variables
            finally:
                daemon.terminate()
        subprocess.run(["umount", f"{name}/exec/netns/default"], capture_output=True)  # Docker leaves it after a build
