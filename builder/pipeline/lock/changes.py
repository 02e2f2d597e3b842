"""A few lines on what a lock holds, and on what changed against the stored one."""

from collections.abc import Sequence

from builder.matrix.cells import Cell
from builder.recipe.lock import ImagePin, Lock
from builder.recipe.package_versions import named_in, versions_in
from builder.util.text import counted, listed

SHOWN = 8


def picked(cell: Cell, lock: Lock) -> str:
    """As `picked torch 2.4.1 (cu121), Python 3.11.9, timm 1.0.9 and 31 other packages`."""
    versions = versions_in(lock)
    python = versions.pop("python", None)
    torch = versions.pop("torch", "").partition("+")[0]
    parts = [f"torch {torch} ({cell.cuda or 'from the base'})"]
    if python:
        parts.append(f"Python {python}")
    named = [name for name in named_in(cell, lock) if name in versions][:SHOWN]
    parts += [f"{name} {versions[name]}" for name in named]
    others = len(versions) - len(named)
    return f"picked {', '.join(parts)}" + (f" and {counted(others, 'other package')}" if others else "")


def changed(cell: Cell, before: Lock, after: Lock) -> list[str]:
    """A line for each kind of change, with torch and the named packages first. There is none if nothing changed."""
    old, new = versions_in(before), versions_in(after)
    if not (before.wheels and after.wheels):
        old, new = ({name: versions[name] for name in old.keys() & new.keys()} for versions in (old, new))
    names = dict.fromkeys(["torch", "python", *named_in(cell, after), *sorted(old | new)])
    moved = [name for name in names if name in old and name in new and old[name] != new[name]]
    changes = [*_moved_image("base", before.base, after.base), *_moved_image("build image", before.build, after.build)]
    changes += [f"{'Python' if name == 'python' else name} {old[name]} to {new[name]}" for name in moved]
    return [
        *_line("changed", changes),
        *_line("new in the lock:", [f"{name} {new[name]}" for name in names if name in new and name not in old]),
        *_line("gone from the lock:", [f"{name} {old[name]}" for name in names if name in old and name not in new]),
    ]


def _moved_image(role: str, old: ImagePin | None, new: ImagePin | None) -> list[str]:
    if old is None or new is None or old.identity == new.identity:
        return []
    if old.image != new.image:
        return [f"{role} {old.image} to {new.image}"]
    return [f"{role} {(old.digest or old.id or '')[:19]} to {(new.digest or new.id or '')[:19]}"]


def _line(verb: str, items: Sequence[str]) -> list[str]:
    return [f"{verb} {listed(items, SHOWN)}"] if items else []
