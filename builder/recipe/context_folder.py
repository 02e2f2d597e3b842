"""Keeps a folder such as images/<cell>/ in step with a rendered context, and spares the user's files there."""

import contextlib
import json
import os
import re
from functools import cached_property
from pathlib import Path

from builder.matrix import project_files
from builder.matrix.project import Project
from builder.recipe import project_step
from builder.recipe.dockerfile import TEMPLATES, Context
from builder.recipe.layers import LAYERS
from builder.recipe.lock import FILE_NAME
from builder.util import files, ownership, temporary, user_text

HEADER = b", rendered by torchmatrix from the matrix and lock.json. Edits here are overwritten."
SCRIPTS = ("site.sh", "system.sh", "settings.py", "compile.py", "compiler.sh", project_step.SCRIPT)
LISTS = (
    *(f"wheels/{layer}.txt" for layer in LAYERS),
    "extensions/build-tools.txt",
    "extensions/archives.txt",
    project_step.BUILD_TOOLS,
    "settings.json",
)
PINNED_REQUIREMENTS = re.compile(rb"(?:[\w.+!-]+==[\w.+!-]+(?: \\\r?\n    --hash=sha256:[0-9a-f]{64})+\r?\n)+")
COPIES = "extensions/folders"
# What a file manager or Python drops in a copied folder. No build reads it.
HARMLESS = {".DS_Store", "Thumbs.db", "__pycache__"}


class ContextFolder:
    """Compares a folder with a context, or writes it. Good for one use, since it remembers what it has read."""

    def __init__(self, project: Project, folder: Path, context: Context) -> None:
        self._folder = folder
        self._wanted = context.files
        # The hashes of the copied sources, which carry no mark of their own.
        self._memo = project.scratch / "copies" / f"{files.fingerprint(str(folder))[:16]}.json"

    def drift(self) -> list[str]:
        """The files that are missing, changed or left over. Git's line endings are no change."""
        changed = [name for name in self._wanted if not self._is_current(name)]
        return sorted([*changed, *self._leftovers(), *self._intruders()])

    def check(self) -> None:
        """Refuses if a write would cost the user a file, or build one of theirs into the image."""
        in_the_way = [self._folder / name for name in self._intruders()]
        for name in self._wanted:
            obstacle = self._obstacle(name)
            if obstacle:
                in_the_way.append(obstacle)
        ownership.refuse(in_the_way)

    def write(self) -> None:
        self.check()
        left_over = self._leftovers()
        # Both the old copies and the new must be recognised after an interruption.
        self._remember(self._recognised_copies)
        temporary.remove_drafts(*{(self._folder / name).parent for name in self._wanted})
        for name in left_over:
            self._remove(name)
        for name, content in self._wanted.items():
            path = self._folder / name
            if path.is_symlink():
                continue  # `check` has found the right content behind it
            files.write(path, content)
            if content.startswith(b"#!"):  # an extension's build may run its own scripts
                path.chmod(0o755)
        self._remember({})

    def _is_current(self, name: str) -> bool:
        present = ownership.content((self._folder / name).resolve())
        if present is None:
            return False
        wanted = self._wanted[name]
        if name == FILE_NAME:
            present = user_text.decode(present).encode()  # no build reads this file, so any editor's encoding will do
        return present == wanted or project_files.digest({name: present}) == project_files.digest({name: wanted})

    def _obstacle(self, name: str) -> Path | None:
        """The user's file or link that writing `name` would destroy, if any."""
        if self._is_current(name):
            return None
        for parent in list(Path(name).parents)[:-1]:
            path = self._folder / parent
            is_other = os.path.lexists(path) and not ownership.is_plain_folder(path)
            if is_other and parent.as_posix() not in self._recognised_copies:
                return path
        path = self._folder / name
        if any(copy.startswith(f"{name}/") for copy in self._recognised_copies):
            return None  # a copied folder has become a file
        return path if ownership.blocks(path, lambda _: self._is_ours(name)) else None

    def _is_ours(self, name: str) -> bool:
        if name.startswith(f"{COPIES}/"):
            return name in self._recognised_copies
        path = self._folder / name
        if name == "Dockerfile":
            return bool(self._dockerfile)
        if name == FILE_NAME:
            return bool(self._lock)
        if self._is_mounted(name):
            return True
        if name == "settings.json":
            return b'"written_by": "torchmatrix"' in ownership.head(path)
        if name in SCRIPTS:
            return ownership.head(path).split(b"\n")[0] == ownership.head(TEMPLATES / name).split(b"\n")[0]
        content = ownership.content(path)
        return content == b"" or bool(PINNED_REQUIREMENTS.fullmatch(content or b""))

    def _is_mounted(self, name: str) -> bool:
        """Whether the Dockerfile that this tool wrote there takes the file as its own."""
        step = "\nCOPY site.sh /" if name == "site.sh" else f"--mount=type=bind,source={name},target=/run/"
        return step.encode() in self._dockerfile

    def _leftovers(self) -> list[str]:
        """The files that this tool wrote there, and that the context no longer has."""
        names = [name for name in self._recognised_copies if name not in self._wanted]
        for name in (*SCRIPTS, *LISTS):
            path = self._folder / name
            is_behind_link = "/" in name and path.parent.is_symlink()
            if name in self._wanted or is_behind_link or not ownership.is_plain_file(path):
                continue
            if self._is_ours(name):
                names.append(name)
        return names

    def _intruders(self) -> list[str]:
        """The user's files among the copied sources. A build of extensions would compile them too."""
        if "extensions/archives.txt" not in self._wanted:
            return []
        return [name for name in self._copies if name not in self._wanted and name not in self._recognised_copies]

    def _remove(self, name: str) -> None:
        (self._folder / name).unlink()
        with contextlib.suppress(OSError):  # only an empty folder goes
            for parent in list(Path(name).parents)[:-1]:
                (self._folder / parent).rmdir()

    @cached_property
    def _dockerfile(self) -> bytes:
        """The folder's Dockerfile. Empty unless it is this tool's."""
        path = self._folder / "Dockerfile"
        if ownership.is_plain_file(path) and HEADER in ownership.head(path):
            return ownership.content(path) or b""
        return b""

    @cached_property
    def _lock(self) -> bytes:
        """The folder's lock. Empty unless it is this tool's."""
        content = ownership.content(self._folder / FILE_NAME) or b""
        with contextlib.suppress(ValueError):
            data = json.loads(content)
            if isinstance(data, dict) and {"version", "uv"} <= data.keys():
                return content
        return b""

    @cached_property
    def _copies(self) -> dict[str, bytes | None]:
        """Everything among the copied sources, with the content of plain files. No link is followed."""
        top = self._folder / COPIES
        present: dict[str, bytes | None] = {}
        if top.is_symlink() or top.parent.is_symlink():
            return present
        for parent, folders, names in os.walk(top):
            links = [name for name in folders if Path(parent, name).is_symlink()]
            for entry in (*names, *links):
                path = Path(parent, entry)
                name = path.relative_to(self._folder).as_posix()
                if name in self._wanted or HARMLESS.isdisjoint(path.relative_to(top).parts[1:]):
                    present[name] = ownership.content(path)
        return present

    @cached_property
    def _recognised_copies(self) -> dict[str, bytes]:
        """The copies that this tool made: those that the memo knows, and whole folders whose hash is in the lock."""
        remembered = self._remembered() if self._copies else set()
        recognised: dict[str, bytes] = {}
        by_folder: dict[str, dict[str, bytes]] = {}
        for name, content in self._copies.items():
            if content is None:
                continue
            if _stamp(name, content) in remembered or content == self._wanted.get(name):
                recognised[name] = content
            extension, _, inner = name.removeprefix(f"{COPIES}/").partition("/")
            by_folder.setdefault(f"{COPIES}/{extension}/", {})[inner] = content
        for prefix, contents in by_folder.items():
            # With the user's files added, the folder's hash is that of the rest.
            expected = {inner: data for inner, data in contents.items() if prefix + inner in self._wanted}
            for candidate in (contents, expected):
                if self._is_locked(candidate):
                    recognised |= {prefix + inner: data for inner, data in candidate.items()}
                    break
        return recognised

    def _is_locked(self, contents: dict[str, bytes]) -> bool:
        # Stored locks may have hashed binary files without their CR too.
        as_text = files.fingerprint({name: _text_hash(data) for name, data in contents.items()})
        return as_text.encode() in self._lock or project_files.digest(contents).encode() in self._lock

    def _remembered(self) -> set[str]:
        try:
            return set(json.loads(self._memo.read_bytes()))
        except (OSError, ValueError, TypeError):
            return set()

    def _remember(self, earlier: dict[str, bytes]) -> None:
        wanted = [(name, data) for name, data in self._wanted.items() if name.startswith(f"{COPIES}/")]
        stamps = {_stamp(name, data) for name, data in (*earlier.items(), *wanted)}
        if stamps or self._memo.exists():
            files.write(self._memo, json.dumps(sorted(stamps)))


def _text_hash(content: bytes) -> str:
    return files.sha256(content.replace(b"\r\n", b"\n"))


def _stamp(name: str, content: bytes) -> str:
    return f"{_text_hash(content)} {name}"
