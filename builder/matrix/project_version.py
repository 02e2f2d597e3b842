"""The version of a project whose build would ask git for it. The build gets no .git, so it is told instead."""

import contextlib
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from packaging.version import InvalidVersion, Version

from builder.matrix import git, source_archive
from builder.matrix.own_output import without_output, without_table
from builder.matrix.own_project import OwnProject
from builder.matrix.package_metadata import lookup, pyproject_tables
from builder.matrix.project_files import normalised
from builder.util.progress import say_once
from builder.util.user_text import decode

# templates/compile.py sets the variable that each of these reads.
TOOLS = frozenset(
    {"setuptools-scm", "hatch-vcs", "flit-scm", "pbr", "poetry-dynamic-versioning", "uv-dynamic-versioning"}
)
TAGS = ("[0-9]*", "[vV][0-9]*", "*[-/][vV][0-9]*", "*[-/][0-9]*.[0-9]*")
UNTAGGED = "0.1.dev0"


def version_of(own: OwnProject, contents: Mapping[str, bytes]) -> str | None:
    """The version for a build of these files, or None if the build finds its own.

    It holds no commit and no count of them, so that a commit alone is no reason to build again.
    """
    tables = pyproject_tables(decode(contents.get("pyproject.toml", b"")))
    if not _asks_git(own, tables, contents):
        return None
    settings = lookup(tables, "tool", "setuptools_scm") or lookup(tables, "tool", "hatch", "version", "raw-options")
    for text in _candidates(own, tables, settings, contents):
        with contextlib.suppress(InvalidVersion):
            return str(Version(text))
    say_once(
        f"No git tag or PKG-INFO gives the version of {own.name or own.folder}, so it is built as {UNTAGGED}. "
        "In a shallow clone, run `git fetch --unshallow --tags`."
    )
    return UNTAGGED


def _asks_git(own: OwnProject, tables: dict[str, Any], contents: Mapping[str, bytes]) -> bool:
    if own.build_tools & TOOLS or lookup(tables, "tool", "pdm", "version", "source") == "scm":
        return True
    provider = lookup(tables, "tool", "scikit-build", "metadata", "version", "provider")
    return "setuptools_scm" in str(provider) or b"use_scm_version" in contents.get("setup.py", b"")


def _candidates(own: OwnProject, tables: dict[str, Any], settings: Any, contents: Mapping[str, bytes]) -> Iterator[str]:
    # First, since a source archive may have been unpacked in a repository of something else.
    yield from re.findall(r"^Version: *(\S+)", decode(contents.get("PKG-INFO", b"")), re.MULTILINE)[:1]
    yield str(source_archive.version_of(own.folder))
    if git.repository_with_a_say(own.folder):
        tag = git.nearest_tag(own.folder, _tag_globs(settings))
        if tag:
            yield _from_tag(tag, is_changed=_is_changed_since(tag, own.matrix, own.folder, contents))
    archived = decode(contents.get(".git_archival.txt", b""))
    for tag, distance in re.findall(r"^describe-name: *([^\s$]+?)(-\d+-g[0-9a-f]+)?\s*$", archived, re.MULTILINE):
        yield _from_tag(tag, is_changed=bool(distance))
    yield str(lookup(settings, "fallback_version"))
    yield str(lookup(tables, "tool", "hatch", "version", "fallback-version"))


def _tag_globs(settings: Any) -> list[str]:
    """The tags that count. A project in a repository of several names its own in its describe command."""
    command = lookup(settings, "git_describe_command") or lookup(settings, "scm", "git", "describe_command") or []
    words = shlex.split(command) if isinstance(command, str) else command
    own = re.findall(r"--match[=\n](.+)", "\n".join(map(str, words)))
    return own or list(TAGS)


def _from_tag(tag: str, *, is_changed: bool) -> str:
    """The tag's version, or like setuptools-scm a development release of the next."""
    found = re.search(r"(?:^|[-/_@])[vV]?(\d+(?:\.\d+)+[^+]*|\d+)(?:\+.*)?$", tag)
    try:
        version = Version(found[1] if found else "")
    except InvalidVersion:
        return ""
    if not is_changed or version.is_devrelease:
        return str(version)
    return re.sub(r"\d+$", lambda last: str(int(last[0]) + 1), str(version)) + ".dev0"


def _is_changed_since(tag: str, matrix: Path, folder: Path, contents: Mapping[str, bytes]) -> bool:
    """Whether a tracked file differs from the tag's in a way that reaches the build."""
    for name in without_output(folder, git.changed_since(folder, tag)):
        if folder / name == matrix:
            continue
        if name in contents:
            tagged = without_table(name, git.content_at(folder, tag, name))
            if not tagged or normalised(tagged) != normalised(contents[name]):
                return True
        elif not (folder / name).exists() and not re.search(r"(^|/)(images|results|report)/", name):
            return True
    return False
