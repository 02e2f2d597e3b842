"""A compiler that is wrong, crashes or does nothing. Run as a module, it tries the sabotages named in a JSON file.

Compiling takes seconds for each graph, so the quick sabotages put a stand-in in inductor's place.
"""

from __future__ import annotations

import functools
import importlib
import json
import os
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Callable

from probes import catalog
from probes.api import Run
from probes.families.compile import batches, compiler, kernel, needs
from probes.lazy import torch
from probes.protocol.outcomes import Finding
from probes.supervisor import workspace
from probes.workers.execution import Attempt, execute
from probes.workers.forkserver import Job, fork_server
from tests.probes.sabotages.tools import DAMAGE, Sabotage, fail, patch, segfault, together, wrap

KERNEL, TRAINING, SCATTERS = "compile/kernel", "compile/training", "compile/scatters"
WITH_GRADIENTS = (TRAINING, "compile/operations", "compile/chains", "compile/dynamic", SCATTERS, "compile/reductions")
SELECT = "`x.select_scatter(y[:, 0], 1, 2).sum(1)`; `x.select_scatter(y[:, 0], 1, 2).mean((0, 2))`: "


def stand_in(change: Callable[[Any], Any] = lambda result: result, *, of: str = "") -> Callable[[], None]:
    """Run "compiled" functions eagerly. `change` gets each of their results, or each result of `torch.<of>` in them."""

    def everywhere(result: Any) -> Any:
        return change(result) if torch.is_tensor(result) else [everywhere(part) for part in result]

    is_inside = []

    def compiled(function: Any, **_options: Any) -> Any:
        def call(*arguments: Any) -> Any:
            is_inside.append(True)
            try:
                result, _ = function(*arguments)
            finally:
                is_inside.clear()
            return result if of else everywhere(result)

        return call

    def apply() -> None:
        kernel.need_compiler = lambda run: None
        compiler.tracing_test = lambda: lambda: True
        compiler.compiled = compiled
        if of:
            wrap(of, lambda result: change(result) if is_inside else result)()

    return apply


def larger(result: Any) -> Any:
    return result * 1.01 if result.is_floating_point() else result


def with_larger_gradient(result: Any) -> Any:
    return result + (result - result.detach()) * 0.01 if result.requires_grad else result


def narrowed(result: Any) -> Any:
    return result.int().to(result.dtype) if result.dtype == torch.int64 else result


def in_float32(change: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda result: change(result) if result.dtype == torch.float32 else result


def wrong_in_company() -> None:
    """The first program of a graph is wrong, unless it is the only one."""
    right = compiler.compiled

    def compiled(function: Any, **options: Any) -> Any:
        def call(arguments: Any) -> Any:
            first, *others = right(function, **options)(arguments)
            return [[larger(result) for result in first] if others else first, *others]

        return call

    compiler.compiled = compiled


def give_up_early() -> None:
    batches.MOST_FAILED_GRAPHS = 6


def without_toolchain(**options: Any) -> Callable[[], None]:
    """The real dynamo with a back end that needs no compiler."""

    def apply() -> None:
        needs.lacks = lambda device: []
        patch("compile", lambda real: functools.partial(real, backend="eager", **options))()

    return apply


def dynamo_setting(name: str, value: Any) -> Callable[[], None]:
    return lambda: setattr(importlib.import_module("torch._dynamo").config, name, value)


def generate_larger(operation: str) -> Callable[[], None]:
    """The real inductor, whose C++ for one operation is 1% off."""

    def apply() -> None:
        cpp = importlib.import_module("torch._inductor.codegen.cpp")
        for overrides in (cpp.CppOverrides, cpp.CppVecOverrides):
            real = getattr(overrides, operation)
            setattr(overrides, operation, staticmethod(lambda x, real=real: f"({real(x)}) * decltype({x})(1.01)"))

    return apply


def reject_every_kernel() -> None:
    """A compiler that passes for one until it is given a file, in an environment that hides such errors."""
    script = Path(os.environ["TMPDIR"], "rejecting-g++")
    script.write_text('#!/bin/sh\ncase "$*" in *" -o "*) echo "x.cpp:1: error: rejected"; exit 1;; esac\nexec g++ "$@"')
    script.chmod(0o755)
    os.environ.update(CXX=str(script), TORCHDYNAMO_SUPPRESS_ERRORS="1")


def refuse_this_python() -> None:
    patch("compile", lambda _: lambda: fail(RuntimeError("Dynamo is not supported on Python 3.12+"))(None))()


def old_gpu() -> None:
    torch.cuda.get_device_capability = lambda: (6, 1)


QUICK = [
    *(Sabotage("nothing", name, stand_in(), "pass") for name in (*WITH_GRADIENTS, "compile/integers")),
    *(Sabotage("1% too large", name, stand_in(larger)) for name in WITH_GRADIENTS),
    *(
        Sabotage("gradient 1% too large", name, stand_in(with_larger_gradient), says="gradient")
        for name in WITH_GRADIENTS
    ),
    Sabotage("company", SCATTERS, together(stand_in(), wrong_in_company), says="(only in one graph with 15 others)"),
    Sabotage("32 bits", "compile/integers", stand_in(narrowed), says="wrong integers"),
    Sabotage("float64", SCATTERS, stand_in(lambda result: result.double()), says="where eager's is torch.float32"),
    Sabotage("one NaN", SCATTERS, stand_in(DAMAGE["one NaN"], of="Tensor.select_scatter"), says="2 of 16 cases"),
    Sabotage("an error", SCATTERS, stand_in(fail(KeyError("lowering")), of="Tensor.select_scatter"), "error", SELECT),
    Sabotage("a crash", SCATTERS, stand_in(segfault, of="Tensor.select_scatter"), "crash", "2 of 16 cases"),
    Sabotage("only errors", SCATTERS, together(stand_in(fail(KeyError())), give_up_early), "error", "already failed"),
    Sabotage(
        "eager is wrong too",
        SCATTERS,
        together(stand_in(), wrap("Tensor.select_scatter", in_float32(larger))),
        "pass",
        "without the compiler too",
    ),
    Sabotage(
        "eager crashes too",
        SCATTERS,
        together(stand_in(), wrap("Tensor.select_scatter", segfault)),
        "pass",
        "without the compiler too",
    ),
    Sabotage(
        "eager is wrong too",
        TRAINING,
        together(stand_in(), wrap("nn.functional.gelu", in_float32(larger))),
        "skipped",
        "even without the compiler",
    ),
    Sabotage("nothing", "compile/eager", lambda: None, "pass"),
    Sabotage("1% too large", "compile/eager", wrap("bmm", larger), says="columns times rows"),
    Sabotage("no kernel is generated", KERNEL, without_toolchain(), says="torch's own sin"),
    Sabotage("a Python that is too new", KERNEL, refuse_this_python, "skipped", "on Python 3.12+"),
    Sabotage("a GPU that is too old", KERNEL, old_gpu, "skipped", "capability 7.0", device="cuda"),
]
WITH_DYNAMO = [
    Sabotage("switched off", KERNEL, without_toolchain(disable=True), "error", "eagerly"),
    Sabotage(
        "past the recompile limit",
        KERNEL,
        together(without_toolchain(), dynamo_setting("cache_size_limit", 0)),
        "error",
    ),
]
WITH_INDUCTOR = [
    Sabotage("a wrong sin", KERNEL, generate_larger("sin"), says="the compiled function"),
    Sabotage("a wrong exp", TRAINING, generate_larger("exp"), says="compiled, against float64"),
    Sabotage("a wrong exp", "compile/reductions", generate_larger("exp"), says="1 of 7 cases failed\n`(x * gains[0])"),
    Sabotage("suppressed errors", KERNEL, reject_every_kernel, "error", "error: rejected"),
    Sabotage("suppressed errors", TRAINING, reject_every_kernel, "skipped", f"see {KERNEL}"),
]
SABOTAGES = [*QUICK, *(replace(sabotage, slow=True) for sabotage in (*WITH_DYNAMO, *WITH_INDUCTOR))]
TRIALS = {f"{sabotage.glob} with {sabotage.name}": sabotage for sabotage in SABOTAGES}


def trial(name: str, attempt: Attempt) -> Finding:
    sabotage = TRIALS[name]
    sabotage.apply()
    (probe,) = [probe for probe in catalog.built_in() if probe.id == sabotage.glob]
    return execute(probe, Run(sabotage.device), attempt)


def main(names: str, output: str) -> None:
    findings = {}
    workspace.share_the_processor()
    # A cached graph would bypass a sabotaged code generator.
    os.environ.update(TORCHINDUCTOR_FX_GRAPH_CACHE="0", TORCHINDUCTOR_AUTOGRAD_CACHE="0")
    with workspace.scratch_folder(Path.cwd()), fork_server() as server:
        assert server.imported(300).status == "pass"
        for name in json.loads(Path(names).read_text()):
            ((finding, _),) = server.run_jobs([Job(functools.partial(trial, name), 600)])
            findings[name] = asdict(finding)
    Path(output).write_text(json.dumps(findings))


if __name__ == "__main__":
    main(*sys.argv[1:])
