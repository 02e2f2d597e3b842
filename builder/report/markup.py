"""Renders the report's templates so that text from users and probes stays text."""

import re
from datetime import datetime, timezone
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from markupsafe import Markup, escape

from builder.report import carried

if TYPE_CHECKING:
    import jinja2

TEMPLATES = Path(__file__).parent / "templates"
LINK = re.compile(r"https?://[^\s<>\"\\\x00-\x1f\x7f-\x9f\ud800-\udfff]+")
UNFIT_FOR_ID = re.compile(r"[^A-Za-z0-9./-]")
# What XML or UTF-8 cannot hold, and the marks that would reverse the text around them.
UNWRITABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def clean(text: str) -> str:
    """The text, with a replacement character for each that is unwritable."""
    return UNWRITABLE.sub("\ufffd", text)


def safe_link(url: str | None) -> str | None:
    """The address if it is plain http(s), and otherwise None."""
    return url if url and LINK.fullmatch(url) else None


def linked(text: str) -> Markup:
    """The text, with its http(s) addresses as links."""
    parts = []
    end = 0
    for match in LINK.finditer(text):
        url = match[0].rstrip(".,;:!?)]'")
        parts.append(escape(text[end : match.start()]))
        parts.append(Markup('<a href="{0}" rel="nofollow">{0}</a>').format(url))
        end = match.start() + len(url)
    return Markup().join([*parts, escape(text[end:])])


def with_code(text: str) -> Markup:
    """The text, with what stands between backticks as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def as_typed(text: str) -> str:
    """The text, with its commands of torchmatrix as a visitor types them, who has only the site's copy."""
    return re.sub(r"(^|`)torchmatrix (?=[a-z])", rf"\1python3 {carried.FILE_NAME} ", text)


def source_name(url: str) -> str:
    """pytorch#94772 for a thread on GitHub, and otherwise the host."""
    thread = re.match(r"https://github\.com/[\w.-]+/([\w.-]+)/(?:issues|pull)/(\d+)", url)
    if thread:
        return f"{thread[1]}#{thread[2]}"
    # urlsplit would raise on a user's malformed address.
    authority = re.split(r"[/?#]", url.partition("//")[2])[0]
    return authority.rpartition("@")[2]


@cache
def anchor(*words: str) -> str:
    """An element's id that a link can hold as it is. Different words give different ids."""
    return "~".join(UNFIT_FOR_ID.sub(_code_point, word) for word in words)


def _code_point(match: re.Match[str]) -> str:
    return f"_{ord(match[0]):x}_"


def day(moment: datetime) -> str:
    return f"{moment.astimezone(timezone.utc):%Y-%m-%d}"


def minute(moment: datetime) -> str:
    return f"{moment.astimezone(timezone.utc):%Y-%m-%d %H:%M} UTC"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@cache
def _jinja() -> "jinja2.Environment":
    import jinja2

    jinja = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
        optimized=False,  # folding constants takes longer than it saves
    )
    filters = (safe_link, linked, with_code, as_typed, source_name, anchor, day, minute, plural)
    jinja.filters |= {function.__name__: function for function in filters}
    jinja.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return jinja


def macros(template: str) -> Any:
    """The template's macros, as functions."""
    return _jinja().get_template(template).module


def render(template: str, **values: Any) -> str:
    return clean(_jinja().get_template(template).render(**values))
