"""Reported environments: results of `doctor`, and all in results/reported/. They are shown, and are no evidence.

Strangers send these files, so one that cannot be read is only skipped, and stops nothing.
"""

import os
import re
from collections.abc import Callable
from functools import cache
from typing import Annotated, NamedTuple

from pydantic import Field, TypeAdapter

from builder.results.models import Result
from builder.results.store import Store, problem, read_json_text
from builder.results.summaries import DOCTOR
from builder.util.progress import say
from builder.util.text import printable

MAX_BYTES = 10_000_000
MOST_RESULTS = 20  # in one file
LARGEST_ENVIRONMENT = 500_000  # characters of JSON; one with 200 packages has under a tenth of that
LONG_NUMBER = re.compile(r"\d{100}")  # versions are compared as integers, and Python limits their digits
LONGEST_WARNING = 400


class Reported(NamedTuple):
    file: str  # its path from results/
    result: Result


def reported_in(store: Store, warn: Callable[[str], None] = say) -> list[Reported]:
    """The newest first. A second copy is dropped."""
    by_content: dict[str, Reported] = {}
    for path, is_set_apart in store.reported_files().items():
        try:
            results = _read(path)
        except (OSError, ValueError) as error:
            warn(printable(f"Skipped the reported environment {path}: {problem(error)}.")[:LONGEST_WARNING])
            continue
        for result in results:
            if is_set_apart or result.runtime == DOCTOR:
                by_content.setdefault(result.text(), Reported(os.path.relpath(path, store.folder), result))
    return sorted(by_content.values(), key=lambda reported: reported.result.started, reverse=True)


def _read(path: str) -> list[Result]:
    """One result, or the list that `--format json` prints."""
    text = read_json_text(path, MAX_BYTES)
    if text.lstrip().startswith("["):
        results = _list_reader().validate_json(text)
    else:
        results = [Result.model_validate_json(text)]
    for result in results:
        if "id" not in result.model_fields_set:
            raise ValueError("it has no `id`")
        environment = result.environment.model_dump_json()
        if len(environment) > LARGEST_ENVIRONMENT or LONG_NUMBER.search(environment):
            raise ValueError("its `environment` is larger than any that `doctor` writes")
    return results


@cache
def _list_reader() -> TypeAdapter[list[Result]]:
    return TypeAdapter(Annotated[list[Result], Field(max_length=MOST_RESULTS, fail_fast=True)])
