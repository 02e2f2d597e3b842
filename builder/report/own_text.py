"""The user's own probes across cells, for a terminal."""

from builder.report.own_sheets import NOTHING, Comparison, OwnSheet, own_sheets, shortened
from builder.report.table import Table
from builder.util.text import columns, fitted

SHOWN_PROBES = 8
SHOWN_LINES = 9  # of a probe's figures, and of its failing tests
LABEL_WIDTH = 44
VALUE_WIDTH = 24
MORE = "report/probes.html has the rest."


def own_grids(table: Table) -> list[str]:
    return [_grid(sheet) for sheet in own_sheets(table)]


def _grid(sheet: OwnSheet) -> str:
    grid = [[f"Your probes on {sheet.device}", *sheet.cells]]
    is_cut = len(sheet.comparisons) > SHOWN_PROBES
    for comparison in sorted(sheet.comparisons, key=_is_uneventful)[:SHOWN_PROBES]:
        grid.append([comparison.id, *(probe.status if probe else NOTHING for probe in comparison.probes)])
        # With one cell, the failures above have named these tests.
        tests = comparison.failing_tests if len(sheet.cells) > 1 else []
        for lines in (comparison.measures, comparison.figures, tests):
            is_cut = is_cut or len(lines) > SHOWN_LINES
            for label, values in lines[:SHOWN_LINES]:
                grid.append([f"  {shortened(label, LABEL_WIDTH)}", *(shortened(text, VALUE_WIDTH) for text in values)])
    return f"{columns(grid)}\n{fitted(MORE)}" if is_cut else columns(grid)


def _is_uneventful(comparison: Comparison) -> bool:
    return not any(probe and (probe.failed or probe.figures or probe.tests) for probe in comparison.probes)
