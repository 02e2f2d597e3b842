"""Docker engines of a test's own, and what differs between Docker's two image stores."""

import contextlib
import gzip
import io
import json
import os
import shutil
import subprocess
import tarfile
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from tests.support import Unavailable

SCRIPT = Path(__file__).parents[2] / ".ci/engine"


@dataclass(frozen=True)
class PrivateEngine:
    folder: Path
    daemon: subprocess.Popen

    @property
    def host(self):
        """A value for DOCKER_HOST."""
        return f"unix://{self.folder}/docker.sock"

    def docker(self, *arguments, **options):
        command = ["docker", *map(str, arguments)]
        return subprocess.check_output(
            command, env=os.environ | {"DOCKER_HOST": self.host}, text=True, **options
        ).strip()

    def copy_in(self, image):
        """Copies an image from the engine that the other tests use."""
        with subprocess.Popen(["docker", "save", image], stdout=subprocess.PIPE) as saved:
            self.docker("load", stdin=saved.stdout)

    def megabytes(self):
        """What it takes on disk, without its databases, which grow by megabytes and never shrink."""
        # The engine goes on tidying after a build, and du exits with 1 if a file goes while it counts.
        counted = subprocess.run(["du", "-sxm", "--exclude=*.db", self.folder / "data"], stdout=subprocess.PIPE)
        return int(counted.stdout.split()[0])


@contextlib.contextmanager
def private_engine(store, *, disk=None, env=None):
    """Runs an engine with the `classic` or the `containerd` store. `disk`, such as 400m, gives it a tmpfs that size."""
    if not shutil.which("dockerd") or os.geteuid() != 0:
        raise Unavailable("needs root and dockerd, to start an engine")
    with contextlib.ExitStack() as stack:
        # Short, since socket paths are limited to about 100 characters.
        folder = Path(tempfile.mkdtemp(prefix="tm-", dir="/tmp"))
        stack.callback(_remove, folder)
        if disk:
            subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={disk}", "tmpfs", folder], check=True)
        log = stack.enter_context(tempfile.TemporaryFile("w+"))
        daemon = stack.enter_context(subprocess.Popen([SCRIPT, folder, store], env=env, stdout=log, stderr=log))
        stack.callback(daemon.terminate)
        engine = PrivateEngine(folder, daemon)
        while not _answers(engine):
            if daemon.poll() is not None:
                log.seek(0)
                raise RuntimeError(f"the engine did not start:\n{log.read()}")
            time.sleep(0.2)
        yield engine


def _answers(engine):
    return subprocess.run(["docker", "--host", engine.host, "version"], capture_output=True).returncode == 0


def _remove(folder):
    # dockerd can leave the host's network namespace mounted.
    for mount in (folder / "exec/netns/default", folder):
        subprocess.run(["umount", "--recursive", "--lazy", mount], capture_output=True)
    subprocess.run(["rm", "-rf", "--one-file-system", folder], check=True)


def store_of(client):
    return "containerd" if "containerd" in str(client.info()["DriverStatus"]) else "classic"


def copies_of_a_layer(client):
    """At the peak of a build: unpacked, on the containerd store also compressed, and there before 29 in the cache."""
    if store_of(client) == "classic":
        return 1
    return 1.6 if int(client.version()["Version"].partition(".")[0]) >= 29 else 2.6


def config_digest(client, name):
    """What identifies an image on both stores. Only the classic one has it as the image's id."""
    image = client.images.get(name)
    if store_of(client) == "classic":
        return image.id
    with tempfile.TemporaryFile() as saved:
        saved.writelines(image.save())
        saved.seek(0)
        with tarfile.open(fileobj=saved) as archive:
            (listed,) = json.load(archive.extractfile("manifest.json"))
    return f"sha256:{Path(listed['Config']).name}"


def image_bytes(image):
    """The image's archive, followed by each layer that is compressed in it, as the containerd store's are, unpacked."""
    content = b"".join(image.save())
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        blobs = [archive.extractfile(member).read() for member in archive if member.isfile()]
    return b"".join([content, *(gzip.decompress(blob) for blob in blobs if blob.startswith(b"\x1f\x8b"))])


def top_layer_bytes(image):
    """The size of its files. The containerd store's history counts whole blocks of the disk."""
    with tarfile.open(fileobj=io.BytesIO(b"".join(image.save()))) as archive:
        (listed,) = json.load(archive.extractfile("manifest.json"))
        with tarfile.open(fileobj=archive.extractfile(listed["Layers"][-1])) as layer:
            return sum(member.size for member in layer)
