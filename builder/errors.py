"""Every failure that a user can meet. Each message names the cause and ends with the next step."""

import difflib
from collections.abc import Iterable


class Failure(Exception):
    exit_code = 1


class Refused(Failure):
    """A gate said no, such as `--locked` or `render --check`. Not a verdict on any cell."""


class CellFailed(Failure):
    """The cell itself is at fault."""

    outcome: str


class ResolveFailed(CellFailed):
    outcome = "resolve-failed"


class BuildFailed(CellFailed):
    outcome = "build-failed"


class BadInput(Failure):
    exit_code = 2


class Outage(Failure):
    """The engine, network, disk or host is at fault. Never changes a verdict."""

    exit_code = 3
    outcome = "outage"


def as_failure(error: Failure | OSError) -> Failure:
    if isinstance(error, Failure):
        return error
    where = f"{error.filename}: " if error.filename else ""
    return Outage(f"{where}{error.strerror or error}. Check the disk and its permissions, then run again.")


def suggestion(word: str, valid: Iterable[str]) -> str:
    """A sentence naming the nearest valid spelling, or the choices when none is near."""
    choices = {choice.lower(): choice for choice in valid}
    if nearest := difflib.get_close_matches(word.lower(), choices, n=1, cutoff=0.6):
        return f"Did you mean '{choices[nearest[0]]}'?"
    if not choices:
        return "None is defined."
    return f"Choose from: {', '.join(list(choices.values())[:20])}{', ...' if len(choices) > 20 else ''}."
