"""Sorts the files of results/ by what they may be."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field

from builder.matrix.own_output import REPORTED_FOLDER

Skip = Callable[[str, OSError | None], None]  # takes a path that cannot be entered, and None for a broken link


@dataclass
class Listing:
    results: list[str] = field(default_factory=list)
    records: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)  # `doctor --output` takes any name
    reported: list[str] = field(default_factory=list)  # the folders of other people's files, which are not entered
    _visited: set[str] = field(default_factory=set)

    def add_folder(self, folder: str, skip: Skip) -> None:
        """Follows links. A folder that cannot be entered may hold a failure, so `skip` hears of it."""
        real = os.path.realpath(folder)
        if real in self._visited:
            return
        self._visited.add(real)
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            skip(folder, error)
            return
        for entry in entries:
            name = entry.name.lower()
            if name.startswith(".") or name == "lost+found":
                continue
            if entry.is_symlink() and not os.path.exists(entry.path):
                skip(entry.path, None)
            elif entry.is_file():
                self._list_for(name).append(entry.path)
            elif name == REPORTED_FOLDER:
                self.reported.append(entry.path)
            elif entry.is_dir():
                self.add_folder(entry.path, skip)

    def _list_for(self, name: str) -> list[str]:
        if name.endswith(".json"):
            return self.results
        return self.records if name.endswith(".record") else self.others


def files_in(folder: str) -> list[str]:
    """The files of a folder of other people's. Links are left out, since they could lead anywhere on this machine."""
    paths = []
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        paths += [os.path.join(parent, name) for name in names if not name.startswith(".")]
    return sorted(path for path in paths if os.path.isfile(path) and not os.path.islink(path))
