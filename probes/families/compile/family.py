"""The probes of torch.compile. They share a process, since starting the compiler costs more than most of them.

Those that fail on current releases come last: a failure ends the process, and the next probe pays that cost again.
"""

from __future__ import annotations

import functools

from probes.api import Run, probe
from probes.families._capacity import gpu_memory
from probes.families.compile import chains, eager, kernel, operations, training
from probes.families.compile.batches import try_programs

compiling = functools.partial(probe, blocking=False, timeout=600, shared_process="compile")
ADVICE = (
    "if your code has such steps, keep them out of torch.compile (with torch.compiler.disable), or try another torch"
)

# Inductor splits a long reduction among a GPU's blocks. From 5 x 2^20 elements, in at least 4,096 rows that outnumber
# the columns twice, torch 2.10 and later also fuse reductions along the rows with those along the columns.
SPLIT_SIZES = {"cuda": "m=8200 n=768", "cpu": "m=41 n=24"}


@probe("compile/eager", blocking=False, devices=("cuda",))
def eager_triton(run: Run) -> None:
    eager.check(run)


@compiling(kernel.KERNEL, blocking=True)
def compiled_kernel(run: Run) -> None:
    kernel.check(run)


@compiling("compile/training", blocking=True)
def compiled_training(run: Run) -> None:
    kernel.need_compiler(run)
    training.check(run)


@compiling("compile/operations", advice=ADVICE)
def compiled_operations(run: Run) -> None:
    kernel.need_compiler(run)
    try_programs(run, operations.programs(), at_once=24)


@compiling("compile/chains", advice=ADVICE)
def compiled_chains(run: Run) -> None:
    kernel.need_compiler(run)
    try_programs(run, chains.chains(), at_once=24)


@compiling("compile/dynamic", advice=ADVICE)
def dynamic_shapes(run: Run) -> None:
    kernel.need_compiler(run)
    try_programs(run, chains.dynamic_chains(), at_once=5, sizes=chains.RESIZED)


@compiling("compile/scatters", advice=ADVICE)
def compiled_scatters(run: Run) -> None:
    kernel.need_compiler(run)
    try_programs(run, chains.scatters(), at_once=16)


@compiling("compile/integers", advice=ADVICE)
def compiled_integers(run: Run) -> None:
    kernel.need_compiler(run)
    try_programs(run, chains.integers(), at_once=32)


@compiling("compile/reductions", devices=("cuda",), advice=ADVICE)
def split_reductions(run: Run) -> None:
    kernel.need_compiler(run)
    with gpu_memory(run, 1):
        try_programs(run, chains.reductions(SPLIT_SIZES[run.device]), at_once=1)
