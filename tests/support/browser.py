"""Headless Chromium, and a web server for it."""

import contextlib
import functools
import http.server
import shutil
import threading

from tests.conftest import required
from tests.support import Unavailable

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-gpu"]


@contextlib.contextmanager
def chromium():
    with required():
        program = next(filter(None, map(shutil.which, BROWSERS)), None)
        if program is None:
            raise Unavailable("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE)


@contextlib.contextmanager
def serving(folder):
    """Yields the folder's address on loopback."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
