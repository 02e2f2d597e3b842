"""torchvision, torchaudio and torchcodec."""

from __future__ import annotations

import array
import wave

from probes.api import Run
from probes.families._distributions import with_causes
from probes.families._numerics import exact
from probes.families.packages.failures import gist
from probes.families.packages.proof import load, release_of, running_operator, unusable
from probes.lazy import Tensor, torch

_OVERLAP = 0.3001  # no ratio of these boxes' areas comes within rounding of it
_RATE = 8000
_FULL_SCALE = 1 << 15


def torchvision(run: Run) -> None:
    """Non-maximum suppression keeps the boxes that a greedy loop keeps."""
    corners = torch.randint(20, (64, 2))
    boxes = torch.cat([corners, corners + torch.randint(4, 16, (64, 2))], dim=1)
    scores = torch.randperm(64)
    with running_operator("torchvision::nms"):
        kept = load("torchvision.ops").nms(boxes.float().to(run.device), scores.float().to(run.device), _OVERLAP)
    expected: list[int] = []
    for index in scores.argsort(descending=True).tolist():
        if all(_overlap(boxes[index].tolist(), boxes[other].tolist()) < _OVERLAP for other in expected):
            expected.append(index)
    run.require(kept.tolist() == expected, f"nms keeps the boxes {kept.tolist()}, not {expected}")


def _overlap(first: list[int], second: list[int]) -> float:
    """Intersection over union."""
    shared = _area([*map(max, first[:2], second[:2]), *map(min, first[2:], second[2:])])
    return shared / (_area(first) + _area(second) - shared)


def _area(box: list[int]) -> int:
    left, top, right, bottom = box
    return max(right - left, 0) * max(bottom - top, 0)


def torchaudio(run: Run) -> None:
    """The filter y[t] = x[t] + x[t-1] / 4 + y[t-1] / 2."""
    signal = torch.randn(2, 100)
    feedback = torch.tensor([1, -0.5], device=run.device)
    forward = torch.tensor([1, 0.25], device=run.device)
    with running_operator("torchaudio::_lfilter"):
        filtered = load("torchaudio.functional").lfilter(signal.to(run.device), feedback, forward, clamp=False)
    expected = exact(signal)
    for time in range(1, 100):
        expected[:, time] += exact(signal[:, time - 1]) / 4 + expected[:, time - 1] / 2
    run.close(filtered, expected, 1e-5, "lfilter")


def torchaudio_files(run: Run) -> None:
    """`load` and `save` hand the work to another package, which torchaudio does not ask for."""
    package = load("torchaudio")
    samples = _write_wave("given.wav")
    try:
        loaded, rate = package.load("given.wav")
        package.save("saved.wav", loaded, rate)
        again, _ = package.load("saved.wav")
    except (ImportError, OSError, RuntimeError) as error:
        cause = gist(with_causes(f"it cannot load and save a WAV file: {type(error).__name__}: {error}", error))
        if release_of("torchaudio") >= (2, 9):
            unusable(cause, "if you read or write audio with it, add torchcodec to `packages` and ffmpeg to `apt`")
        unusable(cause, "if you read or write audio with it, add soundfile to `packages`")
    run.close(loaded, samples, 1e-6, "the samples that were loaded")
    run.close(again, samples, 1e-3, "the samples that were saved")  # a back end may scale by 32,767


def torchcodec(run: Run) -> None:
    """A WAV file that Python wrote decodes to its samples."""
    if release_of("torchcodec") < (0, 3):
        run.skip("torchcodec decodes audio from 0.3 on")
    samples = _write_wave("given.wav")
    with running_operator("torchcodec_ns::"):
        decoded = load("torchcodec.decoders").AudioDecoder("given.wav").get_all_samples()
    run.close(decoded.data, samples, 1e-6, "the decoded samples")


def _write_wave(path: str) -> Tensor:
    """Write a second of noise, and return it as one channel from -1 to 1."""
    levels = torch.randint(-_FULL_SCALE, _FULL_SCALE, (_RATE,))
    with wave.open(path, "wb") as file:
        file.setnchannels(1)
        file.setsampwidth(2)
        file.setframerate(_RATE)
        file.writeframes(array.array("h", levels.tolist()).tobytes())
    return exact(levels)[None] / _FULL_SCALE
