"""The cells as a job matrix for GitHub Actions."""

import math
from typing import Any

from builder.matrix.cells import Cell

MAX_JOBS = 256
RUNNERS = {"linux/amd64": "ubuntu-24.04", "linux/arm64": "ubuntu-24.04-arm"}


def job_matrix(cells: list[Cell]) -> dict[str, Any]:
    """A job for each cell, or for each few when they outnumber the limit. A job's cells share a platform."""
    names: dict[str, list[str]] = {}
    for platform in RUNNERS:
        names[platform] = [cell.name for cell in cells if cell.platform == platform]
    size = _cells_per_job([len(group) for group in names.values()])
    jobs = []
    for platform, group in names.items():
        for start in range(0, len(group), size):
            batch = group[start : start + size]
            jobs.append({"cell": batch[0], "cells": " ".join(batch), "runner": RUNNERS[platform]})
    return {"include": jobs}


def _cells_per_job(cells_per_platform: list[int]) -> int:
    size = 1
    while sum(math.ceil(count / size) for count in cells_per_platform) > MAX_JOBS:
        size += 1
    return size
