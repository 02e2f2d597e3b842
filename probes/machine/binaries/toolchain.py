"""The base's CUDA, and whether its compilers can build an extension for this torch."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Iterator

from probes.protocol.versions import numbers

_VERSION_FILES = {"version.json": r'"cuda"\s*:\s*\{[^}]*"version"\s*:\s*"([\d.]+)"', "version.txt": r"([\d.]+)"}
# https://github.com/pybind/pybind11/issues/4606
_UNPARSABLE = "caster.operator typename make_caster<T>"
"""pybind11 before 2.12. nvcc up to 12.2 rewrites it into something that g++ 12 rejects."""


def base_cuda() -> str | None:
    """The toolkit of the image or machine. torch's wheels bring their own."""
    version = os.environ.get("CUDA_VERSION")
    if version:
        return version
    for name, pattern in _VERSION_FILES.items():
        with contextlib.suppress(OSError, ValueError):
            match = re.search(pattern, (_cuda_home() / name).read_text())
            if match:
                return match[1]
    match = re.fullmatch(r"cuda-([\d.]+)", _cuda_home().resolve().name)
    return match[1] if match else None


def compat_driver(folder: Path = Path("/usr/local/cuda/compat")) -> str | None:
    """The version of the libcuda that NVIDIA's container toolkit would put before an older host's."""
    library = next(folder.glob("libcuda.so.[0-9][0-9][0-9].*"), None)
    return library.name.partition(".so.")[2] if library else None


def nvcc_release() -> str | None:
    match = re.search(r"release (\d+\.\d+)", _output(str(_cuda_home() / "bin/nvcc"), "--version"))
    return match[1] if match else None


def conflicts(nvcc: str, torch_folder: Path) -> Iterator[str]:
    """A sentence for each known reason why this nvcc and the host compiler cannot build against torch's headers."""
    # torch passes CC to nvcc, which otherwise takes gcc.
    compiler = os.environ.get("CC") or os.environ.get("NVCC_CCBIN") or "gcc"
    macros = _output(compiler, "-dM", "-E", "-x", "c", os.devnull)
    gcc = None if "__clang__" in macros else re.search(r"#define __GNUC__ (\d+)", macros)
    with contextlib.suppress(OSError):
        header = (torch_folder / "include/pybind11/cast.h").read_text(errors="replace")
        if gcc and int(gcc[1]) >= 12 and numbers(nvcc) <= (12, 2) and _UNPARSABLE in header:
            yield f"nvcc {nvcc} with g++ {gcc[1]} cannot parse this torch's pybind11/cast.h; set CC to gcc 11"


def _cuda_home() -> Path:
    """Where torch.utils.cpp_extension looks."""
    named = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    if named:
        return Path(named)
    nvcc = shutil.which("nvcc")
    return Path(nvcc).parent.parent if nvcc else Path("/usr/local/cuda")


def _output(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""
