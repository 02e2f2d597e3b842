"""The probes that only a GPU runs, on the CPU: with a fake GPU, a fake fast_jl and smaller shapes."""

from __future__ import annotations

import functools
import os
import signal
import sys
import tempfile
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, Callable

from probes.families import convolution, fast_jl, inverse, matmul
from probes.lazy import torch
from tests.probes.sabotages.tools import DAMAGE, USUAL, Sabotage, after, damaged, fail, patch, together, wrap

LINEAR, CONV = "nn.functional.linear", "nn.functional.conv3d"
TOO_MANY_RESOURCES = "CUDA error: too many resources requested for launch"


def gpu(major: int = 8, free_gibibytes: float = 40) -> Callable[[], None]:
    def apply() -> None:
        torch.cuda.get_device_properties = lambda _index: SimpleNamespace(major=major, multi_processor_count=80)
        torch.cuda.get_device_capability = lambda: (major, 0)
        torch.cuda.mem_get_info = lambda: (free_gibibytes * 2**30, 80 * 2**30)
        fast_jl.REPORTED_SHAPE = (8, 100, 32_768)
        matmul.REPORTED_SHAPES = ((2, 300, 40), (5, 1000, 16))
        convolution.REPORTED_SHAPE = (16, 3, 12, 10)

    return apply


@functools.lru_cache(maxsize=None)
def random_matrix(kind: str, features: int, outputs: int, seed: int, tiles: int) -> Any:
    """As in the real kernel, it depends on the number of tiles, but not on the batch."""
    generator = torch.Generator().manual_seed(seed * 1000 + tiles)
    if kind == "normal":
        return torch.randn(features, outputs, generator=generator).half().float()
    return torch.empty(features, outputs).random_(2, generator=generator).mul_(2).sub_(1)


def installed(change: Callable[[Any], Any] = lambda result: result, batches: Any = (8, 16, 32)) -> Callable[[], None]:
    """fast_jl 0.1.3's functions and their demands. The results of those for `batches` pass through `change`."""

    def project(kind: str, batch: int, rows: Any, outputs: int, seed: int, tiles: int, /) -> Any:
        if rows.dim() != 2 or not rows.is_contiguous() or rows.dtype not in (torch.float16, torch.float32):
            raise RuntimeError("input must be contiguous, 2D, and fp16 or fp32")
        if outputs % 512 or not 0 <= seed < 2**32 or tiles < 1:
            raise ValueError("bad number of dimensions, seed or number of tiles")
        projected = rows.half().float() @ random_matrix(kind, rows.shape[1], outputs, seed, tiles)
        return change(projected) if batch in batches else projected

    def apply() -> None:
        module = sys.modules["fast_jl"] = ModuleType("fast_jl")
        module.__file__ = "fast_jl.so"
        for kind in ("rademacher", "normal"):
            for batch in (8, 16, 32):
                setattr(module, f"project_{kind}_{batch}", functools.partial(project, kind, batch))

    return apply


def on_the_path(name: str, source: str) -> Callable[[], None]:
    def apply() -> None:
        folder = Path(tempfile.mkdtemp())
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(source)
        sys.path.insert(0, str(folder))

    return apply


def kernel(name: str, glob: str, *steps: Callable[[], None], status: str = "wrong", says: str = "") -> Sabotage:
    return Sabotage(name, f"fast_jl/{glob}", together(gpu(), *steps), status, says, gpu_count=1)


def damaged_kernel(glob: str, *kinds: str) -> list[Sabotage]:
    return [kernel(kind, glob, installed(DAMAGE[kind])) for kind in kinds]


def in_float32(real: Any) -> Any:
    """Old releases have no float16 products on the CPU."""
    return lambda *tensors: real(*(each.float() for each in tensors)).to(tensors[0].dtype)


def out_of_memory(_result: Any) -> None:
    raise torch.cuda.OutOfMemoryError("CUDA out of memory")


def last_frame_lost(output: Any) -> Any:
    output[:, :, -1] = 0
    return output


def gpu_batches() -> None:
    inverse.BATCHES = inverse.GPU_BATCHES


REFUSED = installed(fail(RuntimeError(TOO_MANY_RESOURCES)), batches=[32])
SILENT = installed(DAMAGE["zeros"], batches=[32])
IN_FLOAT32 = together(patch(LINEAR, in_float32), patch("matmul", in_float32))
SHAPES, LARGE = "matmul/half-shapes", "convolution/large-3d"

SABOTAGES = [
    # Other columns make just another random matrix, so it is the order of the rows that can be wrong.
    *damaged_kernel("values", *USUAL[:3], "1% noise", "wrong batch order"),
    *damaged_kernel("parity", *USUAL[:3]),
    *damaged_kernel("launch", *USUAL[:2]),
    *damaged_kernel("reported-shape", *USUAL[:2]),
    kernel("normalised", "reported-shape", installed(lambda result: result / result.shape[1] ** 0.5), says="length"),
    kernel(
        "a dead block", "reported-shape", installed(lambda x: x.index_fill(1, torch.arange(512), 0)), says="columns"
    ),
    kernel("a full GPU", "reported-shape", installed(out_of_memory), status="skipped", says="memory ran out"),
    kernel("a healthy kernel", "*", installed(), status="pass"),
    kernel("no kernel", "*", lambda: sys.modules.update(fast_jl=None), status="skipped", says="not installed"),
    kernel("only its sources", "import", on_the_path("fast_jl/setup.py", ""), status="skipped", says="not installed"),
    kernel("another module", "import", on_the_path("fast_jl.py", ""), says="lacks project_rademacher_8"),
    kernel("a missing need", "import", on_the_path("fast_jl.py", "import absent"), status="error", says="'absent'"),
    kernel(
        "another torch's ABI",
        "import",
        on_the_path("fast_jl.py", "raise ImportError('undefined symbol: _ZN2at4_ops5zeros')"),
        status="error",
        says="undefined symbol",
    ),
    Sabotage("no GPU", "fast_jl/import", installed(), "skipped", "no GPU"),
    kernel("a V100 that says so", "launch[32]", gpu(7), REFUSED, status="error", says=TOO_MANY_RESOURCES),
    kernel("a V100 that says so", "values[*-32]", gpu(7), REFUSED, status="skipped", says="see fast_jl/launch"),
    kernel("a V100 that says so", "parity[32]", gpu(7), REFUSED, status="skipped", says="see fast_jl/launch"),
    kernel("a V100 that says so", "*16]", gpu(7), REFUSED, status="pass"),
    kernel("a V100 that does not", "*32]", gpu(7), SILENT, says="returned all zeros, and no error"),
    kernel("an A100 that refuses", "*32]", REFUSED, status="error", says=TOO_MANY_RESOURCES),
    kernel("a V100 with another error", "*32]", gpu(7), installed(fail(RuntimeError("no image"))), status="error"),
    *after(
        together(gpu(), IN_FLOAT32),
        "a healthy GPU",
        [
            *damaged(SHAPES, LINEAR, *USUAL),
            *damaged(SHAPES, "matmul", "1% too large"),
            Sabotage("an H20", SHAPES, wrap(LINEAR, lambda _: os.kill(os.getpid(), signal.SIGFPE)), "crash", "SIGFPE"),
        ],
    ),
    *after(
        together(gpu(), patch(CONV, in_float32)),
        "a healthy GPU",
        [
            *damaged(LARGE, CONV, *USUAL),
            Sabotage("the far end", LARGE, wrap(CONV, last_frame_lost), says="frame 2 of 3"),
            Sabotage("a large workspace", LARGE, wrap(CONV, out_of_memory), "skipped", "memory ran out"),
        ],
    ),
    Sabotage("a GPU's batches", "inverse/batched", gpu_batches, "pass", slow=True),
    Sabotage("the reported shapes", SHAPES, IN_FLOAT32, "pass", slow=True),
    Sabotage("a small GPU", LARGE, gpu(free_gibibytes=15.5), "skipped", "15.5 GiB is free", device="cuda"),
    *[
        Sabotage("an old GPU", glob, gpu(7), "skipped", "bfloat16 needs", device="cuda")
        for glob in (LARGE, "matmul/half-shapes[bfloat16]", "matmul/bfloat16-accumulation")
    ],
]
