"""Checks the JSON of a request. Each function raises ValueError."""

from __future__ import annotations

from typing import Any


def texts_of(items: list[Any], what: str) -> tuple[str, ...]:
    if not all(isinstance(item, str) for item in items):
        raise ValueError(f"{what} must be a list of str")
    return tuple(items)


def fields_of(value: object, where: str, **types: type | tuple[type, ...]) -> dict[str, Any]:
    """The keys of a JSON object that are not null, once each has been checked against `types`."""
    if not isinstance(value, dict):
        raise ValueError(f"{where} must be an object")
    given = {key: item for key, item in value.items() if item is not None}
    for key, item in given.items():
        if key not in types:
            raise ValueError(f"unknown key {key!r} in {where}; the keys are {', '.join(types)}")
        allowed = types[key]
        if not isinstance(item, allowed):
            kinds = allowed if isinstance(allowed, tuple) else (allowed,)
            names = [kind.__name__ for kind in kinds]
            raise ValueError(f"{key} in {where} must be a {' or '.join(names)}")
    return given
