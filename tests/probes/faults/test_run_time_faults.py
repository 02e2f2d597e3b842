"""The faults of a program that runs, in other words than their samples, and errors that only look like them."""

import pytest

from tests.probes.faults.finding import found

NO_IMAGE = "RuntimeError: CUDA error: no kernel image is available for execution on the device"
NO_DRIVER = "RuntimeError: Found no NVIDIA driver on your system."
NO_GPUS = "RuntimeError: No CUDA GPUs are available"
COUNT = "CUDA initialization: Unexpected error from cudaGetDeviceCount(). Did you run some cuda functions? "
SYSTEM_ERROR = "ncclSystemError: System call (e.g. socket, malloc) or external library call failed"
XFORMERS_WITHOUT_TRITON = (
    "A matching Triton is not available, some optimizations will not be enabled\n"
    "ModuleNotFoundError: No module named 'triton'\n"
)


CAUSES = [
    ("cudnn-shadowed", "cuDNN version mismatch: PyTorch was compiled against 7102 but linked against 7605"),
    ("cudnn-shadowed", "libcudnn_ops_train.so.8: symbol _Z3fooi, version libcudnn_ops_infer.so.8 not defined in file"),
    ("cudnn-parts-missing", "Unable to load any of {libcudnn_cnn.so.9.1.0, libcudnn_cnn.so.9}"),
    ("cudnn-parts-missing", "Could not locate cudnn_ops64_9.dll. Please make sure it is in your library path!"),
    ("wsl-libcuda", "Could not load library libcudnn_cnn_infer.so.8. Error: libcuda.so: cannot\nopen shared object"),
    (
        "nvrtc-not-found",
        "Could not load library libcudnn_cnn_infer.so.8. Error: libnvrtc.so: cannot open shared object",
    ),
    ("no-kernels", f"    return torch._C._nn.linear(x, weight)\n{NO_IMAGE}"),
    ("no-kernels", "(48) : no kernel image is available for execution on the device at /src/aten/src/THC/Math.cu:35"),
    ("no-kernels", f"sm_120 is not compatible with the current PyTorch installation\n  _C.render(a)\n{NO_IMAGE}"),
    ("extension-no-kernels", f"    out = selective_scan_cuda.fwd(u, delta)\n          ^^^^^^^^^^^^^\n{NO_IMAGE}"),
    ("extension-no-kernels", "no kernel image is available for execution on the device (at /work/src/gemv.cu:312)"),
    ("jetson-wheel", f"Linux-5.15.148-tegra-aarch64\n{NO_IMAGE}"),
    ("no-kernels", f"Jetson AGX, torch 2.5.0a0+872d972e41.nv24.08\n{NO_IMAGE}"),
    ("rocm-architecture", "RuntimeError: HIP error: no kernel image is available for execution on the device"),
    ("no-driver", f"Model name: AMD Ryzen 7 5800H with Radeon Graphics\n{NO_DRIVER}"),
    ("cuda-build-on-amd", f"My card is a 6700XT.\n{NO_DRIVER}"),
    ("container-without-gpu", f"#9 4.1 {NO_DRIVER}\nERROR: failed to solve: process did not complete"),
    ("gpus-hidden", f"os.environ['CUDA_VISIBLE_DEVICES'] = '3'\n{NO_GPUS}"),
    ("container-lost-gpu", f"{NO_GPUS}\nFailed to initialize NVML: Unknown Error"),
    ("forward-compatibility", f"{COUNT}Error 804: forward compatibility was attempted\n{NO_GPUS}"),
    ("driver-library-mismatch", f"{COUNT}Error 804\nFailed to initialize NVML: Driver/library version mismatch"),
    ("fabric-manager", "RuntimeError: cuda runtime error (802) : system not yet initialized"),
    ("driver-too-old", "NVIDIA driver on your system is too old\n\"slow_conv2d_cpu\" not implemented for 'Half'"),
    ("no-such-gpu", "RuntimeError: cuda runtime error (10) : invalid device ordinal"),
    ("dataloader-shared-memory", "RuntimeError: unable to write to file </torch_18_2740>: No space left on device"),
    ("host-out-of-memory", "RuntimeError: DataLoader worker (pid 812) is killed by signal: Killed."),
    ("triton-shared-memory", "OutOfResources: out of resource: shared memory, Required: 98304, Hardware limit: 65536"),
    ("triton-missing", f"{XFORMERS_WITHOUT_TRITON}RuntimeError: Cannot find a working triton installation."),
    ("triton-ops-removed", "ModuleNotFoundError: No module named 'triton.ops'"),
    ("triton-libcuda", "ld: cannot find -lcuda\n'cuda_utils.cpython-310.so']' returned non-zero exit status 1"),
    ("no-cpp-compiler", "InductorError: RuntimeError: Compiler: cl is not found."),
    ("compile-python-too-new", "RuntimeError: Python 3.11+ not yet supported for torch.compile"),
    ("bfloat16-gpu-too-old", "error   : Feature '.bf16' requires .target sm_80 or higher"),
    ("half-on-cpu", "RuntimeError: \"LayerNormKernelImpl\" not implemented for 'Half'"),
    ("checkpoint-damaged", "Weights only load failed. WeightsUnpickler error: Unsupported operand 118"),
    ("wrong-device", "Input type (torch.FloatTensor) and weight type (torch.cuda.FloatTensor) should be the same"),
    ("wrong-dtype", "Input type (torch.cuda.FloatTensor) and weight type (torch.cuda.HalfTensor) should be the same"),
    ("index-out-of-range", "Assertion `srcIndex < srcSelectDimSize` failed.\nCUBLAS_STATUS_EXECUTION_FAILED"),
    ("position-ids-key", 'Error(s) in loading state_dict for Net:\nUnexpected key(s) in state_dict: "a.position_ids".'),
    ("checkpoint-other-model", 'Missing key(s) in state_dict: "a.position_ids", "a.word_embeddings.weight"'),
    ("wrong-dtype", "RuntimeError: result type Float can't be cast to the desired output type Long"),
    ("compile-cache-folder", "PermissionError: [Errno 13] Permission denied: '/.triton'"),
    ("gpu-out-of-memory", "RuntimeError: cuda runtime error (2) : out of memory"),
]


@pytest.mark.parametrize(("fault", "text"), CAUSES)
def test_the_cause_comes_first(fault, text):
    first = found(text)[0]
    assert (first.fault.id, first.is_hint) == (fault, False)


@pytest.mark.parametrize(
    ("fault", "text"),
    [
        ("gpus-hidden", f"CUDA_VISIBLE_DEVICES=0 python train.py\n{NO_GPUS}"),
        ("driver-stuck", f"{COUNT}Error 101: invalid device ordinal"),
        ("nccl-shared-memory", f"docker run --gpus all image\n{SYSTEM_ERROR}"),
        ("cudnn-shadowed", "RuntimeError: GET was unable to find an engine to execute this computation"),
        ("gpu-out-of-memory", "CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`"),
    ],
)
def test_an_error_with_several_causes_is_only_a_hint(fault, text):
    assert [(each.fault.id, each.is_hint) for each in found(text)] == [(fault, True)]


@pytest.mark.parametrize(
    "text",
    [
        f"docker run --gpus all --ipc=host image\n{SYSTEM_ERROR}",
        "Could not load dynamic library 'libcuda.so.1'; dlerror: libcuda.so.1: cannot open shared object file",
        "failed call to cuInit: CUDA_ERROR_NO_DEVICE: no CUDA-capable device is detected",
        XFORMERS_WITHOUT_TRITON,
        "UserWarning: 1Torch was not compiled with flash attention.\nKeyError: 'prompt'",
        "UserWarning: Using a target size (torch.Size([8])) that is different to the input size (torch.Size([8, 1])).",
        "RuntimeError: \"nms_kernel\" not implemented for 'Half'",
        "Attempting to use hipBLASLt on an unsupported architecture! Overriding blas backend to hipblas",
        "Assertion `probability tensor contains either inf or nan` failed.\nCUDA error: device-side assert triggered",
        "OSError: [Errno 98] Address already in use",
        "NCCL INFO Channel 00/0 : 0[0] -> 1[1] via P2P/IPC\nTraining finished",
        "Copied 2 files in 1650 ms, nan of them twice",
    ],
)
def test_a_near_miss_is_no_fault(text):
    assert [each.fault.id for each in found(text)] == []


def test_versions_tell_causes_of_one_error_apart():
    failed, invalid = "CUDNN_STATUS_EXECUTION_FAILED", "Triton Error [CUDA]: device kernel image is invalid"
    assert found(failed, torch="1.4.0", cuda="10.1", capability="8.6")[0].fault.id == "cuda-older-than-gpu"
    assert found(invalid, driver="470.57.02")[0].is_certain
    assert found(failed, torch="2.1.0") == found(invalid, driver="535.54.03") == []


@pytest.mark.parametrize(
    ("text", "systems", "versions", "words"),
    [
        ("NVIDIA driver on your system is too old (found version 12020)", [], {}, "driver 580"),
        ("NVIDIA driver on your system is too old (found version 11040)", [], {"cuda": "12.1"}, "cu118"),
        ("NVIDIA driver on your system is too old", ["WSL"], {}, "in Windows"),
        ("Failed to find C compiler", ["Windows"], {}, "triton-windows"),
        ("Failed to find C compiler", ["Linux"], {}, "build-essential"),
        ("torch/_native/ops/bmm_outer_product/a.py\nFailed to find C compiler", [], {}, "TORCH_DISABLE_NATIVE_JIT"),
        ("gfx1032\nHIP error: invalid device function", [], {}, "=10.3.0"),
        ("RX 7600\nHIP error: invalid device function", [], {}, "=11.0.0"),
        ("RX 7600\nHIP error: invalid device function", ["Windows"], {}, "Install a build"),
        ("gfx900\nTensileLibrary_lazy_gfx1101.dat\nhipErrorNoBinaryForGpu", [], {}, "Install a build"),
        ("RX 7900 XT, gfx1036\nHIP error: invalid device function", [], {"rocm": "6.2"}, "HIP_VISIBLE_DEVICES"),
        ("a k8s pod\nUnexpected bus error encountered in worker", [], {}, "emptyDir"),
        ("whisper\nUnable to load any of {libcudnn_ops.so.9}", [], {"torch": "2.3.1"}, "ctranslate2 4.4.0"),
        ("whisper\nUnable to load any of {libcudnn_ops.so.9}", [], {"torch": "2.5.1"}, "LD_LIBRARY_PATH"),
        ('Unexpected key(s) in state_dict: "module.fc.weight"', [], {}, "strip `module.`"),
    ],
)
def test_the_cure_fits(text, systems, versions, words):
    cure = found(text, *systems, **versions)[0].cure
    assert words in cure.text + cure.command
