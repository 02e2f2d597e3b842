"""Bugs in the libraries that torch calls on a GPU."""

from probes.protocol.faults.conditions import When
from probes.protocol.faults.model import Call, Cure, Failure, Fault

# The crash is attention-backward-heap.
_NOT_2_1 = "but not torch 2.1, which crashes on some CPUs; the base image's CUDA makes no difference"

FAULTS = (
    Fault(
        "magma-singular-k80",
        "The MAGMA in torch 1.3.0 fails on a K80, and calls healthy matrices singular",
        "https://github.com/pytorch/pytorch/issues/29096",
        kind="bug",
        cures=(Cure("Use torch 1.3.1 or later", to=When(torch=">=1.3.1")),),
        errors=(
            r"inverse_cuda: .{0,40}U\(\d{7,10}, ?\d{7,10}\) is zero",
            r"\bK80 ... (magma|inverse) ... invalid device function",
        ),
        sample="RuntimeError: inverse_cuda: For batch 0: U(1851880805,1851880805) is zero, singular U.",
        topics=(r"inverse|linalg\.inv|\bmagma\b(?!-)",),
        needs=(When(torch="<1.3.1"),),
        # 1.2 brought the same MAGMA.
        known_in=(When(gpu=("K80",), torch=">=1.2,<1.3.1"),),
        device="cuda",
        probes=("inverse/read-back",),
    ),
    Fault(
        "cusolver-syevd",
        "cuSOLVER before CUDA 12.1 update 1 crashes in eigh on some ill-conditioned or low-rank matrices, and"
        " takes the CUDA context with it",
        "https://github.com/pytorch/pytorch/issues/94772",
        kind="bug",
        cures=(
            Cure("Decompose such matrices on the CPU, since CUDA 12 has dropped Kepler", When(capability="<5.0")),
            Cure(
                "Use a torch built for CUDA 12.8 or later, which has kernels for Blackwell too",
                When(capability=">=10.0"),
                to=When(cuda=">=12.8"),
            ),
            Cure(
                "Use a torch with the cuSOLVER of CUDA 12.1 update 1, or decompose such matrices on the CPU",
                When(cuda="12.1", cusolver="<11.4.5"),
            ),
            Cure(
                f"Use a torch built for CUDA 12.1 to 12.6, which keep this GPU's kernels, {_NOT_2_1}",
                When(capability="<7.5"),
                to=When(cuda=">=12.1"),
            ),
            Cure(f"Use a torch built for CUDA 12.1 or later, {_NOT_2_1}", to=When(cuda=">=12.1")),
            Cure("Decompose such matrices on the CPU"),
        ),
        errors=(r"CUSOLVER_STATUS_EXECUTION_FAILED[\s\S]{0,40}cusolverDn[XSD]syevd", "syevd ... illegal memory access"),
        sample="cusolver error: CUSOLVER_STATUS_EXECUTION_FAILED, when calling `cusolverDnXsyevd(",
        topics=(r"eigh\b|eigvalsh|syevd",),
        needs=(When(cuda="<12.1"), When(cuda="12.1", cusolver="<11.4.5")),
        known_in=(When(cuda=">=11.6,<=12.0"), When(cuda="12.1", cusolver="<11.4.5")),
        device="cuda",
        probes=("eigh/ill-conditioned", "eigh/rank-one"),
        failures=(Failure(("eigh",), "syevd|EXECUTION_FAILED|illegal memory access|no longer use the device"),),
        calls=(Call(("*linalg_eigh",), error="syevd|EXECUTION_FAILED|illegal memory access"),),
    ),
    Fault(
        "lazy-linalg-threads",
        "A process's first CUDA linalg call can raise when several threads make it at once, as under DataParallel",
        "https://github.com/pytorch/pytorch/issues/90613",
        kind="bug",
        cures=(
            Cure(
                "Use one process for each GPU (DDP under torchrun, not DataParallel), or make one linalg call on the "
                "GPU before starting threads"
            ),
        ),
        errors=("lazy wrapper should be called at most once",),
        sample="RuntimeError: lazy wrapper should be called at most once",
        topics=(r"\bDataParallel|ThreadPool|multi-?thread ... linalg|inverse",),
        known_in=(When(torch=">=1.13,<=2.16"),),
        device="cuda",
        probes=("threads/first-linalg-call",),
    ),
    Fault(
        "cufft-ada",
        "Every FFT fails on Ada GPUs with a torch built for CUDA 11.7 or older",
        "https://github.com/pytorch/pytorch/issues/88038",
        kind="bug",
        cures=(Cure("Use a torch built for CUDA 11.8 or later", to=When(cuda=">=11.8")),),
        errors=(r"(\b|RTX)40[5-9]0(Ti|S|D)?\b|\bL(4|20|40S?)\b|\bAda\b ... CUFFT_INTERNAL_ERROR",),
        hints=("cuFFT error: CUFFT_INTERNAL_ERROR",),
        sample="RuntimeError: cuFFT error: CUFFT_INTERNAL_ERROR\nGPU 0: NVIDIA GeForce RTX 4090",
        ask="nvidia-smi -L",
        topics=(r"\bi?r?fft|stft|cufft(?:_| error)",),
        needs=(When(capability="8.9", cuda="<=11.7"),),
        known_in=(When(capability="8.9", cuda="<=11.7"),),
        device="cuda",
        probes=("fft/transforms",),
        failures=(Failure(("fft", "sweep"), "cufft"),),
        calls=(Call(("_fft_*",), error="cufft"),),
    ),
    Fault(
        "cublas-h20",
        "cuBLAS 12.1.3.1 dies of a floating-point exception on an H20 in some half-precision matmul shapes",
        "https://github.com/pytorch/pytorch/issues/133548",
        kind="bug",
        cures=(
            Cure(
                "cuBLAS {cublas} is older than torch's CUDA {cuda}: take it off LD_LIBRARY_PATH, or reinstall torch",
                When(cuda=">=12.4"),
            ),
            Cure(
                "Use a torch built for CUDA 12.4 or later, or override nvidia-cublas-cu12 with a newer one",
                to=When(cuda=">=12.4"),
            ),
        ),
        errors=("(?<![a-z0-9])H20(?![a-z0-9]) ... (Floating[ -]point exception|SIGFPE)",),
        sample="Floating point exception (core dumped)\nGPU 0: NVIDIA H20",
        needs=(When(cublas="<12.4"),),
        known_in=(When(gpu=("H20",), cublas="12.1.3"),),
        device="cuda",
        probes=("matmul/half-shapes",),
        failures=(Failure(("matmul/half-shapes",), "SIGFPE"),),
        calls=(
            Call(
                ("mm", "addmm", "mv", "addmv", "dot", "addr", "bmm", "baddbmm", "convolution", "convolution_backward"),
                error="SIGFPE",
                when=When(capability="9.0", cuda="12.1"),
            ),
        ),
    ),
    Fault(
        "cudnn-conv3d",
        "cuDNN 9.8 to 9.12 gives silently wrong results for large bfloat16 3-D convolutions",
        "https://github.com/pytorch/pytorch/issues/163539",
        kind="bug",
        cures=(
            Cure("Use torch 2.9 or later, which avoids that kernel, or cuDNN 9.15 or later", to=When(torch=">=2.9")),
        ),
        topics=("conv3d",),
        needs=(When(cudnn=">=9.8,<9.13", torch="<2.9"),),
        # torch 2.9 goes around it: https://github.com/pytorch/pytorch/pull/163581
        known_in=(When(cudnn=">=9.8,<9.13", capability=">=8.0", torch="<2.9"),),
        device="cuda",
        probes=("convolution/large-3d",),
        failures=(Failure(("convolution/large-3d",), r"frame \d+ of"),),
        calls=(Call(("convolution",), ("wrong", "bfloat16", "5-D", "over 2^31")),),
    ),
    Fault(
        "nccl-blackwell",
        "NCCL 2.26.2 hits an illegal memory access on an RTX PRO 6000 Blackwell once a collective reaches 512 KiB",
        "https://github.com/NVIDIA/nccl/issues/2418",
        kind="bug",
        cures=(
            Cure(
                "NCCL {nccl} is too old for this GPU: use torch 2.8 or later, or override nvidia-nccl-cu12 with a "
                "newer one",
                to=When(torch=">=2.8"),
            ),
            Cure("Override nvidia-nccl-cu12 with a newer one"),
        ),
        hints=(r"RTX ?(5090|PRO 6000) ... NCCL (WARN|error).{0,200}illegal memory access",),
        sample="NCCL WARN Cuda failure 700 'an illegal memory access was encountered'\nGPU 0: NVIDIA RTX PRO 6000",
        topics=("all_?reduce|nccl ?(?:error|warn)",),
        needs=(When(nccl="<2.27", capability="12"),),
        known_in=(When(gpu=("RTX PRO 6000",), nccl="2.26.2"),),
        device="cuda",
        probes=("ddp/collectives",),
        failures=(Failure(("ddp",), "illegal memory access"),),
    ),
)
