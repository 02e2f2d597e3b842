"""The suite as one file, and the hash that names it."""

from __future__ import annotations

import hashlib
import io
import json
import zipfile
from pathlib import Path
from typing import Any, Mapping

IMPORT_ROOT = Path(__file__).absolute().parents[2]
"""The folder or zip file that holds this package."""
_MAKER = "made_by.json"


def suite_hash() -> str:
    """The SHA-256 of the probes' sources, the same from a folder and from the bundle."""
    digest = hashlib.sha256()
    for name, source in sources().items():
        digest.update(f"{name}\0{len(source)}\0".encode() + source)
    return digest.hexdigest()


def bundle(made_by: Mapping[str, Any] | None = None) -> bytes:
    """A zipapp whose bytes depend only on the sources, and on `made_by`, which its results then hold."""
    files = sources()
    if made_by:
        files[_MAKER] = json.dumps(made_by).encode()
    buffer = io.BytesIO()
    buffer.write(b"#!/usr/bin/env python3\n")
    # Stored, since deflate's output differs between zlib builds.
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_STORED) as archive:
        for name, source in {"__main__.py": files["probes/__main__.py"], **files}.items():
            entry = zipfile.ZipInfo(name, date_time=(1980, 1, 1, 0, 0, 0))
            entry.create_system = 3
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, source)
    return buffer.getvalue()


def maker() -> dict[str, Any] | None:
    """The `made_by` that the running bundle was written with."""
    if IMPORT_ROOT.is_dir():
        return None
    with zipfile.ZipFile(IMPORT_ROOT) as archive:
        return dict(json.loads(archive.read(_MAKER))) if _MAKER in archive.namelist() else None


def sources() -> dict[str, bytes]:
    """Each source file of the probes, by a name such as probes/api.py."""
    if IMPORT_ROOT.is_dir():
        paths = (IMPORT_ROOT / "probes").rglob("[!.]*.py")
        files = {path.relative_to(IMPORT_ROOT).as_posix(): path.read_bytes() for path in paths}
    else:
        with zipfile.ZipFile(IMPORT_ROOT) as archive:
            names = [name for name in archive.namelist() if name.startswith("probes/") and name.endswith(".py")]
            files = {name: archive.read(name) for name in names}
    return {name: _with_unix_newlines(files[name]) for name in sorted(files)}


def _with_unix_newlines(source: bytes) -> bytes:
    return source.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
