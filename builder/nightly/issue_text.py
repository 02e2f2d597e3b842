"""A night in Markdown, for the issue and the run's summary.

GitHub finds @names and #numbers even behind a backslash, so whatever comes from the user's code goes into code marks.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from builder.nightly.night import Night, onset
from builder.report import commit_words
from builder.report.markup import safe_link
from builder.report.table import Row
from builder.results import wording
from builder.results.reasons import FAILED_AS
from builder.results.tracebacks import Tracebacks
from builder.util.files import fingerprint
from builder.util.masking import redact
from builder.util.text import counted, listed, printable
from builder.verdicts.changes import Change
from builder.verdicts.differences import Pair, comparison_of, differences_of
from builder.verdicts.evidence import Evidence
from builder.verdicts.failures import CellFailure
from probes.protocol.messages import tidied

# GitHub refuses an issue of over 65,536 characters. The marker, the heading and the outages have the rest.
ROOM_FOR_CELLS = 40_000  # bytes, as are the next two
LONGEST_BLOCK = 5_000
LONGEST_SPAN = 600
TOLD_PROBES = 4  # of each cell
NAMED = 12
BUILD_FAILED_AS = {"resolve-failed": "It does not lock", "build-failed": "It does not build"}


@dataclass(frozen=True)
class Text:
    title: str
    markdown: str
    failures: dict[str, str]  # the name of each failed build, probe or test, by a key that stays from night to night
    is_complete: bool  # no outage has hidden anything
    run_url: str

    def news(self, names: list[str]) -> str:
        items = [f"- {span(name)}" for name in names[:NAMED]]
        if names[NAMED:]:
            items.append(f"- and {len(names) - NAMED} more")
        return "\n".join([f"These are new in [this run]({self.run_url}). The description has the details.", "", *items])


def describe(night: Night, run_url: str) -> Text:
    evidence = {row.cell.name: row.evidence for row in night.table.rows}
    failing = list(dict.fromkeys(failure.cell for failure in night.failures))
    # Only names of cells, which are plain, get into the title.
    title = f"The nightly fails in {listed([cell[:60] for cell in failing], 3)}"
    paragraphs = [_headline(night, failing, run_url)]
    if night.table.origin:
        paragraphs.append(_sentence(commit_words.heading(night.table.origin, night.table.tested)))
    if night.outages:
        paragraphs += ["## Outage", "This changes no verdict, but it may hide a failure or a fix."]
        paragraphs.append(block("\n".join(night.outages)))
    paragraphs += _cells(night)
    names = [name for failure in night.failures for name in _names(failure, evidence[failure.cell])]
    failures = {fingerprint(name)[:8]: name for name in names}
    return Text(title, "\n\n".join(paragraphs), failures, not night.outages, run_url)


def _headline(night: Night, failing: list[str], run_url: str) -> str:
    cells = counted(len(night.table.rows), "cell")
    if failing:
        outcome = f"Blocking failures stand in {len(failing)} of {cells}"
    elif night.outages:
        outcome = "The night did not get through"
    else:
        outcome = f"Nothing blocking fails in {cells}"
    return f"**{outcome}.** [The run]({run_url}) has the whole report, and its locks, as artifacts."


def _cells(night: Night) -> Iterator[str]:
    """A section for each cell, for as long as there is room. A test that fails alike in several is told once."""
    rows = [row for row in night.table.rows if night.failures_in(row)]
    tracebacks = Tracebacks()
    room = ROOM_FOR_CELLS
    for index, row in enumerate(rows):
        section = "\n\n".join(_cell(row, night.failures_in(row), tracebacks))
        room -= len(section.encode())
        if room < 0:
            others = listed([row.cell.name for row in rows[index:]], NAMED)
            yield f"## More cells\n\nThe report has the failures of {span(others)}."
            return
        yield section


def _cell(row: Row, failures: list[CellFailure], tracebacks: Tracebacks) -> Iterator[str]:
    yield f"## {span(row.cell.name)}"
    # The user's own probes come first.
    failures = sorted(failures, key=lambda failure: not failure.name.startswith("user/"))
    for failure in failures[:TOLD_PROBES]:
        yield from _failure(failure, row, tracebacks)
    others = [failure.name for failure in failures[TOLD_PROBES:]]
    if others:
        yield f"These fail too: {span(listed(others, NAMED))}."


def _failure(failure: CellFailure, row: Row, tracebacks: Tracebacks) -> Iterator[str]:
    evidence = row.evidence
    release = failure.run.torch
    if failure.outcome is None:
        heading = BUILD_FAILED_AS[failure.name]
        details = failure.run.message
        release = release or row.cell.torch  # nothing was installed, so only the cell can name it
    else:
        probe = wording.probe_of(failure.outcome, evidence.load)
        heading = f"{span(probe.id)} {FAILED_AS[probe.status]} on {span(str(failure.place))}"
        ending = wording.sources([failure.outcome])[0].text
        details = f"{tracebacks.added_to(tidied(probe.message), [probe])}\n\n{ending}"
    if failure.role == "published":
        heading += ", in the published image"
    if not failure.stands:
        heading += ", in another build than the newest"
    yield f"### {heading}"
    yield _since(failure, evidence, release)
    yield block(details)


def _since(failure: CellFailure, evidence: Evidence, release: str | None) -> str:
    """When the failure began, and what changed then. Tonight's changes would have that only on its first night."""
    worked, first = onset(failure, evidence)
    torch = f" with torch {span(release)}" if release else ""
    sentences = [f"It fails{torch}, and has since {first.started:%Y-%m-%d}."]
    before = evidence.load(worked) if worked else None
    after = evidence.load(first)
    if not (before and after):
        return f"{sentences[0]} No run is known in which it worked in this cell."
    pairs = [Pair(before, after)]
    differences = sorted(differences_of(pairs), key=lambda difference: difference.name != "torch")
    change = Change(failure.cell, failure.role, first.scope, [], differences, comparison_of(pairs))
    sentences.append(_sentence(commit_words.causes(change)))
    if differences:
        moves = [f"{part.name} {part.before or '(absent)'} to {part.after or '(absent)'}" for part in differences]
        sentences.append(f"Changed with it: {span(listed(moves, NAMED))}.")
    return " ".join(filter(None, sentences))


def _sentence(parts: commit_words.Sentence) -> str:
    words = []
    for part in parts:
        # A commit's subject comes in quotes, so it is never plain.
        is_plain = not part.is_code and re.fullmatch(r"[A-Za-z0-9 ,.;:()-]*", part.text)
        before = " " if part.text.startswith(" ") else ""
        text = part.text if is_plain else before + span(part.text.strip())
        url = safe_link(part.url)
        words.append(f"[{text}](<{url}>)" if url else text)
    return "".join(words)


def _names(failure: CellFailure, evidence: Evidence) -> list[str]:
    """Each failed test has a name of its own, since one more of them is news."""
    cell = failure.cell if failure.role == "candidate" else f"{failure.cell} (published)"
    if failure.outcome is None:
        return [f"{cell}: {failure.name}"]
    where = f"{cell}: {failure.name} on {failure.place}"
    tests = wording.probe_of(failure.outcome, evidence.load).failed_tests
    return [f"{where}: {test.id}" for test in tests] or [where]


def span(text: str) -> str:
    """One line as code."""
    text = _shortened(printable(redact(text)), LONGEST_SPAN)
    ticks = _longer_than_any_in(text, "`")
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def block(text: str) -> str:
    lines = map(printable, redact(text).strip("\n").splitlines())
    text = _shortened("\n".join(lines), LONGEST_BLOCK)
    fence = _longer_than_any_in(text, "```")
    return f"{fence}text\n{text}\n{fence}"


def _longer_than_any_in(text: str, ticks: str) -> str:
    while ticks in text:
        ticks += "`"
    return ticks


def _shortened(text: str, limit: int) -> str:
    """Keeps both ends, since a traceback ends with its error. A long row of backticks would need two longer still."""
    text = re.sub("`{9,}", "````[...]````", text)
    data = text.encode()
    if len(data) <= limit:
        return text
    head = data[: limit // 2].decode(errors="ignore")
    tail = data[-limit // 2 :].decode(errors="ignore")
    return f"{head} [...] {tail}"
