"""Reads the URL or path of a requirement: a wheel, a source archive, a git repository or a folder."""

import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from packaging.utils import canonicalize_name

from builder.facts.values import requirement_name
from builder.matrix.needs import addresses, lines, torch_pins
from builder.matrix.needs.lines import Located
from builder.matrix.needs.model import Link
from builder.matrix.project_files import BUILD_FILES
from builder.util.user_text import shown

PROJECT_ROOT = re.compile(r"^(file:///?)?(\$\{PROJECT_ROOT\}|\{root:uri\})")
OTHER_VCS = re.compile(r"(hg|svn|bzr)\+")
REF = re.compile(r"\w[\w./+@~-]{0,199}", re.ASCII)
SUBDIRECTORY = re.compile(r"\.?[\w+-][\w.+-]*(/\.?[\w+-][\w.+-]*)*", re.ASCII)


class Source(NamedTuple):
    """Where a requirement is written."""

    kind: Literal["matrix", "file", "project"]
    folders: Sequence[Path]  # a relative path starts from the first of these in which it leads somewhere

    def path(self, text: str) -> Path:
        text = PROJECT_ROOT.sub(".", text)
        if text.startswith("file:"):
            text = unquote(re.sub(r"^file:(//(localhost)?)?", "", text))
        candidates = [Path(os.path.normpath(folder / os.path.expanduser(text))) for folder in self.folders]
        existing = list(filter(os.path.exists, candidates))
        projects = [path for path in existing if any(os.path.exists(path / name) for name in BUILD_FILES)]
        return (projects or existing or candidates)[0]


class Folder(NamedTuple):
    path: Path
    extras: tuple[str, ...]
    may_be_project: bool = True


def locate(wanted: Located, source: Source, hashes: Sequence[str], root: Path) -> Link | Folder:
    """What a requirement's URL or path leads to. `root` is the matrix's folder. Raises ValueError."""
    location, _, fragment = wanted.location.partition("#")
    keys = dict(parse_qsl(fragment))
    egg = lines.parse_requirement(keys["egg"]) if "egg" in keys else None
    name = wanted.name or (requirement_name(egg) if isinstance(egg, str) else _wheel_name(location))
    extras = wanted.extras or (torch_pins.extras_of(egg) if isinstance(egg, str) else ())
    stated = [lines.check_hash(f"{key}:{value}") for key, value in keys.items() if key in lines.HASH_LENGTHS]
    if stated and hashes and set(stated).isdisjoint(hashes) and stated[0][:6] == hashes[0][:6]:
        raise ValueError("the hash in this URL is none of those after --hash. Correct one of them.")
    subdirectory = "/".join(step for step in keys.get("subdirectory", "").split("/") if step not in ("", ".")) or None
    if subdirectory and not SUBDIRECTORY.fullmatch(subdirectory):
        raise ValueError(f"{shown(subdirectory)} is not a plain subdirectory. Correct it.")
    rest = name, extras, wanted.marker
    checked = tuple(sorted(stated or hashes))
    if OTHER_VCS.match(location):
        raise ValueError("only git repositories can be locked. Name an archive's URL instead.")
    if location.startswith(("git+", "git://")):
        if checked:
            raise ValueError("a git repository has no hash to check. Name its commit after `@` instead.")
        url, ref = _split_ref(location.removeprefix("git+"))
        return Link("git", addresses.remote(url, kind="git"), *rest, ref, subdirectory)
    if re.match(r"(?!file:)\w+://", location):
        return Link("url", addresses.remote(location, kind="file"), *rest, None, subdirectory, checked)
    path = source.path(location)
    if os.path.isfile(path) and path.name.endswith(lines.ARCHIVES):
        digest = _checked_digest(path, checked)
        return Link("file", addresses.local(path, root), *rest, None, subdirectory, (digest,))
    if not os.path.isdir(path):
        raise ValueError(f"{shown(location)} is no project's folder, wheel or source archive. Correct the path.")
    return Folder((path / (subdirectory or "")).resolve(), extras)


def _wheel_name(location: str) -> str | None:
    match = re.search(r"(?:^|/)([A-Za-z0-9][\w.]*)-[^/]+\.whl$", location.partition("?")[0], re.ASCII)
    return canonicalize_name(match[1]) if match else None


def _split_ref(url: str) -> tuple[str, str | None]:
    """A repository's URL, and the branch, tag or commit after the last `@` of its path."""
    url = re.sub(r"^([\w.-]+@[\w.-]+):", r"ssh://\1/", url)
    if "@" not in urlsplit(url).path:
        return url, None
    url, _, ref = url.rpartition("@")
    if not REF.fullmatch(unquote(ref)):
        raise ValueError("what follows `@` in this URL is not a branch, tag or commit. Correct it.")
    return url, unquote(ref)


def _checked_digest(path: Path, hashes: Sequence[str]) -> str:
    """A file's SHA-256 hash, if it has one of `hashes` or none is given."""
    states = {name: hashlib.new(name) for name in {"sha256", *(text.partition(":")[0] for text in hashes)}}
    with path.open("rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            for state in states.values():
                state.update(block)
    if hashes and {f"{name}:{state.hexdigest()}" for name, state in states.items()}.isdisjoint(hashes):
        raise ValueError(f"{path.name} does not have the hash that this line gives. Check the file.")
    return f"sha256:{states['sha256'].hexdigest()}"
