"""What DDP stands on: collectives and the store. Every element differs, since repeated values hide faults."""

from __future__ import annotations

from typing import Any, Iterator

from probes.api import Run, probe
from probes.lazy import Tensor, torch
from probes.ranks import WORLD_SIZE, need_distributed, on_one_fork, on_two_forks

# Of float32. NCCL changes protocol with the size, and has failed from exactly 512 KiB up.
LENGTHS = (1, 3, 1000, 2**17 - 1, 2**17, 2**20 + 1)


def held_by(rank: int, length: int) -> Tensor:
    """Whole numbers that float32 adds exactly, none of them on two ranks."""
    return torch.arange(length, dtype=torch.float32) * WORLD_SIZE + rank + 1


def exchanges(rank: int, device: Any, length: int) -> Iterator[tuple[str, Tensor, Tensor]]:
    """The name of each collective, what it left on this rank, and what it should have."""
    distributed = torch.distributed
    ranks = distributed.get_world_size()
    held = torch.stack([held_by(holder, length) for holder in range(ranks)])

    def mine() -> Tensor:
        return held[rank].to(device, copy=True)

    for name, expected in (("SUM", held.sum(0)), ("MAX", held[-1])):
        reduced = mine()
        distributed.all_reduce(reduced, getattr(distributed.ReduceOp, name))
        yield f"all_reduce ({name})", reduced, expected
    for root in range(ranks):
        copied = mine()
        distributed.broadcast(copied, root)
        yield f"broadcast from rank {root}", copied, held[root]
    reduced = mine()
    distributed.reduce(reduced, 0)
    if rank == 0:
        yield "reduce", reduced, held.sum(0)
    gathered = [torch.zeros(length, device=device) for _ in range(ranks)]
    distributed.all_gather(gathered, mine())
    yield "all_gather", torch.stack(gathered), held
    # Rank r sends row s of this, times r + 1, to rank s.
    outgoing = (held * (rank + 1)).to(device)
    incoming = torch.zeros_like(outgoing)
    distributed.all_to_all_single(incoming, outgoing)
    yield "all_to_all_single", incoming, torch.arange(1, ranks + 1)[:, None] * held[rank]


def check_exchanges(rank: int, device: Any) -> None:
    run = Run(device.type)
    for length in LENGTHS:
        for name, actual, expected in exchanges(rank, device, length):
            require_equal(run, actual, expected, f"{name} of {4 * length:,} bytes")


def require_equal(run: Run, actual: Tensor, expected: Tensor, what: str) -> None:
    if not torch.equal(actual.cpu(), expected):
        wrong = int((actual.cpu() != expected).sum())
        run.require(False, f"{what} left {wrong:,} wrong elements")


@probe("ddp/collectives", own_process=True, timeout=300)
def collectives(run: Run) -> None:
    if run.device == "cuda" and run.gpu_count < WORLD_SIZE:  # a pass over gloo would seem to vouch for NCCL
        run.skip("NCCL needs two GPUs to exchange between ranks, so that was not tested")
    on_two_forks(run, check_exchanges)


def check_one_rank(rank: int, device: Any) -> None:
    check_exchanges(rank, device)
    if torch.distributed.get_backend() != "nccl":
        return
    # With one rank, NCCL skips or merely copies a reduction unless it has to scale the terms. gloo has no such sum.
    for length in LENGTHS:
        held = held_by(rank, length)
        reduced = held.to(device, copy=True)
        torch.distributed.all_reduce(reduced, torch.distributed._make_nccl_premul_sum(0.5))
        require_equal(Run(device.type), reduced, held / 2, f"all_reduce (halved SUM) of {4 * length:,} bytes")


@probe("ddp/one-rank", blocking=False, devices=("cuda",), timeout=300, own_process=True)
def one_rank(run: Run) -> None:
    """One GPU is enough to show that NCCL loads, starts and runs its kernels."""
    on_one_fork(run, check_one_rank)


def gather_first_columns(rank: int, _device: Any) -> list[Tensor] | None:
    table = torch.arange(1.0, 7).view(3, 2) + 10 * rank
    columns = [torch.zeros(3) for _ in range(WORLD_SIZE)] if rank == 0 else None
    torch.distributed.gather(table[:, 0], columns)
    return columns


@probe("ddp/strided-gather", blocking=False, devices=("cpu",))
def strided_gather(run: Run) -> None:
    columns, _ = on_two_forks(run, gather_first_columns)
    gathered = [column.tolist() for column in columns]
    expected = [[1, 3, 5], [11, 13, 15]]
    run.require(gathered == expected, f"gloo gathered the columns {expected} as {gathered}")


@probe("ddp/store", blocking=False, devices=("cpu",))
def store(run: Run) -> None:
    need_distributed(run)
    shared = torch.distributed.HashStore()
    shared.set("key", "alpha")
    answers = [shared.compare_set("key", "alpha", "omega"), shared.compare_set("key", "alpha", "stale")]
    answers.append(shared.get("key"))
    run.require(answers == [b"omega"] * 3, f"a swap to omega, a stale swap and a read gave {answers}")
