"""Recognises a probe that failed for want of the network."""

from __future__ import annotations

import re
from dataclasses import replace

from probes.protocol.details import FAILED_TESTS
from probes.protocol.messages import with_advice
from probes.protocol.outcomes import Finding, outage
from probes.protocol.own_request import UserCommand, UserFile
from probes.user.command_output import ending_errors
from probes.workers.trouble import is_mistake

# As the C library, curl, urllib3 and transformers put it.
_NO_NETWORK = re.compile(
    r"Temporary failure in name resolution|Network is unreachable|Could not resolve (host|proxy)"
    r"|(Unable to|Cannot) connect to proxy|We couldn't connect to"
)
_CURE = "In a container, a probe reaches the network only with `network: true`. Or give it data with `mounts`."


def explained(finding: Finding, source: UserCommand | UserFile) -> Finding:
    """An outage if the probe was to have the network, and otherwise the failure with what to do about it."""
    if finding.status not in ("wrong", "error"):
        return finding
    errors = _errors(finding, source)
    offline = [error for error in errors if _NO_NETWORK.search(error) and not is_mistake(error)]
    if not offline:
        return finding
    if not source.network:
        return replace(finding, message=with_advice(finding.message, _CURE, ""))
    if offline == errors:
        return outage(f"the network cannot be reached; check it, the proxies and the site's `network` ({errors[0]})")
    return finding


def _errors(finding: Finding, source: UserCommand | UserFile) -> list[str]:
    if isinstance(source, UserFile):
        return [finding.message.partition("\n")[0]]
    tests = finding.details.get("tests", [])
    return [test["message"] for test in tests if test["outcome"] in FAILED_TESTS] or ending_errors(finding.message)
