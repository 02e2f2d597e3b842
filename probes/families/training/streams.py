"""Training with side streams. The stream that has to be waited for is held up first, so that a missed wait shows."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Iterator

from probes.api import Run
from probes.families._cases import Case
from probes.families.training.models import TRANSFORMER, Block
from probes.families.training.trainer import SETUPS, STEPS, Pass, Trainer
from probes.families.training.updates import ADAMW
from probes.lazy import Tensor, torch

DELAY_CYCLES = 30_000_000  # 20 ms at 1.5 GHz


@contextlib.contextmanager
def beside(stream: Any) -> Iterator[None]:
    """Work on `stream`, after what the current stream has been given so far and before what it is given next."""
    main = torch.cuda.current_stream()
    stream.wait_stream(main)
    with torch.cuda.stream(stream):
        yield
    main.wait_stream(stream)


def cases(run: Run) -> Iterator[Case]:
    for name in ("transformer", "channels-last CNN"):
        yield f"{name} on a side stream", functools.partial(_train_aside, run, name)
    yield "batches that a side stream fetches", functools.partial(_prefetch, run)
    yield "blocks on a side stream, in one backward pass", functools.partial(_split, run)


def _train_aside(run: Run, name: str) -> None:
    trainer = Trainer(run, *SETUPS[name])
    with beside(torch.cuda.Stream()):
        trainer.train()


def _prefetch(run: Run) -> None:
    trainer = Trainer(run, *SETUPS["CNN"])
    side = torch.cuda.Stream()

    def backward(*batch: Tensor) -> Pass:
        pinned = [tensor.pin_memory() for tensor in batch]
        with beside(side):
            torch.cuda._sleep(DELAY_CYCLES)
            fetched = [tensor.to(run.device, non_blocking=True) for tensor in pinned]
        for tensor in fetched:
            tensor.record_stream(torch.cuda.current_stream())
        return trainer.backward(*fetched)

    for _ in range(STEPS):
        trainer.step(backward=backward)


def _split(run: Run) -> None:
    """Autograd runs each part of the backward pass on its forward pass's stream, and must order the streams itself."""
    side = torch.cuda.Stream()

    def aside(block: Block, x: Tensor) -> Tensor:
        x.record_stream(side)
        with beside(side):
            torch.cuda._sleep(DELAY_CYCLES)
            output = block(x)
        output.record_stream(torch.cuda.current_stream())
        output.register_hook(lambda _gradient: torch.cuda._sleep(DELAY_CYCLES))
        return output

    Trainer(run, TRANSFORMER, ADAMW, wrapper=aside).train()
