"""images/torch-releases.json: the releases that `latest` and ranges stood for when they were locked."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from builder.errors import BadInput
from builder.facts import values
from builder.matrix.floating import Answers, Choice, Question
from builder.util import files, ownership
from builder.util.user_text import read_text

PLACE = "images/torch-releases.json"


class _Stored(BaseModel):
    model_config = ConfigDict(defer_build=True)


class _Release(_Stored):
    """The file is committed and so can be edited, and these values reach Dockerfiles."""

    torch: values.TorchRelease
    cuda: values.Flavour
    python: values.Python
    on_default_index: bool
    base: values.Image
    build: values.Image


class _Entry(_Stored):
    torch: str
    cuda: str | None = None
    python: str | None = None
    requires_python: str | None = None
    platform: str
    index_url: str | None = None
    releases: Annotated[list[_Release], Field(fail_fast=True)]


class _File(_Stored):
    entries: Annotated[list[_Entry], Field(fail_fast=True)]


def read(root: Path) -> Answers:
    """The answers that are stored beside a matrix. Other matrices in that folder may have added theirs."""
    path = root / PLACE
    if not path.exists():
        return {}
    try:
        data = json.loads(read_text(path))
        if data["version"] != 1:
            raise BadInput(f"{path} has version {data['version']!r:.40}, which is unknown. Upgrade torchmatrix.")
        entries = _File.model_validate(data).entries
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise BadInput(f"{path} is damaged ({_damage(error)}). Restore it, or delete it and run `lock`.") from error
    answers = {}
    for entry in entries:
        question = Question(**entry.model_dump(exclude={"releases"}))
        answers[question] = [Choice(**release.model_dump()) for release in entry.releases]
    return answers


def _damage(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return "bad value at " + ".".join(map(str, error.errors()[0]["loc"]))
    return "it has no `version`" if isinstance(error, KeyError | TypeError) else str(error)


def write(root: Path, answers: Answers) -> None:
    path = root / PLACE
    if path.is_symlink():
        ownership.refuse([path])
    files.write(path, text(answers))


def text(answers: Answers) -> str:
    entries = []
    for question in sorted(answers, key=repr):
        asked = {key: value for key, value in asdict(question).items() if value is not None}
        entries.append(asked | {"releases": [asdict(choice) for choice in answers[question]]})
    return json.dumps({"version": 1, "entries": entries}, indent=1) + "\n"
