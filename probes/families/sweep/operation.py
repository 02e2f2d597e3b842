"""What a row of the table is made of."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Callable, Dict, Mapping, Sequence, Tuple

from probes.lazy import Tensor

Shape = Tuple[int, ...]
Sizes = Dict[str, int]

FULL = ("float32", "float64")
HALF = ("bfloat16", "float16")
REAL = (*FULL, *HALF)


@dataclass(frozen=True)
class Argument:
    dims: str
    """A letter or digit for each dimension. A capital marks independent samples, and comes first."""
    make: Callable[[Shape, Sizes], Tensor] | None = None
    """Its values, if they are not free. Free values are random, and variations may replace them."""
    rigid: int = 0
    """How many of the last dimensions lose their meaning if values repeat along them."""
    differentiable: bool = True

    def shape(self, sizes: Sizes) -> Shape:
        return tuple(int(letter) if letter.isdigit() else sizes[letter] for letter in self.dims.lower())


@dataclass(frozen=True)
class Inputs:
    """The arguments that calls may name, and their sizes, written like `m=3 n=5`. The rest override `usual`."""

    arguments: Mapping[str, Argument | str]
    usual: str
    """Odd, and longer than a vector register, so that both a kernel's body and its tail run."""
    other: Sequence[str] = ()
    """Sizes at which torch picks another kernel."""
    large: Sequence[str] = ()
    """Past the 32,768 elements at which torch starts to share work among threads."""
    long: Sequence[str] = ()
    """With sums that stall in 16 bits."""
    unbatched: bool = False
    """A single sample may come without its batch dimension."""
    library: bool = False
    """oneDNN or cuDNN may take the call, so it is also tried without them."""
    plural: str = ""
    """Dimensions that are never set to 1: normalising a single value leaves nothing but rounding."""
    crowded: Sequence[str] = ()
    """Enough matrices for a GPU's batched solvers. The CPU has none, and takes one matrix at a time."""
    narrow: str = ""
    """For the `large` family, where one dimension is very long: the sizes that are not cut down to 3."""
    wide: str = ""
    """For the `large` family, where a tensor is huge: samples so large that fewer than 65,535 of them do."""

    def argument(self, name: str) -> Argument:
        argument = self.arguments[name]
        return Argument(argument) if isinstance(argument, str) else argument

    def sizes(self, changes: str = "") -> Sizes:
        return {pair[0]: int(pair[2:]) for pair in f"{self.usual} {changes}".split()}

    @property
    def small(self) -> list[str]:
        return [*self.other, *(f"{letter}=1" for letter in self.sizes() if letter not in self.plural)]


@dataclass(frozen=True)
class Operation:
    name: str
    inputs: Inputs
    source: str
    """Calls, separated by semicolons. They are text so that a failure can quote what ran."""
    dtypes: Sequence[str] = REAL
    reference: str = ""
    """Gives the right answer in float64. By default, the call itself does."""
    unique: str = ""
    """Makes `result` comparable, if several results are right."""
    backward: bool = True
    accumulates: bool = True
    nan: str = "spreads"
    """NaN `spreads` to all that depends on it, is `pointwise` too, has a `rule` of its own, or is `undefined`."""
    centres: bool = False
    """It subtracts a mean or a maximum, so values far from zero must do no harm."""
    condition: str = "1"
    """How much its inner steps magnify rounding, beyond what the inputs' own conditioning explains."""
    apart: str = ""
    """Kinds of variation that get a probe of their own: they fail on the newest torch, and would hide the rest.

    Kinds joined by `+` share one.
    """
    unavailable: str = ""
    """Why the device cannot make the call at all."""
    declines: str = ""
    """A pattern for the errors with which the device declines a variation that is outside its limits."""
    cuda: Mapping[str, Any] = field(default_factory=dict)
    """The fields that differ on a GPU, because of its limits."""

    def on(self, device: str) -> Operation:
        """The operation within a device's limits."""
        return replace(self, **self.cuda) if device == "cuda" else self

    @property
    def calls(self) -> list[str]:
        return [call.strip() for call in self.source.split(";")]
