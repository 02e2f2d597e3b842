"""What only Engine 29 does, against a server that gives its replies.

The replies have the form of Docker 28.5's on the containerd store. What is newer was not captured, and follows moby's
source: `BuildCacheUsage` from api/types/build/disk_usage.go and the route in system_routes.go, and `Identity` from
daemon/containerd/image_identity.go.
"""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from tests.support.index import Index
from tests.support.samples import read_lock, write_matrix

MANIFEST, CONFIG = (f"sha256:{digit * 64}" for digit in "12")
STEP = "mount / from exec /bin/sh -c . /run/tools/site.sh && install_into /opt/venv/bin/python"
CACHE = [
    {"ID": "unused", "Type": "regular", "Description": STEP, "InUse": False, "Shared": False},
    {"ID": "inimage", "Type": "regular", "Description": STEP, "InUse": False, "Shared": True},
    {
        "ID": "theirs",
        "Type": "source.local",
        "Description": "local source for context",
        "InUse": False,
        "Shared": False,
    },
]


class Engine(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Replies)
        self.api = "1.53"
        self.image = None
        self.pruned = []

    def reply(self, path, query):
        if path.endswith("/version"):
            return {"ApiVersion": self.api, "Os": "linux", "Arch": "amd64"}
        if path.endswith("/info"):
            return {"DriverStatus": [["driver-type", "io.containerd.snapshotter.v1"]], "DockerRootDir": "/nowhere"}
        if path.endswith(("/containers/json", "/images/json")):
            return []
        if path.endswith("/system/df"):
            return self._disk_usage(verbose=query.get("verbose") == ["1"])
        if path.endswith("/build/prune"):
            self.pruned.append(json.loads(query["filters"][0]))
            return {}
        return self.image if path.endswith("/json") else None

    def _disk_usage(self, *, verbose):
        if self.api == "1.51":
            return {"BuildCache": CACHE}
        if verbose:
            return {"BuildCacheUsage": {"Items": CACHE}}
        return {"BuildCacheUsage": {}} | ({"BuildCache": CACHE} if self.api == "1.52" else {})


class Replies(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        reply = self.server.reply(unquote(url.path), parse_qs(url.query))
        self.send_response(404 if reply is None else 200)
        self.end_headers()
        self.wfile.write(json.dumps({"message": "not found"} if reply is None else reply).encode())

    do_POST = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def docker_29(project):
    with Engine() as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        project.write("bin/docker", "#!/bin/sh\nexit 1\n").chmod(0o755)
        project.env["PATH"] = f"{project.path}/bin{os.pathsep}{project.env['PATH']}"
        project.env["DOCKER_HOST"] = f"tcp://127.0.0.1:{server.server_port}"
        yield server
        server.shutdown()


@pytest.fixture
def registry():
    """One that refuses, as Docker Hub does for a repository that it does not have."""
    with Index() as refusing:
        refusing.fail(403)
        yield refusing


def hold_base(project, docker_29, registry, identity):
    """Gives the engine an image that BuildKit built, and makes that the matrix's base."""
    repository = f"{urlsplit(registry.url).netloc}/base"
    docker_29.image = {
        "Id": MANIFEST,
        "RepoTags": [f"{repository}:1"],
        "RepoDigests": [f"{repository}@{MANIFEST}"],
        "Descriptor": {"digest": MANIFEST, "annotations": {"config.digest": CONFIG}},
        "Identity": identity,
        "Os": "linux",
        "Architecture": "amd64",
        "Size": 1,
    }
    write_matrix(project, {"name": "cell", "base": "cpu", "torch": "preinstalled"}, base=f"{repository}:1")


@pytest.mark.parametrize("api", ["1.51", "1.52", "1.53"])
def test_prune_finds_the_build_cache_wherever_the_api_lists_it(project, docker_29, api):
    docker_29.api = api
    write_matrix(project, {"cuda": "cpu", "torch": "2.4"})
    assert "build cache" in project.run("prune", "--runtime=docker").stdout
    # On this store the record of a step that is in an image is a second copy.
    assert docker_29.pruned == [{"id": ["^(inimage|unused)$"]}]


def test_a_base_that_was_never_pulled_is_pinned_with_no_registry_and_no_archive(project, docker_29, registry):
    hold_base(project, docker_29, registry, {"Build": [{"Ref": "rthoakomhq86jss0q5cjfhzu3"}]})
    project.run("lock")
    assert (read_lock(project, "cell")["base"]["id"], registry.paths) == (CONFIG, [])


def test_where_the_registry_does_not_say_a_new_base_is_local_and_a_pulled_one_keeps_its_pin(
    project, docker_29, registry
):
    hold_base(project, docker_29, registry, {"Pull": [{"Repository": "127.0.0.1/base"}]})
    assert "so that is pinned as a local image" in project.run("lock").stderr
    assert registry.paths == [f"/v2/base/manifests/{MANIFEST}"]
    lock = read_lock(project, "cell")
    assert lock["base"].pop("id") == CONFIG

    lock["base"]["digest"] = MANIFEST
    project.write("images/cell/lock.json", json.dumps(lock))
    assert "delete the cell's lock.json" in project.run("lock", "--upgrade", code=3).stderr
    assert read_lock(project, "cell")["base"] == lock["base"]
