"""TRAK's compiled projection kernel, called directly: TRAK itself falls back to plain torch with only a log line.

The kernel starts from a buffer of zeros and never checks its launch, so one that fails can return those zeros.
"""

from __future__ import annotations

import importlib
from typing import Any, Callable

from probes.api import Run, probe
from probes.families._capacity import gpu_memory
from probes.families._numerics import epsilon, exact
from probes.lazy import Tensor, torch

KINDS = ("rademacher", "normal")
BATCHES = (8, 16, 32)
SEED = 42
FEATURES, OUTPUTS = 1031, 512  # a prime leaves the last tile and the last batch part-filled
REPORTED_SHAPE = (8, 1_000_000, 32_768)
# Wider than chance allows: the kernel's streams have related seeds, which moves the mean of its signs by up to 0.035.
MEAN_TOLERANCE, VARIANCE_TOLERANCE, LENGTH_TOLERANCE = 0.1, 0.015, 0.1


Projector = Callable[..., Tensor]


def load(run: Run) -> Any:
    """Import fast_jl, or skip the probe where it is not installed."""
    try:
        module = importlib.import_module("fast_jl")
    except ModuleNotFoundError as error:
        if error.name != "fast_jl":
            raise
        module = None
    if not getattr(module, "__file__", None):  # its source folder in a checkout of TRAK imports too
        run.skip("fast_jl is not installed, so TRAK's kernel was not tested")
    return module


def projector(run: Run, kind: str, batch: int, *, may_refuse: bool = True) -> Projector:
    """One of fast_jl's kernels, wrapped to check the form of what it returns."""
    kernel = getattr(load(run), f"project_{kind}_{batch}")
    gpu = torch.cuda.get_device_properties(0)

    def project(rows: Tensor, outputs: int, tiles: int = gpu.multi_processor_count) -> Tensor:
        try:
            projected = exact(kernel(rows.to(run.device), outputs, SEED, tiles))
        except RuntimeError as error:
            # Every 7.x GPU runs the same sm_70 code, under the same limits as a V100.
            if may_refuse and batch == 32 and gpu.major == 7 and "too many resources" in str(error):
                run.skip("this GPU refuses batch 32 with an error: see fast_jl/launch")
            raise
        what = f"project_{kind}_{batch} of {len(rows)} x {rows.shape[1]} to {outputs}"
        run.require(projected.shape == (len(rows), outputs), f"{what} has the shape {list(projected.shape)}")
        run.require(projected.any(), f"{what} returned all zeros, and no error")
        run.require(projected.isfinite().all(), f"{what} holds NaN or infinity")
        return projected

    return project


@probe("fast_jl/import", devices=("cpu",))
def imported(run: Run) -> None:
    """The family's one entry on the CPU, so that every result says whether the kernel was tested."""
    module = load(run)
    names = [f"project_{kind}_{batch}" for kind in KINDS for batch in BATCHES]
    missing = [name for name in names if not hasattr(module, name)]
    run.require(not missing, f"fast_jl lacks {', '.join(missing)}")
    if not run.gpu_count:
        run.skip("fast_jl imports, but there is no GPU, so TRAK's kernel was not tested")


@probe("fast_jl/launch", blocking=False, devices=("cuda",), batch=BATCHES)
def launch(run: Run, batch: int) -> None:
    for kind in KINDS:
        projector(run, kind, batch, may_refuse=False)(torch.randn(batch, FEATURES), OUTPUTS)


@probe("fast_jl/values", devices=("cuda",), kind=KINDS, batch=BATCHES)
def values(run: Run, kind: str, batch: int) -> None:
    """The kernel never stores its random matrix, but projecting the identity reveals it."""
    project = projector(run, kind, batch)
    rows = torch.randn(batch, FEATURES).half()  # the kernel rounds its input to float16
    for tiling in ({}, {"tiles": 3}):  # as TRAK calls it, and with tiles too long for one pass
        matrix = torch.cat([project(part, OUTPUTS, **tiling) for part in torch.eye(FEATURES).split(64)])
        run.require(kind == "normal" or (matrix.abs() == 1).all(), "some entries are neither +1 nor -1")
        run.within(matrix.mean().abs(), MEAN_TOLERANCE, "the entries' mean is 0")
        run.within((matrix.square().mean() - 1).abs(), VARIANCE_TOLERANCE, "the entries' variance is 1")
        # Tensor cores truncate their sums, so the errors need not cancel.
        tolerance = FEATURES * epsilon(torch.float32)
        for given in (rows, rows.float()):
            what = f"the projection of {given.dtype} rows"
            run.close(project(given, OUTPUTS, **tiling), exact(rows) @ matrix, tolerance, what)


@probe("fast_jl/parity", devices=("cuda",), batch=BATCHES)
def parity(run: Run, batch: int) -> None:
    """A sum of n signs has the parity of n."""
    project = projector(run, "rademacher", batch)
    for features, outputs, name in ((10241, 2048, "odd"), (10240, 1024, "even")):
        sums = project(torch.ones(batch, features), outputs)
        run.require((sums % 2 == features % 2).all(), f"a sum of {features} signs is not {name}")
        run.require((sums == sums[0]).all(), "equal rows have different projections")


@probe("fast_jl/reported-shape", devices=("cuda",), timeout=300)
def reported_shape(run: Run) -> None:
    batch, features, outputs = REPORTED_SHAPE
    project = projector(run, "normal", batch)
    with gpu_memory(run, 0.5):
        rows = torch.randn(batch, features)
        projected = project(rows, outputs)
    run.require(projected.any(0).all(), "some columns of the projection are all zeros")
    stretch = projected.square().mean(1) / exact(rows).square().sum(1)
    run.within((stretch - 1).abs().max(), LENGTH_TOLERANCE, "every row keeps its length")
