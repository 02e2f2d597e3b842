"""What GitHub Actions gives a step, and the ways in which the step answers."""

import os
from datetime import datetime
from pathlib import Path

from builder.errors import BadInput
from builder.util.masking import redact
from builder.util.text import printable

MAX_SUMMARY_BYTES = 1_000_000  # GitHub drops a summary of over 1 MiB
SECRET_PREFIX = "TORCHMATRIX_SECRET_"


def variable(name: str) -> str:
    value = os.environ.get(name)
    if not value:
        raise BadInput(f"{name} is not set. `nightly` is for the workflow that `init --ci` writes; by hand, use `run`.")
    return value


def take_secrets() -> None:
    """Gives each of the step's secrets its own name. One that the repository lacks comes empty, and changes nothing."""
    for carrier in [name for name in os.environ if name.startswith(SECRET_PREFIX)]:
        value = os.environ.pop(carrier)
        if value:
            os.environ[carrier.removeprefix(SECRET_PREFIX)] = value


def folder(name: str) -> Path:
    """A folder that lasts for this job. It lies outside the checkout, so it is no part of the user's project."""
    return Path(variable("RUNNER_TEMP"), name)


def started() -> datetime:
    """When the night began."""
    try:
        return datetime.fromisoformat(variable("STARTED"))
    except ValueError as error:
        raise BadInput("STARTED is no time. Set it to the output `started` of the job `plan`.") from error


def run_url() -> str:
    return f"{variable('GITHUB_SERVER_URL')}/{variable('GITHUB_REPOSITORY')}/actions/runs/{variable('GITHUB_RUN_ID')}"


def set_output(name: str, value: str) -> None:
    with open(variable("GITHUB_OUTPUT"), "a", encoding="utf-8") as file:
        print(f"{name}={value}", file=file)


def write_summary(markdown: str) -> None:
    data = markdown.encode()
    if len(data) > MAX_SUMMARY_BYTES:
        data = data[:MAX_SUMMARY_BYTES].rpartition(b"\n")[0] + b"\n\nThe rest is in the artifact `report`.\n"
    Path(variable("GITHUB_STEP_SUMMARY")).write_bytes(data)


def annotate(level: str, title: str, text: str) -> None:
    """Puts a line on the run's page. `level` is error, warning or notice."""
    message = printable(redact(text)).replace("%", "%25")
    print(f"::{level} title={title}::{message}", flush=True)
