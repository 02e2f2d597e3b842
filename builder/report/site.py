"""The site's files, by their paths under report/."""

import json
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

from builder.facts import sweep
from builder.matrix.cells import Matrix, Target
from builder.matrix.project import Project
from builder.report import cell_page, commit_words, fault_pages, news, probe_views, release_sheets, reported_page
from builder.report.badge import badge, of_releases
from builder.report.carried import FILE_NAME
from builder.report.carried.archive import archive
from builder.report.commands import Commands
from builder.report.cured import way_out
from builder.report.junit import junit
from builder.report.machines import machines_of
from builder.report.markup import TEMPLATES, render
from builder.report.own_sheets import own_sheets
from builder.report.picker import Picker
from builder.report.picker_data import PickerData
from builder.report.schemas import result_schema, table_schema
from builder.report.table import Table
from builder.report.upgrades import of_cells
from builder.verdicts.changes import Change

# site.css and site.js are these parts, joined in this order.
STYLES = ("base", "states", "index", "cell", "probes", "own", "faults", "origin", "narrow")
SCRIPTS = (
    *("basics", "address", "commands", "gpus", "verdicts", "answer", "cell", "picker"),
    *("filters", "tables", "view", "faults", "badge", "start"),
)


def site_files(project: Project, table: Table, changes: list[Change] | None) -> Iterator[tuple[str, str | bytes]]:
    """Yields each file's path and content. The index comes last, so that its links hold while a reader has it open."""
    yield "site.css", _joined(f"styles/{name}.css" for name in STYLES)
    yield "site.js", _joined(f"scripts/{name}.js" for name in SCRIPTS)
    yield ".nojekyll", ""  # so that GitHub Pages serves the files as they are
    yield FILE_NAME, archive(project, table)
    matrix = project.matrix
    picker = Picker(table, matrix)
    advice = Commands(table.origin)
    data = PickerData(picker, advice)
    yield "answers.js", render("answers.js", data=data.shared())
    page = partial(_page_renderer(table, matrix), commands=advice, way_out=cache(partial(way_out, picker)))
    for row in table.rows:
        name = row.cell.name
        cell_changes = [change for change in changes or [] if change.cell == name]
        yield (
            f"cells/{name}.html",
            page("cell.html", changes=cell_changes, **cell_page.values(row, picker, data, advice)),
        )
        yield f"badges/{name}.svg", badge(row)
    sheets = release_sheets.sheets(table, matrix.faults)
    yield "probes.html", page("probes.html", sheets=sheets, own=own_sheets(table))
    yield "upgrades.html", page("upgrades.html", **of_cells.values(table, matrix))
    yield "sweep.html", page("sweep.html", sweep=sweep.load())
    yield from fault_pages.files(has_upgrades=bool(list(of_cells.pairs(table)))).items()
    yield "reported.html", page("reported.html", **reported_page.values(table))
    badge_text, badge_svg = of_releases(table)
    yield "badge.svg", badge_svg
    yield "junit.xml", junit(table)
    yield "result.schema.json", json.dumps(result_schema(), indent=2) + "\n"
    yield "table.schema.json", json.dumps(table_schema(), indent=2) + "\n"
    yield "index.html", page("index.html", badge_text=badge_text, **_index_values(table, changes))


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

    def best_verdict(target: Target) -> tuple[tuple[int, int, int], int]:
        ranks = [row.verdicts[target.name].rank for row in table.rows if target.name in row.verdicts]
        best = min(ranks)
        return best, -ranks.count(best)

    gpu_targets = [target for target in table.targets if target.gpu]
    return min(gpu_targets, key=best_verdict, default=None)
