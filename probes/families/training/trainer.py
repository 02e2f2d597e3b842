"""Trains a model, and checks the logits, loss, gradients, running statistics and weights of every step."""

from __future__ import annotations

import contextlib
import math
from dataclasses import dataclass
from typing import Any, Callable

from probes.api import Run
from probes.families._numerics import exact
from probes.families.training.formulas import Formulas, cross_entropy
from probes.families.training.models import CHANNELS_LAST_CNN, CNN, TRANSFORMER, Kernels, Network, Wrapper
from probes.families.training.updates import ADAMW, SGD, TOLERANCE, Follower, Rule, copies, make_optimizer
from probes.lazy import DType, Tensor, torch

STEPS = 3
SETUPS = {
    "transformer": (TRANSFORMER, ADAMW),
    "CNN": (CNN, SGD),
    "channels-last CNN": (CHANNELS_LAST_CNN, SGD),
}


@dataclass(frozen=True)
class Pass:
    """What the device made of one batch, beside the gradients."""

    logits: Tensor
    loss: Tensor
    choices: dict[str, Tensor]


Backward = Callable[[Tensor, Tensor], Pass]
"""Takes inputs and labels through the model, and adds their gradients to its weights'."""


@dataclass(frozen=True)
class Precision:
    tolerance: float = TOLERANCE
    autocast: DType = None
    scaler: Any = None


class Trainer:
    """A model on the device, and its optimizer. The reference starts each step from the device's own weights."""

    def __init__(
        self,
        run: Run,
        network: Network,
        rule: Rule,
        *,
        form: str = "default",
        precision: Precision | None = None,
        wrapper: Wrapper | None = None,
    ) -> None:
        self.run = run
        self.network = network
        self.precision = precision or Precision()
        self.wrapper = wrapper
        self.model = network.build().to(run.device)
        self.weights = dict(self.model.named_parameters())
        self.optimizer = make_optimizer(run, self.weights, rule, form)
        self.follower = Follower(run, self.weights, rule)
        self.steps = 0

    def train(self, steps: int = STEPS) -> None:
        for _ in range(steps):
            self.step()

    def step(self, *, micro_batches: int = 1, set_to_none: bool = True, backward: Backward | None = None) -> None:
        backward = backward or self.backward
        scaler = self.precision.scaler
        reference = self.begin_step()
        self.optimizer.zero_grad(set_to_none=set_to_none)
        for _ in range(micro_batches):
            inputs, labels = self.network.batch()
            self.check_pass(reference, inputs, labels, backward(inputs, labels))
        if scaler:
            scaler.unscale_(self.optimizer)
        gradients = self.checked_gradients(reference)
        if scaler:
            scaler.step(self.optimizer)
            scaler.update()
        else:
            self.optimizer.step()
        self.check_update(gradients)

    def backward(self, inputs: Tensor, labels: Tensor) -> Pass:
        """A `Backward`. It reads nothing back from the device, so a CUDA graph can capture it."""
        kernels = Kernels(self.model, self.wrapper)
        half = self.precision.autocast
        with torch.autocast(self.run.device, dtype=half) if half else contextlib.nullcontext():
            logits = self.network.forward(kernels, inputs.to(self.run.device))
            loss = torch.nn.functional.cross_entropy(logits, labels.to(self.run.device))
        scaler = self.precision.scaler
        (scaler.scale(loss) if scaler else loss).backward()
        return Pass(logits.detach(), loss.detach(), kernels.choices)

    def begin_step(self) -> Formulas:
        self.steps += 1
        return Formulas(self.model)

    def check_pass(self, reference: Formulas, inputs: Tensor, labels: Tensor, done: Pass) -> None:
        dtype = self.precision.autocast or torch.float32
        self.run.require(done.logits.dtype == dtype, f"the logits are in {done.logits.dtype}, not {dtype}")
        self._check_dropout(done)
        reference.choices = done.choices
        logits = self.network.forward(reference, exact(inputs) if inputs.is_floating_point() else inputs)
        loss = cross_entropy(logits, labels)
        loss.backward()
        self._compare(done.logits, logits, "the logits")
        self._compare(done.loss, loss, "the loss")
        for name, buffer in self.model.named_buffers():
            self._compare(buffer, reference.buffers[name], name)

    def checked_gradients(self, reference: Formulas) -> dict[str, Tensor]:
        """From the last layer back, so that a failure names the first gradient that went wrong."""
        for name, weight in reversed(self.weights.items()):
            self.run.require(weight.grad is not None, f"at step {self.steps}, {name} has no gradient")
            self._compare(weight.grad, reference.weights[name].grad, f"the gradient of {name}")
        return copies({name: weight.grad for name, weight in self.weights.items()})

    def check_update(self, gradients: dict[str, Tensor]) -> None:
        self.follower.check(self.weights, gradients, f"at step {self.steps}")

    def _check_dropout(self, done: Pass) -> None:
        """The reference drops what the kernel dropped, so that share has to be checked apart."""
        for name, kept in done.choices.items():
            layer = self.model[name]
            if isinstance(layer, torch.nn.Dropout):
                dropped = 1 - float(exact(kept).mean())
                deviation = math.sqrt(layer.p * (1 - layer.p) / kept.numel())
                message = f"at step {self.steps}, {name} dropped {dropped:.1%}, not {layer.p:.0%}"
                self.run.require(abs(dropped - layer.p) <= 6 * deviation, message)

    def _compare(self, actual: Tensor, expected: Tensor, what: str) -> None:
        """As one row, since a short row of a gradient can cancel to nearly nothing."""
        self.run.require(actual.shape == expected.shape, f"{what}: shape {list(actual.shape)}")
        self.run.close(actual.flatten(), expected.flatten(), self.precision.tolerance, f"at step {self.steps}, {what}")
