"""The little that locking fetches itself, with the logins and certificates that uv would use."""

from typing import Any
from urllib.parse import unquote, urlsplit

import requests

from builder import processes
from builder.config.site import Site
from builder.errors import Outage

RETRY_PAUSES = (1, 3, 0)


def _ask(site: Site, method: str, url: str, seconds: int) -> requests.Response:
    indexes = map(urlsplit, (site.default_index or "", *site.indexes.values()))
    own = next((one for one in indexes if one.username and one.hostname == urlsplit(url).hostname), None)
    login = (unquote(own.username or ""), unquote(own.password or "")) if own else None
    verify = str(site.certificates) if site.certificates else True
    answer = requests.request(method, url, auth=login, verify=verify, timeout=(10, seconds))
    answer.raise_for_status()
    return answer


def content(site: Site, url: str, what: str) -> bytes:
    for seconds in RETRY_PAUSES:
        try:
            return _ask(site, "GET", url, 60).content
        except requests.RequestException as error:
            cause = processes.redact(str(error))
            processes.pause(seconds)
    raise Outage(f"{what} cannot be downloaded ({cause}). Check the index, or run again later.")


def megabytes(site: Site, file: dict[str, Any]) -> int:
    """Of a file in uv's pylock.toml. It only picks a layer and sizes up a build, so 0 will do for unknown."""
    try:
        size = file.get("size") or _ask(site, "HEAD", file["url"], 10).headers["Content-Length"]
        return round(int(size) / 1e6)
    except (requests.RequestException, KeyError, ValueError):
        return 0
