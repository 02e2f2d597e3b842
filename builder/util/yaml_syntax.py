"""Parses YAML within limits, and names the cause when it is not valid."""

import contextlib
import re
from pathlib import Path
from typing import Any

import yaml

from builder.errors import BadInput
from builder.util.user_text import UNREADABLE

MAX_VALUES = 200_000
MAX_ENTRIES = 10_000
MAX_DEPTH = 20
FAST_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def parse(path: Path, text: str) -> yaml.Node | None:
    # Editors leave tabs on empty lines and before comments, where YAML takes them for indentation.
    text = re.sub(r"(?m)^ *\t[ \t]*(?=#|\r?$)", lambda blank: blank[0].replace("\t", " "), text)
    text = re.sub(r"(?m)^( *-)\t[ \t]*(?=\r?$)", r"\1", text)
    try:
        return _compose(path, text)
    except yaml.MarkedYAMLError as error:
        raise BadInput(_explain(path, text.split("\n"), error)) from error
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, text.find(chr(error.character))) + 1
        raise BadInput(f"{path}:{line}: holds a control character. Remove it.") from error


def over_limit(path: Path, line: int, limit: str) -> BadInput:
    return BadInput(f"{path}:{line}: goes over the limit of {limit}. Simplify the file.")


def _compose(path: Path, text: str, *, loader: Any = FAST_LOADER) -> yaml.Node | None:
    try:
        _check_limits(path, text, loader)
    except yaml.MarkedYAMLError as error:
        # libyaml wants a space in `{apt:[git]}`, and the slower parser does not: https://github.com/yaml/pyyaml/issues/293
        if error.problem == "found unexpected ':'" and loader is not yaml.SafeLoader:
            with contextlib.suppress(yaml.YAMLError):  # the limits first, while that is still quick
                _check_limits(path, re.sub(r":(?=[,?\[\]{}])", ": ", text), loader)
            return _compose(path, text, loader=yaml.SafeLoader)
        if "nesting depth" in (error.problem or ""):
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise over_limit(path, line, f"{MAX_DEPTH} levels of nesting") from error
        raise
    root: yaml.Node | None = yaml.compose(text, loader)
    return root


def _check_limits(path: Path, text: str, loader: Any) -> None:
    """Stops at the first limit, before anything is built. libyaml's own recursion has no limit."""
    room: list[int] = []  # how many more nodes each open list or mapping takes
    values = 0
    for event in yaml.parse(text, loader):
        if isinstance(event, yaml.CollectionEndEvent):
            room.pop()
        if not isinstance(event, yaml.NodeEvent):
            continue
        line = event.start_mark.line + 1 if event.start_mark else 1
        values += 1
        if values > MAX_VALUES:
            raise over_limit(path, line, f"{MAX_VALUES:,} values")
        if len(room) > MAX_DEPTH:
            raise over_limit(path, line, f"{MAX_DEPTH} levels of nesting")
        if room:
            room[-1] -= 1
            if room[-1] < 0:
                raise over_limit(path, line, f"{MAX_ENTRIES:,} entries in one list or mapping")
        if isinstance(event, yaml.CollectionStartEvent):
            room.append(MAX_ENTRIES if isinstance(event, yaml.SequenceStartEvent) else 2 * MAX_ENTRIES)
        elif isinstance(event, yaml.ScalarEvent):
            _check_scalar(path, line, event)


def _check_scalar(path: Path, line: int, scalar: yaml.ScalarEvent) -> None:
    if UNREADABLE in scalar.value:
        raise BadInput(f"{path}:{line}: is not UTF-8 text. Save it as UTF-8.")
    # YAML would drop the `!` of `command: ! grep nan log`, and so turn the check around.
    if scalar.tag and scalar.tag.startswith("!"):
        raise BadInput(f"{path}:{line}: YAML reads a leading ! as a tag. Put quotes around the value.")


def _explain(path: Path, lines: list[str], error: yaml.MarkedYAMLError) -> str:
    """The message for a syntax error, which names its likely cause."""
    number = error.problem_mark.line + 1 if error.problem_mark else 1
    start = error.context_mark.line + 1 if error.context_mark else number
    line = "".join(lines[number - 1 : number])
    if error.problem_mark and "\t" in line[: error.problem_mark.column + 1]:
        tabbed = [index for index, other in enumerate(lines, 1) if re.match(r"[ -]*\t", other)]
        if number in tabbed or line[error.problem_mark.column :].startswith("\t"):
            numbers = sorted({number, *tabbed[:100]})
            return "\n".join(f"{path}:{index}: YAML takes no tabs here. Use spaces." for index in numbers)
    for index, other in enumerate(lines[:number], 1):
        if re.match(r"[ -]*(?:\w[\w.-]*:)?\xa0", other):
            return f"{path}:{index}: holds a no-break space, as pasted from a page. Use a plain space."
        if other.startswith("```"):
            return f"{path}:{index}: holds a Markdown fence. Remove the lines with backticks."
    # The slower parser quotes what it found, which may be a secret.
    problem = re.sub(r"(?<=alias) '.*", "", error.problem or "")
    hint = "Check the indentation, brackets and quotes"
    if "{{" in line:
        hint = "Put quotes around a value that starts with {{"
    elif re.search(r"[:,\[-] *>=?\d", line):
        hint = 'Put quotes around a range, as in ">=2.14"'
    elif "alias" in f"{error.context} {problem}":
        hint = "Put quotes around a value that starts with *, or define its anchor above"
    elif "another document" in problem:
        return f"{path}:{number}: a second YAML document starts here. Remove the `---`."
    if start != number:
        hint += f" from line {start} on"
    return f"{path}:{number}: is not valid YAML ({problem}). {hint}."
