"""Runs the suite with an interpreter that is already on this machine."""

import contextlib
import importlib.metadata
import json
import os
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Callable
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from builder.errors import BadInput, Outage
from builder.results.maker import made_by
from builder.util import files, ownership, processes
from builder.util.progress import Board, say
from probes.protocol import outcomes, result
from probes.protocol.bundle import bundle

KILLED = (-9, 137)
NEXT_STEP = "Pass --python an interpreter, or the folder of a virtual or conda environment."


def interpreter(given: str | None) -> Path:
    """The Python that `--python` names, or else the one that is likeliest to have the user's torch.

    Links are kept as they are: following a virtual environment's `python` would lead out of it.
    """
    if given is None:
        return _default_interpreter()
    path = Path(os.path.expanduser(given))
    candidates = [path]
    if given and path.is_dir():
        candidates = [path / name for name in ("bin/python", "bin/python3", "python", "python3")]
    on_path = shutil.which(given) if os.sep not in given else None
    if on_path:
        candidates.append(Path(on_path))

    for candidate in candidates:
        if candidate.is_file() and os.access(candidate, os.X_OK):
            return candidate.absolute()
    for link in candidates:
        if link.is_symlink() and not link.exists():
            raise BadInput(f"{link} links to {os.readlink(link)}, which is gone. Create the environment again.")
    raise BadInput(f"{given!r} {_why_unusable(path)}. {NEXT_STEP}")


def _default_interpreter() -> Path:
    if _has_torch():
        return Path(sys.executable).absolute()
    return Path(shutil.which("python") or shutil.which("python3") or sys.executable).absolute()


def _why_unusable(path: Path) -> str:
    if path.is_dir():
        return "holds no bin/python"
    return "cannot be executed" if path.exists() else "does not exist"


def examine(python: Path, arguments: list[str]) -> dict[str, Any]:
    """The result JSON of the suite, run with `arguments`."""
    with tempfile.TemporaryDirectory(prefix="torchmatrix-") as scratch:
        suite = Path(scratch, "suite.pyz")
        output = Path(scratch, "result.json")
        suite.write_bytes(bundle(made_by()))
        say(f"Probing {python}")
        board = Board(Path(scratch))
        task = board.task("doctor")
        task.step = "probing"
        # -B from the start: the environment is not this tool's to write to.
        command: list[str | Path] = [python, "-B", suite, f"--output={output}", "--format=none", *arguments]
        try:
            with board.shown():
                done = processes.run(command, task.log)
        except Outage as error:
            raise BadInput(f"{python} is not a program that runs on this machine. {NEXT_STEP}") from error
        finally:
            task.rest()
        if not output.exists():
            return _without_result(python, done) | {"made_by": made_by()}
        data: dict[str, Any] = json.loads(output.read_bytes())
        return data


def result_destination(path: Path) -> Path:
    return _destination(path, "a result", _is_result)


def _destination(path: Path, kind: str, is_of_kind: Callable[[Path], bool]) -> Path:
    """Where to write, unless a file of another kind is there: a slip such as `--output train.py` must not cost it."""
    try:
        destination = result.writable(path)
    except outcomes.BadInput as error:
        raise BadInput(f"{error}; choose another place") from None
    if ownership.blocks(destination, is_of_kind):
        raise BadInput(f"{path} exists, and is not {kind} that torchmatrix wrote. Delete it, or choose another name.")
    return destination


def _is_result(path: Path) -> bool:
    with contextlib.suppress(ValueError):
        data = json.loads(ownership.content(path) or b"")
        if isinstance(data, list) and data:  # as `--format json` prints it
            data = data[0]
        return isinstance(data, dict) and {"schema", "started", "probes"} <= data.keys()
    return False


def _is_bundle(path: Path) -> bool:
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return {"__main__.py", "probes/protocol/bundle.py"} <= set(archive.namelist())
    return False


def write_bundle(path: Path) -> None:
    """Writes the suite as one file, which whoever may read it may also run."""
    destination = _destination(path, "a bundle", _is_bundle)
    files.write(destination, bundle(made_by()))
    mode = destination.stat().st_mode
    destination.chmod(mode | (mode & 0o444) >> 2)


def _has_torch() -> bool:
    """Whether this Python has torch. A `torch` folder in the working directory, where `python -m` looks, is not its."""
    path = [entry for entry in sys.path if Path(entry).resolve() != Path.cwd().resolve()]
    spec = PathFinder.find_spec("torch", path)
    return bool(spec and spec.origin) or any(importlib.metadata.distributions(name="torch", path=path))


def _without_result(python: Path, done: processes.Finished) -> dict[str, Any]:
    """A result that says that Python itself broke. Any other way to end without a result raises."""
    last_words = "\n".join(line for line in done.output.splitlines()[-8:] if line.strip())
    if done.code in KILLED:
        raise Outage("The probes were killed, most likely because memory ran out. Free some and run again.")
    if done.code == result.OUTAGE:
        raise Outage(last_words)
    if done.code == result.BAD_INPUT and "matches no probe" in last_words:
        raise BadInput(last_words.splitlines()[-1])
    if done.code < 0 or (done.code == result.FAILED and "python" in done.output.lower()):
        return result.never_started(last_words or f"Python died of signal {-done.code}")
    said = f": {last_words}\n" if last_words else ". "
    raise BadInput(f"{python} did not run the probes, and ended with code {done.code}{said}{NEXT_STEP}")
