"""The changes since an earlier run, for a terminal and for Markdown."""

from collections.abc import Callable, Iterator, Sequence

from builder.report import commit_words
from builder.report.markup import minute
from builder.report.text import MARKDOWN_LINK, escape
from builder.util.text import fitted, printable
from builder.verdicts.changes import Change

# By `Event.group`, the most urgent first.
LABELS = {
    "regression": "Regression",
    "blocking": "New blocking failure",
    "outage": "Outage",
    "advisory": "New advisory failure",
    "fix": "Fixed",
    "growth": "Error grew",
    "missing": "No result",
    "new": "New",
}
# GitHub refuses an issue of more than 65,536 characters.
SHOWN_EVENTS, MAX_CHARACTERS = 15, 60_000
EXPLAINED_OUTAGE = "Outage (the machine or network failed)"
NOTHING = "Nothing changed."


def title(change: Change) -> str:
    notes = []
    if change.role == "published":
        notes.append("the published image")
    if change.scope != "image":
        notes.append(change.scope)
    return change.cell + (f" ({', '.join(notes)})" if notes else "")


def most_urgent_first(changes: list[Change]) -> list[Change]:
    return sorted(changes, key=lambda change: min(list(LABELS).index(event.group) for event in change.events))


def _lines(change: Change, text: Callable[[str], str], link: str, part_link: str) -> Iterator[str]:
    events = sorted(change.events, key=lambda event: list(LABELS).index(event.group))
    for event in events[:SHOWN_EVENTS]:
        label = EXPLAINED_OUTAGE if event.kind == "outage" else LABELS[event.group]
        yield f"{label}: {text(event.text)}" + (link.format(event.url) if event.url else "")
    if events[SHOWN_EVENTS:]:
        yield f"{len(events[SHOWN_EVENTS:])} more are in changes.json."
    if change.earlier:
        causes = commit_words.joined(commit_words.causes(change), text, part_link)
        yield f"Compared with the run of {minute(change.earlier)}. {causes}".rstrip()
    if change.differences:
        pairs = []
        for difference in change.differences:
            pairs.append(f"{difference.name} {difference.before or '(absent)'} to {difference.after or '(absent)'}")
        yield f"Changed with it: {text(', '.join(pairs))}."


def _range_link(change: Change) -> list[str]:
    return [printable(change.compared.url)] if change.compared and change.compared.url else []


def for_terminal(changes: list[Change], notes: list[str]) -> str:
    blocks = []
    for change in most_urgent_first(changes):
        blocks.append("\n  ".join([title(change), *_lines(change, printable, " {}", "{text}"), *_range_link(change)]))
    return fitted("\n\n".join([*(blocks or [NOTHING]), *map(printable, notes)]))


def for_markdown(changes: list[Change], notes: list[str], preface: Sequence[str] = ()) -> str:
    """`preface` is Markdown, to stand under the title."""
    blocks = []
    for change in most_urgent_first(changes):
        items = "\n".join(f"- {line}" for line in _lines(change, escape, " ([report](<{}>))", MARKDOWN_LINK))
        blocks.append(f"## {escape(title(change))}\n\n{items}")
    text = "\n\n".join(["# Changes", *preface, *(blocks or [NOTHING]), *map(escape, notes)]) + "\n"
    if len(text) > MAX_CHARACTERS:
        return text[:MAX_CHARACTERS].rpartition("\n")[0] + "\n\nThe rest is in changes.json.\n"
    return text
