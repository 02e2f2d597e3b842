"""The reasons that a verdict gives."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from builder.results.models import Probe
from probes.protocol.messages import split, tidied

FAILED_AS = {"wrong": "gave a wrong answer", "error": "raised an error", "crash": "crashed", "timeout": "timed out"}
# A traceback's heading and frames, each frame with the indented lines of source under it.
STACK = re.compile(r'^(Traceback \(most recent call last\):| +File ".*", line \d+.*(\n {4}.*)*)$', re.MULTILINE)


@dataclass(frozen=True)
class Reason:
    id: str
    text: str
    url: str | None = None


def short(name: str, length: int = 8) -> str:
    """The start of a result's id or of a digest."""
    return name.removeprefix("sha256:")[:length]


def first_few(names: Sequence[str]) -> str:
    """As in "a, b, c and 2 more"."""
    shown = ", ".join(names[:3])
    return f"{shown} and {len(names) - 3} more" if len(names) > 3 else shown


def failure(probe: Probe) -> Reason:
    """How a probe failed, with the upstream issue that its message links to.

    This is one sentence, in which a stack would be unreadable and would push out the error.
    """
    link = re.search(r"https://github\.com/[\w./-]+/(issues|pull)/\d+", probe.message)
    detail = textwrap.shorten(_in_one_line(probe.message), 500, placeholder=" [...]").rstrip(".")
    text = f"{probe.id} {FAILED_AS[probe.status]}"
    if detail:
        text += f": {detail}"
    return Reason(probe.id, f"{text}.", link[0] if link else None)


def _in_one_line(message: str) -> str:
    """Most of a message's lines end in no punctuation, and would run into the next."""
    error, advice = split(STACK.sub("", tidied(message)).strip())
    error = re.sub(r"(?<=[^\s.,:;!?])\s*\n", "; ", error.strip())
    return ". ".join(part.rstrip(".") for part in (error, *advice) if part)
