"""A user's file of probes. These functions run its code, so call them in a child."""

from __future__ import annotations

import inspect
import json
import os
import re
import sys
import traceback
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from types import ModuleType
from typing import Any, Callable, Iterator

import probes
from probes import api
from probes.api import Probe, Run
from probes.lazy import load_torch
from probes.protocol.outcomes import Ended, Finding
from probes.protocol.own_request import UserFile
from probes.user.workspace import Workspace
from probes.workers.execution import call, finding_for

LOAD_SECONDS = 300
_OPTIONS = [option.name for option in fields(Probe) if option.name not in ("id", "function", "arguments")]


@dataclass
class _Declaration:
    """One use of `probe(...)`."""

    origin: str
    probes: list[Probe] = field(default_factory=list)


def list_file(folder: Path, file: str) -> Finding:
    """Load a file. The finding's facts describe its `probes`, and the `problems` of those that could never run."""
    if not (folder / file).is_file():
        return Finding("error", "there is no such file; its path starts at the matrix's folder")
    try:
        declarations = _load(folder, file)
    except BaseException as error:
        return _load_failure(error, folder)
    problems = [] if declarations else ['it declares no probe; decorate a function with @probe("name")']
    listed = []
    for declaration in declarations:
        mistakes = dict.fromkeys(_problems(declaration))
        if mistakes:
            problems += [f"{declaration.origin}: {mistake}" for mistake in mistakes]
        else:
            listed += [_described(probe, declaration.origin) for probe in declaration.probes]
    # Plain JSON only: unpickling one of the file's objects would import it in the supervisor.
    return Finding("pass", facts=json.loads(json.dumps({"probes": listed, "problems": problems})))


def _described(probe: Probe, origin: str) -> dict[str, Any]:
    options = {name: getattr(probe, name) for name in _OPTIONS}
    options.update(blocking=bool(probe.blocking), advice=str(probe.advice), url=str(probe.url))
    return {"id": probe.id, "origin": origin, "options": options}


def run_declared(run: Run, place: Workspace, source: UserFile, name: str, label: str) -> None:
    """Load the file again and run its probe `name`, whose id in the result is `label`."""
    folder, file = place.copy, source.file
    declared: list[Probe] = []
    for declaration in _load(folder, file):
        declared += [probe for probe in declaration.probes if probe.id == name]
    if not declared:
        raise Ended(Finding("error", f"{file} declares other probes each time it is loaded; make its ids fixed"))
    if "torch" in sys.modules:
        load_torch()  # a plain `import torch` leaves TF32 on
    try:
        if call(declared[0], run) is not None:  # `return a == b` must not pass
            raise Ended(Finding("error", "it returned a value, which nothing checks; use assert or run.require"))
    except Exception as error:
        finding = finding_for(error, inside=folder, on_gpu=run.device == "cuda")
        raise Ended(replace(finding, details={"traceback": _frames(error, folder)})) from None
    finally:
        # Under a key of their own, so that they cannot replace what the suite found out.
        run.facts = {f"{label} ({run.device})": run.facts} if run.facts else {}


def _frames(error: Exception, folder: Path) -> str:
    """The frames that led to an error, from the first in the user's files."""
    frames = traceback.extract_tb(error.__traceback__)
    first = next((index for index, frame in enumerate(frames) if folder in Path(frame.filename).parents), 0)
    return "".join(traceback.format_list(frames[first:]))


def _load(folder: Path, file: str) -> list[_Declaration]:
    """Run a file and return its declarations.

    They are noted as they happen: the module's names would miss those in a loop, or under a reused name.
    """
    path = folder / file
    sys.path[:] = [str(path.parent), *sys.path, str(folder)]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(path.parent), os.environ.get("PYTHONPATH")]))
    declarations: list[_Declaration] = []
    noting = _noting(api.probe, declarations, folder)
    for module in (probes, api):
        vars(module)["probe"] = noting

    # Under its own name where that is free, so that ranks can import its functions.
    name = re.sub(r"\W", "_", path.stem)
    if name in sys.modules or name == "torch":
        name = f"user_{name}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    # Not optimised, whatever PYTHONOPTIMIZE says: that would remove its asserts.
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True, optimize=0), vars(module))
    return declarations


def _noting(probe: Callable[..., Any], declarations: list[_Declaration], folder: Path) -> Callable[..., Any]:
    """Wrap the `probe` decorator so that every use of it is added to `declarations`."""

    def noting_probe(*arguments: Any, **options: Any) -> Callable[[Any], Any]:
        caller = sys._getframe(1)
        declaration = _Declaration(f"{os.path.relpath(caller.f_code.co_filename, folder)}:{caller.f_lineno}")
        declarations.append(declaration)
        declare = probe(*arguments, **options)

        def noting_declare(function: Any) -> Any:
            before = len(vars(function).get("probes", []))
            declare(function)
            declaration.probes += vars(function)["probes"][before:]
            return function

        return noting_declare

    return noting_probe


def _problems(declaration: _Declaration) -> Iterator[str]:
    if not declaration.probes:
        yield 'this declares nothing; write @probe("name") above a function, with a value in every list of variants'
    for probe in declaration.probes:
        if not probe.id or not probe.id.isprintable():
            yield "a probe's name must be one line of text"
        if not probe.devices or not all(device in ("cpu", "cuda") for device in probe.devices):
            yield 'devices must be a list of "cpu", "cuda" or both'
        if probe.start not in ("warm", "cold", "bare"):
            yield 'start must be "warm", "cold" or "bare"'
        if not isinstance(probe.timeout, (int, float)) or not probe.timeout > 0:
            yield "timeout must be a number of seconds above 0"
        kinds = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
        if any(is_kind(inspect.unwrap(probe.function)) for is_kind in kinds):
            yield "calling an async function or a generator runs none of its checks; write a plain function"


def _load_failure(error: BaseException, folder: Path) -> Finding:
    if isinstance(error, SyntaxError):  # its place is in its text, not in its traceback
        return Finding("error", f"{type(error).__name__}: {error}")
    finding = finding_for(error, inside=folder)
    return finding if finding.outage else replace(finding, status="error", unmet=False)
