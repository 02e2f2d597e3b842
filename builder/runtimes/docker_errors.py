"""What Docker's SDK raises, as an outage."""

import contextlib
from collections.abc import Iterator

import docker.errors
import requests
import urllib3

from builder.errors import Outage

ENGINE_ERRORS = (docker.errors.DockerException, requests.RequestException, urllib3.exceptions.HTTPError)


@contextlib.contextmanager
def engine_calls() -> Iterator[None]:
    try:
        yield
    except ENGINE_ERRORS as error:
        detail = getattr(error, "explanation", None) or "it stopped answering"
        raise Outage(f"Docker failed ({detail}). Check the engine and run again.") from error
