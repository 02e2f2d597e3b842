"""The site's files, by their paths under report/."""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import Any

from builder.facts import sweep
from builder.matrix.cells import Matrix, Target
from builder.matrix.project import Project
from builder.report import cell_page, commit_words, fault_pages, news, probe_views, release_sheets, reported_page
from builder.report.badge import badge, of_releases
from builder.report.carried import FILE_NAME
from builder.report.carried.archive import archive
from builder.report.carried.sources import Sources
from builder.report.commands import Commands
from builder.report.cured import way_out
from builder.report.junit import junit
from builder.report.machines import machines_of
from builder.report.markup import TEMPLATES, render
from builder.report.own_sheets import own_sheets
from builder.report.picker import Picker
from builder.report.picker_data import PickerData
from builder.report.schemas import result_schema, table_schema
from builder.report.table import Row, Table
from builder.report.upgrades import of_cells
from builder.util import workers
from builder.verdicts.changes import Change

# site.css and site.js are these parts, joined in this order.
STYLES = ("base", "states", "index", "cell", "probes", "own", "faults", "origin", "narrow")
SCRIPTS = (
    *("basics", "address", "commands", "gpus", "verdicts", "answer", "cell", "picker"),
    *("filters", "tables", "view", "faults", "badge", "start"),
)
WORTH_A_WORKER = 10  # cells

Files = Mapping[str, str | bytes]  # by their paths


def site_files(project: Project, table: Table, changes: list[Change] | None) -> Iterator[tuple[str, str | bytes]]:
    """Yields each file's path and content. The index comes last, so that its links hold while a reader has it open."""
    site = _Site(project, table, changes)
    drawn = partial(workers.mapped, lambda draw: draw(), workers=len(table.rows) // WORTH_A_WORKER)
    # The picker's answers are worked out in this process, so that the workers of the cells' pages inherit them.
    [without_picker] = drawn([site.without_picker], while_waiting=site.answers)
    yield from without_picker.items()
    yield "answers.js", site.answers()
    cells = [partial(site.cell, row) for row in table.rows]
    for part in drawn([*cells, site.index]):
        yield from part.items()


class _Site:
    """Draws the parts of the site. None needs another, so workers can share them out."""

    def __init__(self, project: Project, table: Table, changes: list[Change] | None) -> None:
        self._project = project
        self._table = table
        self._changes = changes
        self._picker = Picker(table, project.matrix)
        self._sources = Sources(project, table.origin)
        self._advice = Commands(table.origin, self._sources)
        self._data = PickerData(self._picker, self._advice)
        way_out_of = cache(partial(way_out, self._picker))
        self._page = partial(_page_renderer(table, project.matrix), commands=self._advice, way_out=way_out_of)
        self.answers = cache(self._answers)

    def _answers(self) -> str:
        return render("answers.js", data=self._data.shared())

    def without_picker(self) -> Files:
        return {**self._faults(), **self._overviews(), **self._program()}

    def _faults(self) -> Files:
        return fault_pages.files(has_upgrades=bool(list(of_cells.pairs(self._table))))

    def _overviews(self) -> Files:
        table, matrix, page = self._table, self._project.matrix, self._page
        sheets = release_sheets.sheets(table, matrix.faults)
        return {
            "probes.html": page("probes.html", sheets=sheets, own=own_sheets(table)),
            "upgrades.html": page("upgrades.html", **of_cells.values(table, matrix)),
            "sweep.html": page("sweep.html", sweep=sweep.load()),
            "reported.html": page("reported.html", **reported_page.values(table)),
            "junit.xml": junit(table),
        }

    def _program(self) -> Files:
        return {
            "site.css": _joined(f"styles/{name}.css" for name in STYLES),
            "site.js": _joined(f"scripts/{name}.js" for name in SCRIPTS),
            ".nojekyll": "",  # so that GitHub Pages serves the files as they are
            FILE_NAME: archive(self._project, self._table, self._sources),
            "result.schema.json": json.dumps(result_schema(), indent=2) + "\n",
            "table.schema.json": json.dumps(table_schema(), indent=2) + "\n",
        }

    def cell(self, row: Row) -> Files:
        name = row.cell.name
        changes = [change for change in self._changes or [] if change.cell == name]
        values = cell_page.values(row, self._picker, self._data, self._advice)
        return {
            f"cells/{name}.html": self._page("cell.html", changes=changes, **values),
            f"badges/{name}.svg": badge(row),
        }

    def index(self) -> Files:
        badge_text, badge_svg = of_releases(self._table)
        values = _index_values(self._table, self._changes)
        return {"badge.svg": badge_svg, "index.html": self._page("index.html", badge_text=badge_text, **values)}


def _joined(parts: Iterator[str]) -> str:
    return "\n".join((TEMPLATES / part).read_text("utf-8") for part in parts)


def _page_renderer(table: Table, matrix: Matrix) -> Callable[..., str]:
    """Renders a template with the variables that every page has."""
    return partial(
        render,
        table=table,
        as_of=table.as_of,
        targets=table.targets,
        labels=news.LABELS | {"outage": "Could not run"},
        fault_page=fault_pages.FaultLinks(matrix.faults).page,
        commit_words=commit_words,
        state_of=probe_views.state_of,
        upgraded={after.cell.name: before.cell.name for before, after in of_cells.pairs(table)},
    )


def _index_values(table: Table, changes: list[Change] | None) -> dict[str, Any]:
    return {
        "changes": None if changes is None else news.most_urgent_first(changes),
        "start": _best_known_gpu(table),
        "machines": machines_of(table),
    }


def _best_known_gpu(table: Table) -> Target | None:
    """What the picker shows first: the GPU of the matrix with the best verdict, in the most cells."""

    def best_verdict(target: Target) -> tuple[tuple[int, ...], int]:
        ranks = [row.verdicts[target.name].rank for row in table.rows if target.name in row.verdicts]
        best = min(ranks)
        return best, -ranks.count(best)

    gpu_targets = [target for target in table.targets if target.gpu]
    return min(gpu_targets, key=best_verdict, default=None)
