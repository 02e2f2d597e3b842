"""Sentences about the project and its commits. Each format shows the same parts, as links where it can."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from builder.matrix.origin import Commit, Origin
from builder.report.markup import safe_link
from builder.verdicts.changes import Change
from builder.verdicts.differences import Comparison


class Part(NamedTuple):
    text: str
    url: str | None = None
    is_code: bool = False


Sentence = list[Part]


def joined(sentence: Sentence, text: Callable[[str], str], link: str) -> str:
    """The sentence as one string. `text` escapes a part, and `link` is a format with `text` and `url`."""
    words = []
    for part in sentence:
        url = safe_link(part.url)
        words.append(link.format(text=text(part.text), url=url) if url else text(part.text))
    return "".join(words)


def _hash(commit: Commit) -> Part:
    return Part(commit.short, commit.url, is_code=True)


def _named(commit: Commit) -> Sentence:
    subject = f' "{commit.subject}"' if commit.subject else ""
    return [_hash(commit), Part(subject)]


def _with_state(commit: Commit) -> Sentence:
    return [*_named(commit), Part(" with uncommitted changes" if commit.dirty else "")]


def heading(origin: Origin, tested: list[Commit]) -> Sentence:
    """The project, and the commits that its results were measured at, which come newest first."""
    sentence = [Part(origin.name, origin.url)]
    if tested:
        sentence += [Part(", tested at "), *_with_state(tested[0]), *_earlier(tested[1:]), Part(".")]
        if origin.commit and origin.commit.id != tested[0].id:
            sentence += [Part(" This report was written at "), _hash(origin.commit), Part(".")]
    elif origin.commit:
        sentence += [Part(". This report was written at "), *_with_state(origin.commit), Part(".")]
    return sentence


def _earlier(commits: list[Commit]) -> Sentence:
    if not commits:
        return []
    state = " with uncommitted changes" if any(commit.dirty for commit in commits) else ""
    if len(commits) == 1:
        return [Part(", and in part at "), _hash(commits[0]), Part(state)]
    return [Part(f", and in part at {len(commits)} other commits"), Part(f", some{state}" if state else "")]


def causes(change: Change) -> Sentence:
    """Which commits came with a change, and what stayed the same. The packages that differ are listed apart."""
    compared = change.compared
    if compared is None:
        return []
    sentence: Sentence = []
    for parts in _causes(compared, has_differences=bool(change.differences)):
        sentence += [Part(" "), *parts]
    return sentence[1:]


def _causes(compared: Comparison, *, has_differences: bool) -> Iterator[Sentence]:
    before, after = compared.before, compared.after
    is_same_commit = bool(before and after and before.id == after.id)
    is_dirty = any(commit.dirty for commit in (before, after) if commit)
    if after and is_same_commit and compared.same_packages and not is_dirty:
        yield [Part("Neither the commit, "), _hash(after), Part(", nor any package changed.")]
    else:
        yield from _commits(before, after, compared.url)
        if is_dirty:
            yield [Part(f"{_dirty_runs(before, after)} had uncommitted changes.")]
        if compared.same_packages:
            yield [Part("No package changed.")]
    if compared.edited:
        yield [Part(f"Edited: {'; '.join(compared.edited)}.")]
    elif compared.same_packages and not has_differences:
        yield [Part("The build and the probes are the same, so suspect a flaky test, its data or the machine.")]


def _commits(before: Commit | None, after: Commit | None, url: str | None) -> Iterator[Sentence]:
    if after is None:
        return
    if before is None:
        yield [Part("The earlier run recorded no commit, and this one tested "), *_named(after), Part(".")]
    elif before.id == after.id:
        yield [Part("The commit is still "), _hash(after), Part(".")]
    else:
        span = Part(f"{before.short}..{after.short}", url, is_code=True)
        if after.parent == before.id:
            yield [Part("It came with commit "), *_named(after), Part(" ("), span, Part(").")]
        else:
            yield [Part("It came with the commits "), span, Part(", which end at "), *_named(after), Part(".")]


def _dirty_runs(before: Commit | None, after: Commit | None) -> str:
    if not (before and before.dirty):
        return "This run"
    return "Both runs" if after and after.dirty else "The earlier run"
