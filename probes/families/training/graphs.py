"""Training from CUDA graphs, captured as torch's documentation shows. Each replay gets a new batch."""

from __future__ import annotations

import functools
from typing import Callable, Iterator

from probes.api import Run
from probes.families._cases import Case
from probes.families.training.models import CHANNELS_LAST_CNN, TRANSFORMER, Kernels, Network
from probes.families.training.streams import beside
from probes.families.training.trainer import STEPS, Backward, Pass, Trainer
from probes.families.training.updates import ADAMW, SGD, Rule
from probes.lazy import Tensor, torch

MICRO_BATCHES = 3


def cases(run: Run) -> Iterator[Case]:
    capturable = ADAMW.but(capturable=True)
    yield "a whole step of the CNN, with SGD", functools.partial(_whole_step, run, CHANNELS_LAST_CNN, SGD)
    yield "a whole step of the transformer, with AdamW", functools.partial(_whole_step, run, TRANSFORMER, capturable)
    yield "one micro-batch, replayed to accumulate", functools.partial(_accumulate, run)
    yield "make_graphed_callables", functools.partial(_graphed_module, run, micro_batches=1, set_to_none=True)


def accumulating_cases(run: Run) -> Iterator[Case]:
    """A graphed module's gradients lie in buffers that its next replay writes to."""
    for set_to_none in (True, False):
        train = functools.partial(_graphed_module, run, micro_batches=MICRO_BATCHES, set_to_none=set_to_none)
        yield f"zero_grad(set_to_none={set_to_none})", train


def _warmed_up(run: Run, network: Network, rule: Rule) -> Trainer:
    """The optimizer's state and the libraries' handles must exist before a capture."""
    trainer = Trainer(run, network, rule)
    with beside(torch.cuda.Stream()):
        trainer.train()
    return trainer


def _captured(trainer: Trainer, work: Callable[[Tensor, Tensor], Pass]) -> Backward:
    """`work` as a graph, which is replayed on each batch that it is given."""
    static = [tensor.to(trainer.run.device) for tensor in trainer.network.batch()]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        done = work(*static)

    def replay(*batch: Tensor) -> Pass:
        for place, tensor in zip(static, batch):
            place.copy_(tensor)
        graph.replay()
        return done

    return replay


def _whole_step(run: Run, network: Network, rule: Rule) -> None:
    trainer = _warmed_up(run, network, rule)

    def step(inputs: Tensor, labels: Tensor) -> Pass:
        done = trainer.backward(inputs, labels)
        trainer.optimizer.step()
        return done

    trainer.optimizer.zero_grad(set_to_none=True)  # so that each replay writes the gradients afresh
    replay = _captured(trainer, step)
    for _ in range(STEPS):
        reference = trainer.begin_step()
        inputs, labels = network.batch()
        trainer.check_pass(reference, inputs, labels, replay(inputs, labels))
        trainer.check_update(trainer.checked_gradients(reference))


def _accumulate(run: Run) -> None:
    """The gradients exist at the capture, so each replay adds to them."""
    trainer = _warmed_up(run, TRANSFORMER, ADAMW)
    replay = _captured(trainer, trainer.backward)
    for _ in range(2):
        trainer.step(micro_batches=MICRO_BATCHES, set_to_none=False, backward=replay)


def _graphed_module(run: Run, *, micro_batches: int, set_to_none: bool) -> None:
    trainer = Trainer(run, TRANSFORMER, ADAMW)
    module = torch.nn.ModuleList([trainer.model])
    module.forward = lambda tokens: TRANSFORMER.forward(Kernels(trainer.model), tokens)
    sample, _ = TRANSFORMER.batch()
    graphed = torch.cuda.make_graphed_callables(module, (sample.to(run.device),))

    def backward(tokens: Tensor, labels: Tensor) -> Pass:
        logits = graphed(tokens.to(run.device))
        loss = torch.nn.functional.cross_entropy(logits, labels.to(run.device))
        loss.backward()
        return Pass(logits.detach(), loss.detach(), {})

    if not set_to_none:
        for weight in trainer.weights.values():
            weight.grad = torch.zeros_like(weight)
    for _ in range(2):
        trainer.step(micro_batches=micro_batches, set_to_none=set_to_none, backward=backward)
