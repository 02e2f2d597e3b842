"""Tiny, valid wheels and sdists. The same arguments always give the same bytes."""

import base64
import gzip
import hashlib
import io
import re
import tarfile
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

# An in-tree backend, so that building the sdist downloads nothing.
PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
BACKEND = """\
import os, shutil

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    return os.path.basename(shutil.copy({filename!r}, wheel_directory))
"""


@dataclass(frozen=True)
class Distribution:
    name: str
    version: str
    filename: str
    content: bytes = field(repr=False)
    requires_python: str | None = None

    @property
    def sha256(self):
        return hashlib.sha256(self.content).hexdigest()

    def save(self, folder):
        path = Path(folder, self.filename)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.content)
        return path


def wheel(name, version, *, requires=(), files=None, tag="py3-none-any", requires_python=None, compressed=False):
    """`files` maps paths to text or bytes. The default is one package that knows its `__version__`."""
    module = _escape(name)
    info = f"{module}-{version}.dist-info"
    if files is None:
        files = {f"{module}/__init__.py": f"__version__ = {version!r}\n"}
    pure = str(tag.endswith("-any")).lower()
    members = _as_bytes(
        {
            **files,
            f"{info}/METADATA": _metadata(name, version, requires, requires_python),
            f"{info}/WHEEL": f"Wheel-Version: 1.0\nGenerator: tests\nRoot-Is-Purelib: {pure}\nTag: {tag}\n",
        }
    )
    record = "".join(f"{path},sha256={_digest(data)},{len(data)}\n" for path, data in members.items())
    members[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, data in members.items():
            member = zipfile.ZipInfo(path)
            member.external_attr = 0o100644 << 16
            archive.writestr(member, data, zipfile.ZIP_DEFLATED if compressed else zipfile.ZIP_STORED)
    return Distribution(name, version, f"{module}-{version}-{tag}.whl", buffer.getvalue(), requires_python)


def sdist(name, version, *, requires=(), files=None, requires_python=None):
    """A source archive that builds into `wheel()` of the same arguments."""
    built = wheel(name, version, requires=requires, files=files, requires_python=requires_python)
    root = f"{_escape(name)}-{version}"
    members = {
        "PKG-INFO": _metadata(name, version, requires, requires_python),
        "pyproject.toml": PYPROJECT,
        "backend.py": BACKEND.format(filename=built.filename),
        built.filename: built.content,
    }
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, data in _as_bytes(members).items():
            member = tarfile.TarInfo(f"{root}/{path}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return Distribution(name, version, f"{root}.tar.gz", gzip.compress(buffer.getvalue(), mtime=0), requires_python)


def _metadata(name, version, requires, requires_python):
    lines = ["Metadata-Version: 2.2", f"Name: {name}", f"Version: {version}"]
    if requires_python:
        lines.append(f"Requires-Python: {requires_python}")
    extras = {extra for line in requires for extra in re.findall(r"""extra\s*==\s*['"](.+?)['"]""", line)}
    lines += [f"Provides-Extra: {extra}" for extra in sorted(extras)]
    lines += [f"Requires-Dist: {line}" for line in requires]
    return "\n".join(lines) + "\n"


def _escape(name):
    return re.sub(r"[-_.]+", "_", name).lower()


def _as_bytes(members):
    return {path: data.encode() if isinstance(data, str) else data for path, data in members.items()}


def _digest(data):
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
