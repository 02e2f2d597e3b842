"""Ways to break the real torch, and the status that each must earn.

Run as a module, it tries them all on forks of one import and writes the findings as JSON.
"""

from __future__ import annotations

import ctypes
import functools
import json
import os
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Callable

from probes import catalog, workspace
from probes.api import Run
from probes.execution import execute
from probes.forkserver import fork_server
from probes.lazy import load_torch, torch
from probes.outcomes import Finding
from probes.request import Expected
from probes.selection import matches

TESTED_ELSEWHERE = ("sweep", "binaries", "extensions", "user")
"""Families with test files of their own."""

DAMAGE: dict[str, Callable[[Any], Any]] = {
    "zeros": lambda result: result * 0,
    "one NaN": lambda result: result.flatten().index_fill(0, torch.tensor(1), float("nan")).view(result.shape),
    "1% too large": lambda result: result * 1.01,
    "1% noise": lambda result: result * (1 + 0.01 * torch.randn_like(result)),
    "wrong order": lambda result: result.flip(-1),
    "wrong batch order": lambda result: result.flip(0),
}


@dataclass(frozen=True)
class Sabotage:
    name: str
    glob: str
    apply: Callable[[], None]
    status: str = "wrong"
    says: str = ""
    timeout: float | None = None
    expected: Expected | None = None


def wrap(path: str, change: Callable[[Any], Any]) -> Callable[[], None]:
    """Pass the result of `torch.<path>` through `change`."""

    def apply() -> None:
        *owners, name = path.split(".")
        owner = functools.reduce(getattr, owners, load_torch())
        real = getattr(owner, name)
        setattr(owner, name, lambda *arguments, **options: change(real(*arguments, **options)))

    return apply


def damaged(glob: str, path: str, *kinds: str) -> list[Sabotage]:
    return [Sabotage(f"{path}: {kind}", glob, wrap(path, DAMAGE[kind])) for kind in kinds]


def damaged_eigh(part: int, kind: str) -> Sabotage:
    def change(result: Any) -> list[Any]:
        return [DAMAGE[kind](each) if index == part else each for index, each in enumerate(result)]

    return Sabotage(f"{('values', 'vectors')[part]}: {kind}", "eigh", wrap("linalg.eigh", change))


def fail(error: BaseException) -> Callable[[Any], Any]:
    def change(_result: Any) -> None:
        raise error

    return change


def never_singular() -> None:
    torch.linalg.inv = lambda matrix: torch.linalg.inv_ex(matrix).inverse


def mixed_libraries(*libraries: tuple[str, str, str]) -> Callable[[], None]:
    listing = [dict(zip(("name", "version", "path"), library)) for library in libraries]
    return lambda: setattr(catalog.identity, "loaded_libraries", lambda _version: listing)


def in_ranks(name: str) -> Callable[[], None]:
    """Ranks are new interpreters: send them a function that breaks their torch before it does the real work."""

    def apply() -> None:
        from tests.probes import sabotage  # by the name that a rank can import

        catalog.ddp.one_rank = functools.partial(sabotage.broken_rank, name)

    return apply


def broken_rank(name: str, rank: int, *arguments: Any) -> Any:
    if rank == 1:
        wrap("Tensor.square", RANK_DAMAGE[name])()
    return catalog.ddp.one_rank(rank, *arguments)


RANK_DAMAGE = {
    "1% too large": DAMAGE["1% too large"],
    "segfault": lambda _: ctypes.string_at(0),
    "exception": fail(RuntimeError("no such kernel")),
}
USUAL = ("zeros", "one NaN", "1% too large", "wrong order")
MATMUL, INVERSE = "Tensor.__matmul__", "inverse/single[float32]"

SABOTAGES = [
    Sabotage("no version", "identity/import", lambda: delattr(load_torch(), "__version__"), "error"),
    *damaged("identity/gpu", "arange", "zeros", "1% too large"),
    Sabotage("another torch", "identity/torch", lambda: None, says="not 0.4.1", expected=Expected(torch="0.4.1")),
    Sabotage("another CUDA", "identity/cuda", lambda: None, says="not 9.2", expected=Expected(cuda="9.2")),
    Sabotage("another Python", "identity/python", lambda: None, says="not 3.1", expected=Expected(python="3.1")),
    Sabotage(
        "other packages",
        "identity/packages",
        lambda: None,
        says="not 0.1; absent is missing",
        expected=Expected(packages={"numpy": "0.1", "absent": "1"}),
    ),
    *damaged("identity/numpy", "from_numpy", *USUAL),
    *damaged("identity/numpy", "Tensor.numpy", "zeros", "1% too large"),
    Sabotage(
        "another ABI",
        "identity/numpy",
        wrap("from_numpy", fail(RuntimeError("Numpy is not available"))),
        "error",
        "numpy<2",
    ),
    Sabotage("absent", "identity/numpy", lambda: sys.modules.update(numpy=None), "skipped", "not installed"),
    Sabotage(
        "two cuBLAS",
        "identity/libraries",
        mixed_libraries(("cublas", "12.8.4", "/a/libcublas.so.12"), ("cublasLt", "12.9.1", "/b/libcublasLt.so.12")),
        says="cuBLAS is mixed",
    ),
    Sabotage(
        "two torches",
        "identity/libraries",
        mixed_libraries(("c10", "2", "/a/libc10.so"), ("torch_cpu", "2", "/b/libtorch_cpu.so")),
        says="/a and /b",
    ),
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
    *[damaged_eigh(0, kind) for kind in USUAL],
    *[damaged_eigh(1, kind) for kind in ("1% too large", "wrong order")],
    Sabotage("one rank 1% off", "ddp", in_ranks("1% too large"), says="the gradient of"),
    Sabotage("dead rank", "ddp", in_ranks("segfault"), "crash", "rank 1 died of SIGSEGV"),
    Sabotage("rank raises", "ddp", in_ranks("exception"), "error", "rank 1: RuntimeError: no such kernel"),
    Sabotage("hang", INVERSE, wrap("linalg.inv", lambda _: time.sleep(600)), "timeout", "in check_inverse", timeout=1),
    Sabotage("segfault", INVERSE, wrap("linalg.inv", lambda _: ctypes.string_at(0)), "crash", "SIGSEGV"),
    Sabotage("abort", INVERSE, wrap("linalg.inv", lambda _: os.abort()), "crash", "SIGABRT"),
    Sabotage("quiet exit", INVERSE, wrap("linalg.inv", lambda _: os._exit(0)), "crash", "code 0"),
    Sabotage("sys.exit", INVERSE, wrap("linalg.inv", lambda _: sys.exit(0)), "error", "SystemExit"),
    Sabotage(
        "exception", INVERSE, wrap("linalg.inv", fail(RuntimeError("singular"))), "error", "RuntimeError: singular"
    ),
]

TRIALS = {
    f"{probe.id} with {sabotage.name}": (probe, sabotage)
    for sabotage in SABOTAGES
    for probe in catalog.built_in()
    if matches(sabotage.glob, probe.id)
}


def trial(name: str) -> Finding:
    probe, sabotage = TRIALS[name]
    sabotage.apply()
    return execute(probe, Run("cpu", sabotage.expected or Expected()))


def main(output: str) -> None:
    findings = {}
    workspace.share_the_processor()
    with fork_server() as server:
        assert server.imported(300).status == "pass"
        for name, (probe, sabotage) in TRIALS.items():
            findings[name] = asdict(server.isolated(functools.partial(trial, name), sabotage.timeout or probe.timeout))
    Path(output).write_text(json.dumps(findings))


if __name__ == "__main__":
    main(sys.argv[1])
