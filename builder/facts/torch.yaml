# torch releases for Linux. Nothing is said about a release that is not listed here.
#   patches   the patch releases that exist; none are listed while more may come
#   flavours  the CUDA builds on PyTorch's index (`cpu` always exists); more may exist from `others-from` up
#   pypi      the flavour of PyPI's x86-64 wheel; PyPI's aarch64 wheel is `cpu` unless `pypi-arm64` says otherwise
#   python    the oldest and newest Python with a wheel
#   vision, audio   the matching torchvision and torchaudio series
sources:
  - https://github.com/pytorch/pytorch/blob/main/RELEASE.md
  - https://github.com/pytorch/test-infra/blob/main/tools/scripts/generate_binary_build_matrix.py
  - the wheels' own metadata

releases:
  "1.13": {patches: [0, 1], flavours: [cu116, cu117], pypi: cu117, python: ["3.7", "3.11"], vision: "0.14", audio: "0.13"}
  "2.0": {patches: [0, 1], flavours: [cu117, cu118], pypi: cu117, python: ["3.8", "3.11"], vision: "0.15", audio: "2.0"}
  "2.1": {patches: [0, 1, 2], flavours: [cu118, cu121], pypi: cu121, python: ["3.8", "3.11"], vision: "0.16", audio: "2.1"}
  "2.2": {patches: [0, 1, 2], flavours: [cu118, cu121], pypi: cu121, python: ["3.8", "3.12"], vision: "0.17", audio: "2.2"}
  "2.3": {patches: [0, 1], flavours: [cu118, cu121], pypi: cu121, python: ["3.8", "3.12"], vision: "0.18", audio: "2.3"}
  "2.4": {patches: [0, 1], flavours: [cu118, cu121, cu124], pypi: cu121, python: ["3.8", "3.12"], vision: "0.19", audio: "2.4"}
  "2.5": {patches: [0, 1], flavours: [cu118, cu121, cu124], pypi: cu124, python: ["3.9", "3.13"], vision: "0.20", audio: "2.5"}
  "2.6": {patches: [0], flavours: [cu118, cu124, cu126], pypi: cu124, python: ["3.9", "3.13"], vision: "0.21", audio: "2.6"}
  "2.7": {patches: [0, 1], flavours: [cu118, cu126, cu128], pypi: cu126, python: ["3.9", "3.13"], vision: "0.22", audio: "2.7"}
  "2.8": {patches: [0], flavours: [cu126, cu128, cu129], pypi: cu128, python: ["3.9", "3.13"], vision: "0.23", audio: "2.8"}
  "2.9": {patches: [0, 1], flavours: [cu126, cu128, cu129, cu130], pypi: cu128, python: ["3.10", "3.14"], vision: "0.24", audio: "2.9"}
  "2.10": {patches: [0], flavours: [cu126, cu128, cu129, cu130], pypi: cu128, python: ["3.10", "3.14"], vision: "0.25", audio: "2.10"}
  "2.11": {patches: [0], flavours: [cu126, cu128, cu129, cu130], pypi: cu130, pypi-arm64: cu130, python: ["3.10", "3.14"], vision: "0.26", audio: "2.11"}
  "2.12": {patches: [0, 1], flavours: [cu126, cu129, cu130, cu132], pypi: cu130, pypi-arm64: cu130, python: ["3.10", "3.14"], vision: "0.27", audio: "2.11"}
  "2.13": {patches: [0], flavours: [cu126, cu129, cu130, cu132], pypi: cu130, pypi-arm64: cu130, python: ["3.10", "3.14"], vision: "0.28", audio: "2.11"}
  "2.14": {patches: [0, 1], flavours: [cu126, cu130, cu132], others-from: cu134, pypi: cu130, pypi-arm64: cu130, python: ["3.10", "3.14"], vision: "0.29", audio: "2.11"}
  "2.15": {flavours: [cu130, cu132, cu134], others-from: cu130, pypi: cu132, pypi-arm64: cu132, python: ["3.11", "3.15"]}
  "2.16": {flavours: [cu132], others-from: cu130, pypi: cu132, pypi-arm64: cu132, python: ["3.11", "3.15"]}

# The built-in base of `cpu`, and of each flavour whose toolkit has no `tag` in cuda.yaml.
# Changing this or a `tag` outdates the locks of the cells that rely on it.
plain-base: ubuntu:24.04

# The GPU code in the x86-64 wheels, or in those of `platform`. The first row that fits counts. Release wheels hold
# no PTX unless a row says so. scripts/check_architectures.py compares these rows with real wheels.
architectures:
  - {torch: ["1.13", "2.0"], flavours: [cu116, cu117], sm: [37, 50, 60, 70, 75, 80, 86], source: "https://github.com/pytorch/builder/blob/release/2.0/manywheel/build_cuda.sh"}
  - {torch: ["2.0", "2.7"], flavours: [cu118], sm: [37, 50, 60, 70, 75, 80, 86, 90], source: "https://github.com/pytorch/builder/blob/release/2.5/manywheel/build_cuda.sh"}
  - {torch: ["2.1", "2.6"], flavours: [cu121, cu124], sm: [50, 60, 70, 75, 80, 86, 90], source: "https://github.com/pytorch/builder/blob/release/2.5/manywheel/build_cuda.sh"}
  - {torch: ["2.6", "2.14"], flavours: [cu126], sm: [50, 60, 70, 75, 80, 86, 90], source: "https://github.com/replicate/cog/blob/main/pkg/doctor/gpu_compatibility.go"}
  - {torch: ["2.7", "2.7"], flavours: [cu128], sm: [75, 80, 86, 90, 100, 120], ptx: [120], source: "https://github.com/replicate/cog/blob/main/pkg/doctor/gpu_compatibility.go"}
  - {torch: ["2.8", "2.10"], flavours: [cu128, cu129], sm: [70, 75, 80, 86, 90, 100, 120]}  # read from the cu128 wheels; cu129 is secondhand
  - {torch: ["2.11", "2.11"], flavours: [cu128], sm: [75, 80, 86, 90, 100, 120], source: "https://github.com/pytorch/pytorch/issues/175253"}
  - {torch: ["2.13", "2.13"], flavours: [cu129], sm: [75, 80, 86, 90, 100, 120]}  # the table in torch/cuda/__init__.py
  - {torch: ["2.9", "2.16"], flavours: [cu130, cu132, cu134], sm: [75, 80, 86, 90, 100, 120], source: "https://github.com/pytorch/pytorch/issues/188914"}
  - {torch: ["2.11", "2.14"], flavours: [cu126], platform: linux/arm64, sm: [80, 90], source: "https://github.com/pytorch/pytorch/blob/83d5090/.ci/manywheel/build_env_setup.py"}
  - {torch: ["2.11", "2.16"], flavours: [cu130, cu132, cu134], platform: linux/arm64, sm: [80, 90, 100, 110, 120], source: "https://github.com/pytorch/pytorch/blob/83d5090/.ci/manywheel/build_env_setup.py"}

# The libraries that PyPI's x86-64 wheel asks for, from its metadata. They serve until a cell is locked.
libraries:
  "1.13": {cublas: 11.10.3.66, cudnn: 8.5.0.96}
  "2.0": {cublas: 11.10.3.66, cudnn: 8.5.0.96, cusolver: 11.4.0.1, nccl: 2.14.3}
  "2.1": {cublas: 12.1.3.1, cudnn: 8.9.2.26, cusolver: 11.4.5.107, nccl: 2.18.1}
  "2.2": {cublas: 12.1.3.1, cudnn: 8.9.2.26, cusolver: 11.4.5.107, nccl: 2.19.3}
  "2.3": {cublas: 12.1.3.1, cudnn: 8.9.2.26, cusolver: 11.4.5.107, nccl: 2.20.5}
  "2.4": {cublas: 12.1.3.1, cudnn: 9.1.0.70, cusolver: 11.4.5.107, nccl: 2.20.5}
  "2.5": {cublas: 12.4.5.8, cudnn: 9.1.0.70, cusolver: 11.6.1.9, nccl: 2.21.5}
  "2.6": {cublas: 12.4.5.8, cudnn: 9.1.0.70, cusolver: 11.6.1.9, nccl: 2.21.5}
  "2.7": {cublas: 12.6.4.1, cudnn: 9.5.1.17, cusolver: 11.7.1.2, nccl: 2.26.2}
  "2.8": {cublas: 12.8.4.1, cudnn: 9.10.2.21, cusolver: 11.7.3.90, nccl: 2.27.3}
  "2.9": {cublas: 12.8.4.1, cudnn: 9.10.2.21, cusolver: 11.7.3.90, nccl: 2.27.5}
  "2.10": {cublas: 12.8.4.1, cudnn: 9.10.2.21, cusolver: 11.7.3.90, nccl: 2.27.5}
  "2.11": {cublas: 13.1.0.3, cudnn: 9.19.0.56, cusolver: 12.0.4.66, nccl: 2.28.9}
  "2.12": {cublas: 13.1.1.3, cudnn: 9.20.0.48, cusolver: 12.0.4.66, nccl: 2.29.7}
  "2.13": {cublas: 13.1.1.3, cudnn: 9.20.0.48, cusolver: 12.0.4.66, nccl: 2.29.7}
  "2.14": {cublas: 13.1.1.3, cudnn: 9.24.0.43, cusolver: 12.0.4.66, nccl: 2.30.7}
  "2.15": {cublas: 13.4.1.3, cudnn: 9.26.0.51, cusolver: 12.2.0.11, nccl: 2.30.7}
  "2.16": {cublas: 13.4.3.11, cudnn: 9.28.1.4, cusolver: 12.2.0.11, nccl: 2.32.3}

# The oldest glibc that the wheels run on. The first row that fits counts.
glibc:
  - {torch: ["2.7", "2.16"], needs: "2.28"}
  - {torch: ["2.6", "2.6"], flavours: [cu126], needs: "2.28"}
  - {torch: ["1.13", "2.6"], needs: "2.17"}

# What torch needs but its metadata does not say. A constraint installs nothing unless it says `install`.
constraints:
  - requirement: numpy<2
    until: "2.2"
    reason: torch 2.2 and older were compiled against NumPy 1; with NumPy 2, Tensor.numpy() raises
    source: https://github.com/pytorch/pytorch/issues/107302
  - requirement: packaging
    install: true
    until: "2.1"
    reason: torch 2.1 and older import it to compare torch.__version__
    source: measured with torch 2.1.0 (torch/torch_version.py)
  - requirement: setuptools<70
    until: "2.1"
    reason: torch.utils.cpp_extension of torch 2.1 and older does not import with setuptools 70 or later
    source: measured with torch 1.13.1, 2.0.1 and 2.1.0
