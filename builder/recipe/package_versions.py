"""The versions in a lock, and which of its packages the user named."""

from builder.facts.values import requirement_name
from builder.matrix.cells import Cell
from builder.recipe.lock import Lock


def versions_in(lock: Lock) -> dict[str, str]:
    """By package, with `python` for the interpreter. An extension from a folder has no version, and says so."""
    versions: dict[str, str] = {}
    if lock.wheels:
        versions |= lock.wheels.versions
        versions |= {source.name: source.version or "(folder)" for source in lock.wheels.extensions}
    if lock.python and lock.python.version:
        versions["python"] = lock.python.version
    return versions


def named_in(cell: Cell, lock: Lock) -> list[str]:
    """The packages that the user asked for directly, beside torch."""
    names = [*cell.needs.named, *(lock.wheels.named if lock.wheels else ())]
    names += [*map(requirement_name, cell.overrides), *(extension.name for extension in cell.extensions)]
    return [name for name in dict.fromkeys(names) if name != "torch"]
