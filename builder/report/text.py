"""The table for a terminal and for Markdown."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from builder.report import commit_words
from builder.report.machines import machines_of
from builder.report.markup import safe_link
from builder.report.own_text import own_grids
from builder.report.reported_data import reported_grid
from builder.report.table import Run, Table, runs_of
from builder.report.terminal_reasons import Told, every_reason, leading_reasons
from builder.results import probe_text
from builder.results.models import Probe, Result
from builder.results.reasons import FAILED_AS
from builder.util.text import columns, fitted, printable

DETAILED_ROWS = 2
MARKDOWN_LINK = "[{text}](<{url}>)"
UNCHECKED = "Results of `doctor` from outside the matrix. Nobody has checked them, and they change no verdict."
ADVISORY = "Advisory probes test corner cases, so their failures change no verdict."


def for_terminal(table: Table, *, failures: Sequence[str] = (), told: Told | None = None) -> str:
    """The verdicts, the command's `failures`, the reasons that it has not `told`, and what the probes found."""
    is_detailed = len(table.rows) <= DETAILED_ROWS
    reasons = every_reason if is_detailed else leading_reasons
    runs = [(f"{row.cell.name} on {run.device}", run) for row in table.rows for run in row.runs]
    legend, *notes = table.notes
    causes = [*failures, "\n".join(reasons(table, told or Told()))]
    endnotes = [
        "\n".join(_run_lines(runs, is_detailed=is_detailed)),
        "\n".join(map(printable, notes)),
    ]
    verdicts = f"{columns(table.verdict_grid())}\n{fitted(legend)}"
    return "\n\n".join(filter(None, [verdicts, *map(fitted, causes), *own_grids(table), *map(fitted, endnotes)]))


def for_result(result: Result) -> str:
    """One result that belongs to no cell."""
    environment = result.environment
    gpus = ", ".join(gpu.name for gpu in environment.gpus) or "no GPU"
    versions = f"torch {environment.torch or 'unknown'}, CUDA {environment.cuda or 'none'}, Python {environment.python}"
    runs = [(f"On {run.device}", run) for run in runs_of([result])]
    return fitted("\n".join([printable(f"{versions}, {gpus}"), *_run_lines(runs, is_detailed=True)]))


def _run_lines(runs: Sequence[tuple[str, Run]], *, is_detailed: bool) -> Iterator[str]:
    """How many probes passed and failed in each run, which comes with its title."""
    for title, run in runs:
        scope = "" if run.result.scope == "image" else f" ({run.result.scope})"
        yield printable(f"{title}{scope}: {probe_text.counts(run.probes)}.")
        if is_detailed:
            yield from map(printable, _run_details(run))
    if any(_advisory_failures(run.probes) for _, run in runs):
        yield ADVISORY


def _run_details(run: Run) -> Iterator[str]:
    by_status: dict[str, list[Probe]] = {}
    for probe in _advisory_failures(run.probes):
        by_status.setdefault(probe.status, []).append(probe)
    for status, probes in by_status.items():
        families = Counter(probe.family for probe in probes)
        where = ", ".join(f"{count} in {family}" for family, count in families.items())
        yield f"  {len(probes)} {FAILED_AS[status]} (advisory): {where}."
    tested = {probe.family for probe in run.probes if probe.status != "skipped"}
    untested = [family for family in run.families() if family not in tested]
    if untested:
        yield f"  Not tested: {', '.join(untested)}."


def _advisory_failures(probes: Sequence[Probe]) -> list[Probe]:
    return [probe for probe in probes if probe.failed and not probe.blocking]


def escape(text: str) -> str:
    """Text that Markdown shows as it is."""
    text = printable(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"([\\`*|\[\]~$@#]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9]))", r"\\\1", text)


def markdown_link(title: str, url: str | None) -> str:
    """A link in brackets, after a space. Nothing where there is no safe URL."""
    link = safe_link(url)
    return f" ([{title}](<{link}>))" if link else ""


def markdown_grid(grid: list[list[str]]) -> str:
    rows = [[escape(text) for text in row] for row in grid]
    rows.insert(1, ["---"] * len(grid[0]))
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def markdown_summary(table: Table) -> list[str]:
    """The verdicts, with what it takes to read them."""
    machines = "; ".join(f"{machine.name} {machine.when}" for machine in machines_of(table))
    measured = f"Measured on {machines}." if machines else "Nothing here has been measured yet."
    return [markdown_grid(table.verdict_grid()), *map(escape, [*table.notes, measured])]


def markdown_origin(table: Table) -> list[str]:
    """A paragraph that names the project and the commits that were tested."""
    if table.origin is None:
        return []
    return [commit_words.joined(commit_words.heading(table.origin, table.tested), escape, MARKDOWN_LINK)]


def for_markdown(table: Table) -> str:
    sections = ["# Compatibility", *markdown_origin(table), *markdown_summary(table)]
    if table.families:
        sections += ["## Probes", markdown_grid(table.family_grid())]
    reasons = []
    for row in table.rows:
        for reason, targets in row.targets_by_reason().items():
            place = f"**{escape(row.cell.name)}** on {escape(', '.join(targets))}"
            reasons.append(f"- {place}: {escape(reason.text)}{markdown_link('source', reason.url)}")
    if reasons:
        sections += ["## Reasons", "\n".join(reasons)]
    if table.reported:
        grid = reported_grid([reported.result for reported in table.reported])
        sections += ["## Reported environments", UNCHECKED, markdown_grid(grid)]
    return "\n\n".join(sections) + "\n"
