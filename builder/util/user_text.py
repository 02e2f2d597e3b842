"""The text of users' files, and how much of it an error message may show."""

import json
import re
from pathlib import Path

from builder.errors import BadInput
from builder.util import files

MAX_BYTES = 1_000_000
UNREADABLE = "\N{REPLACEMENT CHARACTER}"


def decode(data: bytes) -> str:
    """Reads UTF-8, UTF-16 or UTF-32, less any byte-order mark. Each other byte becomes UNREADABLE."""
    return data.decode(json.detect_encoding(data), "replace")


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    try:
        return decode(files.read(path, limit))
    except OSError as error:
        raise BadInput(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
    except ValueError as error:
        raise BadInput(f"{path}: cannot be read ({error}). Check that it is the right file.") from error


def shown(value: str) -> str:
    """A refused value in quotes, cut short, and without a URL's login or query."""
    before, slashes, address = value.partition("://")
    if "@" in address:
        address = "***@" + address.rpartition("@")[2]
    value = before + slashes + re.sub(r"(?s)\?.+", "?***", address)
    return repr(value if len(value) <= 200 else value[:200] + "...")


def shown_key(key: str) -> str:
    """A key, cut after its name. `TOKEN=abc` and `TOKEN:abc` are keys to YAML, but `abc` was meant as a value."""
    return re.sub(r"(?s)([=:\s]).+", r"\1...", key[:200])
