"""Requests to one repository of a registry: the login, tokens and their renewal, and retries."""

import base64
import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import requests
from requests.utils import parse_dict_header
from urllib3.exceptions import ProtocolError

from builder.errors import Outage
from builder.runtimes.logins import Login, registry_login
from builder.util import masking
from builder.util.image_names import DOCKER_HUB, Reference, is_loopback
from builder.util.retries import retry

TIMEOUT = (10, 60)
RETRY_PAUSES = (1, 3)
USUAL_TOKEN_SECONDS = 60  # what the token specification assumes when a server does not say
USED_SHARE = 0.9  # of a token's life


class AccessRefused(Outage):
    """The registry answered 401 or 403."""


@dataclass(frozen=True)
class _Grant:
    """An Authorization header, with the challenge that it answers."""

    header: str
    challenge: str
    renew_at: float = math.inf  # by time.monotonic


class Session:
    """It logs in when the registry asks, and raises Outage for whatever goes wrong."""

    def __init__(self, reference: Reference, certificates: Path | None) -> None:
        self._reference = reference
        host = "registry-1.docker.io" if reference.registry == DOCKER_HUB else reference.registry
        scheme = "http" if is_loopback(host) else "https"
        self._root = f"{scheme}://{host}/v2/{reference.repository}"
        self._http = requests.Session()
        self._verify = str(certificates) if certificates else True
        self._grant: _Grant | None = None

    def call(self, method: str, path: str, headers: dict[str, str], **options: Any) -> requests.Response:
        """Sends a request to a path in the repository, or to a whole URL. The answer is a success or a 404."""
        url = path if "://" in path else f"{self._root}/{path}"
        auth = self._authorize if self._is_at_home(url) else None
        # A stale token takes two challenges at nvcr.io. The first names a server that refuses whoever has no login,
        # and only a request without a token is sent to the right one:
        # https://github.com/NVIDIA/nvidia-container-toolkit/issues/1945
        challenges = 2 if self._grant else 1
        answer = self._send(method, url, headers=headers, auth=auth, **options)
        for _ in range(challenges):
            if answer.status_code != 401 or not self._is_at_home(answer.url):
                break
            answer.close()
            self._grant = self._answer_challenge(answer.headers.get("WWW-Authenticate", ""))
            answer = self._send(method, url, headers=headers, auth=auth, **options)
            if self._grant:
                break
        self._check(answer)
        return answer

    def _check(self, answer: requests.Response) -> None:
        registry = self._reference.registry
        if answer.status_code in (401, 403):
            raise AccessRefused(
                f"{registry} refused access to {self._reference.repository}. "
                f"Check the name and what your login may do there, or run `docker login {registry}`."
            )
        if not answer.ok and answer.status_code != 404:
            raise Outage(f"{registry} answered {answer.status_code}: {masking.redact(answer.text)[:200]}")

    def _is_at_home(self, url: str) -> bool:
        """Whether the URL is the registry's own. Another host or port gets no login, nor does a step down to HTTP."""
        return not self._http.should_strip_auth(self._root, url)  # type: ignore[no-untyped-call, unused-ignore]

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        """Renews an old token first: a server that refuses an upload may hang up before its 401 can be read."""
        if self._grant and time.monotonic() >= self._grant.renew_at:
            self._grant = self._answer_challenge(self._grant.challenge)
        if self._grant:
            request.headers["Authorization"] = self._grant.header
        return request

    def _send(self, method: str, url: str, **options: Any) -> requests.Response:
        """Sends a request, again while the registry is busy or the connection breaks off."""
        registry = self._reference.registry
        try:
            answer = retry(
                lambda: self._http.request(method, url, timeout=TIMEOUT, verify=self._verify, **options),
                RETRY_PAUSES,
                if_result=_is_busy,
                if_error=_broke_off,
            )
        except requests.exceptions.SSLError as error:
            raise Outage(f"{registry}'s certificate is not trusted. Set `ca-bundle` in the site file.") from error
        except requests.RequestException as error:
            raise Outage(
                f"{registry} cannot be reached. Check the network, or name a mirror or a substitute in a site file."
            ) from error
        if _is_busy(answer):
            cause = "limits the rate of requests" if answer.status_code == 429 else f"answers {answer.status_code}"
            raise Outage(f"{registry} {cause}. Log in, name a mirror in the site file, or run again later.")
        return answer

    def _answer_challenge(self, challenge: str) -> _Grant | None:
        """What a WWW-Authenticate header asks for, if it can be had."""
        login = registry_login(self._reference.registry)
        scheme, _, parameters = challenge.partition(" ")
        parsed = parse_dict_header(parameters)  # type: ignore[no-untyped-call, unused-ignore]
        fields = {name: value for name, value in parsed.items() if value is not None}
        if scheme.lower() == "bearer" and "realm" in fields:
            return _granted(self._ask_for_token(fields, login), challenge)
        if login is None:
            return None
        return _Grant("Basic " + base64.b64encode(f"{login.user}:{login.secret}".encode()).decode(), challenge)

    def _ask_for_token(self, challenge: dict[str, str], login: Login | None) -> requests.Response:
        realm, service, scope = challenge["realm"], challenge.get("service"), challenge.get("scope", "")
        if login and login.is_identity_token:
            # https://github.com/distribution/distribution/blob/main/docs/content/spec/auth/oauth.md
            form = {"grant_type": "refresh_token", "refresh_token": login.secret, "client_id": "torchmatrix"}
            return self._send("POST", realm, data=form | {"service": service, "scope": scope})
        auth = (login.user, login.secret) if login else None
        return self._send("GET", realm, params={"service": service, "scope": scope.split()}, auth=auth)


def _granted(answer: requests.Response, challenge: str) -> _Grant | None:
    """The token in a token server's answer, if it has one."""
    if not answer.ok:
        return None
    try:
        fields = dict(answer.json())
        seconds = float(fields.get("expires_in") or USUAL_TOKEN_SECONDS)
    except (ValueError, TypeError):
        return None
    token = fields.get("token") or fields.get("access_token")
    if not token:
        return None
    return _Grant(f"Bearer {token}", challenge, time.monotonic() + seconds * USED_SHARE)


def _is_busy(answer: requests.Response) -> bool:
    return answer.status_code == 429 or answer.status_code >= 500


def _broke_off(error: BaseException) -> bool:
    """Whether a connection was made and then reset or closed. One that was never made is not worth a wait."""
    return any(isinstance(reason, ProtocolError) for reason in error.args)
