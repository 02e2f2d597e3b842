"""Calls torch.compile so that it cannot fall back to eager unnoticed, and words its errors."""

from __future__ import annotations

import importlib
import re
from typing import Any, Callable

from probes.lazy import load_torch, torch
from probes.protocol.outcomes import Finding, outage
from probes.workers.execution import finding_for

Function = Callable[..., Any]

_BOILERPLATE = re.compile(r"backend='inductor' raised:|Set TORCH|You can suppress|^from user code")
_LONGEST_ERROR = 300


class RanEagerly(Exception):
    """torch.compile gave back the function's own answer, without compiling it."""


def tracing_test() -> Function:
    """A function that is true in the code that dynamo generates, and false where the original code runs."""
    public = getattr(getattr(torch, "compiler", None), "is_dynamo_compiling", None)
    test: Function = public or importlib.import_module("torch._dynamo").is_compiling
    return test


def define(source: str, name: str, **names: Any) -> Function:
    """The function `name` of `source`. It finds torch's modules there, which dynamo cannot through `probes.lazy`."""
    namespace = {"torch": load_torch(), "F": torch.nn.functional, "linalg": torch.linalg, "fft": torch.fft, **names}
    exec(compile(source, "<program>", "exec"), namespace)  # the source is always this family's or the sweep's
    function: Function = namespace[name]
    return function


def compiled(function: Function, *, dynamic: bool = False) -> Function:
    """Compile a function that returns its result and what `tracing_test` told it. The new one returns the result."""
    torch._dynamo.reset()  # else the graphs so far would count towards this one's recompile limit
    optimized = torch.compile(function, fullgraph=True, dynamic=dynamic)

    def call(*arguments: Any) -> Any:
        result, was_traced = optimized(*arguments)
        if not was_traced:
            raise RanEagerly("torch.compile fell back to running it eagerly")
        return result

    return call


def failure(error: Exception, device: str) -> Finding:
    """The finding for an error of the compiler's, whose own message can hold a whole graph or command line."""
    finding = finding_for(error, on_gpu=device == "cuda")
    if finding.outage:
        return finding
    if "Killed signal terminated program" in finding.message:
        return outage("the C++ compiler was killed, probably for want of memory; free some and run again")
    return Finding("error", gist(error))


def gist(error: Exception) -> str:
    """An error in one line."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip() and not _BOILERPLATE.search(line)]
    diagnostics = [f"({line[line.index('error: ') :]})" for line in lines[1:] if " error: " in line]
    text = " ".join([f"{type(error).__name__}:", *lines[:1], *diagnostics[:1]])
    return text.rstrip(":")[:_LONGEST_ERROR]
