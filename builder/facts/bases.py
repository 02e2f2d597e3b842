"""The images that a flavour starts from when the matrix names none."""

from functools import cache

from builder import facts
from builder.facts import cuda, versions


@cache
def built_in(flavour: str) -> tuple[str, str]:
    """A flavour's base, and the image in which its extensions are compiled.

    torch's wheels bring their own CUDA, so a plain base serves a toolkit for which no image is known.
    """
    plain: str = facts.load("torch")["plain-base"]
    toolkit = versions.toolkit(flavour)
    return cuda.image(toolkit) or plain, _nearest_compiler(toolkit) or plain


def _nearest_compiler(toolkit: str) -> str | None:
    """torch refuses an nvcc of another major version, and only warns of another minor one."""
    if toolkit == "cpu":
        return None
    major, minor = versions.numbers(toolkit)
    for candidate in sorted(range(10), key=lambda other: abs(other - minor)):
        image = cuda.image(f"{major}.{candidate}", "devel")
        if image:
            return image
    return None
