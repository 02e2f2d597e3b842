from dataclasses import replace
from datetime import timedelta

import pytest

from builder.matrix.cells import Base, Cell, Waiver
from builder.report.table import make_table
from builder.report.text import for_markdown, for_terminal
from builder.results.blocking import judged, today
from builder.results.models import Result
from builder.verdicts.evidence import Evidence
from tests.support.evidence import NOW, probe, result

CELL = Cell("cell", Base("b", "b", "b"), "2.4", "cu121", "3.11")
RAN = result(probe("wrong", id="eigh/a[1]"), probe("wrong", id="sweep/b", blocking=False))


@pytest.fixture(autouse=True)
def one_day(monkeypatch):
    """Midnight must not come between a waiver and its judgement."""
    monkeypatch.setattr("builder.results.blocking.now", lambda: NOW)


def blocking(ran, **rules):
    return [each.blocking for each in judged(ran, replace(CELL, **rules)).probes]


def test_require_and_waive_reverse_the_default_and_a_waiver_wins():
    assert blocking(RAN, require=("sweep",)) == [True, True]
    assert blocking(RAN, require=("*",), waivers=(Waiver("eigh/a", "known"),)) == [False, True]


def test_a_stored_result_is_judged_by_todays_matrix():
    stored = judged(RAN, replace(CELL, require=("sweep",), waivers=(Waiver("eigh", "known", today()),)))
    assert [each.blocking for each in stored.probes] == [False, True]
    stored = Result.model_validate_json(stored.text())
    assert blocking(stored) == [True, False]
    assert blocking(stored, waivers=(Waiver("eigh", "known", today() - timedelta(days=1)),)) == [True, False]


def test_every_report_shows_waivers():
    cell = replace(CELL, waivers=(Waiver("eigh", "ticket <7>"), Waiver("ddp", "old", today() - timedelta(days=1))))
    table = make_table([cell], cell.targets, {"cell": Evidence()})
    assert "eigh is waived: ticket <7>." in for_terminal(table)
    assert "ticket &lt;7&gt;" in for_markdown(table)
    assert "The waiver of ddp expired" in for_markdown(table)
    assert [waiver["expired"] for waiver in table.data()["cells"][0]["waivers"]] == [False, True]
