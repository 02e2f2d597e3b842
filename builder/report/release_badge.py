"""The words of the badge that names the torch releases that work. It tells only what was measured."""

import re
from collections import defaultdict
from typing import NamedTuple

from builder.report.table import Table

NAMED_GPUS = 3
CPU = "CPU"
STATES = ("works", "mixed", "fails")
VERSION = re.compile(r"(\d{1,4})\.(\d{1,4})[.\d]*(a|b|rc|dev)?")


class Release(NamedTuple):
    major: int
    minor: int
    is_preview: bool  # a nightly or NGC's build, which says nothing about the release itself

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}{'-pre' if self.is_preview else ''}"

    def follows(self, other: "Release") -> bool:
        return not self.is_preview and other == (self.major, self.minor - 1, False)


def measured_releases(table: Table) -> dict[Release, dict[str, str]]:
    """How each release did on each kind of hardware. It is `mixed` where it is good in one cell and bad in another."""
    states: dict[Release, dict[str, str]] = defaultdict(dict)
    for target in table.targets:
        for row in table.rows:
            verdict = row.verdicts.get(target.name)
            release = _release(row.stack.torch)
            if release and verdict and verdict.evidence == "measured" and verdict.verdict in ("good", "bad"):
                # A failed build or import is `bad` on GPUs that never ran it, so those are not named.
                has_run_there = bool(row.evidence.rulings.places_of(target))
                hardware = str(target.gpu) if target.gpu and has_run_there else CPU
                state = "works" if verdict.verdict == "good" else "fails"
                earlier = states[release].get(hardware, state)
                states[release][hardware] = state if earlier == state else "mixed"
    return states


def _release(version: str | None) -> Release | None:
    match = VERSION.match(version or "")
    return Release(int(match[1]), int(match[2]), bool(match[3])) if match else None


def phrases(states: dict[Release, dict[str, str]]) -> list[str]:
    """Such as "2.1-2.3, 2.5 work on CPU" and "2.4 fails"."""
    by_place: dict[tuple[str, str], list[Release]] = defaultdict(list)
    for release, by_hardware in sorted(states.items()):
        if CPU in by_hardware and set(by_hardware.values()) == {"fails"}:
            by_place["fails", ""].append(release)
            continue
        for hardware, state in by_hardware.items():
            by_place[state, hardware].append(release)
    alike: dict[tuple[str, tuple[Release, ...]], list[str]] = defaultdict(list)
    for (state, hardware), releases in by_place.items():
        alike[state, tuple(releases)] += [hardware] if hardware else []
    ordered = sorted(alike, key=lambda key: (STATES.index(key[0]), CPU not in alike[key]))
    return [_phrase(state, releases, alike[state, releases]) for state, releases in ordered]


def _phrase(state: str, releases: tuple[Release, ...], hardware: list[str]) -> str:
    verb = {"works": "work", "mixed": "partly fail", "fails": "fail"}[state]
    words = f"{_spans(releases)} {verb}{'s' if len(releases) == 1 else ''}"
    gpus = [name for name in hardware if name != CPU]
    if len(gpus) > NAMED_GPUS:
        gpus = [f"{len(gpus)} GPUs"]
    places = [CPU, *gpus] if CPU in hardware else gpus
    return f"{words} on {', '.join(places)}" if places else words


def _spans(releases: tuple[Release, ...]) -> str:
    """A span holds no release that was not measured."""
    spans: list[list[Release]] = []
    for release in releases:
        if spans and release.follows(spans[-1][-1]):
            spans[-1].append(release)
        else:
            spans.append([release])
    return ", ".join(f"{span[0]}\N{EN DASH}{span[-1]}" if span[1:] else str(span[0]) for span in spans)
