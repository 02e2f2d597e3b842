"""A real image registry on a free loopback port."""

import base64
import contextlib
import json
import re
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import bcrypt
import yaml

from tests.support import Unavailable


@dataclass(frozen=True)
class Registry:
    host: str
    log: Path
    password: str | None
    user: str = "tester"

    @property
    def url(self):
        return f"http://{self.host}"

    @property
    def auth(self):
        """Credentials as `requests` takes them."""
        return None if self.password is None else (self.user, self.password)

    def login(self, folder):
        """Write what `docker login` would into `folder`, and return the folder: a value for DOCKER_CONFIG."""
        token = base64.b64encode(f"{self.user}:{self.password}".encode()).decode()
        Path(folder).mkdir(parents=True, exist_ok=True)
        Path(folder, "config.json").write_text(json.dumps({"auths": {self.host: {"auth": token}}}))
        return folder


@contextlib.contextmanager
def registry(password=None):
    if not shutil.which("docker-registry"):
        raise Unavailable("docker-registry is not on PATH")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        log = folder / "log"
        with log.open("w") as output:
            command = ["docker-registry", "serve", _configure(folder, password)]
            process = subprocess.Popen(command, stdout=output, stderr=output)
        try:
            yield Registry(_address(process, log), log, password)
        finally:
            process.kill()
            process.wait()


def _configure(folder, password):
    config = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(folder / "data")}, "delete": {"enabled": True}},
        "http": {"addr": "127.0.0.1:0"},
    }
    if password is not None:
        hashed = bcrypt.hashpw(password.encode(), bcrypt.gensalt(rounds=4)).decode()
        (folder / "htpasswd").write_text(f"{Registry.user}:{hashed}\n")
        config["auth"] = {"htpasswd": {"realm": "registry", "path": str(folder / "htpasswd")}}
    path = folder / "config.yaml"
    path.write_text(yaml.safe_dump(config))
    return path


def _address(process, log):
    deadline = time.monotonic() + 30
    while process.poll() is None and time.monotonic() < deadline:
        if found := re.search(r'listening on (127\.0\.0\.1:\d+)"', log.read_text()):
            return found[1]
        time.sleep(0.02)
    raise RuntimeError(f"the registry did not start:\n{log.read_text()}")
