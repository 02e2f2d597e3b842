"""GitHub's REST API, for the repository that the workflow runs in."""

from collections.abc import Collection, Iterator
from typing import Any

import requests

from builder.errors import Outage
from builder.nightly import actions
from builder.util import processes
from builder.util.retries import retry

PAUSES = (2, 10)  # seconds
TIMEOUT = 120


class GitHub:
    def __init__(self) -> None:
        self._root = f"{actions.variable('GITHUB_API_URL')}/repos/{actions.variable('GITHUB_REPOSITORY')}"
        self._headers = {
            "Accept": "application/vnd.github+json",
            "Authorization": f"Bearer {actions.variable('GH_TOKEN')}",
        }

    def call(self, method: str, path: str, *, accepts: Collection[int] = (), **options: Any) -> requests.Response:
        """`path` starts at the repository. Any status of 400 or more is an outage, unless it is among `accepts`."""

        def attempt() -> requests.Response:
            return requests.request(method, self._root + path, headers=self._headers, timeout=TIMEOUT, **options)

        may_repeat = method != "POST"  # one whose answer was lost may have opened an issue
        processes.announce(f"{method} {self._root}{path}")
        try:
            response = retry(
                attempt,
                PAUSES,
                if_result=lambda answer: may_repeat and answer.status_code >= 500,
                if_error=lambda error: may_repeat and isinstance(error, requests.RequestException),
            )
        except requests.RequestException as error:
            raise Outage(f"GitHub did not answer ({error}). Run the job again.") from error
        if response.ok or response.status_code in accepts:
            return response
        next_step = "Check the job's `permissions`." if response.status_code < 500 else "Run the job again."
        raise Outage(f"GitHub answered {response.status_code} to {method} {path}: {response.text[:300]} {next_step}")

    def pages(self, path: str, **query: str) -> Iterator[Any]:
        """The JSON of each page of a list."""
        number = 1
        while True:
            response = self.call("GET", path, params={**query, "per_page": 100, "page": number})
            yield response.json()
            if "next" not in response.links:
                return
            number += 1
