# TRAK's CUDA projector, compiled against the cell's own torch. The `fast_jl` probes call its kernels directly.
version: 1

bases:
  cu121:
    image: nvidia/cuda:12.1.1-base-ubuntu22.04
    build: nvidia/cuda:12.1.1-devel-ubuntu22.04   # nvcc and the headers stay out of the final image

targets:
  v100: {gpu: V100, driver: 535.216.01}
  a100: {gpu: A100}
  h100: {gpu: H100, driver: 535.216.01}

matrix:
  - name: fast-jl
    cuda: cu121
    torch: 2.1.0
    packages: [numpy]
    extensions: [fast_jl==0.1.3]
