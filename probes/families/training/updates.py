"""torch's optimizers, each followed step by step by its formula in float64."""

from __future__ import annotations

import inspect
import math
from dataclasses import dataclass
from typing import Any, Mapping

from probes.api import Run
from probes.families._numerics import epsilon
from probes.lazy import Tensor, torch

TOLERANCE = 1e-3
"""For float32. Winograd's convolutions lose two digits, and an Adam that keeps 1 - 0.999^t in float32 loses three."""

FORMS: dict[str, dict[str, bool]] = {
    "default": {},
    "plain": {"foreach": False},
    "foreach": {"foreach": True},
    "fused": {"fused": True},
}
NAMED_FORMS = ("plain", "foreach", "fused")


@dataclass(frozen=True)
class Rule:
    """An optimizer of `torch.optim`, with its options."""

    kind: str
    options: Mapping[str, Any]

    def __str__(self) -> str:
        options = [f"{name}={value}" for name, value in self.options.items() if name != "lr"]
        return f"{self.kind}({', '.join(options)})" if options else self.kind

    def but(self, **options: Any) -> Rule:
        return Rule(self.kind, {**self.options, **options})


SGD = Rule("SGD", {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.01})
ADAM = Rule("Adam", {"lr": 0.01})
ADAMW = Rule("AdamW", {"lr": 0.01, "weight_decay": 0.1})


class Formula:
    """The update of one tensor, as torch's documentation defines it."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.steps = 0
        self.mean: Tensor = 0.0
        self.square: Tensor = 0.0
        self.peak: Tensor = 0.0

    def change(self, weight: Tensor, gradient: Tensor, options: Mapping[str, Any]) -> Tensor:
        """What the next step adds to the weight."""
        self.steps += 1
        if options.get("maximize"):
            gradient = -gradient
        decay = options.get("weight_decay", 0) * weight
        if self.kind == "SGD":
            direction = self._momentum(gradient + decay, options)
        elif self.kind == "Adam":
            direction = self._adam(gradient + decay, options)
        else:
            direction = self._adam(gradient, options) + decay
        return -options["lr"] * direction

    def _momentum(self, gradient: Tensor, options: Mapping[str, Any]) -> Tensor:
        momentum = options.get("momentum", 0)
        dampening = options.get("dampening", 0) if self.steps > 1 else 0
        self.mean = momentum * self.mean + (1 - dampening) * gradient
        return gradient + momentum * self.mean if options.get("nesterov") else self.mean

    def _adam(self, gradient: Tensor, options: Mapping[str, Any]) -> Tensor:
        first, second = options.get("betas", (0.9, 0.999))
        self.mean = first * self.mean + (1 - first) * gradient
        self.square = second * self.square + (1 - second) * gradient.square()
        self.peak = self.square.clamp(min=self.peak) if options.get("amsgrad") else self.square
        size = (self.peak / (1 - second**self.steps)).sqrt()
        return self.mean / (1 - first**self.steps) / (size + options.get("eps", 1e-8))


class Follower:
    """Checks each update of some weights, from the weights and gradients that the optimizer really had.

    So no error is handed on from step to step, and none is blown up by Adam, for which a gradient's last digit can
    decide the sign of a whole step.
    """

    def __init__(self, run: Run, weights: Mapping[str, Tensor], rule: Rule) -> None:
        self.run = run
        self.options = dict(rule.options)
        self._formulas = {name: Formula(rule.kind) for name in weights}
        self._before = copies(weights)

    def check(self, weights: Mapping[str, Tensor], gradients: Mapping[str, Tensor], when: str) -> None:
        """The weights have taken one step. Those without a gradient have not moved."""
        after = copies(weights)
        for name, before in self._before.items():
            what = f"{when}, the update of {name}"
            if name not in gradients:
                self.run.require(after[name].equal(before), f"{when}, {name} changed, though it had no step to take")
                continue
            change = self._formulas[name].change(before, gradients[name], self.options)
            distance = float((after[name] - before - change).norm())
            self.run.require(math.isfinite(distance), f"{what}: holds NaN or infinity")
            unit = epsilon(weights[name].dtype)
            rounding = 2 * unit * float(before.norm())  # the weight itself is rounded, up to three times
            excess = max(distance - rounding, 0)
            self.run.within(excess / change.norm() if excess else 0, max(TOLERANCE, 8 * unit), what)
        self._before = after


def copies(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """In float64 on the CPU, where no optimizer can change them."""
    return {name: tensor.detach().to("cpu", torch.float64, copy=True) for name, tensor in tensors.items()}


def make_optimizer(run: Run, weights: Mapping[str, Tensor], rule: Rule, form: str) -> Any:
    """Skips where this torch lacks the form."""
    kind = getattr(torch.optim, rule.kind)
    if form == "fused" and not _has_fused(kind, run.device):
        run.skip(f"this torch has no fused form of that optimizer for {run.device}")
    return kind(list(weights.values()), **rule.options, **FORMS[form])


def _has_fused(kind: Any, device: str) -> bool:
    if "fused" not in inspect.signature(kind).parameters:
        return False
    if device == "cuda":
        return True
    kernel = f"aten::_fused_{kind.__name__.lower()}_"
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(kernel, "CPU"))
