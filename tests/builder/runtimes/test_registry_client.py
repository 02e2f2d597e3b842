"""The registry client, against a loopback server that follows a script."""

import contextlib
import json
import socket
import struct
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from builder.errors import Outage
from builder.runtimes import registry, registry_session
from builder.runtimes.logins import Login
from builder.util import processes
from builder.util.image_names import Reference

RESET = "reset"
MANIFEST = (200, {"Content-Type": registry.MANIFEST_TYPES[1]}, b"{}")
CUT_SHORT = (200, MANIFEST[1] | {"Content-Length": "100"}, b"{")


def status(code, **headers):
    return code, headers, b""


class Scripted(BaseHTTPRequestHandler):
    def answer(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self)
        step = self.server.script.pop(0)
        if step == RESET:
            # Closing a socket that may not linger sends RST.
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
            return
        code, headers, body = step
        self.send_response(code)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def scripted_server():
    with HTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(registry_session, "registry_login", lambda host: None)
    with scripted_server() as server:
        yield server


@pytest.fixture
def repository(server):
    return registry.Repository(Reference.parse(f"127.0.0.1:{server.server_port}/lab/torch"))


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    seconds = []
    monkeypatch.setattr(processes, "pause", seconds.append)
    return seconds


@pytest.mark.parametrize("trouble", [RESET, CUT_SHORT, status(503), status(429)])
def test_trouble_that_passes_is_waited_out(server, repository, pauses, trouble):
    server.script = [trouble, trouble, MANIFEST]
    assert repository.manifest("latest").content == b"{}"
    assert pauses == [1, 3]


@pytest.mark.parametrize(
    ("trouble", "words"),
    [(RESET, "cannot be reached"), (status(503), "answers 503"), (status(429), "limits the rate")],
)
def test_trouble_that_lasts_is_an_outage(server, repository, pauses, trouble, words):
    server.script = [trouble] * 3
    with pytest.raises(Outage, match=words):
        repository.manifest("latest")
    assert pauses == [1, 3]


def test_a_refused_connection_is_an_outage_at_once(pauses, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        repository = registry.Repository(Reference.parse(f"127.0.0.1:{deaf.getsockname()[1]}/lab/torch"))
        with pytest.raises(Outage, match="cannot be reached"):
            repository.manifest("latest")
    assert pauses == []


def test_an_interrupted_pause_ends_the_retries(server, repository, monkeypatch):
    def interrupted(seconds):
        raise processes.Interrupted

    monkeypatch.setattr(processes, "pause", interrupted)
    server.script = [RESET, MANIFEST]
    with pytest.raises(processes.Interrupted):
        repository.manifest("latest")
    assert len(server.requests) == 1


def test_an_upload_that_was_reset_is_sent_again_whole(server, repository):
    server.script = [status(404), status(202, Location="/upload"), RESET, status(201)]
    repository.put_blob(b"layer")
    assert server.requests[-1].body == b"layer"


def test_a_forgotten_upload_counts_only_if_the_blob_arrived(server, repository):
    forgotten = [status(404), status(202, Location="/upload"), RESET, status(404)]
    server.script = [*forgotten, status(200)]
    repository.put_blob(b"layer")
    server.script = [*forgotten, status(404)]
    with pytest.raises(Outage, match="dropped the upload"):
        repository.put_blob(b"layer")


@pytest.mark.parametrize("service", ['service="lab"', " service=lab"])
def test_a_bearer_challenge_is_answered_with_a_token(server, repository, service):
    realm = f"http://127.0.0.1:{server.server_port}/token"
    challenge = f'Bearer realm="{realm}",{service},scope="repository:lab/torch:pull,push repository:base:pull"'
    grant = (200, {}, json.dumps({"token": "granted"}).encode())
    server.script = [(401, {"WWW-Authenticate": challenge}, b""), grant, MANIFEST]
    assert repository.manifest("latest")
    _, for_token, with_token = server.requests
    assert parse_qs(urlsplit(for_token.path).query) == {
        "service": ["lab"],
        "scope": ["repository:lab/torch:pull,push", "repository:base:pull"],
    }
    assert with_token.headers["Authorization"] == "Bearer granted"


def test_an_upload_to_another_port_goes_without_the_login(server, repository, monkeypatch):
    monkeypatch.setattr(registry_session, "registry_login", lambda host: Login("user", "password"))
    with scripted_server() as storage:
        storage.script = [status(201)]
        opened = status(202, Location=f"http://127.0.0.1:{storage.server_port}/upload")
        server.script = [(401, {"WWW-Authenticate": "Basic"}, b""), status(404), opened]
        repository.put_blob(b"layer")
    (upload,) = storage.requests
    assert "Authorization" in server.requests[-1].headers
    assert (upload.body, upload.headers["Authorization"]) == (b"layer", None)


def listing(*tags, **headers):
    return 200, headers, json.dumps({"tags": tags}).encode()


NEXT = {"Link": '</v2/lab/torch/tags/list?last=a>; rel="next"'}
UNMADE = (404, {}, b'{"errors": [{"code": "NAME_UNKNOWN"}]}')


@pytest.mark.parametrize(
    ("script", "tags"),
    [
        ([listing("a", **NEXT), listing("b")], {"a", "b"}),
        ([(200, {}, b'{"tags": null}')], set()),
        ([UNMADE], set()),
        ([listing("a", **NEXT), UNMADE], None),
        ([(404, {}, b"404 page not found")], None),
        ([(200, {}, b"<html>Sign in</html>")], None),
        ([(200, {}, b"{}")], None),
    ],
)
def test_a_list_of_tags_is_whole_or_none(server, repository, script, tags):
    server.script = list(script)
    assert repository.tags() == tags
