# Known faults, each no wider than its evidence. docs/matrix.md describes the keys.

- id: fast-jl-zeros-v100
  text: fast_jl's batch-32 kernel cannot launch on a V100, and torch 1.13 drops the error, so the projection is all zeros
  fix: Set max_batch_size to 8 or 16, and use torch 2.0 or later, which reports a failed launch
  url: https://github.com/MadryLab/trak/issues/24
  probe: fast_jl/parity
  when: {gpu: [V100, V100S], torch: "1.13", packages: {fast-jl: "*"}}
  errors:
    - 'project_rademacher_32.{0,80}\bzero'
    - 'test_rademacher\.py::test_odd - AssertionError'  # https://github.com/MadryLab/trak/issues/23
    - '(fast[-_]jl|CudaProjector|\btrak) ... \bV100 ... (all[ -]zero|zero vector|\bzeros\b(?![(_])|diagonal element 1 is zero)'

- id: fast-jl-launch-v100
  text: fast_jl's batch-32 kernel asks for more resources than a V100 has
  fix: Set max_batch_size to 8 or 16
  url: https://github.com/MadryLab/trak/issues/24
  probe: fast_jl/launch
  when: {gpu: [V100, V100S], torch: ">=2.0", packages: {fast-jl: "*"}}
  errors: [(fast_jl|CudaProjector|project_rademacher) ... too many resources requested for launch]

- id: fast-jl-zeros-h100
  text: fast_jl returned all zeros on an H100 with a CUDA 11.8 torch, in an environment that also held CUDA 12.8; the cause is unknown
  fix: Build fast_jl afresh where only one CUDA is installed, and check it with the fast_jl probes
  url: https://github.com/MadryLab/trak/issues/81
  probe: fast_jl/reported-shape
  when: {gpu: H100, cuda: "11.8", packages: {fast-jl: "*"}}
  errors: ['(fast[-_]jl|CudaProjector|\btrak) ... \bH100 ... (all[ -]zero|\bzeros\b(?![(_])|\[\[0\., 0\., 0\.,)']

- id: magma-singular-k80
  text: The MAGMA in torch 1.3.0 fails on a K80, and calls healthy matrices singular
  fix: Use torch 1.3.1 or later
  url: https://github.com/pytorch/pytorch/issues/29096
  probe: inverse/read-back
  when: {gpu: K80, torch: ">=1.2,<1.3.1"}  # 1.2 brought the same MAGMA
  errors:
    - 'inverse_cuda: .{0,40}U\(\d{7,10}, ?\d{7,10}\) is zero'
    - '\bK80 ... (magma|inverse) ... invalid device function'

- id: cusolver-syevd
  text: cuSOLVER before CUDA 12.1 update 1 crashes in eigh on some ill-conditioned or low-rank matrices, and takes the CUDA context with it
  fix: Use a torch built for CUDA 12.1 or later, such as 2.1.0+cu121; the base image's CUDA makes no difference
  url: https://github.com/pytorch/pytorch/issues/94772
  probe: [eigh/ill-conditioned, eigh/rank-one]
  when:
    - {cuda: ">=11.6,<=12.0"}
    - {cuda: "12.1", cusolver: "<11.4.5"}
  errors:
    - 'CUSOLVER_STATUS_EXECUTION_FAILED[\s\S]{0,40}cusolverDn[XSD]syevd'
    - syevd ... illegal memory access  # https://github.com/mlcommons/algorithmic-efficiency/issues/655

- id: lazy-linalg-threads
  text: A process's first CUDA linalg call can raise when several threads make it at once, as under DataParallel
  fix: Use one process for each GPU (torchrun), or make one linalg call on the GPU before starting threads
  url: https://github.com/pytorch/pytorch/issues/90613
  probe: threads/first-linalg-call
  when: {torch: ">=1.13,<=2.16"}
  errors: ['lazy\swrapper\sshould\sbe\scalled\sat\smost\sonce']

- id: cufft-ada
  text: Every FFT fails on Ada GPUs with a torch built for CUDA 11.7 or older
  fix: Use a torch built for CUDA 11.8 or later
  url: https://github.com/pytorch/pytorch/issues/88038
  probe: fft/transforms
  when: {capability: "8.9", cuda: "<=11.7"}
  errors: ['((\b|RTX)40[5-9]0\b|\bL40?S?\b|\bAda\b) ... CUFFT_INTERNAL_ERROR']

- id: cublas-h20
  text: cuBLAS 12.1.3.1 dies of a floating-point exception on an H20 in some half-precision matmul shapes
  fix: Use a torch built for CUDA 12.4 or later, or override nvidia-cublas-cu12 with a newer one
  url: https://github.com/pytorch/pytorch/issues/133548
  probe: matmul/half-shapes
  when: {gpu: H20, cublas: 12.1.3}
  errors: ['(?<![a-z0-9])H20(?![a-z0-9]) ... (Floating[ -]point exception|SIGFPE)']

- id: cudnn-conv3d
  text: cuDNN 9.8 to 9.12 gives silently wrong results for large bfloat16 3-D convolutions
  fix: Use torch 2.9 or later, which avoids that kernel, or a newer cuDNN
  url: https://github.com/pytorch/pytorch/issues/163539
  probe: convolution/large-3d
  # torch 2.9 goes around it: https://github.com/pytorch/pytorch/pull/163581
  when: {cudnn: ">=9.8,<9.13", capability: ">=8.0", torch: "<2.9"}

- id: nccl-blackwell
  text: NCCL 2.26.2 hits an illegal memory access on an RTX PRO 6000 Blackwell once a collective reaches 512 KiB
  fix: Use torch 2.8 or later, or override nvidia-nccl-cu12 with a newer one
  url: https://github.com/NVIDIA/nccl/issues/2418
  probe: ddp/collectives
  when: {gpu: RTX PRO 6000, nccl: 2.26.2}

- id: numpy-2
  text: torch 2.2 and older cannot use NumPy 2, so the import warns and Tensor.numpy() raises
  fix: Install numpy<2, or use torch 2.3 or later
  url: https://github.com/pytorch/pytorch/issues/107302
  probe: identity/numpy
  device: any
  when: {torch: "<=2.2", packages: {numpy: ">=2"}}
  errors: [compiled using NumPy 1\.x cannot be run in, "Failed to initialize NumPy: _ARRAY_API not found"]

# Measured on a CPU; docs/probes.md has the releases and the processor.

- id: eigh-large-float32
  text: float32 eigh of a matrix of size 2,900 raises on the CPU
  fix: Use float64, or another torch release
  url: https://github.com/pytorch/pytorch/issues/145801
  probe: eigh/large-diagonal
  device: cpu
  when: {torch: ">=2.5,<=2.6"}
  errors: [Parameter 8 was incorrect on entry to SSYEVD]

- id: threaded-solve
  text: A batched solve can raise or hang on the CPU after torch.set_num_threads
  fix: Set OMP_NUM_THREADS instead
  url: https://github.com/pytorch/pytorch/issues/142815
  probe: linalg/threaded-solve
  device: cpu
  when: {torch: ">=2.0,<=2.16"}
  errors: ['Parameter 6 was incorrect on entry to [SDCZ]LASWP', Pivots given to lu_solve must all be greater or equal to 1]

- id: lstsq-rank
  text: Batched lstsq gives wrong solutions on the CPU when the matrices differ in rank
  fix: Solve them one by one, or use torch 2.16 or later
  url: https://github.com/pytorch/pytorch/issues/187411
  probe: linalg/lstsq-rank
  device: cpu
  when: {torch: ">=1.13,<=2.13"}

- id: bfloat16-accumulation
  text: Without oneDNN, a bfloat16 matmul on the CPU also adds up in bfloat16
  fix: Use torch 2.1 or later
  url: https://github.com/pytorch/pytorch/issues/95125
  probe: matmul/bfloat16-accumulation
  device: cpu
  when: {torch: ">=1.13,<=2.0"}

- id: attention-window
  text: scaled_dot_product_attention is wrong on the CPU under a long sliding-window mask
  fix: Use torch 2.5 or later
  url: https://github.com/pytorch/pytorch/issues/127055
  probe: attention/window
  device: cpu
  when: {torch: "2.3"}

- id: store-compare-set
  text: A distributed store's compare_set crashes on Python 3.12
  fix: Use Python 3.11, or torch 2.5 or later
  url: https://github.com/pytorch/pytorch/issues/125990
  probe: ddp/store
  device: cpu
  when: {torch: "2.3", python: "3.12"}

- id: torchrun-python-311
  text: torchrun cannot start any worker with torch 1.13 on Python 3.11
  fix: Use Python 3.10, or torch 2.0 or later
  url: https://github.com/meta-llama/llama/issues/86
  probe: ddp/gradients
  device: any
  when: {torch: "1.13", python: "3.11"}
  errors: ['val_or_map\.get ... NoneType. object has no attribute .get']

- id: gloo-strided-gather
  text: gloo's gather sends the wrong elements of a tensor that is not contiguous
  fix: Call .contiguous() first, or use torch 2.13 or later
  url: https://github.com/pytorch/pytorch/issues/74809
  probe: ddp/strided-gather
  device: cpu
  when: {torch: ">=1.13,<=2.7"}

# Corner cases that were reproduced on one H100 with torch 2.11.0+cu130. Other versions and GPUs are their reports'.
# A release that is not listed has not been tried, and may well have the fault.

- id: cudnn-attention-nan
  text: The default attention's gradient for the query is NaN with a mask, a length of 64 modulo 128 and scores all below -89
  fix: Call torch.backends.cuda.enable_cudnn_sdp(False)
  url: https://github.com/pytorch/pytorch/issues/196678
  probe: "attention/extremes[cudnn]"
  advisory: true
  when: {gpu: [H100, H200], torch: ">=2.11,<=2.13"}  # 2.13: https://github.com/huggingface/trl/issues/7181

- id: attention-65536-heads
  text: Memory-efficient attention raises from 65,536 heads on
  fix: Split the heads among several calls
  url: https://github.com/pytorch/pytorch/issues/142228
  probe: "large/lengths[attention]"
  advisory: true
  when: {gpu: H100, torch: "2.11"}

- id: attention-dropout-repeats
  text: Memory-efficient attention drops the same entries in heads that lie 2^32 scores apart
  fix: Select another back end, or keep a call below 2^32 scores
  url: https://github.com/pytorch/pytorch/pull/188015
  probe: attention/huge-dropout
  advisory: true
  when: {gpu: H100, torch: "2.11"}

- id: attention-huge-mask
  text: Memory-efficient attention gives wrong rows with a mask of over 2^32 entries
  fix: Split the queries among several calls
  url: https://github.com/pytorch/pytorch/issues/187227
  probe: attention/huge-mask
  advisory: true
  when: {capability: ">=8.0", torch: ">=2.11,<=2.13"}  # reported in a nightly of 2.14, for sm80 and later

- id: attention-misaligned
  text: Memory-efficient attention loses the CUDA context on input that does not start at a multiple of 16 bytes
  fix: Clone such views first; .contiguous() does not move them
  url: https://github.com/pytorch/pytorch/issues/183484
  probe: sweep/attention
  advisory: true
  when: {gpu: H100, torch: "2.11"}
  errors: ['scaled_dot_product_attention ... CUDA error: misaligned address']

- id: arange-past-32-bits
  text: arange leaves its elements from 2^32 on as zero
  fix: Make so long a range in pieces
  url: https://github.com/pytorch/pytorch/issues/197673
  probe: large/ranges
  advisory: true
  when: {gpu: H100, torch: ">=2.11,<2.14.1"}

- id: adaptive-pool-long
  text: adaptive_avg_pool2d is wrong once its input's length times its output's passes 2^31
  fix: Pool such inputs on the CPU
  url: https://github.com/pytorch/pytorch/issues/176784
  probe: "large/resampling[average]"
  advisory: true
  when: {gpu: H100, torch: "2.11"}

- id: avg-pool-channels-last
  text: With padding, avg_pool2d's gradient is wrong for channels-last input
  fix: Call .contiguous() on the input of a padded avg_pool2d
  url: https://github.com/pytorch/pytorch/issues/188344
  probe: sweep/avg_pool2d
  advisory: true
  when: {gpu: H100, torch: "2.11"}

- id: sort-negative-nan
  text: sort and topk take a NaN whose sign bit is set for the lowest value, and the CPU's casts to bfloat16 make such NaN
  fix: Replace NaN before you sort, with nan_to_num
  url: https://github.com/pytorch/pytorch/issues/190781
  probe: [sweep/sort-sign, sweep/sort_1d-sign]  # torch 2.13 is right in rows of up to 128
  advisory: true
  when: {gpu: H100, torch: ">=2.10,<=2.13"}

# There is no public report. tests/data/h100 holds the failure, in the probe that eigh/null-space was split from.
- id: eigh-null-space
  text: The eigenvectors that eigh gives for the zero eigenvalues of a large rank-one float32 matrix are not orthogonal
  fix: If you use those eigenvectors, decompose on the CPU
  probe: "eigh/null-space[rank-one]"
  advisory: true
  when: {gpu: H100, torch: "2.11", cusolver: 12.0.4}

- id: scaled-mm-result-scale
  text: _scaled_mm ignores scale_result for FP8 output
  fix: Ask for a wider output, and scale and round it yourself
  url: https://github.com/pytorch/pytorch/issues/190449
  probe: precision/fp8-result-scale
  advisory: true
  when: {gpu: H100, torch: ">=2.10,<=2.13"}  # reported until July 2026

- id: graphed-accumulation
  text: After make_graphed_callables, a second micro-batch overwrites the first one's gradient
  fix: Do not accumulate gradients through a graphed callable
  url: https://github.com/pytorch/pytorch/issues/181723
  probe: training/graphed-accumulation
  advisory: true
  when: {gpu: H100, torch: "2.11"}

- id: compile-modulated-norm
  text: torch.compile leaves part of a gradient unwritten when chunks of one parameter scale and shift two layer norms
  fix: Give each scale and shift a parameter of its own
  url: https://github.com/pytorch/pytorch/issues/193061
  probe: compile/reductions
  advisory: true
  when: {gpu: H100, torch: ">=2.10,<=2.13"}  # its fix was posted in August 2026

# These three show on a CPU too.

- &fused-sgd
  id: fused-sgd-first-skip
  text: Fused SGD's momentum is garbage when GradScaler skips the first step
  fix: With GradScaler, leave out fused=True for SGD
  url: https://github.com/LibreYOLO/libreyolo/pull/771
  probe: training/fused-first-skip
  advisory: true
  when: {gpu: H100, torch: "2.11"}

- <<: *fused-sgd
  id: fused-sgd-first-skip-cpu
  device: cpu
  when: [{torch: "2.11"}, {torch: "2.16"}]

- &slice-scatter
  id: compile-slice-scatter
  text: torch.compile's gradient is wrong for a sum along the dimension of a slice_scatter
  fix: Keep that step out of torch.compile
  url: https://github.com/pytorch/pytorch/issues/180164
  probe: compile/scatters
  advisory: true
  when: {gpu: H100, torch: "2.11"}

- <<: *slice-scatter
  id: compile-slice-scatter-cpu
  device: cpu
  when: {torch: "2.11"}

- &int64-product
  id: compile-int64-product
  text: torch.compile multiplies an int64 arange by a constant in 32 bits, so the product wraps
  fix: Make the range outside the compiled function
  url: https://github.com/pytorch/pytorch/issues/175966
  probe: compile/integers
  advisory: true
  when: {gpu: H100, torch: ">=2.11,<=2.12"}  # a nightly of 2.13: https://github.com/pytorch/pytorch/issues/183901

- <<: *int64-product
  id: compile-int64-product-cpu
  device: cpu
  when: [{torch: "2.11"}, {torch: "2.16"}]

# These depend on how an environment is put together or started, so only their error text shows them.

- id: nccl-shared-memory
  text: NCCL cannot start in Docker's default 64 MB of shared memory
  fix: Run the container with --shm-size=2g --ulimit memlock=-1
  url: https://github.com/NVIDIA/nccl/issues/342
  probe: ddp/collectives
  errors: [Error while creating shared memory segment, 'posix_fallocate failed ?: No space left on device', failed to extend /dev/shm/nccl]

- id: driver-too-old
  text: With a driver older than its CUDA major, torch only warns, and code falls back to the CPU
  fix: Use a torch built for a CUDA that the driver supports, or upgrade the driver
  url: https://github.com/pytorch/pytorch/issues/112553
  probe: identity/gpu
  errors: [NVIDIA driver on your system is too old, CUDA driver version is insufficient]

- id: nvjitlink-shadowed
  text: An older libnvJitLink on LD_LIBRARY_PATH shadows the one that torch's cuSPARSE needs
  fix: Take the system's CUDA off LD_LIBRARY_PATH
  url: https://github.com/pytorch/pytorch/issues/144244
  errors: ['symbol:? _{0,2}nvJitLink']

- id: cublas-mixed
  text: cuBLAS and cuBLASLt from different installs make half-precision matmul fail
  fix: Take the system's CUDA off LD_LIBRARY_PATH
  url: https://github.com/pytorch/pytorch/issues/174949
  errors: ['CUBLAS_STATUS_INVALID_VALUE when calling .?cublasGemm(StridedBatched)?Ex']

- id: torchvision-mismatch
  text: torchvision was built for another torch release or flavour, so its operators are missing
  fix: Install torch and torchvision together, from one index
  url: https://github.com/pytorch/vision/issues/9077
  errors: ["operator torchvision::nms does not exist"]

- id: executable-stack
  text: glibc 2.41 and later refuse a library that asks for an executable stack
  fix: Use a newer build of that library, or an older base
  url: https://github.com/conda-forge/pytorch-cpu-feedstock/issues/350
  errors: [cannot enable executable stack]

- id: ptx-too-new
  text: The driver cannot compile PTX from a newer toolkit than its own
  fix: Compile for this GPU's own architecture, or with an older toolkit, or upgrade the driver
  url: https://github.com/MadryLab/trak/issues/68
  errors: [PTX was compiled with an unsupported toolchain]

- id: no-kernels
  text: torch, or an extension, was compiled without kernels for this GPU
  fix: Use a torch built for this GPU; if torch has the kernels, rebuild the extension that raises
  url: https://github.com/pytorch/pytorch/issues/31285
  errors: [no kernel image is available, is not compatible with the current\sPyTorch installation]

- id: cpu-build
  text: This torch is a CPU build
  fix: Uninstall torch, and install a CUDA build from its own index
  url: https://github.com/pytorch/pytorch/issues/30664
  errors: [Torch not compiled with CUDA enabled]

- id: extension-other-torch
  text: An extension was compiled for another build of torch, so it asks for a symbol that this one lacks
  fix: Rebuild it against the installed torch, with --no-build-isolation and without pip's cache
  url: https://github.com/Dao-AILab/flash-attention/issues/784
  errors: ['undefined(?<!libtorch_cuda\.so: undefined)(?<!libtorch_python\.so: undefined) symbol: _ZNK?(2at|3c10|5torch)']

- id: nvcc-mismatch
  text: torch refuses to compile an extension with an nvcc of another CUDA major than its own
  fix: Install the nvcc of torch's CUDA and point CUDA_HOME at it, or use a torch built for this nvcc's CUDA
  url: https://github.com/vllm-project/vllm/issues/1453
  errors: [mismatches the version that was used to compile]

- id: setuptools-70
  text: torch 2.1 and older import packaging from pkg_resources, which setuptools 70 removed, so no extension builds
  fix: Install 'setuptools<70', or use torch 2.2 or later
  url: https://github.com/pypa/setuptools/issues/4385
  errors: ['cpp_extension ... (cannot import name .packaging. from|No module named) .pkg_resources']

- id: base-requirement
  text: The container engine refuses to start an NVIDIA image whose CUDA is newer than the driver admits
  fix: Use an older or a plain Ubuntu base, since torch's wheel brings its own CUDA, or upgrade the driver
  url: https://github.com/pytorch/test-infra/issues/6465
  errors: ['unsatisfied condition: cuda>=']
