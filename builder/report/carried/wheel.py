"""This program as a wheel, made from its installed files, since no index has it."""

import base64
import hashlib
import os
from functools import cache
from pathlib import Path

import builder
from builder.report.carried.zips import zipped
from builder.results import maker
from probes.protocol.bundle import sources

NAME = f"torchmatrix-{builder.__version__}-py3-none-any.whl"
INFO = f"torchmatrix-{builder.__version__}.dist-info"
# As in pyproject.toml, which is not installed. A test compares them.
PYTHON = ">=3.10"
ENTRY_POINT = "builder.cli.main:main"
REQUIREMENTS = (
    "click>=8.3",
    "docker>=7.2",
    "filelock>=3.13",
    "jinja2>=3.1.6",
    "msgspec>=0.19",
    "packaging>=24.2",
    "pathspec>=0.12",
    "platformdirs>=4",
    "pydantic>=2.14",
    "pyyaml>=6.0.1",
    "requests>=2.32",
    "rich>=13.7",
    "tenacity>=8.2",
    "tomli>=2; python_version < '3.11'",
    "tomli-w>=1",
    "uv>=0.13.15,<0.14",
)
# So that no editor's backup or stray log in a clone is published.
SUFFIXES = (".py", ".yaml", ".j2", ".sh", ".html", ".css", ".js", ".svg", ".xml")


@cache
def content() -> bytes:
    contents = _builder_files() | sources()
    fields = ["Metadata-Version: 2.1", "Name: torchmatrix", f"Version: {builder.__version__}"]
    fields.append(f"Requires-Python: {PYTHON}")
    fields += [f"Requires-Dist: {requirement}" for requirement in REQUIREMENTS]
    contents[f"{INFO}/METADATA"] = _lines(fields)
    contents[f"{INFO}/WHEEL"] = _lines(["Wheel-Version: 1.0", "Root-Is-Purelib: true", "Tag: py3-none-any"])
    contents[f"{INFO}/entry_points.txt"] = _lines(["[console_scripts]", f"torchmatrix = {ENTRY_POINT}"])
    commit = maker.made_by()["commit"]
    if commit:
        contents[f"{INFO}/{maker.COMMIT_FILE}"] = commit.encode()
    record = [f"{name},sha256={_hash(data)},{len(data)}" for name, data in contents.items()]
    contents[f"{INFO}/RECORD"] = _lines([*record, f"{INFO}/RECORD,,"])
    return zipped(contents)


def _builder_files() -> dict[str, bytes]:
    package = Path(builder.__file__).parent
    contents = {}
    for folder, _, names in os.walk(package):
        inner = Path(folder).relative_to(package.parent).as_posix()
        for name in names:
            if name.endswith(SUFFIXES) and not name.startswith("."):
                contents[f"{inner}/{name}"] = Path(folder, name).read_bytes()
    return dict(sorted(contents.items()))


def _lines(lines: list[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def _hash(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
