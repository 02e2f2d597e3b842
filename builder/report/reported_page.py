"""What reported.html shows of each reported environment, and where to send another."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from builder.matrix.origin import Origin
from builder.report.disclosure import DISCLOSED
from builder.report.reported_data import MOST_FAILURES, cut, failures_of, reported_data
from builder.report.table import Table
from builder.results.models import Probe, Result
from builder.results.reasons import FAILED_AS
from builder.util.text import listed
from probes.protocol import advice, messages
from probes.protocol.editions import edition_of

LONGEST_MESSAGE = 2100  # a little over what `doctor` writes


class Failure(NamedTuple):
    """`causes`, `cures` and `sources` are from this release's table of faults, and never from the file."""

    probe: str | None
    device: str | None
    how: str
    blocking: bool
    message: str
    causes: list[str]
    cures: list[str]
    sources: list[str]
    has_changed: bool  # the probe has been revised since


def values(table: Table) -> dict[str, Any]:
    """The variables of reported.html."""
    environments = [_environment(reported.result) for reported in table.reported]
    return {"environments": environments, "disclosed": DISCLOSED, "send_to": _where_to_send(table.origin)}


def _where_to_send(origin: Origin | None) -> str | None:
    if origin is None or origin.url is None:
        return None
    return f"{origin.url}/issues/new/choose" if origin.url.startswith("https://github.com/") else origin.url


def _environment(result: Result) -> dict[str, Any]:
    selection = cut(listed(result.selection, 5)) if result.selection else None
    outage = result.message[:LONGEST_MESSAGE] if result.outcome != "probed" else None
    extras = {"started": result.started, "selection": selection, "outage": outage}
    return reported_data(result) | extras | {"failures": list(_failures(result))}


def _failures(result: Result) -> Iterator[Failure]:
    environment = result.environment.model_dump()
    for probe in failures_of(result)[:MOST_FAILURES]:
        yield _failure(probe, environment)


def _failure(probe: Probe, environment: dict[str, Any]) -> Failure:
    message = messages.tidied(probe.message[:LONGEST_MESSAGE]).strip()
    error, _ = messages.split(message)
    _, lines = messages.split(advice.advised(cut(probe.id) or "", probe.device, error, environment) or "")
    return Failure(
        probe=cut(probe.id),
        device=cut(probe.device),
        how=FAILED_AS[probe.status],
        blocking=probe.blocking,
        message=error if lines else message,
        causes=_starting(messages.FAULT, lines),
        cures=_starting(messages.CURE, lines),
        sources=_starting(messages.REPORT, lines),
        has_changed=probe.edition < edition_of(cut(probe.id) or ""),
    )


def _starting(start: str, lines: list[str]) -> list[str]:
    return [line.removeprefix(start) for line in lines if line.startswith(start)]
