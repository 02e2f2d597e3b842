"""Lists the files that an index has for a name, which uv has no command for."""

import html
import re
from typing import NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

from packaging.utils import parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from builder.errors import Outage
from builder.matrix.site import Site
from builder.pipeline.lock import downloads
from builder.pipeline.lock.request import Server

LINK = re.compile(r"""<a\s[^>]*?\bhref\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>]+))""", re.IGNORECASE)


class File(NamedTuple):
    name: str  # of the package
    version: Version
    filename: str
    url: str
    sha256: str | None  # as `sha256:` and its digits, if the index says


class Pages:
    """One index. It remembers what it has read."""

    def __init__(self, site: Site, server: Server) -> None:
        self.server = server
        self._site = downloads.with_logins(site, [server.url])
        self._read: dict[str, list[File] | None] = {}

    def files(self, name: str) -> list[File]:
        listed = self._listed("" if self.server.is_flat else f"{name}/")
        return [file for file in listed or [] if file.name == name]

    def digest(self, file: File) -> str:
        return file.sha256 or downloads.digest(self._site, file.url, "sha256", file.filename)

    def check_answers(self) -> None:
        """A wrong token makes some servers deny every name, which would then be taken from the default index."""
        if any(self._read.values()) or self._listed("") is not None:
            return
        raise Outage(f"{self.server.label} serves no packages. Check the index's URL, and its token or login.")

    def _listed(self, page: str) -> list[File] | None:
        if page not in self._read:
            parts = urlsplit(self.server.url)
            path = parts.path if self.server.is_flat else f"{parts.path.rstrip('/')}/{page}"
            urls = self._links(parts._replace(path=path).geturl())
            self._read[page] = None if urls is None else list(filter(None, map(_file, urls)))
        return self._read[page]

    def _links(self, url: str) -> list[str] | None:
        if not url.startswith("file:"):
            answer = downloads.page(self._site, url, self.server.label)
            return _links_in(*answer) if answer else None
        path = downloads.local_path(url)
        page = path if path.is_file() else path / "index.html"
        if page.is_file() and not (self.server.is_flat and path.is_dir()):
            return _links_in(page.read_text("utf-8", "replace"), page.as_uri())
        return [entry.as_uri() for entry in sorted(path.iterdir())] if path.is_dir() else None


def _links_in(text: str, base: str) -> list[str]:
    return [urljoin(base, html.unescape("".join(spellings))) for spellings in LINK.findall(text)]


def _file(url: str) -> File | None:
    parts = urlsplit(url)
    filename = unquote(parts.path.rpartition("/")[2])
    try:
        name, version = (
            parse_wheel_filename(filename)[:2] if filename.endswith(".whl") else parse_sdist_filename(filename)
        )
    except ValueError:
        return None
    stated = parts.fragment.replace("=", ":") if parts.fragment.startswith("sha256=") else None
    return File(name, version, filename, url, stated)
