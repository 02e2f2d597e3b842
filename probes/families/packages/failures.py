"""What a package's error means: a lack of this machine's, or a fault with a cure."""

from __future__ import annotations

import re
import traceback

from probes.api import Run
from probes.families._distributions import causes, with_causes
from probes.lazy import torch
from probes.protocol.messages import with_advice
from probes.protocol.outcomes import Finding
from probes.workers.execution import finding_for

_NO_GPU = re.compile(
    r"lib(cuda|nvidia-ml)\.so[.\d]*:? (cannot open|cannot found|not found)|Found no NVIDIA driver|0 active drivers"
    r"|No CUDA GPUs are available|no CUDA-capable device|CUDA driver version is insufficient"
    r"|cudaError(InsufficientDriver|NoDevice)|NVML Shared Library Not Found"
)
_NOT_FOR_PROBES = {
    r"\bDISPLAY\b|(?i:(connect to|open) (the )?(X server|display)|X connection|bad display name)": "a display",
    r"Temporary failure in name resolution|Name or service not known|Network is unreachable": "the network",
}
_LOADER = re.compile(r"cannot open shared object|undefined symbol|version `\w+_[\d.]+' not found")
_LINES = 12
_ANOTHER_RELEASE = "choose a release of {name} that was made for torch {torch}, or another torch"
_UNKNOWN = "try another release of {name} or of torch; if your work does not need what failed, waive this probe"
_CURES = {
    r"(undefined symbol: |[Ss]ymbol not found.*)_*(Z[A-Z]*(2at|3c10|5torch|6caffe2)|aoti_torch|torch_|THP)": (
        f"it was compiled for another torch or C++ ABI: {_ANOTHER_RELEASE}"
    ),
    r"operator \w+::\w+ does not exist|Couldn't load custom C\+\+ ops": (
        f"its compiled operators do not load: {_ANOTHER_RELEASE}"
    ),
    r"module 'torch[\w.]*' has no attribute|cannot import name .* from 'torch['.]|No module named 'torch\.": (
        f"it uses a part of torch that this one lacks: {_ANOTHER_RELEASE}"
    ),
    r"lib(cu|nv|nccl|torch_cuda|c10_cuda)[\w-]*\.so[.\d]*: cannot open|different CUDA (major )?versions"
    r"|Torch not compiled with CUDA": (
        "it was built for another CUDA than this torch, which is for {cuda}: "
        "choose a build of {name} for {cuda}, or another CUDA flavour of torch"
    ),
    r"libav\w+\.so[.\d]*: cannot open": "install FFmpeg's shared libraries, as with `apt: [ffmpeg]`",
    r"lib(GL|glib-2\.0|gthread-2\.0|xcb)\.so[.\d]*: cannot open": (
        "it needs a desktop's libraries: add `apt: [libgl1, libglib2.0-0]`, or take its headless build"
    ),
    r"compiled using NumPy 1|numpy\.dtype size changed|multiarray failed to import|module 'numpy' has no attribute": (
        "it was made for another NumPy: choose a newer {name}, or an older numpy"
    ),
    r"empty .* meta package": "name it with the extra for torch, as in `{name}[pytorch]`",
    r"version `(GLIBC|GLIBCXX|CXXABI)_": "it was compiled on a newer system: use a newer base, or an older {name}",
    r"cannot open shared object file": "add the missing library, with `apt` or `packages`",
    r"No module named 'pkg_resources'": "add 'setuptools<81' to `packages`, or choose a newer {name}",
    r"No module named": "it imports a module that is not installed: add the package that has it to `packages`",
    r"cannot import name": "it does not fit the release of a package that it imports: pin that, or another {name}",
}


def finding_of(error: BaseException, run: Run, name: str, *, failed: str) -> Finding:
    """`failed` starts the message of a failure, as in "timm does not import"."""
    finding = finding_for(error, on_gpu=run.device == "cuda")
    if finding.outage:
        return finding
    text = with_causes(finding.message, error)
    need = _need(error, text, has_gpu=run.gpu_count > 0)
    if need:
        return Finding("skipped", f"{name} was not tested, since it needs {need}\n{gist(text)}")
    return Finding("error", with_advice(f"{failed}: {gist(text)}", cure(name, text), ""))


def gist(text: str) -> str:
    """Of a long message, its start and what the loader said. torchcodec's holds a traceback for each FFmpeg."""
    lines = text.splitlines()
    if len(lines) <= _LINES:
        return text
    telling = dict.fromkeys(line.strip() for line in lines[1:] if _LOADER.search(line))
    rest = list(telling) or lines[1:]
    return "\n".join([lines[0], *rest[: _LINES - 1]])


def cure(name: str, text: str = "") -> str:
    advice = next((advice for pattern, advice in _CURES.items() if re.search(pattern, text)), _UNKNOWN)
    cuda = f"CUDA {torch.version.cuda}" if torch.version.cuda else "the CPU"
    return advice.format(name=name, torch=torch.__version__, cuda=cuda)


def _need(error: BaseException, text: str, *, has_gpu: bool) -> str | None:
    """What the package's users have and this probe lacks, if that is why it failed."""
    if not has_gpu and _NO_GPU.search(text):
        return "a GPU and its driver"
    if _is_unset_variable(error):
        return f"the variable {error.args[0]}"
    gave_up = any(isinstance(cause, (ImportError, OSError)) for cause in causes(error))
    if isinstance(error, SystemExit) and not gave_up:
        return "to be run as a program: it exits when it is imported"
    return next((need for pattern, need in _NOT_FOR_PROBES.items() if re.search(pattern, text)), None)


def _is_unset_variable(error: BaseException) -> bool:
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return isinstance(error, KeyError) and frame.f_globals.get("__name__") == "os"
