"""Zip files whose bytes depend on their content alone."""

import io
import zipfile
from collections.abc import Mapping


def zipped(contents: Mapping[str, bytes], head: bytes = b"") -> bytes:
    """Nothing is compressed: that would slow `report`, and its output differs between builds of zlib."""
    buffer = io.BytesIO()
    buffer.write(head)
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in contents.items():
            entry = zipfile.ZipInfo(name)  # dated 1980
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content)
    return buffer.getvalue()
