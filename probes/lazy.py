"""torch, imported on first use.

The supervisor lists the probes without importing torch, so that it outlives an import that crashes or hangs.
"""

from __future__ import annotations

import functools
import importlib
from typing import Any

Tensor = Any
DType = Any


@functools.lru_cache(maxsize=None)
def load_torch() -> Any:
    """Import torch and switch TF32 off."""
    module = importlib.import_module("torch")
    switch_off_tf32(module)
    return module


def switch_off_tf32(module: Any) -> None:
    """TF32 moves float32 results by about 1e-3, which would read as a wrong answer."""
    module.backends.cuda.matmul.allow_tf32 = False
    module.backends.cudnn.allow_tf32 = False


class _LazyTorch:
    def __getattr__(self, name: str) -> Any:
        return getattr(load_torch(), name)


torch: Any = _LazyTorch()
