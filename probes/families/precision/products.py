"""The ways in which a model multiplies, each beside its formula."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Callable, Sequence

from probes.api import Run
from probes.families._numerics import exact
from probes.lazy import Tensor, torch

LONGEST_SUM = 256
"""No result or gradient of any product below has more terms."""


@dataclass(frozen=True)
class Product:
    name: str
    call: Callable[..., Tensor]
    formula: Callable[..., Tensor]
    shapes: tuple[tuple[int, ...], ...]
    """Of the input, the weight, and the bias if there is one. A weight has a row for each output."""


def _by_rows(x: Tensor, weight: Tensor, bias: Tensor = 0) -> Tensor:
    return x @ weight.mT + bias


def _matmul(x: Tensor, weight: Tensor) -> Tensor:
    return torch.matmul(x, weight.mT.contiguous())


def _linear(*operands: Tensor) -> Tensor:
    return torch.nn.functional.linear(*operands)


# A stride of 2 rules out Winograd's method and the FFT, whose transforms round more than the format does.
def _convolution(*operands: Tensor) -> Tensor:
    return torch.nn.functional.conv2d(*operands, stride=2, padding=1)


def _channels_last(x: Tensor, weight: Tensor) -> Tensor:
    return _convolution(*(tensor.contiguous(memory_format=torch.channels_last) for tensor in (x, weight)))


def _by_patches(x: Tensor, weight: Tensor, bias: Tensor = 0) -> Tensor:
    patches = torch.nn.functional.pad(x, (1, 1, 1, 1)).unfold(2, 3, 2).unfold(3, 3, 2)
    return (torch.einsum("nchwij,ocij->nhwo", patches, weight) + bias).permute(0, 3, 1, 2)


# Multiples of 8 reach the tensor cores' fastest kernels, and odd sizes reach others.
PRODUCTS = (
    Product("matmul", _matmul, _by_rows, ((128, 240), (144, 240))),
    Product("batched matmul", _matmul, _by_rows, ((4, 64, 64), (4, 80, 64))),
    Product("linear with a bias", _linear, _by_rows, ((2, 64, 240), (144, 240), (144,))),
    Product("linear of odd sizes", _linear, _by_rows, ((37, 131), (53, 131), (53,))),
    Product("convolution with a bias", _convolution, _by_patches, ((4, 24, 16, 16), (32, 24, 3, 3), (32,))),
    Product("convolution in channels-last", _channels_last, _by_patches, ((4, 24, 16, 16), (32, 24, 3, 3))),
)
_RESULTS = ("the result", "the input's gradient", "the weight's gradient", "the bias's gradient")


def check(run: Run, product: Product, draw: Callable[[Sequence[int]], Tensor], tolerance: float) -> float:
    """Compare the result and its gradients with float64, on operands from `draw`. Returns the largest error."""
    operands = [draw(shape) for shape in product.shapes]
    wide = [exact(operand).requires_grad_() for operand in operands]
    placed = [operand.to(run.device).requires_grad_() for operand in operands]
    expected = product.formula(*wide)
    actual = product.call(*placed)
    run.require(actual.dtype == operands[0].dtype, f"the result is {actual.dtype}")
    errors = [_compare(run, actual, expected, tolerance, _RESULTS[0])]

    upstream = draw(expected.shape)
    actual_gradients = torch.autograd.grad((actual * upstream.to(run.device)).sum(), placed)
    expected_gradients = torch.autograd.grad((expected * exact(upstream)).sum(), wide)
    for name, actual, expected in zip(_RESULTS[1:], actual_gradients, expected_gradients):
        errors.append(_compare(run, actual, expected, tolerance, name))
    return max(errors)


def _compare(run: Run, actual: Tensor, expected: Tensor, tolerance: float, what: str) -> float:
    if expected.dim() == 4:  # a kernel's rows of 3 are so short that some would nearly cancel
        actual, expected = actual.flatten(1), expected.flatten(1)
    run.close(actual, expected, tolerance, what)
    return float((exact(actual) - expected.detach()).norm() / expected.detach().norm())
