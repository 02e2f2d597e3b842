"""Starts the compiler, and cuts its fixed costs without changing the code that it generates.

The process is this family's own, so nothing here needs to be undone.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import re
import subprocess
import tempfile
import warnings
from pathlib import Path
from typing import Any, Iterator, Sequence

from probes.machine.concurrency import default_jobs

_MOST_CPP_COMPILERS = 2  # each takes about 0.7 GB, part of it shared


def set_up(device: str) -> None:
    warnings.simplefilter("ignore")
    gc.set_threshold(100_000)  # the compiler makes so many objects that frequent collections take seconds
    if device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # else dynamo starts CUDA, to save its random state
    # Inductor would start a Triton worker for each of up to 32 cores, in many releases as soon as it is imported.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = str(default_jobs() if device == "cuda" else 1)
    importlib.import_module("torch._dynamo").config.suppress_errors = False
    if device == "cpu":
        importlib.import_module("torch._inductor.compile_fx")
        config: Any = importlib.import_module("torch._inductor.config")
        config.compile_threads = min(default_jobs(), _MOST_CPP_COMPILERS)
        if trusts_the_processor():
            _skip_vector_trials(config)


def trusts_the_processor() -> bool:
    """Whether inductor is told that the vector instructions which the processor lists can be used."""
    return not _distrust().exists()


def distrust_the_processor() -> None:
    """From the next process on, let inductor try them as it does for its users, and do without those that fail."""
    _distrust().touch()


def _distrust() -> Path:
    return Path(tempfile.gettempdir(), "try-vector-instructions")


def _skip_vector_trials(config: Any) -> None:
    """For each set of instructions, inductor compiles a trial, and imports torch in a new process to load it."""
    if getattr(config.cpp, "vec_isa_ok", False) is None:
        config.cpp.vec_isa_ok = True
    # The small trials of extensions such as AMX are still compiled, since an older compiler lacks them.
    with contextlib.suppress(ImportError):
        importlib.import_module("torch._inductor.cpu_vec_isa").VecISA._avx_py_load = ""


@contextlib.contextmanager
def precompiling() -> Iterator[None]:
    """Precompile the header of the first C++ kernel, as newer releases do themselves. Parsing it is most of the cost.

    Releases build their command lines in different ways, so the command is taken as it starts.
    """
    real = subprocess.Popen

    class Watched(subprocess.Popen):  # type: ignore[type-arg]
        def __init__(self, args: Any, *arguments: Any, **options: Any) -> None:
            if isinstance(args, list):
                _precompile([str(word) for word in args])
            super().__init__(args, *arguments, **options)

    subprocess.Popen = Watched  # type: ignore[misc]
    try:
        yield
    finally:
        subprocess.Popen = real  # type: ignore[misc]


def _precompile(command: Sequence[str]) -> None:
    """g++ takes `x.h.gch` in place of `x.h` where its flags fit, and ignores it otherwise."""
    source = next((word for word in command if word.endswith(".cpp") and os.path.isfile(word)), None)
    if not source or "-o" not in command:
        return
    header = re.match(r'\s*#include "(/.+\.h)"', Path(source).read_text())
    if not header or Path(tempfile.gettempdir()) not in Path(header[1]).parents or os.path.exists(f"{header[1]}.gch"):
        return
    output = command[command.index("-o") + 1]
    flags = [word for word in command if word not in (source, "-o", output) and not word.startswith(("-l", "-Wl,"))]
    partial = f"{header[1]}.partial"
    done = subprocess.run([*flags, "-c", "-x", "c++-header", header[1], "-o", partial], capture_output=True)
    if done.returncode == 0:
        os.replace(partial, f"{header[1]}.gch")
