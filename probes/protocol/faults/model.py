"""What an entry of the table is.

A *pattern* is a regular expression, searched without regard to case. A space in it stands for any white space, since
reports wrap their lines. Parts that ` ... ` separates must all be there, anywhere and in any order. A named group, as
in `(?P<package>\\w{1,60})`, is a capture. So that matching stays linear, a repeat has a bound (`.{0,80}`, never `.*`);
only `\\s`, `\\d` and `[\\d.]` may go without one, and not at the start. Each alternative of a part needs some plain
text, since a part is tried only on a report that has its words. tests/probes/faults/ checks every entry.

A *template* can quote a capture, any version of the `Setting`, or its GPU: `{package}`, `{torch}`, `{gpu}`.

Sentences start with a capital, unless with a name such as torch, and have no full stop at their end.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from probes.protocol.faults.conditions import Setting, When, any_of

Device = Literal["cpu", "cuda", "any"]


@dataclass(frozen=True)
class Cure:
    """One thing to do. It is passed over if it quotes something that is not known."""

    text: str
    """A template."""
    when: When | None = None
    """It is given only where this is known to hold."""
    error: str = ""
    """A pattern. It is given only where the text has it too, and it can quote its captures."""
    to: When | None = None
    """The versions that it moves to, such as `When(torch=">=2.3")`. It is never given to someone who has them."""
    command: str = ""
    """A template of a shell command that does it."""


@dataclass(frozen=True)
class Failure:
    """How a fault shows in a built-in probe, whose message may not be what a user's program prints."""

    probes: tuple[str, ...]
    """Globs, as for `--only`."""
    error: str
    """A pattern."""
    when: When | None = None
    """What must be known to hold, beyond the fault's `needs`."""


@dataclass(frozen=True)
class Call:
    """How a fault shows in a finding of the audit. This only names a finding, and never helps to make one."""

    operators: tuple[str, ...]
    """Globs over names without their namespace."""
    signs: tuple[str, ...] = ()
    """All must be among the finding's, which audit/diagnose/known.py lists."""
    error: str = ""
    """A pattern for the finding's message or cause."""
    when: When | None = None
    """What must be known to hold. Without it, that is the fault's `known_in`."""


@dataclass(frozen=True)
class Fault:
    id: str
    """Users' matrices and the site's addresses name it, so it never changes."""
    text: str
    """What is wrong, in a sentence that is true wherever the fault is. It is no template."""
    source: str = ""
    """The address of a report or of documentation."""
    kind: Literal["environment", "bug", "usage"] = "environment"
    """What is at fault: how things are installed or started, a release's own code, or the user's code."""
    detail: str = ""
    """A template that is told in place of `text` when all that it quotes is known."""
    cures: tuple[Cure, ...] = ()
    """The first that holds is given, so the narrowest stand first."""

    errors: tuple[str, ...] = ()
    """Patterns, any of which shows this fault."""
    hints: tuple[str, ...] = ()
    """Patterns for errors that have other causes too. They make this fault only a possible cause."""
    unless: tuple[str, ...] = ()
    """Patterns, any of which means that the error is not this fault."""
    sample: str = ""
    """The error as it is printed, for the site. Its first line is the one that people search for."""
    topics: tuple[str, ...] = ()
    """Patterns that show a report to be about what the fault touches, though it has none of its errors."""
    supersedes: tuple[str, ...] = ()
    """The ids of more general faults, which are dropped when this one is found."""
    ask: str = ""
    """The one command whose output would decide whether it is this fault."""

    needs: tuple[When, ...] = ()
    """Unless one of these can hold, the error cannot mean this fault. Leave it empty if the error always does."""
    known_in: tuple[When, ...] = ()
    """Where it is known to be, no wider than the evidence. Cells that match one are predicted to have the fault, with
    no error seen. So leave it empty unless versions and the GPU are all that it takes."""
    device: Device = "any"
    advisory: bool = False
    """A corner case: no reason to avoid an environment, unless the matrix requires its probe."""
    probes: tuple[str, ...] = ()
    """Globs of the probes whose pass rules it out."""
    failures: tuple[Failure, ...] = ()
    calls: tuple[Call, ...] = ()

    def is_known_in(self, setting: Setting) -> bool | None:
        """Whether any of `known_in` holds. None when that depends on something that is not known."""
        return any_of([when.holds(setting) for when in self.known_in])

    def can_be_in(self, setting: Setting) -> bool | None:
        """Whether its `needs` are met. None when that depends on something that is not known."""
        if self.device == "cuda" and "CPU build" in setting.systems:
            return False
        return any_of([when.holds(setting) for when in self.needs]) if self.needs else True

    @cached_property
    def depends_on_gpu(self) -> bool:
        return any(when.gpu or when.capability for when in self.known_in)

    @cached_property
    def depends_on_driver(self) -> bool:
        return any(when.driver for when in self.known_in)

    @property
    def sentence(self) -> str:
        return self.text.rstrip(".") + "."
