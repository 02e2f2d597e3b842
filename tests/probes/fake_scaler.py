"""A GradScaler for the CPU, which torch has only from 2.3."""

from __future__ import annotations

from typing import Any


class Scaler:
    """GradScaler's documented behaviour."""

    def __init__(self, _device: str, *, init_scale: float = 65_536.0, growth_interval: int = 2000) -> None:
        self.state = {"scale": init_scale, "interval": growth_interval, "good": 0}
        self.overflowed: bool | None = None

    def scale(self, loss: Any) -> Any:
        return loss * self.get_scale()

    def get_scale(self) -> float:
        return self.state["scale"]

    def unscale_(self, optimizer: Any) -> None:
        gradients = [weight.grad.div_(self.get_scale()) for weight in optimizer.param_groups[0]["params"]]
        self.overflowed = not all(gradient.isfinite().all() for gradient in gradients)

    def step(self, optimizer: Any) -> None:
        if self.overflowed is None:
            self.unscale_(optimizer)
        if self.overflowed:
            self.skip(optimizer)
        else:
            optimizer.step()

    def skip(self, optimizer: Any) -> None:
        pass

    def update(self) -> None:
        self.state["good"] = 0 if self.overflowed else self.state["good"] + 1
        if self.overflowed:
            self.state["scale"] /= 2
        elif self.state["good"] == self.state["interval"]:
            self.state.update(scale=self.get_scale() * 2, good=0)
        self.overflowed = None

    def state_dict(self) -> Any:
        return self.state

    def load_state_dict(self, state: Any) -> None:
        self.state = state
