"""GradScaler: a step whose gradients overflow must leave no trace, in the weights or in the optimizer's state."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from typing import Any, Iterator, Sequence

from probes.api import Run
from probes.families._cases import Case
from probes.families.training.optimizers import SMALL, random_gradients, random_weights
from probes.families.training.updates import ADAM, ADAMW, SGD, TOLERANCE, Follower, Rule, copies, make_optimizer
from probes.lazy import torch

SCALE = 1024.0
GROWTH_INTERVAL = 2
OVERFLOW = 1e38
"""float32 holds it until it is scaled."""
SCHEDULES: dict[str, Sequence[float | None]] = {
    "the first step": (OVERFLOW, None, None),
    "later steps": (None, OVERFLOW, math.nan, None, None),
}
"""For each step, the value that spoils one entry of one gradient."""


def make_scaler(run: Run, **options: Any) -> Any:
    """Skips where this torch has none for the device."""
    if hasattr(torch.amp, "GradScaler"):
        return torch.amp.GradScaler(run.device, **options)
    if run.device == "cpu":
        run.skip("this torch has no GradScaler for the CPU")
    return torch.cuda.amp.GradScaler(**options)


def usual(run: Run) -> Iterator[Case]:
    for form, skipped, unscale in itertools.product(("plain", "foreach"), SCHEDULES, (False, True)):
        yield from _for_each_rule(run, form, skipped, unscale=unscale)
    yield from _for_each_rule(run, "fused", "later steps", unscale=False)


def fused_after_unscaling(run: Run) -> Iterator[Case]:
    """A fused kernel unscales and skips by itself, so it has to be told what `unscale_` did and found."""
    return _for_each_rule(run, "fused", "later steps", unscale=True)


def fused_with_first_step_skipped(run: Run) -> Iterator[Case]:
    """A fused optimizer makes its state before the kernel finds out that there is no step to take."""
    for unscale in (False, True):
        yield from _for_each_rule(run, "fused", "the first step", unscale=unscale)


def _for_each_rule(run: Run, form: str, skipped: str, *, unscale: bool) -> Iterator[Case]:
    for rule in (SGD, ADAM, ADAMW):
        name = f"{form} {rule.kind}{' after unscale_' if unscale else ''}, skipping {skipped}"
        yield name, functools.partial(_train, run, rule, form, SCHEDULES[skipped], unscale=unscale)


def _train(run: Run, rule: Rule, form: str, schedule: Sequence[float | None], *, unscale: bool) -> None:
    """The loss is linear in the weights, so its gradients are its slopes."""
    scaler = make_scaler(run, init_scale=SCALE, growth_interval=GROWTH_INTERVAL)
    weights = random_weights(run, SMALL)
    optimizer = make_optimizer(run, weights, rule, form)
    follower = Follower(run, weights, rule)
    for step, (spoiler, scale) in enumerate(zip(schedule, _scales(schedule)), start=1):
        when = f"at step {step}"
        slopes = random_gradients(weights)
        gradients = copies(slopes) if spoiler is None else {}
        if spoiler is not None:
            list(slopes.values())[1][-1, -1] = spoiler
        optimizer.zero_grad()
        scaler.scale(sum((weights[name] * slope).sum() for name, slope in slopes.items())).backward()
        if unscale:
            scaler.unscale_(optimizer)
            for name, gradient in gradients.items():
                what = f"{when}, the unscaled gradient of {name}"
                run.close(weights[name].grad.flatten(), gradient.flatten(), TOLERANCE, what)
        with _new_memory_holds_nan():
            scaler.step(optimizer)
        scaler.update()
        follower.check(weights, gradients, when)
        run.require(scaler.get_scale() == scale, f"{when}, the scale became {scaler.get_scale():g}, not {scale:g}")
        if step == len(schedule) - 1:
            scaler = _resumed(run, scaler)


def _scales(schedule: Sequence[float | None]) -> Iterator[float]:
    """The scale after each step. It halves at a skipped step, and doubles after enough good ones."""
    scale = SCALE
    good_steps = 0
    for spoiler in schedule:
        good_steps = good_steps + 1 if spoiler is None else 0
        if good_steps == 0:
            scale /= 2
        elif good_steps % GROWTH_INTERVAL == 0:
            scale *= 2
        yield scale


def _resumed(run: Run, scaler: Any) -> Any:
    new = make_scaler(run)
    new.load_state_dict(scaler.state_dict())
    return new


@contextlib.contextmanager
def _new_memory_holds_nan() -> Iterator[None]:
    """State that is never written then fails every time, and not only when the memory was used before.

    From torch 2.1, deterministic mode fills what `empty` returns, on any device and with any allocator.
    """
    mode = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode("warn")
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(mode)
