"""Containers that are started without what torch needs."""

from probes.protocol.faults.conditions import When
from probes.protocol.faults.entries.no_gpu import SEQUELS
from probes.protocol.faults.model import Cure, Failure, Fault

_KUBERNETES = r"kubernetes|\bk8s\b|kubectl|kubeflow"
_MOUNT = "Mount an emptyDir with `medium: Memory` at /dev/shm in the pod"
_HAS_ROOM = "--shm-size|--ipc[= ]host|shm_size|ipc: host"
_GIVES_GPUS = r"(-gpus|--runtime[= ]{1,2}.?nvidia|nvidia\.com/gpu|/dev/nvidia|/dev/kfd)"
_RUN_WITHOUT_GPUS = rf"(?<!nvidia-)docker (container )?run (-\w|--\w|\S{{1,80}}[/:]\w)(?![\s\S]{{0,600}}{_GIVES_GPUS})"
_NO_GPU = r"Found no NVIDIA driver|is_available\(\)[\s\S]{0,20}False|libcuda\.so\.1: cannot open"
_NO_SMI = r"nvidia-smi\W{1,3}(command not found|not found|executable file not found)"

FAULTS = (
    Fault(
        "nccl-shared-memory",
        "NCCL cannot start in Docker's default 64 MB of shared memory",
        "https://github.com/NVIDIA/nccl/issues/342",
        cures=(Cure(_MOUNT, error=_KUBERNETES), Cure("Run the container with --shm-size=2g")),
        errors=(
            "Error while creating shared memory segment",
            "posix_fallocate failed ?: No space left on device",
            "failed to extend /dev/shm/nccl",
        ),
        hints=(
            rf"docker (container )?run(?![\s\S]{{0,600}}({_HAS_ROOM})) ... unhandled system error|ncclSystemError",
            r"NCCL WARN ... Bus error|SIGBUS",
            "docker|container|kubernetes ... NCCL Error 2: unhandled system error",
        ),
        sample="NCCL WARN Error while creating shared memory segment /dev/shm/nccl-AbCdEf (size 9637888)",
        ask="df -h /dev/shm",
        device="cuda",
        probes=("ddp/collectives",),
        failures=(Failure(("ddp",), "/dev/shm|shared memory|SIGBUS"),),
    ),
    Fault(
        "dataloader-shared-memory",
        "DataLoader's workers pass batches through /dev/shm, which is full. Docker gives it 64 MB by default",
        "https://github.com/pytorch/pytorch/issues/5040",
        cures=(
            Cure(f"{_MOUNT}, or set num_workers=0", error=_KUBERNETES),
            Cure("Enlarge /dev/shm (in Docker, with --shm-size=8g or --ipc=host), or set num_workers=0"),
        ),
        errors=(
            r"DataLoader worker .{0,30} killed by signal: Bus error",
            "Unexpected bus error encountered in worker",
            "workers are out of shared memory",
            r"unable to (write to|resize) file </torch_",
            r"unable to allocate shared memory ?\(shm\)",
        ),
        sample="RuntimeError: DataLoader worker (pid 37) is killed by signal: Bus error. It is possible that "
        "dataloader's workers are out of shared memory.",
        ask="df -h /dev/shm",
    ),
    Fault(
        "base-requirement",
        "The container engine refuses to start an NVIDIA image whose CUDA is newer than the driver admits",
        "https://github.com/pytorch/test-infra/issues/6465",
        cures=(
            Cure("Use an older or a plain Ubuntu base, since torch's wheel brings its own CUDA, or upgrade the driver"),
        ),
        errors=("unsatisfied condition: cuda ?>=",),
        sample="nvidia-container-cli: requirement error: unsatisfied condition: cuda>=12.6, please update your driver",
    ),
    Fault(
        "container-without-gpu",
        "The container was started without the host's GPUs",
        "https://github.com/aim-uofa/AdelaiDet/issues/348",
        cures=(
            Cure("`docker build` has no GPU: do that step when the container runs", error="failed to solve"),
            Cure("Pass --gpus all to `docker run`, or reserve the device in Compose. The host needs NVIDIA's toolkit"),
        ),
        errors=(
            "The NVIDIA Driver was not detected",
            "failed to solve ... Found no NVIDIA driver",
            f"{_RUN_WITHOUT_GPUS} ... {_NO_GPU}|{_NO_SMI}",
            # The engine brings nvidia-smi together with the GPUs. Docker names a container with twelve digits.
            rf"root@[\da-f]{{12}}: ... {_NO_SMI}",
        ),
        hints=(rf"\bdocker\b ... {_NO_GPU}|CUDA is not available",),
        # Only a container that has the host's driver gets these answers from it.
        unless=(rf"docker (container )?run [^\n]{{0,300}}{_GIVES_GPUS}", "system is too old|cudaGetDeviceCount"),
        sample="WARNING: The NVIDIA Driver was not detected.  GPU functionality will not be available.",
        supersedes=SEQUELS,
        ask="nvidia-smi",
        needs=(When(not_on=("macOS", "Jetson", "ROCm")),),
        device="cuda",
    ),
    Fault(
        "no-container-toolkit",
        "The container engine cannot hand out GPUs, since the NVIDIA Container Toolkit is not installed or not set up",
        "https://github.com/NVIDIA/nvidia-docker/issues/1034",
        cures=(
            Cure(
                "Describe the GPUs to the engine",
                error="unresolvable CDI",
                command="sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml",
            ),
            Cure(
                "Install nvidia-container-toolkit on the host, beside a Docker that is not a snap, and set it up",
                command="sudo nvidia-ctk runtime configure --runtime=docker && sudo systemctl restart docker",
            ),
        ),
        errors=(
            "could not select device driver .{0,20}with capabilit",
            "unknown (or invalid runtime name:|runtime specified) nvidia",
            r"unresolvable CDI devices nvidia\.com",
            "failed to discover GPU vendor from CDI",
        ),
        sample='docker: Error response from daemon: could not select device driver "" with capabilities: [[gpu]].',
    ),
    Fault(
        "container-lost-gpu",
        "The container's cgroup denies it the GPUs, as happens when systemd reloads on the host",
        "https://github.com/NVIDIA/nvidia-docker/issues/1730",
        cures=(
            Cure(
                "Restart the container. To keep it from coming back, pass the GPUs by CDI, or set Docker's "
                "native.cgroupdriver=cgroupfs. If it never worked, set no-cgroups = false in the toolkit's config.toml"
            ),
        ),
        errors=("Failed to initialize NVML: Unknown Error",),
        sample="Failed to initialize NVML: Unknown Error",
        supersedes=SEQUELS,
    ),
    Fault(
        "docker-desktop-too-old",
        "Windows drivers since 555 need a library in the container that an older Docker Desktop or container toolkit "
        "does not pass in",
        "https://github.com/NVIDIA/nvidia-container-toolkit/issues/520",
        cures=(Cure("Upgrade to Docker Desktop 4.31, or inside WSL to nvidia-container-toolkit 1.14.4, at least"),),
        errors=("Error 500: named symbol not found",),
        sample="Unexpected error from cudaGetDeviceCount(). Error 500: named symbol not found",
        supersedes=SEQUELS,
        device="cuda",
    ),
    Fault(
        "docker-forbids-threads",
        "An old Docker's seccomp profile forbids clone3, with which the glibc of newer images starts threads",
        "https://github.com/OpenBMB/XAgent/issues/266",
        cures=(Cure("Upgrade Docker to 20.10.10 at least, or use an older base, such as Ubuntu 20.04"),),
        errors=(r"pthread_create failed for thread \d+ of \d+: Operation not permitted",),
        sample="OpenBLAS blas_thread_init: pthread_create failed for thread 1 of 16: Operation not permitted",
        ask="docker version",
    ),
)
