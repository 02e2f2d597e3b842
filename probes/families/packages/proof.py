"""Proof that a package's own kernel ran. A right answer is none, since most packages fall back in silence."""

from __future__ import annotations

import contextlib
import importlib
from typing import Any, Callable, Iterator, NoReturn

from probes.families._distributions import distribution_named
from probes.lazy import torch
from probes.protocol.messages import with_advice
from probes.protocol.outcomes import Ended, Finding
from probes.protocol.versions import numbers


def load(module: str) -> Any:
    return importlib.import_module(module)


def release_of(name: str) -> tuple[int, ...]:
    distribution = distribution_named(name)
    return numbers(distribution.version) if distribution else ()


def unusable(cause: str, cure: str = "") -> NoReturn:
    """End the probe as an `error`, since no number was wrong. Without a `cure` it gets the one that fits `cause`."""
    raise Ended(Finding("error", with_advice(cause, cure, "")))


@contextlib.contextmanager
def running_operator(prefix: str) -> Iterator[None]:
    """Fail unless the block runs an operator whose name starts with `prefix`."""
    with torch.autograd.profiler.profile() as profile:
        yield
    if not any(event.name.startswith(prefix) for event in profile.function_events):
        unusable(f"it answered without {prefix}, so it fell back to other code")


@contextlib.contextmanager
def calling_into(native: object, function: str) -> Iterator[None]:
    """Fail unless the block calls that function of a compiled module or library."""
    real: Callable[..., Any] = getattr(native, function)
    calls = []

    def counted(*arguments: Any, **options: Any) -> Any:
        calls.append(function)
        return real(*arguments, **options)

    setattr(native, function, counted)
    try:
        yield
    finally:
        setattr(native, function, real)
    if not calls:
        unusable(f"it answered without its compiled {function}, so it fell back to other code")
