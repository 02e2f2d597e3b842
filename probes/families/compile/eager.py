"""An eager call that some releases hand to Triton, which then needs a C compiler."""

from __future__ import annotations

import traceback
from pathlib import Path

from probes.api import Run
from probes.families.compile import needs
from probes.lazy import torch

_BATCH, _ROWS, _COLUMNS = 3, 37, 70
_WITHOUT_TRITON = "or set TORCH_DISABLE_NATIVE_JIT=1"


def check(run: Run) -> None:
    """Columns times rows, as in a rotary embedding: https://github.com/pytorch/pytorch/issues/196977"""
    # Small whole numbers, whose products are exact even in TF32.
    columns = torch.randint(1, 30, (_BATCH, _ROWS, 1)).float()
    rows = torch.randint(1, 30, (_BATCH, 1, _COLUMNS)).float()
    try:
        product = torch.bmm(columns.to(run.device), rows.to(run.device))
    except Exception as error:
        lacks = list(needs.for_triton()) if _came_through_triton(error) else []
        if lacks:
            needs.end_for(run, lacks, "an eager bmm of columns by rows needs Triton here", also=_WITHOUT_TRITON)
        raise
    run.close(product, columns * rows, 0, "columns times rows")


def _came_through_triton(error: Exception) -> bool:
    files = (Path(frame.f_code.co_filename) for frame, _ in traceback.walk_tb(error.__traceback__))
    return any("triton" in file.parts for file in files)
