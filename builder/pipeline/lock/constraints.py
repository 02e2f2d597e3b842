"""The constraints that torchmatrix adds to a resolution, because packages fail to declare them."""

from builder.errors import ResolveFailed
from builder.facts import releases
from builder.facts.values import requirement_name
from builder.matrix.cells import Cell
from builder.pipeline.lock.inventory import Inventory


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
    for constraint in releases.forgotten_constraints(torch):
        if requirement_name(constraint.requirement) in settled:
            continue
        reasons[constraint.requirement] = constraint.reason
        if constraint.install and base is None and constraint.requirement not in asked:
            missing.append(constraint.requirement)
    return reasons, missing


def with_added_constraints(error: ResolveFailed, added: dict[str, str]) -> ResolveFailed:
    """The same failure, explaining the constraints in it that the user never wrote."""
    notes = [
        f"\n  torchmatrix adds {requirement}: {reason}. `overrides` wins over it."
        for requirement, reason in added.items()
        if requirement_name(requirement) in str(error)
    ]
    return type(error)(str(error) + "".join(notes))
