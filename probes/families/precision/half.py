"""float16 and bfloat16. No case depends on the order of a sum, or on the precision in which it is kept."""

from __future__ import annotations

import functools
import math
from typing import Iterator, Sequence

from probes.api import Run
from probes.families._cases import Case
from probes.families._half import skipping_what_the_cpu_lacks
from probes.families._numerics import epsilon, exact
from probes.families.precision import products
from probes.families.precision.products import Product
from probes.lazy import DType, Tensor, torch


def cases(run: Run, dtype: DType) -> Iterator[Case]:
    for product in products.PRODUCTS:
        yield f"{product.name}, whole numbers", functools.partial(_check_sums, run, product, dtype)
        yield f"{product.name}, single terms", functools.partial(_check_rounding, run, product, dtype)


def _check_sums(run: Run, product: Product, dtype: DType) -> None:
    """With terms of -1, 0 and 1 no partial sum passes 256, up to which even bfloat16 holds every whole number."""

    def draw(shape: Sequence[int]) -> Tensor:
        return torch.randint(-1, 2, shape).to(dtype)

    with skipping_what_the_cpu_lacks(run):
        products.check(run, product, draw, tolerance=0)


def _check_rounding(run: Run, product: Product, dtype: DType) -> None:
    """Each output is a single product of two numbers that use all their bits. It must be rounded once, to nearest."""
    input_shape, weight_shape = product.shapes[:2]
    x = _of_any_size(input_shape, dtype)
    weight = _of_any_size(weight_shape, dtype)
    rows = weight.flatten(1) if weight.dim() == 4 else weight.flatten(0, -2)  # a view, with a row for each output
    chosen = torch.randint(rows.shape[1], (len(rows), 1))
    rows.masked_fill_(torch.arange(rows.shape[1]) != chosen, 0)
    with skipping_what_the_cpu_lacks(run):
        actual = product.call(x.to(run.device), weight.to(run.device))
    expected = product.formula(exact(x), exact(weight))
    run.close(actual[..., None], expected[..., None], epsilon(dtype) / 2, "an entry of the result")


def _of_any_size(shape: Sequence[int], dtype: DType) -> Tensor:
    """Numbers whose products reach both ends of the format's range, but are not subnormal.

    The terms of one sum are of one size, since a tensor core aligns them and cuts off the small ones.
    """
    reach = int(-math.log2(torch.finfo(dtype).tiny)) // 2 - 1
    sizes = torch.linspace(-reach, reach, shape[0]).round().exp2().view(-1, *[1] * (len(shape) - 1))
    signs = torch.randint(2, shape) * 2 - 1
    return (signs * sizes * (1 + torch.rand(shape))).to(dtype)
