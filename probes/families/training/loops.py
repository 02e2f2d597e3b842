"""The usual forms of a training loop, in float32."""

from __future__ import annotations

import functools
import importlib
import io
from typing import Any, Iterator

from probes.api import Run
from probes.families._cases import Case
from probes.families.training.models import CNN, TRANSFORMER_WITH_DROPOUT, Network, Wrapper
from probes.families.training.trainer import SETUPS, Trainer
from probes.families.training.updates import ADAMW, NAMED_FORMS, SGD, Rule
from probes.lazy import torch

MICRO_BATCHES = 2
DECAY = 0.5
"""Of the learning rate, at each step."""


def plain(run: Run) -> Iterator[Case]:
    def train(name: str) -> None:
        Trainer(run, *SETUPS[name]).train()

    for name in SETUPS:
        yield name, functools.partial(train, name)


def accumulating(run: Run) -> Iterator[Case]:
    """The first step has no gradients to add to, and the second has zeroed ones."""

    def train(name: str) -> None:
        trainer = Trainer(run, *SETUPS[name])
        for _ in range(2):
            trainer.step(micro_batches=MICRO_BATCHES, set_to_none=False)

    for name in ("transformer", "channels-last CNN"):
        yield name, functools.partial(train, name)


def recomputed(*, reentrant: bool) -> Wrapper:
    """Activation checkpointing."""
    checkpoint = importlib.import_module("torch.utils.checkpoint").checkpoint
    return functools.partial(checkpoint, use_reentrant=reentrant)


def checkpointing(run: Run) -> Iterator[Case]:
    """The gradients are right only if the recomputation drops what the forward pass dropped."""

    def train(*, reentrant: bool) -> None:
        Trainer(run, TRANSFORMER_WITH_DROPOUT, ADAMW, wrapper=recomputed(reentrant=reentrant)).train(2)

    for reentrant in (True, False):
        yield f"use_reentrant={reentrant}", functools.partial(train, reentrant=reentrant)


def resuming(run: Run) -> Iterator[Case]:
    for name, network, rule in (("transformer", TRANSFORMER_WITH_DROPOUT, ADAMW), ("CNN", CNN, SGD)):
        for form in NAMED_FORMS:
            yield f"{name}, {form} {rule.kind}", functools.partial(_resume, run, network, rule, form)


def _resume(run: Run, network: Network, rule: Rule, form: str) -> None:
    """A new model and optimizer load what others saved after one step. The formula goes on as if nothing happened."""
    first = Trainer(run, network, rule, form=form)
    schedule = torch.optim.lr_scheduler.ExponentialLR(first.optimizer, DECAY)
    first.step()
    schedule.step()
    file = io.BytesIO()
    torch.save([part.state_dict() for part in (first.model, first.optimizer, schedule)], file)

    second = Trainer(run, network, rule, form=form)
    new_schedule = torch.optim.lr_scheduler.ExponentialLR(second.optimizer, DECAY)
    file.seek(0)
    for part, state in zip((second.model, second.optimizer, new_schedule), torch.load(file)):
        part.load_state_dict(state)
    loaded = second.model.state_dict()
    for name, saved in first.model.state_dict().items():
        run.require(loaded[name].equal(saved), f"{name} was not loaded as it was saved")
    run.require(new_schedule.last_epoch == 1, f"the schedule resumed at step {new_schedule.last_epoch}, not 1")

    second.steps = first.steps
    second.follower = first.follower
    second.follower.options["lr"] *= DECAY
    second.step()
    _check_random_state(run)


def _check_random_state(run: Run) -> None:
    generator: Any = torch.cuda if run.device == "cuda" else torch
    ones = torch.ones(1000, device=run.device)
    state = generator.get_rng_state()
    first, second = (torch.nn.functional.dropout(ones) for _ in range(2))
    generator.set_rng_state(state)
    run.require(not second.equal(first), "dropout drew the same mask twice")
    run.require(torch.nn.functional.dropout(ones).equal(first), "dropout drew another mask from the saved random state")
