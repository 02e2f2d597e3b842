"""The suite's command line."""

from __future__ import annotations

import argparse
import contextlib
import os
import signal
import sys
from datetime import datetime, timezone
from pathlib import Path

from probes import catalog, environment, processes, result, workspace
from probes.outcomes import BadInput
from probes.request import Request, read_request
from probes.suite import Step, run_suite

PASSED, FAILED, BAD_INPUT, OUTAGE = 0, 1, 2, 3


def main() -> int:
    arguments = _parser().parse_args()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if inherited as ignored, children's exit codes would be lost
    processes.raise_when_stopped()
    try:
        return _probe(arguments)
    except BadInput as error:
        _say(str(error))
        return BAD_INPUT
    except OSError as error:
        _say(f"cannot write the result: {error}")
        return OUTAGE
    except processes.Stopped as stop:
        return 128 + stop.number


def _probe(arguments: argparse.Namespace) -> int:
    started = datetime.now(timezone.utc)
    probes = catalog.select(catalog.built_in(), arguments.only)
    request = read_request(arguments.request) if arguments.request else Request()
    output = _writable(arguments.output)
    facts = {**environment.describe(), "tf32_variables": workspace.switch_off_tf32()}
    workspace.share_the_processor()

    steps: list[Step] = []
    try:
        running = run_suite(probes, request, facts, arguments.timeout)
        with workspace.scratch_folder(fallback=output.parent), contextlib.closing(running):
            for step in running:
                _say(f"[{step.number}/{step.total}] {step.finding.status} {step.probe.id} ({step.device})")
                steps.append(step)
        outage = next((step.finding.message for step in steps if step.finding.outage), "")
    except OSError as error:
        outage = f"cannot start the probes ({error}); check the free disk, memory and process limit"

    report = result.assemble(started, arguments.only, facts, steps, outage)
    result.write(report, output)
    if outage:
        _say(report["message"])
        return OUTAGE
    return FAILED if any(step.probe.blocking and step.finding.failed for step in steps) else PASSED


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="probes", description="Check that this Python's torch gives right numbers.")
    parser.add_argument("--output", required=True, type=Path, metavar="FILE", help="where to write the result JSON")
    parser.add_argument("--only", action="append", metavar="GLOB", help="run only these probes (repeatable)")
    parser.add_argument("--request", type=Path, metavar="FILE", help="JSON: the versions and GPUs to expect")
    parser.add_argument("--timeout", type=seconds, metavar="SECONDS", help="replace every probe's time limit")
    return parser


def seconds(text: str) -> float:
    if not float(text) > 0:
        raise ValueError(text)
    return float(text)


def _writable(output: Path) -> Path:
    path = Path(os.path.realpath(output))
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise BadInput(f"cannot write {output}: its folder is missing or read-only")
    if path.exists() and not path.is_file():
        raise BadInput(f"cannot write {output}: it is not a regular file")
    return path


def _say(line: str) -> None:
    with contextlib.suppress(OSError):  # a reader that went away must not cost the result
        os.write(sys.stderr.fileno(), f"{line}\n".encode(errors="replace"))
