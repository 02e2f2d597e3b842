version: 1

# torch's wheels bring their own CUDA libraries, so the small `base` images do. The build adds the compiler that they lack.
bases:
  cpu: ubuntu:24.04
  cu117:
    image: nvidia/cuda:11.7.1-base-ubuntu22.04
    build: nvidia/cuda:11.7.1-devel-ubuntu22.04
  cu118:
    image: nvidia/cuda:11.8.0-base-ubuntu22.04
    build: nvidia/cuda:11.8.0-devel-ubuntu22.04
  cu121:
    image: nvidia/cuda:12.1.1-base-ubuntu22.04
    build: nvidia/cuda:12.1.1-devel-ubuntu22.04
  cu124:
    image: nvidia/cuda:12.4.1-base-ubuntu22.04
    build: nvidia/cuda:12.4.1-devel-ubuntu22.04
  cu126:
    image: nvidia/cuda:12.6.3-base-ubuntu24.04
    build: nvidia/cuda:12.6.3-devel-ubuntu24.04
  cu128:
    image: nvidia/cuda:12.8.1-base-ubuntu24.04
    build: nvidia/cuda:12.8.1-devel-ubuntu24.04
  cu130:
    image: nvidia/cuda:13.0.2-base-ubuntu24.04
    build: nvidia/cuda:13.0.2-devel-ubuntu24.04
  cu132:
    image: nvidia/cuda:13.2.1-base-ubuntu24.04
    build: nvidia/cuda:13.2.1-devel-ubuntu24.04
  ngc22.11: {image: "nvcr.io/nvidia/pytorch:22.11-py3", python: 3.8}
  ngc23.03: {image: "nvcr.io/nvidia/pytorch:23.03-py3", python: 3.8}
  ngc25.12: {image: "nvcr.io/nvidia/pytorch:25.12-py3", python: 3.12}

targets:
  k80: {gpu: K80, driver: 470}
  v100: {gpu: V100, driver: 535.216.01}
  t4: {gpu: T4}
  a100: {gpu: A100}
  rtx4090: {gpu: RTX 4090}
  h100: {gpu: H100}
  b200: {gpu: B200}
  rtx5090: {gpu: RTX 5090}

defaults:
  python: 3.11
  packages: [numpy, pip]    # pip, so that an image built on top of a cell can add to it

matrix:
  - {cuda: cu117, torch: 1.13.1, python: 3.10}    # its torchrun does not start on 3.11
  - {cuda: [cu118, cu121], torch: [2.1.0, 2.4]}
  - {cuda: cu124, torch: 2.6}
  - {cuda: cu126, torch: [2.7, 2.14]}     # 2.14 is the last release with kernels for the V100
  - {cuda: cu128, torch: 2.10}            # runs on both the V100 and Blackwell
  - {cuda: cu130, torch: 2.14}
  - {cuda: cu132, torch: 2.16}
  - {cuda: cpu, torch: 2.16, targets: []}

  - base: [ngc22.11, ngc23.03, ngc25.12]
    name: "{{ base }}"
    torch: preinstalled
    packages: []

  - base: ngc22.11                        # a stock wheel over NGC, as in TRAK's report of zeros on the V100
    name: ngc22.11-torch1.13
    cuda: cu117
    torch: 1.13.1
    python: 3.8
