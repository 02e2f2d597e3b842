"""The site's files, by their paths under report/."""

import json
from collections.abc import Iterator
from typing import Any

from builder.facts import sweep
from builder.matrix.cells import Matrix, Target
from builder.report import cell_page, news, probe_views, release_sheets
from builder.report.badge import badge
from builder.report.junit import junit
from builder.report.machines import machines_of
from builder.report.markup import TEMPLATES, render
from builder.report.own_sheets import own_sheets
from builder.report.picker import Picker
from builder.report.picker_data import picker_data
from builder.report.schemas import result_schema, table_schema
from builder.report.table import Table
from builder.verdicts.changes import Change

# site.css and site.js are these parts, joined in this order.
STYLES = ("base", "states", "index", "cell", "probes", "own", "narrow")
SCRIPTS = ("basics", "picker", "filters", "tables", "start")


def site_files(table: Table, matrix: Matrix, changes: list[Change] | None) -> Iterator[tuple[str, str]]:
    """Yields each file's path and content. The index comes last, so that its links hold while a reader has it open."""
    yield "site.css", _joined(f"styles/{name}.css" for name in STYLES)
    yield "site.js", _joined(f"scripts/{name}.js" for name in SCRIPTS)
    yield ".nojekyll", ""  # so that GitHub Pages serves the files as they are
    for row in table.rows:
        name = row.cell.name
        cell_changes = [change for change in changes or [] if change.cell == name]
        yield f"cells/{name}.html", _page("cell.html", table, changes=cell_changes, **cell_page.values(row))
        yield f"badges/{name}.svg", badge(row)
    sheets = release_sheets.sheets(table, matrix.faults)
    yield (
        "probes.html",
        _page("probes.html", table, sheets=sheets, own=own_sheets(table), state_of=probe_views.state_of),
    )
    yield "sweep.html", _page("sweep.html", table, sweep=sweep.load())
    yield "junit.xml", junit(table)
    yield "result.schema.json", json.dumps(result_schema(), indent=2) + "\n"
    yield "table.schema.json", json.dumps(table_schema(), indent=2) + "\n"
    yield "index.html", _index(table, matrix, changes)


def _joined(parts: Iterator[str]) -> str:
    return "\n".join((TEMPLATES / part).read_text("utf-8") for part in parts)


def _page(template: str, table: Table, **values: Any) -> str:
    labels = news.LABELS | {"outage": "Could not run"}
    return render(template, table=table, as_of=table.as_of, targets=table.targets, labels=labels, **values)


def _index(table: Table, matrix: Matrix, changes: list[Change] | None) -> str:
    picker = Picker(table, matrix)
    return _page(
        "index.html",
        table,
        changes=None if changes is None else news.most_urgent_first(changes),
        picker=picker,
        picker_data=picker_data(picker),
        start=_best_known_gpu(table),
        machines=machines_of(table),
    )


def _best_known_gpu(table: Table) -> Target | None:
    """What the picker shows first: the GPU of the matrix with the best verdict, in the most cells."""

    def best_verdict(target: Target) -> tuple[tuple[int, int, int], int]:
        ranks = [row.verdicts[target.name].rank for row in table.rows if target.name in row.verdicts]
        best = min(ranks)
        return best, -ranks.count(best)

    gpu_targets = [target for target in table.targets if target.gpu]
    return min(gpu_targets, key=best_verdict, default=None)
