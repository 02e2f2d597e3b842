"""Wrong numbers, crashes and hangs in one process."""

from __future__ import annotations

import os
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any, Callable

from probes.lazy import torch
from tests.probes.fake_clock import LIMIT, hang
from tests.probes.sabotages.tools import (
    DAMAGE,
    USUAL,
    Sabotage,
    after,
    damaged,
    fail,
    patch,
    segfault,
    together,
    wrap,
)

MATMUL, INVERSE = "Tensor.__matmul__", "inverse/single[float32]"
ATTENTION = "nn.functional.scaled_dot_product_attention"
SYEVD_FAILED = RuntimeError("cusolver error: CUSOLVER_STATUS_EXECUTION_FAILED")
LAZY_WRAPPER = "lazy wrapper should be called at most once"


def damaged_eigh(glob: str, vectors: tuple[str, ...] = USUAL) -> list[Sabotage]:
    def one(part: int, kind: str) -> Sabotage:
        def change(result: Any) -> list[Any]:
            return [DAMAGE[kind](each) if index == part else each for index, each in enumerate(result)]

        return Sabotage(f"{('values', 'vectors')[part]}: {kind}", glob, wrap("linalg.eigh", change))

    return [*(one(0, kind) for kind in USUAL), *(one(1, kind) for kind in vectors)]


def with_vector(column: int, change: Callable[[Any], Any]) -> Callable[[], None]:
    """Change one eigenvector. Column 1 belongs to a zero eigenvalue of both low-rank matrices."""

    def changed(result: Any) -> Any:
        result[1][:, column] = change(result[1][:, column])
        return result

    return wrap("linalg.eigh", changed)


def low_rank_sabotages(matrix: str) -> list[Sabotage]:
    """The blocking probe answers for the vectors that are used, and the advisory one for the others."""
    blocking, advisory = f"eigh/{matrix}", f"eigh/null-space[{matrix}]"
    sabotages = damaged_eigh(blocking, vectors=("zeros", "1% too large", "wrong order"))
    sabotages.append(Sabotage("the other sign", blocking, with_vector(-1, lambda vector: -vector), "pass"))
    for kind in ("zeros", "one NaN", "1% too large"):
        sabotages.append(Sabotage(f"the top vector: {kind}", blocking, with_vector(-1, DAMAGE[kind])))
        sabotages.append(Sabotage(f"a null vector: {kind}", blocking, with_vector(1, DAMAGE[kind]), "pass"))
    for kind in ("zeros", "one NaN"):
        sabotages.append(Sabotage(f"a null vector: {kind}", advisory, with_vector(1, DAMAGE[kind]), says="V'V = I"))
    longer = wrap("linalg.eigh", lambda result: (result[0], result[1] * 1.01))
    return [*sabotages, Sabotage("vectors: 1% too large", advisory, longer, says="V'V = I")]


def lose_the_context(result: Any) -> Any:
    wrap("arange", fail(RuntimeError("CUDA error: an illegal memory access was encountered")))()
    return result


def never_singular() -> None:
    torch.linalg.inv = lambda matrix: torch.linalg.inv_ex(matrix).inverse


def wrong_only_for(*shape: int) -> Callable[[], None]:
    return wrap("linalg.inv", lambda result: result * 1.01 if result.shape == shape else result)


def lazily_loaded(real: Any) -> Any:
    """As in torch, a stub stands in for the function until it has loaded the library, and refuses a second entry."""
    entered, refused, loaded = threading.Lock(), threading.Event(), threading.Event()

    def stub(matrix: Any) -> Any:
        if not loaded.is_set():
            if not entered.acquire(blocking=False):
                refused.set()
                raise RuntimeError(LAZY_WRAPPER)
            refused.wait(60)  # loading lasts until another thread has come
            loaded.set()
        return real(matrix)

    return stub


def failing_in_the_third_process(real: Any) -> Any:
    seen = Path(tempfile.mkdtemp())

    def inverse(matrix: Any) -> Any:
        (seen / str(os.getpid())).touch()
        if len(list(seen.iterdir())) == 3:
            raise RuntimeError(LAZY_WRAPPER)
        return real(matrix)

    return inverse


# Some releases fail these probes as they are. Doing what a probe advises must make it pass.
ONE_AT_A_TIME = patch("linalg.solve", lambda real: lambda a, b: torch.stack(list(map(real, a, b))))
IN_FLOAT64 = patch("linalg.eigvalsh", lambda real: lambda matrix: real(matrix.double()).float())
GELSD = patch("linalg.lstsq", lambda real: lambda a, b: real(a, b, driver="gelsd"))
IN_FLOAT32 = patch(MATMUL, lambda real: lambda a, b: real(a.float(), b.float()).to(a.dtype))
PLAIN_ATTENTION = patch(ATTENTION, lambda _: lambda q, k, v, attn_mask: (q @ k.mT + attn_mask).softmax(-1) @ v)
# The real one takes seconds.
READ_OFF_THE_DIAGONAL = patch("linalg.eigh", lambda _: lambda matrix: (matrix.diag(), torch.eye(len(matrix))))


def damaged_solution(kind: str) -> Sabotage:
    change = wrap("linalg.lstsq", lambda result: type(result)((DAMAGE[kind](result[0]), *result[1:])))
    return Sabotage(kind, "linalg/lstsq-rank", change)


SABOTAGES = [
    *damaged("projection/entries[normal]", "randn", "zeros", "one NaN", "1% too large"),
    *damaged("projection/entries[rademacher]", "randint", "zeros", "one NaN", "1% too large"),
    *damaged("projection/values", MATMUL, *USUAL),
    *damaged("projection/norms", MATMUL, "zeros", "one NaN", "1% too large"),
    *damaged("projection/linear", MATMUL, "zeros", "one NaN", "1% noise"),
    *damaged("projection/repeatable", MATMUL, "zeros", "one NaN", "1% noise"),
    Sabotage("seed ignored", "projection/repeatable[normal]", wrap("randn", lambda x: x.normal_()), says="one seed"),
    *damaged("projection/parity", MATMUL, *USUAL),
    *damaged("inverse/single", "linalg.inv", *USUAL),
    *damaged("inverse/batched", "linalg.inv", *USUAL, "wrong batch order"),
    *damaged("inverse/ill-conditioned", "linalg.inv", *USUAL),
    Sabotage("no error", "inverse/singular", never_singular, says="without an error"),
    Sabotage("all singular", "inverse/singular", wrap("linalg.inv_ex", lambda x: type(x)((x[0], x[1] + 1)))),
    *damaged("inverse/read-back", "inverse", *USUAL),
    Sabotage(
        "an error on printing",
        "inverse/read-back",
        wrap("Tensor.__repr__", fail(RuntimeError("CUDA error: invalid device function"))),
        "error",
        "invalid device function",
    ),
    Sabotage("one back end", "inverse/batched", wrong_only_for(17, 17, 17), says="17 x 17 x 17"),
    *[each for name in ("spectrum", "low-rank", "graded") for each in damaged_eigh(f"eigh/{name}")],
    *low_rank_sabotages("ill-conditioned"),
    *low_rank_sabotages("rank-one"),
    *after(READ_OFF_THE_DIAGONAL, "a right answer", damaged_eigh("eigh/large-diagonal")),
    Sabotage("syevd fails", "eigh/rank-one", wrap("linalg.eigh", fail(SYEVD_FAILED)), "error", "EXECUTION_FAILED (at"),
    Sabotage(
        "syevd fails for good",
        "eigh/rank-one",
        together(wrap("linalg.eigh", lose_the_context), wrap("linalg.eigh", fail(SYEVD_FAILED))),
        "error",
        "EXECUTION_FAILED\nAfter that, this process can no longer use the device",
    ),
    Sabotage("context lost", "eigh/rank-one", wrap("linalg.eigh", lose_the_context), says="no longer use the device"),
    *after(IN_FLOAT64, "its advice", damaged("eigh/zero-rows", "linalg.eigvalsh", *USUAL)),
    *after(ONE_AT_A_TIME, "its advice", damaged("linalg/threaded-solve", "linalg.solve", *USUAL[:3])),
    *after(GELSD, "its advice", [damaged_solution(kind) for kind in (*USUAL[:3], "wrong batch order")]),
    *after(IN_FLOAT32, "its advice", damaged("matmul/bfloat16-accumulation", MATMUL, *USUAL[:3])),
    *after(PLAIN_ATTENTION, "its advice", damaged("attention/window", ATTENTION, *USUAL[:3])),
    Sabotage("no such call", "attention/window", patch(ATTENTION, lambda _: None), "skipped", "has no scaled_dot"),
    *damaged("fft/transforms", "fft.rfft", *USUAL),
    *[each for name in ("irfft", "fft", "ifft", "fft2") for each in damaged("fft", f"fft.{name}", "1% too large")],
    Sabotage("no plan", "fft", wrap("fft.rfft", fail(RuntimeError("CUFFT_INTERNAL_ERROR"))), "error", "CUFFT"),
    *damaged("threads", "inverse", *USUAL),
    Sabotage("lazy wrapper", "threads", patch("inverse", lazily_loaded), "error", LAZY_WRAPPER),
    Sabotage("rare race", "threads", patch("inverse", failing_in_the_third_process), "error", "start 3 of 3"),
    Sabotage("segfault", "threads", wrap("inverse", segfault), "crash", "SIGSEGV"),
    Sabotage("hang", INVERSE, wrap("linalg.inv", hang), "timeout", "in check_inverse", timeout=LIMIT),
    Sabotage("segfault", INVERSE, wrap("linalg.inv", segfault), "crash", "SIGSEGV"),
    Sabotage("abort", INVERSE, wrap("linalg.inv", lambda _: os.abort()), "crash", "SIGABRT"),
    Sabotage("quiet exit", INVERSE, wrap("linalg.inv", lambda _: os._exit(0)), "crash", "code 0"),
    Sabotage("sys.exit", INVERSE, wrap("linalg.inv", lambda _: sys.exit(0)), "error", "SystemExit"),
    Sabotage(
        "exception", INVERSE, wrap("linalg.inv", fail(RuntimeError("singular"))), "error", "RuntimeError: singular"
    ),
]
