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
