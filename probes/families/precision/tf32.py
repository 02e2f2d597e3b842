"""TF32 has 10 of float32's 23 bits of fraction. Switched on, it may lose the others and no more; off, it loses none."""

from __future__ import annotations

import contextlib
import functools
import os
from typing import Iterator, Sequence

from probes.api import Run
from probes.families._cases import Case
from probes.families._numerics import epsilon
from probes.families.precision import products
from probes.families.precision.products import Product
from probes.lazy import Tensor, torch

OVERRIDE = "NVIDIA_TF32_OVERRIDE"
BOUND = 2**-10
"""Two operands, each of which is off by less than half a step of TF32."""
EXTRA = 3 * 2**-14
"""Under half a step of TF32, so it is lost both by rounding and by truncating. A product loses twice as much."""


def cases(run: Run) -> Iterator[Case]:
    """Off comes second, so that a kernel or a setting that outlives the switch shows."""
    for product in products.PRODUCTS:
        yield f"{product.name}, TF32 on", functools.partial(_check_on, run, product)
        yield f"{product.name}, TF32 off", functools.partial(_check_off, run, product)


def has_tf32(run: Run) -> bool:
    return run.device == "cuda" and bool(torch.cuda.get_device_capability()[0] >= 8)


@contextlib.contextmanager
def left_to_torch() -> Iterator[None]:
    """Lift the suite's own ban on TF32, which outranks torch's switches. Importing torch does not read it."""
    ban = os.environ.pop(OVERRIDE, None)
    try:
        yield
    finally:
        if ban is not None:
            os.environ[OVERRIDE] = ban


def _check_on(run: Run, product: Product) -> None:
    with _switched_on():
        error = products.check(run, product, _draw, BOUND)
    if has_tf32(run) and error < EXTRA:
        run.skip("TF32 was not reached, since the library chose a float32 kernel")


def _check_off(run: Run, product: Product) -> None:
    products.check(run, product, _draw, products.LONGEST_SUM * epsilon(torch.float32))


@contextlib.contextmanager
def _switched_on() -> Iterator[None]:
    torch.backends.cuda.matmul.allow_tf32 = True
    torch.backends.cudnn.allow_tf32 = True
    try:
        yield
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False
        torch.backends.cudnn.allow_tf32 = False


def _draw(shape: Sequence[int]) -> Tensor:
    """Numbers that fill TF32's fraction, which is float16's, and go a little beyond it. All lose the same share."""
    return torch.randn(shape).half().float() * (1 + EXTRA)
