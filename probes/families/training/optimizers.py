"""Optimizers and clipping by themselves, on made-up gradients."""

from __future__ import annotations

import functools
import itertools
import math
from typing import Iterator, Mapping, Sequence

from probes.api import Run
from probes.families._capacity import need_dtype
from probes.families._cases import Case
from probes.families.training.updates import (
    ADAM,
    ADAMW,
    NAMED_FORMS,
    SGD,
    TOLERANCE,
    Follower,
    Rule,
    copies,
    make_optimizer,
)
from probes.lazy import Tensor, torch

Shapes = Mapping[str, Sequence[int]]

# Shorter than a vector register, with a tail after the last full one, and past the 65,536 of a CUDA kernel's chunk.
SHAPES: Shapes = {"short": (3,), "odd": (37, 5), "even": (8, 4, 3, 3), "long": (65_536 + 1001,)}
SMALL: Shapes = {name: shape for name, shape in SHAPES.items() if name != "long"}
MANY: Shapes = {f"tensor {number}": (3 + number,) for number in range(120)}  # one launch takes 110 at most
SIZES = (1, 0.1, 2)
"""Of the gradients at each step. AMSGrad differs from Adam only after a fall."""

# Adding the decay can cancel a gradient to its last digit, which a small eps would turn into a whole step.
DECAYING_ADAM = ADAM.but(weight_decay=0.1, eps=1e-3)
USUAL = (
    Rule("SGD", {"lr": 0.1}),
    SGD,
    SGD.but(nesterov=True),
    ADAM,
    DECAYING_ADAM,
    ADAMW,
    ADAMW.but(betas=(0.8, 0.95), eps=0.1),
)
RARE = (
    SGD.but(dampening=0.5),
    SGD.but(maximize=True),
    DECAYING_ADAM.but(maximize=True),
    ADAMW.but(maximize=True),
    ADAM.but(amsgrad=True, betas=(0.9, 0.5)),
    ADAMW.but(amsgrad=True, betas=(0.9, 0.5)),
)
# Steps that are long enough to survive a weight's rounding, and an eps that float16 can hold.
COARSE = (SGD.but(lr=0.5), *(rule.but(lr=0.5, betas=(0.8, 0.9), eps=0.01) for rule in (ADAM, ADAMW)))


def random_weights(run: Run, shapes: Shapes, dtype: str = "float32") -> dict[str, Tensor]:
    on_device = {name: torch.randn(shape).to(run.device, getattr(torch, dtype)) for name, shape in shapes.items()}
    return {f"the weight '{name}'": weight.requires_grad_() for name, weight in on_device.items()}


def random_gradients(weights: Mapping[str, Tensor], size: float = 1) -> dict[str, Tensor]:
    return {name: (size * torch.randn(weight.shape)).to(weight) for name, weight in weights.items()}


def usual(run: Run) -> Iterator[Case]:
    yield from _in_each_form(run, USUAL, SMALL)
    yield from _in_each_form(run, (SGD, ADAMW), SHAPES, detail=" on a long tensor")
    yield from _in_each_form(run, (SGD, ADAMW), MANY, detail=" on many tensors")


def rare(run: Run) -> Iterator[Case]:
    return _in_each_form(run, RARE, SHAPES)


def in_half_precision(run: Run) -> Iterator[Case]:
    for dtype in ("bfloat16", "float16"):
        yield from _in_each_form(run, COARSE, SMALL, detail=f" in {dtype}", dtype=dtype)


def with_a_late_gradient(run: Run) -> Iterator[Case]:
    """One weight gets its first gradient at the second step, as a layer does that was frozen or not routed to."""
    return _in_each_form(run, (SGD, ADAM, ADAMW), SMALL, late=True)


def _in_each_form(
    run: Run, rules: Sequence[Rule], shapes: Shapes, *, detail: str = "", dtype: str = "float32", late: bool = False
) -> Iterator[Case]:
    def optimize(rule: Rule, form: str) -> None:
        _need_weights_in(run, dtype)
        weights = random_weights(run, shapes, dtype)
        optimizer = make_optimizer(run, weights, rule, form)
        follower = Follower(run, weights, rule)
        for step, size in enumerate(SIZES, start=1):
            gradients = random_gradients(weights, size)
            if late and step == 1:
                gradients.popitem()
            given = copies(gradients)  # some optimizers write to them
            for name, gradient in gradients.items():
                weights[name].grad = gradient
            optimizer.step()
            follower.check(weights, given, f"at step {step}")

    for rule, form in itertools.product(rules, NAMED_FORMS):
        yield f"{form} {rule}{detail}", functools.partial(optimize, rule, form)


def _need_weights_in(run: Run, dtype: str) -> None:
    need_dtype(run, getattr(torch, dtype))
    if run.device == "cpu" and dtype == "float16":
        try:
            ones = torch.ones(1, dtype=torch.float16)
            ones.sqrt().addcdiv(ones, ones)
        except RuntimeError:
            run.skip("this torch lacks Adam's arithmetic in float16 on the CPU")


def clipping(run: Run) -> Iterator[Case]:
    for order, share in ((2, 0.3), (2, 3), (math.inf, 0.3)):
        yield f"norm {order}, to {share} times its size", functools.partial(_clip_norm, run, order, share)
    yield "values", functools.partial(_clip_values, run)


def _with_gradients(run: Run) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Weights, and a copy of their gradients."""
    weights = random_weights(run, SHAPES)
    gradients = random_gradients(weights)
    for name, gradient in gradients.items():
        weights[name].grad = gradient
    return weights, copies(gradients)


def _clip_norm(run: Run, order: float, share: float) -> None:
    weights, gradients = _with_gradients(run)
    entries = torch.cat([gradient.flatten() for gradient in gradients.values()])
    norm = float(entries.square().sum().sqrt() if order == 2 else entries.abs().max())
    reported = torch.nn.utils.clip_grad_norm_(list(weights.values()), share * norm, norm_type=order)
    run.within(abs(float(reported) / norm - 1), TOLERANCE, "the norm before clipping")
    for name, weight in weights.items():
        expected = min(share, 1) * gradients[name]
        run.close(weight.grad.flatten(), expected.flatten(), TOLERANCE, f"the clipped gradient of {name}")


def _clip_values(run: Run) -> None:
    limit = 0.5
    weights, gradients = _with_gradients(run)
    torch.nn.utils.clip_grad_value_(list(weights.values()), limit)
    for name, weight in weights.items():
        expected = torch.where(gradients[name].abs() > limit, limit * gradients[name].sign(), gradients[name])
        run.close(weight.grad.flatten(), expected.flatten(), 0, f"the clipped gradient of {name}")
