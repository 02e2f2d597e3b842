"""Turns a paste into plain lines, whatever terminal, editor or web page it went through."""

import codecs
import html
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from builder.errors import BadInput

MAX_BYTES = 20_000_000
MAX_CHARACTERS = 2_000_000  # once a log's repeats are gone
MOST_REPEATS = 200
SHORTEN = "Keep only the environment and the error."
NO_DIGITS = dict.fromkeys(b"0123456789")
ESCAPES = re.compile(
    r"(?:\x1b|\u241b|\\x1b|\\033|\\u001b)\[[0-?]{0,40}[@-~]|\x1b\][^\x07\x1b\n]{0,500}(?:\x07|\x1b\\)?"
)
MARKUP = re.compile(r"</?(?:b|i|em|strong|code|pre|p|li|ul|td|tr|details|summary)>|`|\*\*|\\(?=[_*+|\[\]-])")
INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
LOOKALIKES = {
    **{code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)},  # full-width ASCII
    **dict.fromkeys([*range(0x2010, 0x2016), 0x2212], "-"),
    **dict.fromkeys((0x2018, 0x2019), "'"),
    **dict.fromkeys((0x201C, 0x201D), '"'),
    0x2026: "...",
    0x2502: "|",
}


def read(name: str) -> str:
    """The text of a file, or of standard input for `-`."""
    try:
        with sys.stdin.buffer if name == "-" else Path(name).open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(
            f"{name!r} cannot be read ({error.strerror}). Save the report to a file, or pass `-`."
        ) from error
    if len(data) > MAX_BYTES:
        raise BadInput(f"The report is over the limit of {MAX_BYTES:,} bytes. {SHORTEN}")
    return decode(data)


def decode(data: bytes) -> str:
    if data[:4] in (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE):
        return data.decode("utf-32", "replace")
    if data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        return data.decode("utf-16", "replace")
    for start, encoding in ((1, "utf-16-le"), (0, "utf-16-be")):
        if data[start::2].count(0) > len(data) // 4:
            return data.decode(encoding, "replace")
    # A stray byte must not spoil the rest, so only the bytes that are not UTF-8 are read as Windows text.
    text = data.decode("utf-8", "surrogateescape")
    return re.sub("[\udc80-\udcff]", lambda stray: bytes([ord(stray[0]) - 0xDC00]).decode("cp1252", "replace"), text)


def clean(text: str) -> str:
    """Single spaces, no quoting, no markup and no control characters. Lines keep their numbers."""
    if text.count("\\n") > text.count("\n") + 2 and text.lstrip("\ufeff \n")[:1] in ('"', "{", "["):
        text = re.sub(r"(?:\\r)?\\n", "\n", text).replace('\\"', '"').replace("\\t", " ")  # a JSON string
    text = ESCAPES.sub("", re.sub(r"\r\r?\n?", "\n", text))
    text = re.sub(r"&(?:[a-z]{2,4}|#\d{2,4});", lambda entity: html.unescape(entity[0]), text)
    text = MARKUP.sub("", re.sub(r"<br ?/?>", " ", text)).translate(LOOKALIKES)
    text = re.sub("%2[Bb]", "+", INVISIBLE.sub("", text))
    text = "\n".join(_without_repeats(" ".join(line.split()).lstrip("> ") for line in text.split("\n")))
    if len(text) > MAX_CHARACTERS:
        raise BadInput(f"The report's distinct text is over the limit of {MAX_CHARACTERS:,} characters. {SHORTEN}")
    return text


def _without_repeats(lines: Iterable[str]) -> Iterator[str]:
    """Empties a line that has come hundreds of times with other numbers in it, as in a training log."""
    seen: Counter[str] = Counter()
    for line in lines:
        shape = line.translate(NO_DIGITS)
        seen[shape] += 1
        yield line if seen[shape] <= MOST_REPEATS else ""
