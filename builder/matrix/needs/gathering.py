"""Collects what the readers find in a block's files, and turns it into `Needs`."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from builder.matrix.git import top_of
from builder.matrix.needs import addresses, torch_pins
from builder.matrix.needs.lines import Located
from builder.matrix.needs.locations import Folder, Source, locate
from builder.matrix.needs.model import Hashed, Index, Link, Needs, Route
from builder.matrix.needs.torch_pins import Wish
from builder.matrix.project_files import BUILD_FILES
from builder.util.user_text import shown

# What `pip freeze` writes for a package that conda installed: the folder in which it was once built.
CONDA_BUILD = re.compile(r"file://\S*(conda|croot|feedstock_root|/tmp/build/|/ci_?\w*/|/bld/)\S*/work(/.*)?")


@dataclass
class Gathering:
    root: Path  # the matrix's folder
    project_folder: Path | None = None
    wishes: list[Wish] = field(default_factory=list)
    links: list[tuple[Link, Source, bool]] = field(default_factory=list)  # the last says whether it is direct
    folders: list[Folder] = field(default_factory=list)
    declarations: list[Path] = field(default_factory=list)  # projects of which only the dependencies are wanted
    problems: list[tuple[Path, int, str]] = field(default_factory=list)  # with their files and lines
    seen: set[tuple[Path, bool]] = field(default_factory=set)
    _parts: list[Needs] = field(default_factory=list)

    @cached_property
    def _tops(self) -> list[Path]:
        """The folders in which a file may lie."""
        around = (parent for parent in self.root.parents if any((parent / name).exists() for name in BUILD_FILES))
        tops = [self.root, self.project_folder, top_of(self.root), next(around, None)]
        return [top for top in tops if top]

    def _is_inside(self, path: Path) -> bool:
        return any(path.is_relative_to(top) for top in self._tops)

    def check_inside(self, path: Path) -> None:
        if not self._is_inside(path.resolve()):
            raise ValueError(f"{path} is outside the matrix's folder and its project. Move it inside.")

    def folders_above(self, file: Path) -> list[Path]:
        """Where a path in a file may start. pip takes the working folder, which is seldom below the file's."""
        return [*filter(self._is_inside, file.resolve().parents), self.root]

    def add(self, part: Needs) -> None:
        self._parts.append(part)

    def require(
        self, wanted: str | Located, source: Source, *, hashes: Sequence[str] = (), is_direct: bool | None = True
    ) -> None:
        """Adds a requirement. `is_direct` is None where its file does not tell. Raises ValueError."""
        if isinstance(wanted, str):
            self.wishes.append(Wish(wanted, source.kind, is_direct=is_direct))
            self._note_hashes(wanted, hashes)
            return
        if wanted.name and CONDA_BUILD.fullmatch(wanted.location):
            self.add(Needs(if_wheel=(wanted.name,), named=(wanted.name,)))
            return
        link = locate(wanted, source, hashes, self.root)
        if isinstance(link, Folder):
            self.folders.append(link)
        elif link.name not in torch_pins.FAMILY:
            self.links.append((link, source, is_direct is not False))
        elif source.kind == "matrix":
            raise ValueError(f"{link.name} comes from the cell's index. Set `torch`, `cuda` and `index-url` instead.")
        else:
            self.wishes.append(Wish(f"{link.name} @ {_as_url(link)}", source.kind, is_direct=is_direct))

    def constrain(
        self,
        wanted: str | Located,
        source: Source,
        *,
        role: Literal["constraints", "overrides"] = "constraints",
        hashes: Sequence[str] = (),
        is_direct: bool | None = True,
    ) -> None:
        """Adds what holds for a package if something else needs it. Raises ValueError."""
        if isinstance(wanted, str):
            self.wishes.append(Wish(wanted, source.kind, role=role, is_direct=is_direct))
            self._note_hashes(wanted, hashes)
            return
        if CONDA_BUILD.fullmatch(wanted.location):
            return
        link = locate(wanted, source, hashes, self.root)
        if isinstance(link, Link) and link.name and link.name not in torch_pins.FAMILY:
            self.links.append((link._replace(role=role), source, False))

    def take_from(self, wanted: Located, source: Source) -> None:
        """Says where a package is that something in the same lock file needs."""
        link = locate(wanted, source, (), self.root)
        if isinstance(link, Folder):
            self.folders.append(link._replace(may_be_project=False))
        else:
            self.constrain(wanted, source)

    def _note_hashes(self, requirement: str, hashes: Sequence[str]) -> None:
        if hashes:
            self.add(Needs(hashes=(Hashed(requirement, tuple(sorted(hashes))),)))

    def index(self, text: str, source: Source, *, is_flat: bool = False, is_first: bool = False) -> Index:
        """The index at a URL or in a folder. Raises ValueError."""
        if re.match(r"(?!file:)\w+://|\$\{(?!PROJECT_ROOT)\w+\}$", text):
            return Index(addresses.remote(text, kind="index"), is_flat, is_first)
        path = source.path(text)
        if not os.path.exists(path):
            raise ValueError(f"{shown(text)} is neither a URL nor a folder. Correct it.")
        return Index(addresses.local(path, self.root), is_flat, is_first)

    def route(self, name: str, index: Index, source: Source, marker: str | None = None) -> None:
        """Takes a name from one index only. A file's word for PyTorch's means that of the cell's flavour."""
        if name in torch_pins.FAMILY and source.kind == "matrix":
            raise ValueError(f"{name} comes from the cell's index. Set that with `index-url`.")
        is_pytorchs = index.address.is_pytorch and source.kind != "matrix"
        if name in torch_pins.FAMILY or (is_pytorchs and torch_pins.comes_with_torch(name)):
            return
        if index.address.is_pypi:
            self.add(Needs(routes=(Route(name, "default", marker),)))
        else:
            self.add(Needs(routes=(Route(name, "torch" if is_pytorchs else index, marker),)))

    def search(self, index: Index) -> None:
        """Looks for any name on an index. PyTorch's is left to the cell, since a file names only one flavour of it."""
        if not (index.address.is_pypi or index.address.is_pytorch):
            self.add(Needs(indexes=(index,)))

    def needs(self, own_names: set[str]) -> Needs:
        """All that was added, less the requirements for the packages in folders, whose names are `own_names`."""
        links: list[Link] = []
        named = []
        settled = set(own_names)
        for kind in ("matrix", "file", "project"):  # a frozen file has the commit, where its project has the branch
            chosen = [entry for entry in self.links if entry[1].kind == kind and entry[0].name not in settled]
            links += [link for link, _, _ in chosen]
            named += [link.name for link, _, is_direct in chosen if link.name and is_direct]
            settled.update(link.name for link in links if link.name and link.role == "packages")
        wishes = [wish for wish in self.wishes if wish.name not in own_names]
        return torch_pins.settle(wishes).merged(Needs(links=tuple(links), named=tuple(named)), *self._parts)


def _as_url(link: Link) -> str:
    return f"file:{link.address.public}" if link.address.is_local else link.address.public
