"""Scaled products of FP8 matrices, through `torch._scaled_mm`."""

from __future__ import annotations

import functools
import re
from typing import Any, Iterator

from probes.api import Run
from probes.families._cases import Case
from probes.families._numerics import epsilon, exact
from probes.lazy import Tensor, torch
from probes.protocol.versions import numbers

E4M3, E5M2 = "float8_e4m3fn", "float8_e5m2"
FRACTION_BITS = {E4M3: 3, E5M2: 2}
FINITE_CODES = {E4M3: 127, E5M2: 124}
# cuBLASLt takes multiples of 16, a left matrix by rows and a right one by columns, and no two matrices in e5m2.
ROWS, TERMS, COLUMNS = 144, 128, 80
FORMATS = ((E4M3, E4M3), (E5M2, E4M3), (E4M3, E5M2))

# What torch says when a device, a build or a release has no such product. One release misspells "currently".
_REFUSAL = re.compile(
    r"only support|not curren\w+ supported|not compiled for|Could not run 'aten::_scaled_mm|CUBLAS_STATUS_NOT_SUPPORTED"
)


def need_fp8(run: Run) -> None:
    if not hasattr(torch, "_scaled_mm"):
        run.skip("this torch has no FP8 products")
    if run.device == "cuda" and torch.cuda.get_device_capability() < (8, 9):
        run.skip("FP8 needs a GPU of capability 8.9 or later")


def cases(run: Run) -> Iterator[Case]:
    for left, right in FORMATS:
        yield f"{left} by {right} to float32", functools.partial(_check_any_scales, run, left, right)
        for output in ("bfloat16", "float16"):
            name = f"{left} by {right} to {output}, with a bias"
            yield name, functools.partial(_check_exactly, run, left, right, output, bias=True)
    usual = functools.partial(_check_exactly, run, E4M3, E4M3, "bfloat16")
    yield "fast accumulation", functools.partial(usual, fast=True)
    yield "a scale for each row", functools.partial(usual, by_row=True)
    yield "a scale for each row, with a bias", functools.partial(usual, by_row=True, bias=True)
    yield "a scale for each row, with fast accumulation", functools.partial(usual, by_row=True, fast=True)
    for name in FRACTION_BITS:
        yield f"every finite {name}", functools.partial(_check_every_value, run, name)


def result_scale_cases(run: Run) -> Iterator[Case]:
    for scale in (1, 0.25, 2):
        yield f"a result scale of {scale}", functools.partial(_check_result_scale, run, scale)


def _check_any_scales(run: Run, left_format: str, right_format: str) -> None:
    left, right = _whole_numbers(TERMS)
    scales = {"scale_a": torch.tensor(0.3), "scale_b": torch.tensor(1.7)}
    actual = _multiply(run, left, right, (left_format, right_format, "float32"), **scales)
    expected = exact(left * scales["scale_a"]) @ exact(right * scales["scale_b"])
    run.close(actual, expected, TERMS * epsilon(torch.float32), "the product")


def _check_exactly(
    run: Run,
    left_format: str,
    right_format: str,
    output: str,
    *,
    bias: bool = False,
    by_row: bool = False,
    fast: bool = False,
) -> None:
    """Scales that are small powers of two leave the sums of -1, 0 and 1 exact, even in bfloat16."""
    left, right = _whole_numbers(TERMS)
    options: dict[str, Any] = {"scale_a": torch.tensor(0.25), "scale_b": torch.tensor(2.0)}
    if by_row:
        _need_row_scales(run)
        options["scale_a"] = 2.0 ** torch.randint(-1, 2, (ROWS, 1))
        options["scale_b"] = 2.0 ** torch.randint(-1, 2, (1, COLUMNS))
    expected = exact(left * options["scale_a"]) @ exact(right * options["scale_b"])
    if bias:
        options["bias"] = torch.randint(-1, 2, (COLUMNS,)).to(getattr(torch, output))
        expected += exact(options["bias"])
    if fast:
        if "use_fast_accum" not in str(torch.ops.aten._scaled_mm.default._schema):
            run.skip("this torch has no use_fast_accum")
        options["use_fast_accum"] = True
    actual = _multiply(run, left, right, (left_format, right_format, output), **options)
    run.close(actual, expected, 0, "the product")


def _check_every_value(run: Run, name: str) -> None:
    """Each number of the format, subnormal ones too, survives the cast and a product with the identity."""
    positive = [_decoded(code, FRACTION_BITS[name]) for code in range(FINITE_CODES[name])]
    values = torch.zeros(2, 128)
    values[:, : len(positive)] = torch.tensor(positive) * torch.tensor([[1], [-1]])
    values = values.view(16, 16)
    actual = _multiply(run, values, torch.eye(16), (name, E4M3, "float32"))
    run.close(actual[..., None], values[..., None], 0, "a value times one")


def _check_result_scale(run: Run, scale: float) -> None:
    """e4m3 holds every sum of 16 such terms. CUDA multiplies by the scale and the CPU divides, so either will do."""
    left, right = _whole_numbers(16)
    product = exact(left) @ exact(right)
    actual = _multiply(run, left, right, (E4M3, E4M3, E4M3), scale_result=torch.tensor(float(scale)))
    run.require(scale == 1 or not torch.equal(actual, product), "scale_result is ignored")
    has_grown = actual.norm() > product.norm()
    factor = max(scale, 1 / scale) if has_grown else min(scale, 1 / scale)
    run.close(actual, product * factor, 0, "the scaled product")


def _decoded(code: int, fraction_bits: int) -> float:
    """A byte's value, by the definition of a binary format with a sign bit."""
    exponent, fraction = divmod(code, 2**fraction_bits)
    exponent_bias = 2 ** (6 - fraction_bits) - 1
    significand = fraction / 2.0**fraction_bits + (exponent > 0)
    return float(significand * 2.0 ** (max(exponent, 1) - exponent_bias))


def _whole_numbers(terms: int) -> tuple[Tensor, Tensor]:
    return torch.randint(-1, 2, (ROWS, terms)).float(), torch.randint(-1, 2, (terms, COLUMNS)).float()


def _need_row_scales(run: Run) -> None:
    """Older releases do not refuse them clearly, or launch Hopper's kernel on any GPU."""
    if run.device != "cuda":
        return
    first = (2, 5) if torch.cuda.get_device_capability() == (9, 0) else (2, 7)
    if numbers(str(torch.__version__)) < first:
        run.skip("on this GPU, a scale for each row needs torch {}.{} or later".format(*first))


def _multiply(run: Run, left: Tensor, right: Tensor, dtypes: tuple[str, str, str], **options: Any) -> Tensor:
    """The product in float64. `dtypes` names those of the two matrices and of the result."""
    left_dtype, right_dtype, output_dtype = (getattr(torch, name) for name in dtypes)
    by_rows = left.to(run.device).to(left_dtype)
    by_columns = right.T.contiguous().to(run.device).to(right_dtype).T
    # The scales were optional keywords before torch 2.5. As keywords, they suit every release.
    options = {"scale_a": torch.tensor(1.0), "scale_b": torch.tensor(1.0), **options}
    options = {name: value.to(run.device) if torch.is_tensor(value) else value for name, value in options.items()}
    try:
        result = torch._scaled_mm(by_rows, by_columns, out_dtype=output_dtype, **options)
    except (RuntimeError, ValueError) as error:
        if not _REFUSAL.search(str(error)):
            raise
        sentences = re.split(r"\. |\n| when calling", str(error))
        run.skip(f"torch refuses it: {next(filter(_REFUSAL.search, sentences)).rstrip('.')}")
    if isinstance(result, tuple):  # before torch 2.5, with the largest magnitude
        result = result[0]
    run.require(result.dtype == output_dtype, f"the result is {result.dtype}, not {output_dtype}")
    return exact(result.float())
