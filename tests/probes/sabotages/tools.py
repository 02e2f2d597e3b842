"""What sabotages are made of."""

from __future__ import annotations

import ctypes
import functools
from dataclasses import dataclass, replace
from typing import Any, Callable

from probes.lazy import load_torch, torch
from probes.protocol.request import Expected

DAMAGE: dict[str, Callable[[Any], Any]] = {
    "zeros": lambda result: result * 0,
    "one NaN": lambda result: result.flatten().index_fill(0, torch.tensor(1), float("nan")).view(result.shape),
    "1% too large": lambda result: result * 1.01,
    "1% noise": lambda result: result * (1 + 0.01 * torch.randn_like(result)),
    "wrong order": lambda result: result.flip(-1),
    "wrong batch order": lambda result: result.flip(0),
}
USUAL = ("zeros", "one NaN", "1% too large", "wrong order")


@dataclass(frozen=True, eq=False)
class Sabotage:
    name: str
    glob: str
    apply: Callable[[], None]
    status: str = "wrong"
    says: str = ""
    timeout: float | None = None
    expected: Expected | None = None
    device: str = "cpu"
    gpu_count: int = 0
    slow: bool = False


def patch(path: str, make: Callable[[Any], Any]) -> Callable[[], None]:
    """Replace `torch.<path>` with `make(the real one)`."""

    def apply() -> None:
        *owners, name = path.split(".")
        owner = functools.reduce(getattr, owners, load_torch())
        setattr(owner, name, make(getattr(owner, name, None)))

    return apply


def wrap(path: str, change: Callable[[Any], Any]) -> Callable[[], None]:
    """Pass the result of `torch.<path>` through `change`."""
    return patch(path, lambda real: lambda *arguments, **options: change(real(*arguments, **options)))


def together(*steps: Callable[[], None]) -> Callable[[], None]:
    def apply() -> None:
        for step in steps:
            step()

    return apply


def damaged(glob: str, path: str, *kinds: str) -> list[Sabotage]:
    return [Sabotage(f"{path}: {kind}", glob, wrap(path, DAMAGE[kind])) for kind in kinds]


def after(setup: Callable[[], None], name: str, sabotages: list[Sabotage]) -> list[Sabotage]:
    """Run `setup` before each sabotage, and once alone, to show that the sabotage is what makes the probe fail."""
    control = Sabotage(name, sabotages[0].glob, setup, "pass")
    return [*(replace(each, apply=together(setup, each.apply)) for each in sabotages), control]


def fail(error: BaseException) -> Callable[[Any], Any]:
    def change(_result: Any) -> None:
        raise error

    return change


def segfault(_result: Any) -> None:
    ctypes.string_at(0)
