"""An entry of `probes` as it is written."""

from typing import Annotated

from pydantic import Field, model_validator

from builder.facts import values
from builder.facts.values import OneOrMore
from builder.util.validation import Section


class ProbeEntry(Section):
    name: values.Name | None = None
    command: Annotated[str | list[str], Field(min_length=1)] | None = None
    file: values.Line | None = None
    timeout: Annotated[float, Field(gt=0, le=86_400)] | None = None
    files: Annotated[list[values.Line], OneOrMore] | None = None

    @model_validator(mode="after")
    def _one_form(self) -> "ProbeEntry":
        keys = self.model_fields_set - {"files"}
        if keys - {"timeout"} != {"name", "command"} and keys != {"file"}:
            raise ValueError("a probe is either {name, command}, with an optional `timeout`, or {file}.")
        return self
