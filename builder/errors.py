"""Every failure that a user can meet. Each message names the cause and ends with the next step."""

import difflib
from collections.abc import Iterable

SHOWN_CHOICES = 20


class Failure(Exception):
    """An error that is shown as its message, with no traceback, and sets the exit code."""

    exit_code = 1
    output = ""  # all that the failed tool printed, where the message does not name a cause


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
    """An option or one of the user's files is wrong."""

    exit_code = 2


class Outage(Failure):
    """The engine, network, disk or host is at fault. Never changes a verdict."""

    exit_code = 3
    outcome = "outage"


class TokenExpired(Outage):
    """A registry's token ran out in the middle of a transfer. The login is not at fault."""


def as_failure(error: Failure | OSError) -> Failure:
    """Turns an error of the operating system into an outage. A failure stays as it is."""
    if isinstance(error, Failure):
        return error
    where = f"{error.filename}: " if error.filename else ""
    return Outage(f"{where}{error.strerror or error}. Check the disk and its permissions, then run again.")


def nearest_spelling(word: str, valid: Iterable[str]) -> str | None:
    """The valid word that `word` is most likely a slip for, whatever the case."""
    choices = {choice.lower(): choice for choice in valid}
    nearest = difflib.get_close_matches(word.lower(), choices, n=1, cutoff=0.6)
    return choices[nearest[0]] if nearest else None


def suggestion(word: str, valid: Iterable[str]) -> str:
    """A sentence naming the nearest valid spelling, or the choices when none is near."""
    choices = list({choice.lower(): choice for choice in valid}.values())
    if not choices:
        return "None is defined."
    nearest = nearest_spelling(word, choices)
    if nearest is not None:
        return f"Did you mean '{nearest}'?"
    if len(choices) > SHOWN_CHOICES:
        choices = [*choices[:SHOWN_CHOICES], "..."]
    return f"Choose from: {', '.join(choices)}."
