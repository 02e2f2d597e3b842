"""The little that locking fetches itself, with the logins and certificates that uv would use."""

import contextlib
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

import requests

from builder.errors import Outage
from builder.matrix.site import Site
from builder.util.retries import retry

RETRY_PAUSES = (1, 3)


def with_logins(site: Site, urls: Sequence[str]) -> Site:
    """The site, knowing the logins in these URLs too. No URL starts with their keys, so they mirror nothing."""
    return site.model_copy(update={"indexes": site.indexes | {f"login {url}": url for url in urls if "@" in url}})


def _login_for(site: Site, url: str) -> tuple[str, str] | None:
    """The login in the URL itself, or else in that of one of the site's indexes on the same server."""
    server = urlsplit(url).netloc.rpartition("@")[2]
    for index in map(urlsplit, (url, site.default_index or "", *site.indexes.values())):
        if index.username and index.netloc.rpartition("@")[2] == server:
            return unquote(index.username), unquote(index.password or "")
    return None


def _ask(site: Site, method: str, url: str, seconds: int) -> requests.Response:
    verify = str(site.certificates) if site.certificates else True
    accepted = {"Accept": "text/html, */*;q=0.1"}
    answer = requests.request(
        method, url, headers=accepted, auth=_login_for(site, url), verify=verify, timeout=(10, seconds), stream=True
    )
    if not answer.ok:
        answer.close()
    answer.raise_for_status()
    return answer


def content(site: Site, url: str, what: str) -> bytes:
    """Downloads a file. `what` names it in an outage's message."""
    try:
        return retry(
            lambda: _ask(site, "GET", url, 60).content,
            RETRY_PAUSES,
            if_error=lambda error: isinstance(error, requests.RequestException),
        )
    except requests.RequestException as error:
        raise Outage(f"{what} cannot be downloaded ({_cause(error)}). Check the index, or run again later.") from None


def page(site: Site, url: str, what: str) -> tuple[str, str] | None:
    """A page's text and its URL after redirects, or None if there is no such page. Some servers say that with 403."""
    try:
        answer = retry(lambda: _whole(_ask(site, "GET", url, 60)), RETRY_PAUSES, if_error=_may_pass)
    except requests.RequestException as error:
        if error.response is not None and error.response.status_code in (403, 404):
            return None
        raise Outage(f"{what} cannot be read ({_cause(error)}). Check its URL, and its token or login.") from None
    return answer.content.decode(errors="replace"), answer.url


def _whole(answer: requests.Response) -> requests.Response:
    _ = answer.content  # reads it, and raises if the connection breaks
    return answer


def digest(site: Site, url: str, algorithm: str, what: str) -> str:
    """The hash of a file, as `sha256:` and its digits."""

    def attempt() -> str:
        state = hashlib.new(algorithm)
        for block in _blocks(site, url):
            state.update(block)
        return f"{algorithm}:{state.hexdigest()}"

    try:
        return retry(attempt, RETRY_PAUSES, if_error=_may_pass)
    except requests.RequestException as error:
        raise Outage(f"{what} cannot be downloaded ({_cause(error)}). Check the index, or run again later.") from None


def local_path(url: str) -> Path:
    return Path(url2pathname(urlsplit(url).path))


def _blocks(site: Site, url: str) -> Iterator[bytes]:
    if url.startswith("file:"):
        with local_path(url).open("rb") as file:
            yield from iter(lambda: file.read(1 << 20), b"")
    else:
        with _ask(site, "GET", url, 60) as answer:
            yield from answer.iter_content(1 << 20)


def megabytes(site: Site, file: dict[str, Any], name: str) -> int:
    """The size of a file in uv's pylock.toml, and 0 where its index never says.

    The size picks a layer. A request that may succeed another time is therefore an outage, and never a 0.
    """
    if file.get("size"):
        return round(int(file["size"]) / 1e6)
    if not file.get("url", "").startswith(("http://", "https://")):
        return 0
    try:
        size = retry(lambda: _size(site, file["url"]), RETRY_PAUSES, if_error=_may_pass)
    except requests.RequestException as error:
        if not _may_pass(error):
            return 0
        raise Outage(
            f"The index did not give the size of {name} ({_cause(error)}). Check the index, or run again later."
        ) from None
    return round(size / 1e6)


def _size(site: Site, url: str) -> int:
    # Some servers refuse HEAD, or answer it with no length. Of a GET only the headers are read.
    with contextlib.suppress(requests.HTTPError, requests.ConnectionError):
        size = _stated_size(site, "HEAD", url)
        if size:
            return size
    return _stated_size(site, "GET", url)


def _stated_size(site: Site, method: str, url: str) -> int:
    with _ask(site, method, url, 10) as answer:
        length = answer.headers.get("Content-Length", "")
    return int(length) if length.isdecimal() else 0


def _may_pass(error: BaseException) -> bool:
    """Whether another try may succeed. A refusal lasts: uv may have a login or certificate that this program lacks."""
    if not isinstance(error, requests.RequestException):
        return False
    if error.response is not None:
        return error.response.status_code not in (401, 403, 404, 405)
    return "CERTIFICATE_VERIFY_FAILED" not in str(error)


def _cause(error: requests.RequestException) -> str:
    """A few words for the error. Its own text is not shown, since the URL in it may hold a token."""
    if error.response is not None:
        return f"HTTP {error.response.status_code}"
    if isinstance(error, requests.exceptions.SSLError):
        return "TLS failed; the site file's `ca-bundle` names private certificates"
    return "no answer in time" if isinstance(error, requests.Timeout) else "the connection failed"
