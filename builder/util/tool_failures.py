"""Reads a failed tool's output, to tell an outage from a cell's own failure and to find the lines that matter."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from builder.errors import CellFailed, Failure, Outage, ResolveFailed, TokenExpired
from builder.util import indexes, masking, processes
from builder.util.progress import Task
from builder.util.retries import retry

TELLING_LINES = 20
RETRY_PAUSES = (2, 8)
# A second try may get past these. uv has retried its own requests already, but not a download that broke off.
PASSING = r"toomanyrequests|too many requests|\b50[0234]\b|connection reset|unexpected eof|tls handshake timeout"

REFUSED = r"401 unauthorized|403 forbidden|407 proxy auth|valid authentication credentials"
REGISTRY_REFUSED = (
    r"failed to authorize|pull access denied|unauthorized: (authentication required|incorrect)|\": unauthorized"
    r"|requested access to the resource is denied|insufficient_scope|authorization token has expired"
)
# Each shows that the registry had let the tool in, so that a later 401 is not about the login.
ADMITTED = (
    r"^[0-9a-f]{12}: (Pulling fs layer|Download complete|Pull complete|Pushed|Mounted from)"  # docker pull and push
    r"|failed to copy: httpReadSeeker"  # BuildKit and containerd, on their way to a layer
    r"|reading blob sha256:"  # Podman
    r"|anonymous token.*authn\.nvidia\.com"  # where nvcr.io sends only those whose token is stale
)
UNAUTHORIZED = r"401 \(?unauthorized|\bunauthorized:|authentication required"
TOKEN_EXPIRED = (
    "The registry's token ran out during a slow transfer. Run again, or name a nearer mirror in the site file."
)
NOT_FOUND = r"was not found in the (package|provided)|no matching distribution"

# The first match wins.
OUTAGES = {
    r"no space left on device|disk quota exceeded": "The disk is full. Free some space and run again.",
    r"cannot allocate memory|out of memory|exit code: 137|signal: killed": (
        "Memory ran out. Run again with fewer --jobs."
    ),
    r"toomanyrequests|429 too many requests": "The server limits the rate of requests. Log in, use a mirror, or wait.",
    r"invalid peer certificate|certificate signed by unknown|certificate verif\w+ failed": (
        "A server's certificate is not trusted. Name your CA with `ca-bundle` in the site file."
    ),
    rf"{REFUSED}|{REGISTRY_REFUSED}": (
        "A server refused access. Check the login (netrc for an index, `docker login` for a registry)."
    ),
    r"name unknown: the repository with name": (
        "The registry has no such repository, and a push does not make one. Create it, or correct its name."
    ),
    r"cannot connect to the docker daemon|error reading from server|code = unavailable|error during connect": (
        "The engine stopped answering. Restart it and run again."
    ),
    r"network bridge not found": "The engine has no bridge network. Set `network: host` in the site file.",
    r"exec format error": "This engine cannot run the cell's platform. Build it on a machine of that platform.",
    r"status server error|\b50[0234] +(internal server|bad gateway|service unav|gateway time)": (
        "A server failed. Run again later, or name a mirror in the site file."
    ),
    r"status client error|invalid value .* for '--(default-)?index|unsupported `content-type`|too many redirects": (
        "An index does not answer as one. Check its URL, and its token or login."
    ),
    r"dns error|no such host|temporary failure (in name )?resol|could not resolve (host|')|network is unreachable"
    r"|connection (refused|reset|closed|failed)|timed out|network timeout|i/o timeout|tls handshake timeout"
    r"|error sending request|failed to do request|error decoding response body|unable to connect to": (
        "A server cannot be reached. Check the network, or name a mirror in the site file."
    ),
}
CELL_FAILURES = {
    r"hash mismatch": (
        "A file differs from its locked hash. Check the index or mirror; if the change is real, run `lock --upgrade`."
    ),
    r"there is no version of|was not found in the package registry|no matching distribution|404 not found.*\.whl"
    r"|hashes? .*but none were|has no (usable )?wheels": (
        "A locked wheel has been withdrawn from its index, or the mirror lacks it. Run `lock --upgrade`."
    ),
    r"failed to resolve source metadata.*not found|manifest unknown": (
        "The base image has been deleted from its registry. Choose another tag, or run `lock --upgrade`."
    ),
}


def telling_part(output: str) -> str:
    """The few lines of a failed tool's output that say why, masked and indented."""
    output = masking.redact(output)  # before a line is cut, since half of a secret would not be recognised
    lines = _failed_build_step(output) or _from_last_error(output)
    lines = [line for line in lines if line.strip()]
    return "\n".join(f"  {line[:400]}" for line in lines[-TELLING_LINES:])


def _failed_build_step(output: str) -> list[str]:
    """The failed step's last lines, which BuildKit repeats between rules, and its exit code."""
    steps = re.findall(r"^------\n > .*\n((?:.*\n)*?)------$", output, re.MULTILINE)
    if not steps or not steps[-1]:
        return []
    without_times = [re.sub(r"^\d+\.\d+ ", "", line) for line in steps[-1].splitlines()]
    return without_times + re.findall(r"exit code: \d+", output)[-1:]


def _from_last_error(output: str) -> list[str]:
    lines = output.splitlines()
    errors = [index for index, line in enumerate(lines) if line.lower().startswith("error")]
    return lines[errors[-1] :] if errors else lines


def _cause(causes: dict[str, str], evidence: str) -> str | None:
    for pattern, cause in causes.items():
        if re.search(pattern, evidence, re.IGNORECASE):
            return cause
    return None


def outage_cause(output: str) -> str | None:
    """The cause and its cure, if the output shows an outage."""
    # apt reports a server that it could not reach long before it fails on a package that it then cannot find.
    return _cause(OUTAGES, "\n".join([telling_part(output), *re.findall(r"[WE]: Failed to fetch .*", output)]))


def _token_expired(output: str) -> bool:
    was_admitted = re.search(ADMITTED, output, re.MULTILINE)
    return bool(was_admitted and re.search(UNAUTHORIZED, telling_part(output), re.IGNORECASE))


def diagnose(output: str, otherwise: CellFailed | Outage) -> Failure:
    """The failure to raise for a tool's output. `otherwise` says what to make of output that shows no outage."""
    part = telling_part(output)
    if _token_expired(output):
        return TokenExpired(f"{TOKEN_EXPIRED}\n{part}")
    cell_cause = None if isinstance(otherwise, ResolveFailed) else _cell_cause(part)
    cause = None if cell_cause else outage_cause(output)
    if not cause and re.search(NOT_FOUND, " ".join(output.split()), re.IGNORECASE):
        cause = indexes.broken()
    if cause:
        return Outage(f"{cause}\n{part}")
    failure = type(otherwise)(f"{cell_cause or otherwise}\n{part}")
    if not cell_cause:
        failure.output = output
    return failure


def _cell_cause(part: str) -> str | None:
    words = " ".join(part.split())
    if re.search(REFUSED, words, re.IGNORECASE):
        return None  # uv also calls a package "not found" when the index refused the login
    return _cause(CELL_FAILURES, words)


def persist(command: Sequence[str | Path], task: Task, *, env: Mapping[str, str] | None = None) -> processes.Finished:
    """Runs a command that is safe to repeat, again while a server's trouble may pass."""
    return retry(
        lambda: processes.run(command, task.log, env),
        RETRY_PAUSES,
        if_result=_may_pass,
        before_pause=lambda seconds: task.note(f"a server failed; trying again in {seconds:g} s"),
    )


def _may_pass(done: processes.Finished) -> bool:
    if done.code == 0:
        return False
    if _token_expired(done.output):
        # A new pull or push gets a new token. BuildKit's daemon would ask the server that refused it once more.
        return "failed to solve" not in done.output
    if not outage_cause(done.output):
        return False
    return bool(re.search(PASSING, telling_part(done.output), re.IGNORECASE))
