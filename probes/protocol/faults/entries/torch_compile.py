"""What torch.compile and Triton need while a program runs."""

from probes.protocol.faults.conditions import When
from probes.protocol.faults.model import Cure, Fault

_BUILD_TOOLS = "Install Visual Studio's C++ build tools, and run from their x64 Native Tools prompt"
_OR = "with its torchvision and torchaudio, or an older Python, or do not compile"

FAULTS = (
    Fault(
        "no-c-compiler",
        "Triton compiles a small C module at run time, and finds no C compiler",
        "https://github.com/triton-lang/triton-windows/issues/30",
        cures=(
            Cure(
                "Upgrade triton-windows, which brings a compiler, and unset CC",
                When(on=("Windows",)),
                command="pip install --upgrade triton-windows",
            ),
            Cure(
                "Install gcc and libc's headers (build-essential with apt), or set TORCH_DISABLE_NATIVE_JIT=1, which "
                "keeps eager calls away from Triton",
                error=r"torch._native.ops|bmm_outer_product",
            ),
            Cure(
                "Install gcc and libc's headers in the image (build-essential), or use a devel image",
                When(on=("container",)),
            ),
            Cure("Install gcc and libc's headers (build-essential with apt), or point CC at a compiler"),
        ),
        errors=(
            "Failed to find C compiler",
            r"triton.(runtime|common).build\.py ... No such file or directory: .g?cc\b",
        ),
        sample="RuntimeError: Failed to find C compiler. Please specify via CC environment variable.",
    ),
    Fault(
        "no-cpp-compiler",
        "torch.compile builds C++ for the CPU at run time, and finds no C++ compiler",
        "https://github.com/pytorch/pytorch/blob/main/torch/_inductor/exc.py",
        cures=(
            Cure(_BUILD_TOOLS, When(on=("Windows",))),
            Cure(_BUILD_TOOLS, error=r"Compiler: cl(\.exe)? is not found"),
            Cure("Install Apple's command line tools", When(on=("macOS",)), command="xcode-select --install"),
            Cure("Install g++ (build-essential with apt, gcc-c++ with dnf), or point CXX at a compiler"),
        ),
        errors=(
            r"No working C\+\+ compiler found",
            "InvalidCxxCompiler",
            r"Compiler: \S{1,80} is not found",
            r"_inductor ... No such file or directory: .g\+\+",
        ),
        sample="InvalidCxxCompiler: No working C++ compiler found in torch._inductor.config.cpp.cxx: (None, 'g++')",
    ),
    Fault(
        "compile-python-too-new",
        "torch.compile in this torch does not know this Python, which came out after it",
        "https://github.com/kyutai-labs/moshi/issues/156",
        cures=(
            Cure(f"Use torch 2.1 or later, {_OR}", error=r"Python 3\.11\+", to=When(torch=">=2.1")),
            Cure(f"Use torch 2.4 or later, {_OR}", error=r"Python 3\.12\+", to=When(torch=">=2.4")),
            Cure(f"Use torch 2.6 or later, {_OR}", error=r"Python 3\.13\+", to=When(torch=">=2.6")),
            Cure(f"Use a newer torch, {_OR}"),
        ),
        errors=(
            r"(Dynamo|torch\.compile) is not supported on Python 3\.\d+\+",
            r"Python 3\.\d+\+ not yet supported for torch\.compile",
        ),
        sample="RuntimeError: Dynamo is not supported on Python 3.12+",
    ),
    Fault(
        "compile-windows-overflow",
        "torch.compile's launcher puts a 64-bit value in a C long, which has 32 bits on Windows",
        "https://github.com/pytorch/pytorch/issues/166886",
        kind="bug",
        cures=(Cure("Set TORCHINDUCTOR_USE_STATIC_CUDA_LAUNCHER=0, or upgrade torch"),),
        errors=(r"_inductor|torch\.compile ... Python int too large to convert to C long",),
        sample="OverflowError: Python int too large to convert to C long\n  in torch/_inductor/runtime",
        needs=(When(torch=">=2.8", not_on=("Linux", "macOS")),),
    ),
    Fault(
        "compile-no-openmp",
        "torch.compile's C++ needs OpenMP, which Apple's compiler does not bring",
        "https://github.com/pytorch/pytorch/issues/95708",
        cures=(Cure("Install libomp with Homebrew or llvm-openmp with conda, and point OMP_PREFIX at it"),),
        errors=(r"_inductor|CppCompileError ... omp\.h. file not found|unsupported option .-fopenmp",),
        sample="CppCompileError: fatal error: 'omp.h' file not found",
    ),
    Fault(
        "compile-cache-folder",
        "torch.compile or Triton cannot make its cache: the user has no name or no home to write in, as in a "
        "container that is run with --user",
        "https://github.com/h2oai/h2o-llmstudio/pull/974",
        cures=(Cure("Set USER, and point TORCHINDUCTOR_CACHE_DIR and TRITON_CACHE_DIR at folders that it may write"),),
        errors=(
            r"_inductor|_dynamo ... getpwuid\(\): uid not found|No username set in the environment",
            r"(Permission denied|Read-only file system): .{1,200}(\.triton|torchinductor_)",
        ),
        sample="KeyError: 'getpwuid(): uid not found: 1042'\n  in torch/_inductor/runtime/cache_dir_utils.py",
    ),
    Fault(
        "compile-not-on-windows",
        "This torch has no torch.compile on Windows",
        "https://github.com/tloen/alpaca-lora/issues/80",
        cures=(Cure("Leave out torch.compile, or run under WSL, or use a current torch with triton-windows"),),
        errors=(r"Windows not yet supported for torch\.compile",),
        sample="RuntimeError: Windows not yet supported for torch.compile",
    ),
)
