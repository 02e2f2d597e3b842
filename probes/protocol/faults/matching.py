"""Which faults a text shows in an environment, and which cure each gets there."""

from __future__ import annotations

import shlex
from dataclasses import dataclass, field, replace
from typing import Iterable, Mapping

from probes.protocol import messages
from probes.protocol.faults.conditions import Setting
from probes.protocol.faults.model import Cure, Fault
from probes.protocol.faults.patterns import Found, Text

_NO_TEXT = Text("")


@dataclass(frozen=True)
class Match:
    """A fault in one environment. `Match(fault, setting)` gives the cure of one that was found without any text."""

    fault: Fault
    setting: Setting
    text: Text = _NO_TEXT
    found: Found = field(default_factory=lambda: Found({}, 0, 0))
    is_hint: bool = False
    """The text has one of the fault's `hints`, and none of its `errors`."""

    @property
    def is_certain(self) -> bool:
        """Whether the text has one of its `errors`, and its `needs` are known to be met."""
        return not self.is_hint and self.fault.can_be_in(self.setting) is True and not self.is_cured_already

    @property
    def is_cured_already(self) -> bool:
        """Whether the only cure for this error is a move to versions that the environment has."""
        return any(cure.to for cure in self.fault.cures) and self.cure is None

    @property
    def sentence(self) -> str:
        """What is wrong, with the details if they are known."""
        detail = _filled(self.fault.detail, self._values())
        return f"{detail}." if detail else self.fault.sentence

    @property
    def cure(self) -> Cure | None:
        """The first cure that holds, with its text and command filled in."""
        return next(filter(None, map(self._fitted, self.fault.cures)), None)

    def advice(self) -> list[str]:
        """The lines that end a failure's message."""
        lines = [messages.FAULT + self.sentence.rstrip(".")]
        cure = self.cure
        if cure:
            lines.append(messages.CURE + cure.text + (f" (`{cure.command}`)" if cure.command else ""))
        if self.fault.source:
            lines.append(messages.REPORT + self.fault.source)
        return lines

    def _fitted(self, cure: Cure) -> Cure | None:
        if cure.when and not cure.when.holds(self.setting):
            return None
        if cure.to and cure.to.holds(self.setting):
            return None
        found = self.text.find(cure.error)
        if found is None:
            return None
        values = {**self._values(), **found.captures}
        text = _filled(cure.text, values)
        command = _filled(cure.command, {name: shlex.quote(value) for name, value in values.items()})
        if text is None or command is None:
            return None
        return replace(cure, text=text, command=command)

    def _values(self) -> dict[str, str]:
        gpu = {"gpu": self.setting.gpu} if self.setting.gpu else {}
        return {**self.setting.versions, **gpu, **self.found.captures}


def match(fault: Fault, text: Text, setting: Setting) -> Match | None:
    """How the text shows the fault, whether or not the environment meets its `needs`."""
    error = text.find_any(fault.errors)
    found = error or text.find_any(fault.hints)
    if found is None or text.find_any(fault.unless):
        return None
    return Match(fault, setting, text, found, is_hint=error is None)


def find(faults: Iterable[Fault], text: Text, setting: Setting) -> list[Match]:
    """The faults that the text shows and the environment does not rule out, the likeliest first."""
    shown = filter(None, (match(fault, text, setting) for fault in faults))
    return ranked([each for each in shown if each.fault.can_be_in(setting) is not False])


def ranked(matches: list[Match]) -> list[Match]:
    """Errors come before hints, met `needs` before open ones, and then the match of more text, which says more.

    A fault supersedes another unless it has only a hint against the other's error.
    """
    kept = [each for each in matches if not any(_supersedes(other, each) for other in matches)]
    return sorted(kept, key=lambda each: (each.is_hint, not each.is_certain, -each.found.length))


def _supersedes(specific: Match, general: Match) -> bool:
    return general.fault.id in specific.fault.supersedes and (general.is_hint or not specific.is_hint)


def _filled(template: str, values: Mapping[str, str]) -> str | None:
    try:
        return template.format_map(values)
    except KeyError:
        return None
