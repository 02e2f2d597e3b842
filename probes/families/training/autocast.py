"""Training in mixed precision."""

from __future__ import annotations

import functools
import itertools
from typing import Iterator

from probes.api import Run
from probes.families._capacity import need_dtype
from probes.families._cases import Case
from probes.families._numerics import epsilon
from probes.families.training.loops import recomputed
from probes.families.training.scaler import make_scaler
from probes.families.training.trainer import SETUPS, Precision, Trainer
from probes.lazy import DType, torch

HALVES = ("bfloat16", "float16")
CHECKPOINTED = "checkpointed transformer"
ROUNDINGS = 8
"""The tolerance, in ε. The way to a gradient has about 60 roundings of up to ε/2, which add like a random walk."""
SCALE = 256.0
"""It keeps small gradients from underflowing in float16, and is far too small for an overflow."""


def usual(run: Run) -> Iterator[Case]:
    """On a CPU, that is only the transformer in bfloat16: its other half kernels vary by processor and release."""
    if run.device == "cpu":
        return _cases(run, ("transformer",), ("bfloat16",))
    return every(run)


def every(run: Run) -> Iterator[Case]:
    return _cases(run, (*SETUPS, CHECKPOINTED), HALVES)


def _cases(run: Run, models: tuple[str, ...], halves: tuple[str, ...]) -> Iterator[Case]:
    for half, model in itertools.product(halves, models):
        yield f"{model} in {half}", functools.partial(_train, run, model, half)


def _train(run: Run, model: str, half: str) -> None:
    dtype = getattr(torch, half)
    need_dtype(run, dtype)
    if run.device == "cpu" and dtype == torch.bfloat16 and _sums_stop_growing():
        run.skip("on this processor, this torch keeps a product's sums in bfloat16, where they stop growing at 256")
    scaler = make_scaler(run, init_scale=SCALE) if dtype == torch.float16 else None
    precision = Precision(_tolerance(model, dtype), dtype, scaler)
    if model == CHECKPOINTED:
        trainer = Trainer(run, *SETUPS["transformer"], precision=precision, wrapper=recomputed(reentrant=False))
    else:
        trainer = Trainer(run, *SETUPS[model], precision=precision)
    try:
        trainer.train(2)
    except RuntimeError as error:
        # https://github.com/pytorch/pytorch/issues/148861
        if "DNNL does not support bf16/f16 backward" in str(error):
            run.skip("oneDNN has no backward pass in half precision for this processor")
        raise


def _tolerance(model: str, dtype: DType) -> float:
    if model.endswith("CNN"):
        # Twice as much, since a batch norm's backward pass cancels much of each gradient.
        # In float16 cuDNN may take Winograd's algorithm, which costs the three bits that float16 has over bfloat16.
        return 2 * ROUNDINGS * epsilon(torch.bfloat16)
    return ROUNDINGS * epsilon(dtype)


def _sums_stop_growing() -> bool:
    """Old releases do so where oneDNN has no bfloat16, each for other layouts."""
    by_rows = torch.ones(8, 512, dtype=torch.bfloat16)
    layouts = (by_rows, by_rows.T.contiguous().T)
    return any((left @ right.T == 256).all() for left, right in itertools.product(layouts, repeat=2))
