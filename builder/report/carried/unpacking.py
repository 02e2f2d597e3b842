"""Fetches a project's commit from its host, and unpacks it. It is part of the zipapp, like the launcher."""

import http.client
import json
import os
import shlex
import shutil
import tarfile
import tempfile
import urllib.error
import urllib.request
import zlib
from pathlib import Path, PurePosixPath

from builder.report.carried.failure import BAD_INPUT, OUTAGE, Failure

NOTE = "torchmatrix-source.json"  # builder/matrix/source_archive.py reads it
TIMEOUT = 60
MAX_BYTES = 2_000_000_000
# A host answers so for a private repository too.
NOT_THERE = (401, 403, 404)


def unpack_commit(folder: Path, contents: "dict[str, bytes]", arguments: "list[str]") -> Path:
    """Makes `folder`, unless it is there, and returns the matrix in it.

    `contents` are the note, and files that replace the commit's own, by their paths from the matrix's folder.
    """
    note = json.loads(contents[NOTE])
    matrix: str = note["matrix"]
    if not os.path.lexists(folder):
        with tempfile.TemporaryDirectory(prefix=".unpacking-", dir=".") as scratch:
            draft = Path(scratch, "draft").resolve()
            newer = {PurePosixPath(matrix).parent / name: data for name, data in contents.items() if name != NOTE}
            try:
                with _fetch(note["archives"], Path(scratch, "archive")) as archive:
                    _extract(archive, draft / "source", matrix, newer)
            except Failure as failure:
                command = shlex.join(["python3", "torchmatrix.pyz", *arguments, "--matrix", matrix])
                advice = f"Or run this at the top of a checkout of {note['repository']} at {note['commit'][:7]}:"
                raise Failure(f"{failure}\n{advice}\n  {command}", failure.code) from failure
            (draft / NOTE).write_bytes(contents[NOTE])
            draft.rename(folder)  # only now, so that half a download is never taken for the whole
    return folder / "source" / matrix


def _fetch(addresses: "list[str]", path: Path) -> tarfile.TarFile:
    """The first of the addresses that gives an archive."""
    for address in addresses:
        try:
            with urllib.request.urlopen(address, timeout=TIMEOUT) as reply, open(path, "wb") as file:
                if reply.headers.get_content_type() == "text/html":
                    continue  # a page to log in
                shutil.copyfileobj(reply, file)
            return tarfile.open(path, "r:gz")
        except (OSError, EOFError, http.client.HTTPException, tarfile.TarError) as error:
            if not (isinstance(error, urllib.error.HTTPError) and error.code in NOT_THERE):
                raise Failure(f"{address} cannot be fetched ({error}). Try again later.", OUTAGE) from error
    raise Failure(
        f"There is no archive at {addresses[0]}. The repository is private, or the commit is not pushed. "
        "Ask its maintainers.",
        BAD_INPUT,
    )


def _extract(archive: tarfile.TarFile, top: Path, matrix: str, newer: "dict[PurePosixPath, bytes]") -> None:
    """Writes only plain files, and then the links, so that nothing is written through a link."""
    members = _members(archive, matrix)
    # The files beside a lock were rendered from it.
    replaced = {*newer, *(name.parent for name in newer if name.name == "lock.json")}
    members = {name: member for name, member in members.items() if replaced.isdisjoint((name, *name.parents))}
    for name in (*members, *newer):
        (top / name).parent.mkdir(parents=True, exist_ok=True)
    for name, content in newer.items():
        (top / name).write_bytes(content)
    for name, member in members.items():
        source = archive.extractfile(member) if member.isfile() else None
        if source:
            with open(top / name, "xb") as file:
                shutil.copyfileobj(source, file)
            (top / name).chmod(0o755 if member.mode & 0o100 else 0o644)
    links = {top / name: member.linkname for name, member in members.items() if member.issym()}
    for path, target in links.items():
        if not os.path.lexists(path):
            path.symlink_to(target)
    for path in [path for path in links if not Path(os.path.realpath(path)).is_relative_to(top)]:
        path.unlink()  # it would give the project the visitor's own files


def _members(archive: tarfile.TarFile, matrix: str) -> "dict[PurePosixPath, tarfile.TarInfo]":
    """The files and links, by their paths from the top of the repository."""
    members = {}
    size = 0
    try:
        for member in archive:
            name = PurePosixPath(member.name)
            size += member.size + tarfile.BLOCKSIZE
            if size > MAX_BYTES:
                raise Failure(f"The archive unpacks to over {MAX_BYTES // 10**9} GB, which is too much.", BAD_INPUT)
            if name.is_absolute() or ".." in name.parts:
                raise Failure(f"The archive's {member.name!r} lies outside it. Tell its maintainers.", BAD_INPUT)
            is_for_git = ".git" in member.name.lower().split("/")  # git would obey the settings in it
            if (member.isfile() or member.issym()) and not is_for_git:
                members[name] = member
    except (OSError, EOFError, zlib.error, tarfile.TarError) as error:
        raise Failure(f"The archive is damaged ({error}). Try again later.", OUTAGE) from error
    if PurePosixPath(matrix) not in members:  # hosts put all in one folder, unless Gitea is told not to
        members = {PurePosixPath(*name.parts[1:]): member for name, member in members.items() if name.parts[1:]}
    if PurePosixPath(matrix) not in members:
        raise Failure(f"The commit's archive has no {matrix}. Ask its maintainers for it.", BAD_INPUT)
    return members
