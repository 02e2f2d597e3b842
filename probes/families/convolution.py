"""Convolutions so large that their offsets in bytes pass 32 bits."""

from __future__ import annotations

import itertools

from probes.api import Run, probe
from probes.families._capacity import gpu_memory, need_dtype
from probes.lazy import Tensor, torch

REPORTED_SHAPE = (16, 124, 1282, 722)  # channels, frames, height and width: 3.4 GiB
KERNEL = 3


def by_definition(frame: Tensor, weight: Tensor) -> Tensor:
    """One frame's convolution, as a sum of shifted matrix products that leaves cuDNN out."""
    height, width = (length - KERNEL + 1 for length in frame.shape[1:])
    return sum(
        torch.einsum("oc,chw->ohw", weight[:, :, 0, y, x], frame[:, y : y + height, x : x + width])
        for y, x in itertools.product(range(KERNEL), repeat=2)
    )


@probe("convolution/large-3d", blocking=False, devices=("cuda",), timeout=300)
def large_3d(run: Run) -> None:
    """Each output adds up 144 terms of -1, 0 or 1, which bfloat16 holds exactly."""
    need_dtype(run, torch.bfloat16)
    channels, frames, height, width = REPORTED_SHAPE
    with gpu_memory(run, 20):  # the input, the output, and cuDNN's reordered copy of each
        video, weight = (
            torch.empty(shape, dtype=torch.bfloat16, device=run.device).random_(-1, 2)
            for shape in ((1, *REPORTED_SHAPE), (channels, channels, 1, KERNEL, KERNEL))
        )
        output = torch.nn.functional.conv3d(video, weight)
        shape = (1, channels, frames, height - KERNEL + 1, width - KERNEL + 1)
        run.require(output.shape == shape, f"the output has the shape {list(output.shape)}, not {list(shape)}")
        for frame in range(frames):
            expected = by_definition(video[0, :, frame].float(), weight.float())
            run.require(expected.any(), "the random input is all zeros")
            error = (output[0, :, frame].float() - expected).norm() / expected.norm()
            run.within(error, torch.finfo(torch.bfloat16).eps, f"frame {frame} of {frames}")
