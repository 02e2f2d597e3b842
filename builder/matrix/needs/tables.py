"""Reads TOML whose values may have any type, with an error in words for the wrong one."""

import sys
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Table = dict[str, Any]


def parse(text: str, name: str) -> Table:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{name} is not valid TOML ({error}). Correct it.") from error


def table(parent: Table, *keys: str) -> Table:
    """The table under these keys, which is empty if there is none."""
    for key in keys:
        parent = parent.get(key, {})
        if not isinstance(parent, dict):
            raise ValueError(f"`{key}` is not a table. Correct it.")
    return parent


def tables(parent: Table, key: str) -> list[Table]:
    """The list of tables under a key. One table counts as a list of it."""
    value = parent.get(key, [])
    entries = value if isinstance(value, list) else [value]
    if not all(isinstance(entry, dict) for entry in entries):
        raise ValueError(f"`{key}` is not a list of tables. Correct it.")
    return entries


def strings(parent: Table, key: str) -> list[str]:
    """The list of strings under a key. One string counts as a list of it."""
    value = parent.get(key, [])
    entries = value if isinstance(value, list) else [value]
    if not all(isinstance(entry, str) for entry in entries):
        raise ValueError(f"`{key}` is not a list of strings. Write it like ['numpy>=1.26'].")
    return entries


def string(parent: Table, key: str) -> str:
    """The string under a key, which is empty if there is none."""
    value = parent.get(key, "")
    if not isinstance(value, str):
        raise ValueError(f"`{key}` is not a string. Put quotes around it.")
    return value


def location(entry: Table) -> str | None:
    """The URL or path in one of uv's or Poetry's tables, as a requirement writes it."""
    subdirectory = string(entry, "subdirectory")
    fragment = f"#subdirectory={subdirectory}" if subdirectory else ""
    if "git" in entry:
        ref = string(entry, "rev") or string(entry, "tag") or string(entry, "branch")
        return f"git+{string(entry, 'git').removeprefix('git+')}{'@' if ref else ''}{ref}{fragment}"
    if "url" in entry:
        return string(entry, "url") + fragment
    return string(entry, "path") + fragment if "path" in entry else None
