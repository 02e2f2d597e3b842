"""Fourier transforms, against their definition."""

from __future__ import annotations

import math

from probes.api import Run, probe
from probes.families._numerics import FLOATS, epsilon
from probes.lazy import DType, Tensor, torch

SIZES = (64, 60, 131)  # a power of two, small factors and a large prime each have their own algorithm


def fourier_matrix(size: int) -> Tensor:
    index = torch.arange(size)
    angles = (index[:, None] * index % size).double() * (-2 * math.pi / size)
    return torch.complex(angles.cos(), angles.sin())


@probe("fft/transforms", dtype=FLOATS)
def transforms(run: Run, dtype: DType) -> None:
    for size in SIZES:
        signal = torch.complex(*torch.randn(2, size, size, dtype=dtype))
        real = signal.real.contiguous()
        half = size // 2 + 1
        fourier = fourier_matrix(size)
        spectrum = signal.to(fourier.dtype) @ fourier
        half_spectrum = real.to(fourier.dtype) @ fourier[:, :half]
        cases: tuple[tuple[str, Tensor, dict[str, int], Tensor], ...] = (
            ("rfft", real, {}, half_spectrum),
            ("irfft", half_spectrum.to(signal.dtype), {"n": size}, real),
            ("fft", signal, {}, spectrum),
            ("ifft", spectrum.to(signal.dtype), {}, signal),
            ("fft2", signal, {}, fourier @ spectrum),
        )
        tolerance = 16 * math.sqrt(size) * epsilon(dtype)
        for name, given, options, expected in cases:
            transformed = getattr(torch.fft, name)(given.to(run.device, copy=True), **options)
            run.close(transformed, expected, tolerance, f"{name} of length {size}")
