"""A small transformer is trained compiled, and in float64."""

from __future__ import annotations

import copy
import math
from typing import Any, Dict, Iterator

from probes.api import Run
from probes.families._numerics import epsilon
from probes.families.compile import compiler
from probes.lazy import Tensor, load_torch, torch
from probes.protocol.outcomes import Ended

Record = Dict[str, Tensor]

STEPS = 3
BATCH, LENGTH, HEADS, WIDTH, HIDDEN, WORDS = 3, 20, 2, 32, 72, 50


def check(run: Run) -> None:
    """Losses, gradients and weights must equal float64's, unless eager float32's do not either."""
    model = _transformer()
    batches = torch.randint(WORDS, (STEPS, BATCH, LENGTH + 1))
    expected = _train(copy.deepcopy(model).double(), batches, compiled=False)
    batches = batches.to(run.device)
    try:
        eager = _train(copy.deepcopy(model).to(run.device), batches, compiled=False)
        _compare(Run(run.device), eager, expected, "eager")
    except (Ended, RuntimeError) as error:
        if isinstance(error, RuntimeError) and compiler.failure(error, run.device).outage:
            raise
        run.unmet(f"training fails here even without the compiler: {str(error).strip().splitlines()[0]}")
    try:
        actual = _train(model.to(run.device), batches, compiled=True)
    except Exception as error:
        raise Ended(compiler.failure(error, run.device)) from None
    _compare(run, actual, expected, "compiled, against float64")
    _compare(run, actual, eager, "compiled, against eager")


def _compare(run: Run, actual: Record, expected: Record, how: str) -> None:
    # Roundings add like a random walk along the sums that a gradient passes through, there and back, at each step.
    terms = 2 * STEPS * (BATCH * LENGTH + LENGTH + 4 * WIDTH + HIDDEN + WORDS)
    tolerance = 4 * math.sqrt(terms) * epsilon(torch.float32)
    for what, values in expected.items():
        run.close(actual[what], values, tolerance, f"{what} ({how})")


def _train(model: Any, batches: Tensor, *, compiled: bool) -> Record:
    def eager(*arguments: Tensor) -> Tensor:
        loss, _ = model(*arguments)
        return loss

    forward = compiler.compiled(model) if compiled else eager
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    record = {}
    for step, text in enumerate(batches, start=1):
        optimizer.zero_grad()
        loss = forward(text[:, :-1].clone(), text[:, 1:].clone())
        loss.backward()
        optimizer.step()
        for what, values in _state(model, loss):
            record[f"{what} at step {step}"] = values.detach().flatten().clone()
    return record


def _state(model: Any, loss: Tensor) -> Iterator[tuple[str, Tensor]]:
    yield "the loss", loss
    for name, weights in model.named_parameters():
        yield f"the gradient of {name}", torch.zeros_like(weights) if weights.grad is None else weights.grad
    yield from model.named_parameters()


def _transformer() -> Any:
    # Dynamo traces `forward`, and must find the real modules there.
    nn = load_torch().nn
    functional = nn.functional
    is_tracing = compiler.tracing_test()

    class Transformer(nn.Module):  # type: ignore[misc,name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.embedding = nn.Embedding(WORDS, WIDTH)
            self.first_norm = nn.LayerNorm(WIDTH)
            self.attention = nn.Linear(WIDTH, 3 * WIDTH, bias=False)
            self.second_norm = nn.LayerNorm(WIDTH)
            self.up = nn.Linear(WIDTH, HIDDEN)
            self.head = nn.Linear(HIDDEN, WORDS)

        def forward(self, words: Tensor, following: Tensor) -> tuple[Tensor, bool]:
            x = self.embedding(words)
            heads = self.attention(self.first_norm(x)).view(BATCH, LENGTH, 3 * HEADS, -1).transpose(1, 2)
            query, key, value = heads.split(HEADS, dim=1)
            attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
            x = x + attended.transpose(1, 2).reshape(BATCH, LENGTH, WIDTH)
            scores = self.head(functional.gelu(self.up(self.second_norm(x))))
            return functional.cross_entropy(scores.view(-1, WORDS), following.view(-1)), is_tracing()

    return Transformer()
