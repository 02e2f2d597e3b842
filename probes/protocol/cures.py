"""What to do about a failed probe. The first entry that fits counts, so the narrowest stand first.

An entry that names a version to move to has a condition that rules that version out. An entry has a `url` only if its
conditions and its error make the failure that report's fault.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, Mapping


@dataclass(frozen=True)
class Cure:
    probes: tuple[str, ...]
    """Globs, as for `--only`."""
    text: str
    """It may quote what `when` names, as in `{capability}`."""
    device: Literal["cpu", "cuda", "any"] = "any"
    when: Mapping[str, str] = field(default_factory=dict)
    """A range for any of torch, cuda, python, capability, cusolver, cublas, cudnn and nccl. All must hold."""
    error: str = ""
    """A regular expression that the failure's message must hold."""
    url: str = ""


_TORCH = "https://github.com/pytorch/pytorch/issues/"
_TRAK = "https://github.com/MadryLab/trak/issues/"
_NCCL = "https://github.com/NVIDIA/nccl/issues/"

_REBUILD = "rebuild fast_jl, without pip's cache, against this torch and with one CUDA toolkit of torch's version"
_DISTRUST = "distrust TRAK's scores from here"
_SMALLER_BATCH = "set TRAK's proj_max_batch_size to 16 or 8"
_FAST_JL = (
    Cure(("fast_jl/import",), f"{_REBUILD}; until then TRAK silently uses its slow projector"),
    Cure(
        ("fast_jl",),
        "fast_jl has no kernels for this GPU. Rebuild it for capability {capability}, without pip's cache; "
        "its setup.py overwrites TORCH_CUDA_ARCH_LIST, so change the list there",
        when={"capability": "*"},
        error="no kernel image",
    ),
    Cure(
        ("fast_jl",),
        "the driver cannot compile fast_jl's PTX. Rebuild it with an older toolkit, or upgrade the driver",
        error="unsupported toolchain",
        url=_TRAK + "68",
    ),
    Cure(("fast_jl/*32]",), _SMALLER_BATCH, when={"capability": "7"}, error="too many resources", url=_TRAK + "24"),
    Cure(("fast_jl/*32]",), _SMALLER_BATCH, error="too many resources"),
    Cure(
        ("fast_jl/*32]",),
        f"{_DISTRUST}, and {_SMALLER_BATCH}",
        when={"capability": "7"},
        error="all zeros",
        url=_TRAK + "24",
    ),
    Cure(("fast_jl",), f"{_DISTRUST}, and {_REBUILD}", when={"capability": "9.0"}, error="all zeros", url=_TRAK + "81"),
    Cure(("fast_jl",), f"{_DISTRUST}, and {_REBUILD}"),
)

_SYEVD_FAILED = "syevd|EXECUTION_FAILED|illegal memory access|no longer use the device"
_NEWER_SYEVD = "use a torch built for CUDA 12.1 update 1 or later, or decompose such matrices on the CPU"
_SMALL_WORKSPACE = "(Argument|Parameter) 8 "
_LINEAR_ALGEBRA = (
    Cure(("eigh",), _NEWER_SYEVD, "cuda", {"cuda": "<12.1"}, _SYEVD_FAILED, _TORCH + "94772"),
    Cure(("eigh",), _NEWER_SYEVD, "cuda", {"cuda": "12.1", "cusolver": "<11.4.5"}, _SYEVD_FAILED, _TORCH + "94772"),
    Cure(
        ("eigh/null-space", "eigh/rank-one", "eigh/ill-conditioned"),
        "if your code uses the eigenvectors of a matrix's zero eigenvalues, decompose such matrices on the CPU",
        device="cuda",
        error="V'V = I:",
    ),
    Cure(("eigh",), "decompose such matrices on the CPU", device="cuda"),
    Cure(
        ("eigh",),
        "use torch 2.7 or later, or decompose in float64",
        when={"torch": "<2.7"},
        error=_SMALL_WORKSPACE,
        url=_TORCH + "145801",
    ),
    Cure(("eigh",), "decompose in float64", error=_SMALL_WORKSPACE, url=_TORCH + "145801"),
    Cure(
        ("inverse",),
        "use another build of torch, or avoid MAGMA with torch.backends.cuda.preferred_linalg_library('cusolver')",
        device="cuda",
        error=r"(?i)magma|invalid device function|U\(\d{7,}, ?\d{7,}\) is zero",
        url=_TORCH + "29096",
    ),
    Cure(("inverse",), "invert such matrices on the CPU", device="cuda"),
    Cure(
        ("linalg/threaded-solve", "sweep/solve-threads"),
        "set OMP_NUM_THREADS instead of calling torch.set_num_threads, or solve the matrices one at a time",
        device="cpu",
        error="LASWP|Pivots given|no answer within",
        url=_TORCH + "142815",
    ),
    Cure(("linalg/threaded-solve",), "solve the matrices one at a time"),
    Cure(
        ("linalg/lstsq-rank",),
        "pass driver='gelsd' to lstsq, or use torch 2.16 or later",
        when={"torch": "<2.16"},
        error="least squares",
        url=_TORCH + "187411",
    ),
    Cure(("linalg/lstsq-rank",), "pass driver='gelsd' to lstsq"),
    Cure(
        ("threads",),
        "use one process per GPU (DDP, not DataParallel), or call linalg once on the device before threads start",
        error="lazy wrapper",
        url=_TORCH + "90613",
    ),
    Cure(("threads",), "call linalg from one thread at a time"),
)

_OTHER_KERNELS = (
    Cure(
        ("matmul/bfloat16-accumulation",),
        "use torch 2.1 or later, or multiply in float32",
        device="cpu",
        when={"torch": "<2.1"},
        error="768 ones",
        url=_TORCH + "95125",
    ),
    Cure(
        ("matmul/half-shapes",),
        "use a torch built for CUDA 12.4 or later",
        when={"cuda": "<12.4", "cublas": "<12.4"},
        error="SIGFPE",
        url=_TORCH + "133548",
    ),
    Cure(
        ("matmul/half-shapes",),
        "cuBLAS {cublas} is older than torch's CUDA {cuda}: take it off LD_LIBRARY_PATH, or reinstall torch",
        when={"cuda": ">=12.4", "cublas": "<12.4"},
    ),
    Cure(
        ("matmul/half-shapes",),
        "run `--only binaries`, which shows whether cuBLAS and cuBLASLt come from different installs",
        error="CUBLAS_STATUS_INVALID_VALUE",
        url=_TORCH + "174949",
    ),
    Cure(("matmul/bfloat16-accumulation", "matmul/half-shapes"), "multiply in float32, or try another torch release"),
    Cure(
        ("fft",),
        "use a torch built for CUDA 11.8 or later",
        device="cuda",
        when={"capability": "8.9", "cuda": "<11.8"},
        error="(?i)cufft",
        url=_TORCH + "88038",
    ),
    Cure(
        ("convolution/large-3d",),
        "use cuDNN 9.15 or later, or switch cuDNN off around large 3-D convolutions",
        when={"cudnn": ">=9.8,<9.13", "torch": "<2.9"},  # torch 2.9 goes around these releases by itself
        error=r"frame \d+ of",
        url=_TORCH + "163539",
    ),
    Cure(("convolution/large-3d",), "convolve so large an input in pieces"),
    Cure(
        ("attention/window",),
        "use torch 2.5 or later, or select the math back end of scaled_dot_product_attention",
        device="cpu",
        when={"torch": "<2.5"},
        error="attention in a window",
        url=_TORCH + "127055",
    ),
    Cure(("attention/window",), "select the math back end of scaled_dot_product_attention, or try another torch"),
)

_RANKS = (
    Cure(
        ("ddp/gradients",),
        "torchrun needs torch 2.0 or later on this Python: use that, or Python 3.10",
        when={"torch": "1.13", "python": ">=3.11"},
        error="object has no attribute 'get'",
        url="https://github.com/meta-llama/llama/issues/86",
    ),
    Cure(
        ("ddp",),
        "NCCL {nccl} is too old for this GPU: use torch 2.8 or later, or install a newer NCCL",
        device="cuda",
        when={"nccl": "<2.27", "torch": "<2.8", "capability": "12"},
        error="illegal memory access",
        url=_NCCL + "2418",
    ),
    Cure(
        ("ddp",),
        "in a container, raise the shared memory (--shm-size=2g --ulimit memlock=-1)",
        device="cuda",
        error="/dev/shm|shared memory|SIGBUS",
        url=_NCCL + "342",
    ),
    Cure(("ddp/collectives", "ddp/one-rank"), "run a job with NCCL_DEBUG=INFO, so that NCCL says why", device="cuda"),
    Cure(
        ("ddp/strided-gather",),
        "call .contiguous() on what you give to gather, or use torch 2.13 or later",
        when={"torch": "<2.13"},
        error="gloo gathered",
        url=_TORCH + "74809",
    ),
    Cure(("ddp/strided-gather",), "call .contiguous() on what you give to gather", error="gloo gathered"),
    Cure(
        ("ddp/store",),
        "torchrun's rendezvous needs this call: use torch 2.5 or later, or Python 3.11",
        when={"torch": "<2.5", "python": ">=3.12"},
        error="died of",
        url=_TORCH + "125990",
    ),
)

_CORNERS_OF_CUDA = (
    Cure(
        ("attention/extremes[default]", "attention/extremes[cudnn]"),
        "call torch.backends.cuda.enable_cudnn_sdp(False)",
        device="cuda",
        when={"capability": "9.0", "torch": ">=2.11"},
        error="query's gradient.*NaN",
        url=_TORCH + "196678",
    ),
    Cure(
        ("sweep/attention*",),
        "clone a query, key or value that starts within another tensor; .contiguous() does not move it",
        device="cuda",
        error=r"(?s)misaligned address.*at an offset|at an offset.*misaligned address",
        url=_TORCH + "183484",
    ),
    Cure(
        ("sweep/avg_pool2d",),
        "call .contiguous() on the input of a padded avg_pool2d",
        device="cuda",
        error=r"channels_last\]: the gradient",
        url=_TORCH + "188344",
    ),
    Cure(
        ("sweep/sort-sign", "sweep/sort_1d-sign", "sweep/topk-sign"),
        "replace NaN before you sort, with nan_to_num",
        device="cuda",
        error="NaN or infinity in the wrong places",
        url=_TORCH + "190781",
    ),
)

_UNKNOWN = (
    Cure(("eigh", "inverse", "fft", "ddp"), "try another torch release or CUDA flavour", device="cuda"),
    Cure(("eigh", "inverse", "fft", "ddp"), "try another torch release"),
)

CURES = (*_FAST_JL, *_LINEAR_ALGEBRA, *_OTHER_KERNELS, *_RANKS, *_CORNERS_OF_CUDA, *_UNKNOWN)
