"""One rank that goes wrong, raises, dies or hangs."""

from __future__ import annotations

import functools
import os
from typing import Any, Callable

from probes.families import ddp
from probes.lazy import torch
from tests.probes.fake_clock import LIMIT, hang
from tests.probes.sabotages.tools import DAMAGE, USUAL, Sabotage, after, fail, patch, segfault, together, wrap

TROUBLE = {**DAMAGE, "segfault": segfault, "exception": fail(RuntimeError("no such kernel"))}
DEAD, RAISED = ("crash", "rank 1 died of SIGSEGV"), ("error", "rank 1: RuntimeError: no such kernel")
COLLECTIVES, UNUSED, ONE_RANK = "ddp/collectives", "ddp/unused-parameters", "ddp/one-rank"


def under_torchrun(name: str) -> Callable[[], None]:
    """These ranks are new interpreters: send them a function that breaks their torch before it does the real work."""
    return lambda: setattr(ddp, "one_rank", functools.partial(broken_rank, name))


def broken_rank(name: str, rank: int, *arguments: Any) -> Any:
    if rank == 1:
        wrap("Tensor.square", TROUBLE[name])()
    return ddp.one_rank(rank, *arguments)


def on_rank_1(path: str, change: Callable[[Any], Any]) -> Callable[[], None]:
    def changed(result: Any) -> Any:
        return change(result) if torch.distributed.is_initialized() and torch.distributed.get_rank() == 1 else result

    return wrap(path, changed)


def spoilt(collective: str, kind: str, argument: int = 0, from_length: int = 2) -> Callable[[], None]:
    """Damage what a collective leaves in one of its arguments."""

    def call(real: Any, *arguments: Any) -> None:
        real(*arguments)
        target = arguments[argument]
        target = target[-1] if isinstance(target, list) else target
        if target is not None and target.numel() >= from_length:
            target.copy_(DAMAGE[kind](target))

    return patch(f"distributed.{collective}", lambda real: functools.partial(call, real))


def store_that(compare_set: Callable[[dict, str, bytes, bytes], Any]) -> Callable[[], None]:
    class Store(dict):
        def set(self, key: str, value: str) -> None:
            self[key] = value.encode()

        def compare_set(self, key: str, old: str, new: str) -> bytes:
            compare_set(self, key, old.encode(), new.encode())
            return self[key]

    return patch("distributed.HashStore", lambda _: Store)


def as_nccl(*, scales: bool) -> Callable[[], None]:
    """gloo under NCCL's name, with NCCL's scaled sum. A scaled sum that does not scale is a kernel that never ran."""

    def all_reduce(real: Any, tensor: Any, operation: Any) -> None:
        if not isinstance(operation, float):
            real(tensor, operation)
            return
        real(tensor.mul_(operation if scales else 1))

    return together(
        wrap("distributed.get_backend", lambda _: "nccl"),
        patch("distributed._make_nccl_premul_sum", lambda _: float),
        patch("distributed.all_reduce", lambda real: functools.partial(all_reduce, real)),
    )


NO_NCCL = wrap("distributed.is_nccl_available", lambda _: False)
NO_START = wrap("distributed.init_process_group", fail(RuntimeError("NCCL error: unhandled system error")))
CONTIGUOUS = patch("distributed.gather", lambda real: lambda tensor, into: real(tensor.contiguous(), into))
NO_SEARCH = patch("nn.parallel.DistributedDataParallel", lambda real: lambda model, **_: real(model))
NO_AVERAGE = patch("nn.parallel.DistributedDataParallel", lambda _: lambda model, **_: model)

SABOTAGES = [
    Sabotage("dead rank", "ddp/gradients", under_torchrun("segfault"), *DEAD),
    Sabotage("one rank 1% off", "ddp/gradients", under_torchrun("1% too large"), says="the gradient of", slow=True),
    Sabotage("rank raises", "ddp/gradients", under_torchrun("exception"), *RAISED, slow=True),
    Sabotage("one rank 1% off", UNUSED, on_rank_1("Tensor.square", DAMAGE["1% too large"]), says="each branch"),
    Sabotage("no search for them", UNUSED, NO_SEARCH, "error", "Expected to have finished reduction", slow=True),
    Sabotage("no averaging", UNUSED, NO_AVERAGE, says="each branch"),
    *[Sabotage(f"all_reduce: {kind}", COLLECTIVES, spoilt("all_reduce", kind), says="all_reduce") for kind in USUAL],
    *[
        Sabotage(f"{name}: wrong order", COLLECTIVES, spoilt(name, "wrong order", from_length=3), says=f": {name} ")
        for name in ("broadcast", "reduce", "all_gather", "all_to_all_single")
    ],
    Sabotage("from 512 KiB", COLLECTIVES, spoilt("all_reduce", "one NaN", 0, 2**17), says="524,288 bytes left 1 wrong"),
    Sabotage("dead rank", COLLECTIVES, on_rank_1("distributed.broadcast", segfault), *DEAD),
    Sabotage("rank raises", COLLECTIVES, on_rank_1("distributed.broadcast", TROUBLE["exception"]), *RAISED),
    Sabotage("rank leaves", COLLECTIVES, on_rank_1("distributed.broadcast", lambda _: os._exit(7)), "crash", "code 7"),
    Sabotage("rank hangs", COLLECTIVES, on_rank_1("distributed.broadcast", hang), "timeout", timeout=LIMIT),
    Sabotage("one GPU", COLLECTIVES, lambda: None, "skipped", "NCCL needs two GPUs", device="cuda", gpu_count=1),
    Sabotage("gloo", ONE_RANK, lambda: None, "pass"),
    Sabotage("a scaled sum", ONE_RANK, as_nccl(scales=True), "pass"),
    Sabotage("a kernel that never ran", ONE_RANK, as_nccl(scales=False), says="halved SUM"),
    Sabotage("all_reduce: 1% too large", ONE_RANK, spoilt("all_reduce", "1% too large"), says="all_reduce"),
    Sabotage("all_gather: zeros", ONE_RANK, spoilt("all_gather", "zeros"), says="all_gather"),
    Sabotage("no start", ONE_RANK, NO_START, "error", "rank 0: RuntimeError: NCCL error"),
    Sabotage("dead rank", ONE_RANK, wrap("distributed.broadcast", segfault), "crash", "rank 0 died of SIGSEGV"),
    Sabotage("no NCCL", ONE_RANK, NO_NCCL, "skipped", "built without NCCL", device="cuda", gpu_count=1),
    *after(
        CONTIGUOUS, "its advice", [Sabotage(kind, "ddp/strided-gather", spoilt("gather", kind, 1)) for kind in USUAL]
    ),
    Sabotage("never swaps", "ddp/store", store_that(lambda *_: None), says="alpha"),
    Sabotage(
        "always swaps", "ddp/store", store_that(lambda store, key, _, new: store.update({key: new})), says="b'stale'"
    ),
    Sabotage("segfault", "ddp/store", store_that(lambda *_: segfault(None)), "crash", "SIGSEGV"),
    Sabotage("no distributed", "ddp", wrap("distributed.is_available", lambda _: False), "skipped", "built without"),
]
