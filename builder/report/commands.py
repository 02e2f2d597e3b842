"""The site's commands. A visitor has Python and Docker, and the site's own torchmatrix.pyz brings the rest."""

import shlex
from dataclasses import dataclass, replace
from typing import Any

from builder.facts.releases import X86_64
from builder.facts.run_flags import run_command
from builder.matrix.origin import Commit, Origin
from builder.report.carried import FILE_NAME
from builder.report.carried.cells import is_carried
from builder.report.carried.sources import Sources
from builder.report.markup import clean, safe_link
from builder.report.picker_images import Image
from builder.report.table import Row
from builder.results.known_good import KnownGood

PROGRAM = ("python3", FILE_NAME)


@dataclass(frozen=True)
class Command:
    """Steps for a shell. The page adds the one that fetches the program, since only a browser knows the address."""

    steps: tuple[str, ...]
    note: str = ""
    link: tuple[str, str] | None = None  # an address and its words, which end the note

    def data(self) -> dict[str, Any]:
        return {"steps": list(map(clean, self.steps)), "note": clean(self.note), "link": self.link}


def published(entry: KnownGood, *, uses_gpu: bool) -> Command:
    step = run_command(entry.reference, entry.base, uses_gpu=uses_gpu)
    note = f"Published as {entry.repository}:{entry.tag}. The command needs only Docker."
    return Command((step,), note + _about_platform(entry.platform))


def _about_platform(platform: str) -> str:
    """The picker does not ask for the processor, so an image for an unusual one has to say so."""
    return "" if platform == X86_64 else f" The image runs only on {platform}."


class Commands:
    """Those that depend on where the project is."""

    def __init__(self, origin: Origin | None, sources: Sources) -> None:
        self._origin = origin
        self._sources = sources

    def start(self, image: Image, *, uses_gpu: bool) -> Command:
        """Opens a shell in the image."""
        for other in image.row.published:
            if other.entry.digest == image.choice.digest:
                return published(other.entry, uses_gpu=uses_gpu)
        return self.build_and_start(image.row, uses_gpu=uses_gpu)

    def build_and_start(self, row: Row, *, uses_gpu: bool) -> Command:
        build = self.on_cell(row, "build")
        start = run_command(f"torchmatrix:{row.cell.name}", row.cell.base.image, uses_gpu=uses_gpu)
        note = f"The command builds the image first.{_about_platform(row.cell.platform)} {build.note}"
        return replace(build, steps=(*build.steps, start), note=note)

    def on_cell(self, row: Row, name: str) -> Command:
        """Gives the cell to one of torchmatrix's commands."""
        obstacle = None if is_carried(row.cell) else self._sources.obstacle(row.cell)
        if obstacle:
            return self._in_checkout(row, name, obstacle)
        note = "Run it in an empty folder, with Docker and Python 3.10 or later."
        lock = row.evidence.lock
        if lock and lock.base and lock.base.id:
            note += f" The base {lock.base.image} is in no registry, so your engine has to have it."
        if not (lock and lock.wheels):
            note += " The wheels are not locked yet, so it takes the newest that fit."
        steps = (shlex.join([*PROGRAM, "cell", row.cell.name, name]),)
        if is_carried(row.cell):
            return Command(steps, note)
        if self._sources.is_partial(row):
            note += " It keeps the listed versions of packages from an index, and pins the rest anew."
        return self._ending_in(Command(steps, f"{note} If the repository is public, it fetches and builds"), None)

    def _in_checkout(self, row: Row, name: str, obstacle: str) -> Command:
        origin = self._origin
        is_elsewhere = origin is not None and origin.matrix != "matrix.yaml"
        matrix = ["--matrix", origin.matrix] if origin and is_elsewhere else []
        steps = (shlex.join([*PROGRAM, name, *matrix, "--cell", row.cell.name]),)
        note = f"This site does not hold the files that the cell needs, and {obstacle}."
        note += " So run it at the top of a checkout of"
        return self._ending_in(Command(steps, note), row.tested[0] if row.tested else None)

    def _ending_in(self, command: Command, commit: Commit | None) -> Command:
        """Ends the note with the project at that commit, or else at the report's."""
        origin = self._origin or Origin("the project")
        commit = commit or origin.commit
        place = f"{origin.name} at commit {commit.short}" if commit else origin.name
        address = safe_link((commit.url if commit else None) or origin.url)
        if address is None:
            return replace(command, note=f"{command.note} {place}.")
        return replace(command, link=(address, clean(place)))
