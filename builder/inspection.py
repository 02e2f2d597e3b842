"""Which of an environment's files hold kernels for a GPU, judged from what the `binaries` probes recorded."""

from dataclasses import dataclass
from typing import Literal

from builder.results import Result


@dataclass(frozen=True)
class Coverage:
    file: str
    package: str
    owner: Literal["torch", "cuda", "extension"]
    fit: Literal["cubin", "ptx", "partial", "none"]
    toolkit: str | None  # of its PTX
    architectures: tuple[str, ...]


def coverage(result: Result, capability: str) -> list[Coverage] | None:
    """One entry for each file that counts. None without a usable inspection; empty for a CPU build."""
    return None
