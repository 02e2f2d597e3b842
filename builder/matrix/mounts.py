"""The site file's `mounts`: folders of the host that own probes see under the same path."""

import os
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from pydantic import AfterValidator, model_validator

from builder.errors import Outage
from builder.facts import values
from builder.util.files import fingerprint
from builder.util.validation import Section

# A mount here would replace part of the image, so that the probes would test the host.
SYSTEM = re.compile(
    r"/|/(opt|tmp|var|run|usr|usr/local)|/(s?bin|lib\w*|etc|proc|sys|dev|torchmatrix-job|opt/(venv|python|conda))(/.*)?"
    r"|/usr(/local)?/(s?bin|lib\w*|include|cuda[^/]*)(/.*)?"
)
SHARED_MEMORY = "/dev/shm/"
SEPARATORS = ',:"'  # of the engines' options


def _inside_the_copy(text: str) -> str:
    path = PurePosixPath(text)
    if path.is_absolute() or not path.parts or ".." in path.parts:
        raise ValueError("`at` is a path inside the probes' working copy. Write it like data.")
    return str(path)


@dataclass(frozen=True)
class Mount:
    path: Path
    writable: bool
    at: str | None


class MountEntry(Section):
    path: values.Line
    writable: bool = False
    at: Annotated[values.Line, AfterValidator(_inside_the_copy)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, data: Any) -> Any:
        return {"path": data} if isinstance(data, str) else data

    @property
    def key(self) -> str:
        """Stands for it in a result, which names no folder of the user's."""
        return fingerprint([self.path, self.writable, self.at])[:8]

    def on_this_machine(self) -> Mount:
        """Raises Outage if the folder is not here. Its variables are this machine's, as a compute node has its own."""
        path = os.path.normpath(os.path.expandvars(self.path))
        problem = path_problem(path)
        if not os.path.isabs(path) or not os.path.isdir(path):
            problem = f"{path} is no folder on this machine. Make it, mount it, or set the variable that it names."
        elif not os.access(path, os.R_OK | os.X_OK | (os.W_OK if self.writable else 0)):
            problem = f"this user may not {'write to' if self.writable else 'read'} {path}. Correct its permissions."
        if problem:
            raise Outage(f"`mounts` in the site file: {problem}")
        return Mount(Path(path), self.writable, self.at)


def path_problem(path: str) -> str | None:
    if SYSTEM.fullmatch(path) and not path.startswith(SHARED_MEMORY):
        return f"{path} would hide the image's own. Name a folder that holds only your data."
    if set(path) & set(SEPARATORS):
        return f"{path} has a comma, colon or quote, which engines cannot mount. Name a link to it."
    return None
