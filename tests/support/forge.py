"""A repository's host on loopback, which serves what `git archive` makes, as the real ones do."""

import contextlib
import subprocess

from tests.support.browser import serving
from tests.support.repositories import git

# No remote on loopback counts as a web host. So it has this name, which the visitor's Python resolves to loopback.
HOST = "forge.test"
RESOLVER = f"""
import socket
resolve = socket.getaddrinfo
socket.getaddrinfo = lambda host, *rest: resolve("127.0.0.1" if host == {HOST!r} else host, *rest)
"""


class Forge:
    def __init__(self, folder, address):
        self.folder = folder / "acme/widgets"
        self.url = f"{address.replace('127.0.0.1', HOST)}acme/widgets"
        (folder / "sitecustomize.py").write_text(RESOLVER)
        self.visitors_env = {"PYTHONPATH": str(folder), "no_proxy": f"{HOST},127.0.0.1"}

    def commit(self, top):
        """Commits all, in a repository whose remote is here."""
        git(top, "init", "--quiet")
        git(top, "config", "remote.origin.url", f"{self.url}.git")
        git(top, "add", ".")
        git(top, "commit", "--quiet", "--allow-empty", "--message", "Work")

    def push(self, top, place="archive/{}.tar.gz", prefix="widgets/"):
        """Returns the archive's file."""
        path = self.folder / place.format(git(top, "rev-parse", "HEAD"))
        path.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["git", "archive", f"--prefix={prefix}", f"--output={path}", "HEAD"], cwd=top, check=True)
        return path


@contextlib.contextmanager
def forge_in(folder):
    folder.mkdir()
    with serving(folder) as address:
        yield Forge(folder, address)
