"""A token server and proxy in front of a real registry, which can be given the habits of hosted ones.

The habits are rebuilt from the sources that are named beside them. None was captured from the service itself.
"""

import base64
import contextlib
import json
import re
import threading
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import requests

USER, PASSWORD, IDENTITY_TOKEN = "tester", "front-password", "front-identity-token"
BASIC = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
TLS_HANDSHAKE = b"\x16"
RELAYED = ("content-type", "content-length", "location", "range", "link", "docker-content-digest", "docker-upload-uuid")


@dataclass
class Front:
    behind: str  # the real registry's URL
    host: str = ""
    is_public: bool = False  # pulls need no login
    may_push: bool = True
    token_seconds: int = 300
    # Quay's endpoints/v2/v2auth.py: nobody may pull from a repository until a token to push has made it.
    hides_unmade: bool = False
    # Artifactory's 403, in https://github.com/sigstore/cosign/issues/2973
    missing_status: int = 404
    # nvcr.io's, in https://github.com/NVIDIA/nvidia-container-toolkit/issues/1945
    has_second_realm: bool = False
    unreadable: str | None = None  # a pattern of the paths that a login really may not read
    expiring: list[str] = field(default_factory=list)  # patterns of "METHOD path"; each in turn voids all tokens
    tokens: dict[str, set[tuple[str, str]]] = field(default_factory=dict)
    made: set[str] = field(default_factory=set)
    log: list[tuple[str, str, int]] = field(default_factory=list)

    def login(self, folder, **entry):
        """Writes a Docker config into `folder`, and returns the variables that name it."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        Path(folder, "config.json").write_text(json.dumps({"auths": {self.host: entry or {"auth": BASIC}}}))
        return {"DOCKER_CONFIG": str(folder)}

    @property
    def writes(self):
        return [path for method, path, status in self.log if method not in ("GET", "HEAD") and "/v2/" in path]

    def grant(self, scopes, *, is_logged_in):
        rights = set()
        for scope in " ".join(scopes).split():
            _, name, actions = scope.split(":")
            if "push" in actions and is_logged_in and self.may_push:
                self.made.add(name)
                rights.add((name, "push"))
            if (is_logged_in or self.is_public) and (name in self.made or not self.hides_unmade):
                rights.add((name, "pull"))
        token = uuid.uuid4().hex
        self.tokens[token] = rights
        return {"token": token, "access_token": token, "expires_in": self.token_seconds}


class Handler(BaseHTTPRequestHandler):
    def handle(self):
        # Engines try TLS first, and fall back only on an answer that is plainly HTTP.
        if self.rfile.peek(1).startswith(TLS_HANDSHAKE):
            self.wfile.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        else:
            with contextlib.suppress(ConnectionError):  # they also hang up on the body of a refusal
                super().handle()

    def answer(self):
        self.front = self.server.front
        body = self.read_body()
        path = urlsplit(self.path).path
        if path in ("/token", "/second-realm"):
            self.answer_for_token(parse_qs(body.decode() or urlsplit(self.path).query), is_first=path == "/token")
        elif self.admits(path):
            self.relay(path, body)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = answer

    def read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while True:
            size = int(self.rfile.readline(), 16)
            chunks.append(self.rfile.read(size + 2)[:size])
            if size == 0:
                return b"".join(chunks)

    def answer_for_token(self, fields, *, is_first):
        (secret,) = fields.get("refresh_token") or fields.get("password") or [self.headers.get("Authorization")]
        if "refresh_token" in fields:
            is_whole = fields.get("grant_type") == ["refresh_token"] and {"service", "client_id"} <= set(fields)
            is_logged_in = self.command == "POST" and is_whole and secret == IDENTITY_TOKEN
        else:
            is_logged_in = secret in (PASSWORD, f"Basic {BASIC}")
        if is_logged_in or (is_first and not secret):
            grant = self.front.grant(fields.get("scope", []), is_logged_in=is_logged_in)
            self.reply(200, {"Content-Type": "application/json"}, json.dumps(grant).encode())
        else:
            self.refuse(401)

    def admits(self, path):
        front = self.front
        if front.expiring and re.search(front.expiring[0], f"{self.command} {path}"):
            front.expiring.pop(0)
            front.tokens.clear()
        name = re.sub(r"^/v2/|/(manifests|blobs|tags)/.*", "", path)
        action = "pull" if self.command in ("GET", "HEAD") else "push"
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if token in front.tokens and (not name or (name, action) in front.tokens[token]):
            return True
        is_stale = token and token not in front.tokens
        realm = "second-realm" if is_stale and front.has_second_realm else "token"
        challenge = f'Bearer realm="http://{front.host}/{realm}",service="front"'
        if name:
            challenge += f',scope="repository:{name}:{"pull" if action == "pull" else "pull,push"}"'
        if token:
            challenge += f',error="{"invalid_token" if is_stale else "insufficient_scope"}"'
        self.refuse(401, {"WWW-Authenticate": challenge})
        return False

    def relay(self, path, body):
        front = self.front
        is_read = self.command in ("GET", "HEAD")
        if is_read and front.unreadable and re.search(front.unreadable, path):
            self.refuse(403)
            return
        headers = {name: ", ".join(self.headers.get_all(name, [])) for name in ("Host", "Accept", "Content-Type")}
        with requests.Session() as session:
            session.trust_env = False
            answer = session.request(self.command, front.behind + self.path, headers=headers, data=body, timeout=60)
        if answer.status_code == 404 and "/manifests/" in path and front.missing_status != 404:
            self.refuse(front.missing_status)
            return
        kept = {name.title(): value for name, value in answer.headers.items() if name.lower() in RELAYED}
        self.reply(answer.status_code, kept, answer.content)

    def refuse(self, status, headers=None):
        body = json.dumps({"errors": [{"code": "UNAUTHORIZED", "message": "authentication required"}]})
        self.reply(status, {"Content-Type": "application/json"} | (headers or {}), body.encode())

    def reply(self, status, headers, body):
        self.front.log.append((self.command, urlsplit(self.path).path, status))
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def front_of(registry, **habits):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.front = Front(registry.url, f"127.0.0.1:{server.server_port}", **habits)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.front
        finally:
            server.shutdown()
