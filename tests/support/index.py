"""PEP 503 servers on loopback that behave like PyPI or like PyTorch's index. Use them as context managers."""

import base64
import contextlib
import html
import ssl
import tempfile
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import trustme
from packaging.utils import canonicalize_name
from packaging.version import Version


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    authorization: str | None


@dataclass
class _Fault:
    match: str
    times: float
    status: int | None = None


class Index:
    """Like PyPI: 404 for a missing name, and links with hashes and Requires-Python.

    With `tls`, `ca_bundle` is the path of the private CA's certificate. With `password`, Basic auth is required.
    With `token`, that is the first step of every path.
    """

    root = "/simple"
    missing = 404
    user = "tester"

    def __init__(self, *, tls=False, password=None, token=None):
        self.root = f"/{token}{self.root}" if token else self.root
        self.tls = tls
        self.password = password
        self.ca_bundle = None
        self.requests = []
        self._files = {}
        self._others = {}
        self._faults = []
        self._lock = threading.Lock()
        self._recovered = threading.Event()

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), _Handler))
            server.index = self
            if self.tls:
                self.ca_bundle = Path(stack.enter_context(tempfile.TemporaryDirectory()), "ca.pem")
                server.socket = _secure(server.socket, self.ca_bundle)
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            stack.callback(self.recover)
            self._cleanup = stack.pop_all()
        self.url = f"{'https' if self.tls else 'http'}://127.0.0.1:{server.server_port}{self.root}"
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    @property
    def url_with_password(self):
        return self.url.replace("://", f"://{self.user}:{quote(self.password, safe='')}@")

    @property
    def paths(self):
        """The paths requested so far, unquoted."""
        return [request.path for request in self.requests]

    def add(self, *distributions):
        """Serve these files, replacing any of the same file name."""
        with self._lock:
            self._files.update({(None, item.filename): item for item in distributions})

    def put(self, path, content):
        """Serve any file at `{url}/{path}`, and return that URL."""
        with self._lock:
            self._others[f"{self.root}/{path}"] = content
        return f"{self.url}/{path}"

    def put_links(self, path, *distributions):
        """Serve these files, and a page of links to them with no hashes, as `--find-links` takes. Returns its URL."""
        links = [f'<a href="{self.url}/files/{quote(item.filename)}">{item.filename}</a>' for item in distributions]
        for item in distributions:
            self.put(f"files/{item.filename}", item.content)
        return self.put(path, _page(links))

    def withdraw(self, *distributions):
        filenames = {item.filename for item in distributions}
        with self._lock:
            self._files = {key: item for key, item in self._files.items() if item.filename not in filenames}

    def fail(self, status=503, *, match="", times=float("inf")):
        """Answer with `status` where the path contains `match`."""
        self._faults.append(_Fault(match, times, status=status))

    def stall(self, *, match=""):
        """Hold back the answer where the path contains `match`, until `recover()`."""
        self._faults.append(_Fault(match, float("inf")))

    def recover(self):
        with self._lock:
            self._faults = []
            self._recovered.set()
            self._recovered = threading.Event()

    def answer(self, request):
        """The status and body for one request."""
        with self._lock:
            self.requests.append(request)
            recovered = self._recovered
            fault = next((fault for fault in self._faults if fault.times and fault.match in request.path), None)
            if fault:
                fault.times -= 1
        if fault and fault.status:
            return fault.status, b""
        if fault:
            recovered.wait()
        if self.password is not None:
            token = base64.b64encode(f"{self.user}:{self.password}".encode()).decode()
            if request.authorization != f"Basic {token}":
                return 401, b""
        with self._lock:
            body = (self._site() | self._others).get(request.path.rstrip("/"))
        return (self.missing, b"") if body is None else (200, body)

    def _site(self):
        return self._folder(self.root, self._files.values())

    def _folder(self, root, distributions):
        """Every page and file under one index URL, by path."""
        site, projects = {}, {}
        for item in distributions:
            site[f"{root}/{item.filename}"] = item.content
            projects.setdefault(canonicalize_name(item.name), []).append(self._link(root, item))
        site[root] = _page(f'<a href="{name}/">{name}</a>' for name in projects)
        return site | {f"{root}/{name}": _page(links) for name, links in projects.items()}

    def _link(self, root, item):
        python = f' data-requires-python="{html.escape(item.requires_python)}"' if item.requires_python else ""
        return f'<a href="{root}/{quote(item.filename)}#sha256={item.sha256}"{python}>{item.filename}</a>'


class TorchIndex(Index):
    """Like PyTorch's: an index per flavour at `{url}/{flavour}`, 403 for a missing name, links without hashes."""

    root = "/whl"
    missing = 403

    def __init__(self, *, hashes=False, **options):
        super().__init__(**options)
        self.hashes = hashes

    def add(self, *distributions, flavour=None):
        """Serve these under `flavour`, by default their local version.

        A file with neither shows up under every flavour, like the stale copies of other projects' packages.
        """
        with self._lock:
            for item in distributions:
                self._files[flavour or Version(item.version).local, item.filename] = item

    def _site(self):
        site = {}
        for flavour in {flavour for flavour, _ in self._files if flavour}:
            items = [item for (home, _), item in self._files.items() if home in (flavour, None)]
            site |= self._folder(f"{self.root}/{flavour}", items)
        return site

    def _link(self, root, item):
        fragment = f"#sha256={item.sha256}" if self.hashes else ""
        return f'<a href="{root}/{quote(item.filename)}{fragment}">{item.filename}</a>'


class _Handler(BaseHTTPRequestHandler):
    def handle(self):
        # Clients hang up on stalls and on certificates they do not trust.
        with contextlib.suppress(OSError):
            super().handle()

    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        status, body = self.server.index.answer(Request(self.command, path, self.headers["Authorization"]))
        self.send_response(status)
        self.send_header("Content-Type", "text/html" if body.startswith(b"<!DOCTYPE") else "application/octet-stream")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-cache")
        if status == 401:
            self.send_header("WWW-Authenticate", 'Basic realm="index"')
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


def _page(links):
    return "\n".join(["<!DOCTYPE html><html><body>", *links, "</body></html>"]).encode()


def _secure(listener, ca_bundle):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca_bundle)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1", "localhost").configure_cert(context)
    return context.wrap_socket(listener, server_side=True, do_handshake_on_connect=False)
