"""The constraints that torchmatrix adds to a resolution, because packages fail to declare them."""

from builder.errors import ResolveFailed
from builder.facts import releases
from builder.facts.values import requirement_name
from builder.matrix.cells import Cell
from builder.pipeline.lock.inventory import Inventory

# uv makes an environment without these. They bound nothing, so `lock` does not mention them.
PIP = releases.Constraint("pip", "without it, nothing can be added to the image", install=True)
SETUPTOOLS = releases.Constraint(
    "setuptools", "torch.compile and Triton import it, and older releases do not ask for it", install=True
)
TOOLS = frozenset({PIP.requirement, SETUPTOOLS.requirement})


def forgotten_by_torch(cell: Cell, base: Inventory | None) -> tuple[dict[str, str], list[str]]:
    """The constraints that this torch should have declared, with their reasons, and those of them to install."""
    torch = base.versions["torch"] if base else cell.torch
    assert torch
    settled = set(map(requirement_name, cell.overrides))
    if base:
        settled.update(base.versions)
    asked = set(map(requirement_name, cell.packages))
    reasons = {}
    missing = []
    for constraint in (*releases.forgotten_constraints(torch), *_tools(cell)):
        if requirement_name(constraint.requirement) in settled:
            continue
        reasons[constraint.requirement] = constraint.reason
        if constraint.install and base is None and constraint.requirement not in asked:
            missing.append(constraint.requirement)
    return reasons, missing


def _tools(cell: Cell) -> list[releases.Constraint]:
    if cell.preinstalled:
        return []
    return [PIP, SETUPTOOLS] if cell.compiler else [PIP]


def with_added_constraints(error: ResolveFailed, added: dict[str, str]) -> ResolveFailed:
    """The same failure, explaining the constraints in it that the user never wrote."""
    notes = [
        f"\n  torchmatrix adds {requirement}: {reason}. `overrides` wins over it."
        for requirement, reason in added.items()
        if requirement not in TOOLS and requirement_name(requirement) in str(error)
    ]
    return type(error)(str(error) + "".join(notes))
