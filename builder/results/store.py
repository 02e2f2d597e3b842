"""results/ on disk. Years of results are summarised as they are read, and only those shown are loaded whole."""

import contextlib
import json
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec
from pydantic import ValidationError

from builder.errors import Outage
from builder.matrix.project import Project
from builder.results.listing import Listing, files_in
from builder.results.models import Record, Result
from builder.results.summaries import DOCTOR, Summary, summarise
from builder.util import files, ownership, temporary, workers
from builder.util.progress import say

MAX_BYTES = 50_000_000
WORTH_A_WORKER = 500  # files
FILES_AT_A_TIME = 250
ROOM_FOR_A_RESULT = 1_000_000  # bytes
TELLING_START = 32_000  # bytes that reach a result's `runtime`, also after an outage's message
RUNTIME = re.compile(rb'"runtime":\s*"([^"]*)"')

# What a result takes from its build record, if it could not name its cell.
_TIED = ("cell", "inputs", "origin", "substitutes", "scope", "image")


class Unsaved(Outage):
    """A finished result could not be written to results/. The message says where it is instead."""


class Store:
    """Reads and adds the results and build records in `folder`.

    `spare` takes the results that `folder` cannot. They count from there, and move over once it can.
    """

    def __init__(self, folder: Path, spare: Path | None = None, warn: Callable[[str], None] = say) -> None:
        self.folder = folder
        self.unreadable: dict[str, str] = {}  # the paths that have been skipped, and why
        self._spare = spare
        self._warn = warn
        self._summaries: dict[str, list[Summary]] = {}
        self._records: dict[str, Record | None] = {}
        self._of_doctor: list[str] = []
        self._last_listing = Listing()  # for `reported_files`, which is spared a listing of its own

    @classmethod
    def of(cls, project: Project) -> "Store":
        return cls(project.results, project.scratch / "unsaved")

    def check_writable(self) -> None:
        """Raises Outage unless a result can be saved. Call it before a run, whose time would else be lost."""
        nearest = next(path for path in (self.folder, *self.folder.parents) if os.path.lexists(path))
        try:
            with tempfile.TemporaryFile(dir=nearest) as trial:
                trial.write(os.urandom(ROOM_FOR_A_RESULT))
                trial.flush()
                os.fsync(trial.fileno())
        except OSError as error:
            cure = "Free some space or correct its permissions, then run again."
            raise Outage(f"{self.folder} cannot take a result ({error.strerror}). {cure}") from error
        self._move_spares()

    def add_result(self, result: Result) -> Path:
        """Saves the result, and returns its file. Raises Unsaved if it had to go elsewhere."""
        name = f"{result.cell or 'image'}-{result.started:%Y%m%dT%H%M%SZ}-{result.id[:8]}.json"
        try:
            temporary.remove_drafts(self.folder, self.folder / "builds")
            files.write(self.folder / name, result.text())
        except OSError as error:
            kept = self._keep_elsewhere(name, result)
            raise Unsaved(f"{self.folder} cannot take the result ({error.strerror}). {kept}") from error
        return self.folder / name

    def _keep_elsewhere(self, name: str, result: Result) -> str:
        """Saves the result wherever there is room, and returns a sentence that says where."""
        if self._spare:
            with contextlib.suppress(OSError):
                files.write(self._spare / name, result.text())
                return f"It is in {self._spare / name}, where it counts until a later run can move it over."
        with contextlib.suppress(OSError):
            path = Path(tempfile.gettempdir(), f"torchmatrix.{name}")
            files.write(path, result.text())
            return f"It is in {path}. Copy it over once there is room."
        return (
            f"No other folder can either, so save this line as {name} there:\n{result.model_dump_json(by_alias=True)}"
        )

    def _move_spares(self) -> None:
        if self._spare is None:
            return
        for path in self._spare.glob("*-????????T??????Z-????????.json"):
            with contextlib.suppress(OSError):
                if not (self.folder / path.name).exists():
                    files.write(self.folder / path.name, path.read_bytes())
                    path.unlink()

    def add_record(self, record: Record) -> None:
        text = record.text()
        files.write(self.folder / "builds" / f"{record.cell}-{files.sha256(text.encode())[:12]}.record", text)

    def records(self) -> list[Record]:
        """Every build record, oldest first. A push adds a record of the same build, with one more digest."""
        return self._records_in(self._list())

    def _records_in(self, listing: Listing) -> list[Record]:
        self._read_records(listing.records)
        records = filter(None, map(self._records.get, listing.records))
        return sorted(records, key=lambda record: (record.built, len(record.digests), bool(record.withheld)))

    def _read_records(self, paths: list[str]) -> None:
        self._records |= {path: self._record(path) for path in paths if path not in self._records}

    def summaries(self) -> list[Summary]:
        """Every result that is evidence, oldest first. A second copy is dropped, but not one that shares an id."""
        return self._summaries_in(self._list())

    def summaries_and_records(self) -> tuple[list[Summary], list[Record]]:
        """Both from one look at the folder."""
        listing = self._list()
        return self._summaries_in(listing), self._records_in(listing)

    def _summaries_in(self, listing: Listing) -> list[Summary]:
        self._read([path for path in listing.results if path not in self._summaries], listing.records)
        stored = [summary for path in listing.results for summary in self._summaries[path]]
        by_id: dict[str, list[Summary]] = {}
        for summary in self._tied_to_cells(stored, listing):
            namesakes = by_id.setdefault(summary.id, [])
            if summary not in namesakes:
                namesakes.append(summary)
        distinct = (summary for namesakes in by_id.values() for summary in namesakes)
        return sorted(distinct, key=lambda summary: (summary.started, summary.id))

    def _read(self, paths: list[str], records: list[str]) -> None:
        contents = workers.mapped(
            _summaries_or_problem,
            paths,
            workers=len(paths) // WORTH_A_WORKER,
            at_a_time=FILES_AT_A_TIME,
            while_waiting=partial(self._read_records, records),  # which would take longer to hand over than to read
        )
        for path, content in zip(paths, contents, strict=True):
            summaries = [] if isinstance(content, str) else content
            # Whatever cell or image a result of `doctor` names, it is no evidence.
            self._summaries[path] = [summary for summary in summaries if summary.runtime != DOCTOR]
            if len(self._summaries[path]) < len(summaries):
                self._of_doctor.append(path)
            elif isinstance(content, str) and _starts_as_doctors(path):
                self._of_doctor.append(path)  # so it holds no cell's failure, and need not stop `publish`
            elif isinstance(content, str):
                self._skip(path, content)

    def reported_files(self) -> dict[str, bool]:
        """The files with reported environments, each with whether it lies in a folder for other people's files."""
        if not self._summaries:
            self.summaries()
        listing = self._last_listing
        paths = dict.fromkeys([*self._of_doctor, *filter(_starts_as_doctors, listing.others)], False)
        for folder in listing.reported:
            for path in files_in(folder):
                if path.lower().endswith(".json") or _starts_as_doctors(path):
                    paths[path] = True
        return paths

    def load(self, summary: Summary) -> Result | None:
        """The whole result. None if it has no file, or its file cannot be read."""
        if not summary.path:
            return None
        try:
            text = read_json_text(summary.path)
            if summary.position is None:
                result = Result.model_validate_json(text)
            else:
                result = Result.model_validate(json.loads(text)[summary.position])
        except (OSError, ValueError, LookupError) as error:
            self._skip(summary.path, problem(error))
            return None
        return result.model_copy(update={name: getattr(summary, name) for name in _TIED})

    def _tied_to_cells(self, summaries: list[Summary], listing: Listing) -> Iterator[Summary]:
        """Fills in the cell of each run that probed an image on a machine without its build record."""
        records = self._records_in(listing) if any(summary.cell is None for summary in summaries) else []
        by_image = {record.image: record for record in records if record.image}
        by_digest = {text.partition("@")[2]: record for record in records for text in record.digests}
        for summary in summaries:
            record = by_image.get(summary.image) if summary.image else by_digest.get(summary.digest or "")
            if record and summary.cell is None:
                summary = replace(summary, **{name: getattr(record, name) for name in _TIED})
            yield summary

    def _list(self) -> Listing:
        """Cells that are built at once share a store, so each call fills a listing of its own."""
        listing = Listing()
        for top in filter(None, (self.folder, self._spare)):
            if os.path.lexists(top):
                listing.add_folder(str(top), self._skip_folder)
        self._last_listing = listing
        return listing

    def _skip_folder(self, path: str, error: OSError | None) -> None:
        self._skip(path, problem(error) if error else "it is a broken link")

    def _record(self, path: str) -> Record | None:
        try:
            return Record.model_validate_json(read_json_text(path))
        except (OSError, ValueError) as error:
            self._skip(path, problem(error))
            return None

    def _skip(self, path: str, why: str) -> None:
        if path not in self.unreadable:
            self.unreadable[path] = why
            self._warn(f"Skipped {path}: {why}.")


def _summaries_or_problem(path: str) -> list[Summary] | str:
    """The file's summaries, or why it cannot be read."""
    try:
        return summarise(read_json_text(path), path)
    except (OSError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        return problem(error)


def _starts_as_doctors(path: str) -> bool:
    """Whether `doctor` wrote the file, by its start alone."""
    try:
        # Without its NULs, UTF-16 reads like the original.
        start = ownership.head(Path(path), TELLING_START).replace(b"\0", b"")
    except OSError:
        return False
    return b'"started"' in start and set(RUNTIME.findall(start)) == {DOCTOR.encode()}


def read_json_text(path: str | Path, limit: int = MAX_BYTES) -> str:
    """The text of a file, in any encoding that JSON allows, since PowerShell's `>` writes UTF-16."""
    data = files.read(path, limit)
    return data.decode(json.detect_encoding(data))


def problem(error: Exception) -> str:
    """Why a stored file cannot be read, worded to follow its name."""
    if isinstance(error, OSError):
        return error.strerror or "it cannot be read"
    detail = str(error)
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        detail = first["msg"]
        if first["loc"]:
            detail += f" - at `$.{'.'.join(map(str, first['loc']))}`"
    if detail.endswith(".schema`"):
        return "its schema is unknown; upgrade torchmatrix"
    return f"it is damaged ({detail})"
