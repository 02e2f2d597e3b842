"""A place is where a probe runs: the CPU, or a GPU model with a driver branch."""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from builder.facts import gpus
from builder.facts.versions import numbers
from builder.matrix.cells import Target


class Place(NamedTuple):
    model: str | None = None
    capability: str = ""
    branch: str = ""

    def __str__(self) -> str:
        if self.model is None:
            return "the CPU"
        if self.branch:
            return f"the {self.model} with driver {self.branch}"
        return f"the {self.model}"

    def is_upgrade_of(self, other: "Place") -> bool:
        """Whether it is the same GPU with a later driver branch."""
        return self.model == other.model and bool(other.branch) and numbers(self.branch) > numbers(other.branch)

    def belongs_to(self, target: Target) -> bool:
        if self.model is None:
            return target.gpu is None
        return target.is_met_by(self.model, self.capability, self.branch)


ON_CPU = Place()
# For the `cuda` probes of a run whose driver was too broken to name its GPU.
UNNAMED_GPU = Place("unnamed GPU")


def gpu_place(name: str, capability: str | None, driver: str | None, own_models: Mapping[str, str]) -> Place:
    """The place of a GPU. `name` is as the driver reports it, and `own_models` is the matrix's `gpus`."""
    return Place(_model(name, tuple(own_models.items())), capability or "", (driver or "").partition(".")[0])


@cache
def _model(name: str, own_models: tuple[tuple[str, str], ...]) -> str:
    return str(gpus.find_model(name, dict(own_models)) or name)
