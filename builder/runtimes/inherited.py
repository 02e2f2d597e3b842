"""The host's variables that other people's code inherits when it runs outside a container."""

import os
import re

from probes.protocol.secrets import is_secret

# Each is a pattern for whole names.
SYSTEM = (
    "PATH|HOME|USER|LOGNAME|SHELL|TERM|TZ|LANG|LANGUAGE|LC_.*|LOCPATH|TMPDIR|TMP|TEMP|XDG_.*|LD_.*|DYLD_.*|GLIBC_TUNABLES",
    "MALLOC_.*|PYTHON(HASHSEED|UTF8|IOENCODING|NOUSERSITE|DONTWRITEBYTECODE|UNBUFFERED)",
    "SYSTEMROOT|WINDIR|COMSPEC|PATHEXT|USERPROFILE|USERNAME|(LOCAL)?APPDATA|PROGRAMDATA|PROCESSOR_ARCHITECTURE",
)
GPUS = ("CU(DA|DNN|BLAS|BLASLT|FFT|SOLVER|SPARSE|FILE)_.*|NVIDIA_.*|__NV_.*|NCCL_.*|(PY)?TORCH(?!MATRIX).*|TRITON_.*",)
PROCESSORS = ("(G?OMP|KMP|MKL|OPENBLAS|GOTO|BLIS|NVPL|VECLIB|NUMEXPR|NPY|ATEN|ONEDNN|DNNL|MKLDNN|FBGEMM|TBB)_.*",)
CLUSTERS = ("(SLURM|GLOO|TP|UCX|UCC|FI|OFI|OMPI|MPICH|I_MPI|PMIX?|CRAY|CRAYPE|PE)_.*",)
COMPILERS = (
    "CC|CXX|CPP|FC|AR|LD|(C|CXX|CPP|LD|F|MAKE)FLAGS|CPATH|(C|CPLUS)_INCLUDE_PATH|LIBRARY_PATH|COMPILER_PATH|MAX_JOBS",
    "GCC_.*|NVCC_.*|CUDA(CXX|HOSTCXX|ARCHS|FLAGS)|FORCE_CUDA|CMAKE_.*|PKG_CONFIG_.*|CCACHE_.*|NIX_.*",
    "CONDA_BUILD_SYSROOT|SDKROOT|MACOSX_DEPLOYMENT_TARGET",
)
DOWNLOADS = (
    "SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|(?i:(HTTPS?|ALL|NO)_PROXY)",
    "(HF|TRANSFORMERS)_(\\w+_)?(HOME|CACHE|OFFLINE)",
)
NEEDED = "|".join([*SYSTEM, *GPUS, *PROCESSORS, *CLUSTERS, *COMPILERS, *DOWNLOADS])
# What finds a Python, and what reaches an index.
FOR_INSTALLING = "(PYENV|ASDF|MISE|CARGO|RUSTUP)_.*|NETRC|SSL_CLIENT_CERT"
PROXY = "(?i:(HTTPS?|ALL)_PROXY)"
# Environment modules tell builds where libraries are under names like HDF5_ROOT and EBROOTCUDA.
LOCATION = r"\w+_(HOME|ROOT|DIR|PATH|INCLUDE|LIB)|EBROOT\w+"


def for_probes() -> dict[str, str]:
    return _matching(NEEDED)


def for_installing() -> dict[str, str]:
    """For uv, and for the builds that it and pip start. Only they get a proxy's password."""
    locations = {name: value for name, value in _matching(LOCATION).items() if os.path.isabs(value)}
    proxies = {name: value for name, value in os.environ.items() if re.fullmatch(PROXY, name)}
    return _matching(f"{NEEDED}|{FOR_INSTALLING}") | locations | proxies


def proxies() -> dict[str, str]:
    """For a probe with `network: true`, passwords included. Programs differ in which case they read."""
    variables: dict[str, str] = {}
    for name in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"):
        value = os.environ.get(name) or os.environ.get(name.lower())
        if value:
            variables |= {name: value, name.lower(): os.environ.get(name.lower()) or value}
    return variables


def _matching(pattern: str) -> dict[str, str]:
    named = {name: value for name, value in os.environ.items() if re.fullmatch(pattern, name)}
    return {name: value for name, value in named.items() if not is_secret(name, value)}
