"""Keeps one issue up to date with the failures that stand."""

import re
from dataclasses import dataclass
from typing import Any

from builder.nightly import actions
from builder.nightly.github import GitHub
from builder.nightly.issue_text import Text
from builder.util.progress import say

LABEL = "nightly-regression"
# The body's first line says whose issue it is, and which failures it has told of.
MARKER = re.compile(r"<!-- torchmatrix (\w+):([ 0-9a-f]*) -->")
EARLIER_TITLE = "Nightly regression"  # of the issues that had no marker
MOST_KEYS = 1000
ALREADY_EXISTS = 422


@dataclass(frozen=True)
class Issue:
    number: int
    is_open: bool
    keys: frozenset[str]

    def has_told(self, key: str) -> bool:
        """Of very many keys the marker holds only the lowest, which then stand for all."""
        return key in self.keys or (len(self.keys) == MOST_KEYS and key > max(self.keys))


def update(github: GitHub, nightly: str, text: Text) -> None:
    """Edits are silent, so a comment tells of a new failure. `nightly` tells two of one repository apart."""
    if not github.call("GET", "").json()["has_issues"]:
        actions.annotate("notice", "No issue", "Issues are turned off in this repository. See the run's summary.")
        return
    issue = _find(github, nightly)
    keys = set(text.failures)
    if issue is None:
        if keys:
            _open(github, {"title": text.title, "body": _body(nightly, keys, text)})
        return
    if not keys and not issue.is_open and not issue.keys:
        return

    new = [name for key, name in text.failures.items() if not issue.has_told(key)]
    if not text.is_complete:
        keys |= issue.keys  # what an outage has hidden is no news when it shows again
    changes = {"body": _body(nightly, keys, text)}
    if text.failures:
        changes["title"] = text.title
    is_over = issue.is_open and text.is_complete and not text.failures
    if is_over:
        changes |= {"state": "closed", "state_reason": "completed"}
    elif new:
        changes["state"] = "open"  # an issue that a user has closed stays so until something else fails
    # The comment comes first: once the marker is saved, the failure is no longer new.
    if new:
        github.call("POST", f"/issues/{issue.number}/comments", json={"body": text.news(new)})
    github.call("PATCH", f"/issues/{issue.number}", json=changes)
    say(f"{'Closed' if is_over else 'Updated'} issue {issue.number}.")


def _find(github: GitHub, nightly: str) -> Issue | None:
    """The newest issue of this nightly. A closed one that is locked too is done with."""
    for page in github.pages("/issues", labels=LABEL, state="all"):
        for entry in page:
            is_open = entry["state"] == "open"
            if "pull_request" in entry or (entry["locked"] and not is_open):
                continue
            marker = MARKER.match(entry["body"] or "")
            if marker and marker[1] == nightly:
                return Issue(entry["number"], is_open, frozenset(marker[2].split()))
            if is_open and not marker and entry["title"] == EARLIER_TITLE:
                return Issue(entry["number"], is_open, frozenset())
    return None


def _open(github: GitHub, fields: dict[str, Any]) -> None:
    github.call("POST", "/labels", json={"name": LABEL, "color": "d73a4a"}, accepts=[ALREADY_EXISTS])
    created = github.call("POST", "/issues", json=fields | {"labels": [LABEL]}).json()
    say(f"Opened issue {created['number']}.")


def _body(nightly: str, keys: set[str], text: Text) -> str:
    marker = f"<!-- torchmatrix {nightly}: {' '.join(sorted(keys)[:MOST_KEYS])} -->"
    footnote = "The nightly rewrites this text, and closes the issue once nothing fails."
    return f"{marker}\n{text.markdown}\n\n{footnote}\n"
