# CUDA toolkits, and the base images that hold them. Nothing is said about what is not listed here.
sources:
  drivers: https://docs.nvidia.com/deploy/cuda-compatibility/minor-version-compatibility.html
  toolkits: https://github.com/spack/spack-packages/blob/develop/repos/spack_repo/builtin/packages/cuda/package.py
  images: https://docs.nvidia.com/datacenter/cloud-native/container-toolkit/latest/docker-specialized.html
  forward-compatibility: https://docs.nvidia.com/deploy/cuda-compatibility/forward-compatibility.html
  last-branch-580: https://www.neowin.net/amp/nvidia-is-soon-ending-driver-support-for-some-of-its-most-legendary-graphics-cards/
  last-branch-470: https://www.tomshardware.com/news/nvidia-will-kill-off-support-for-kepler-gpus-with-next-r470-driver

# The last driver branch, by capability or its major: of Kepler, Maxwell, Pascal and Volta.
last-branch: {"3": 470, "5": 580, "6": 580, "7.0": 580}

# By CUDA major: the oldest driver that runs its cubins, and the oldest GPU that it compiles for.
majors:
  "11": {driver: 450.80.02, capability: "3.5"}
  "12": {driver: 525.60.13, capability: "5.0"}
  "13": {driver: "580", capability: "7.5"}

#   branch   the driver that came with the toolkit, which its PTX needs
#   gpus     the capabilities that it was the first to know, whose GPUs need that branch too
#   tag      an nvidia/cuda tag, as <version>-<base or devel>-<system>
#   older    the older driver branches that nvidia/cuda's NVIDIA_REQUIRE_CUDA admits, and whether on GeForce too.
#            Those of 11.7.1 and 13.2.1 were read in third parties' copies of NVIDIA's Dockerfiles.
toolkits:
  "11.6": {branch: 510}
  "11.7": {branch: 515, tag: [11.7.1, ubuntu22.04], older: [470], geforce: true}
  "11.8": {branch: 520, gpus: ["8.9", "9.0"], tag: [11.8.0, ubuntu22.04], older: [470], geforce: true}
  "12.0": {branch: 525}
  "12.1": {branch: 530, tag: [12.1.1, ubuntu22.04], older: [470, 525], geforce: true}
  "12.2": {branch: 535}
  "12.3": {branch: 545}
  "12.4": {branch: 550, tag: [12.4.1, ubuntu22.04], older: [470, 525, 535], geforce: true}
  "12.5": {branch: 555}
  "12.6": {branch: 560, tag: [12.6.3, ubuntu24.04], older: [470, 535, 550]}
  "12.8": {branch: 570, gpus: ["10.0", "12.0"], tag: [12.8.1, ubuntu24.04], older: [470, 535, 550, 560, 565]}
  "12.9": {branch: 575, gpus: ["10.3", "12.1"], tag: [12.9.1, ubuntu24.04], older: [535, 550, 560, 565, 570]}
  "13.0": {branch: 580, tag: [13.0.2, ubuntu24.04], older: [535, 550, 565, 570, 575]}
  "13.1": {branch: 590}
  "13.2": {branch: 595, tag: [13.2.1, ubuntu24.04], older: [535, 570, 580, 590]}
  "13.3": {branch: 610}

glibc:
  ubuntu: {"18.04": "2.27", "20.04": "2.31", "22.04": "2.35", "24.04": "2.39"}
  debian: {"10": "2.28", "11": "2.31", "12": "2.36", "13": "2.41"}
  rhel: {"7": "2.17", "8": "2.28", "9": "2.34"}
  codenames: {bionic: "2.27", focal: "2.31", jammy: "2.35", noble: "2.39", buster: "2.28", bullseye: "2.31", bookworm: "2.36", trixie: "2.41"}

# nvcr.io/nvidia/pytorch. Their architectures are not published, so only inspection can tell those.
ngc:
  "22.11": {torch: 1.13.0a0, cuda: "11.8", python: "3.8", ubuntu: "20.04", capability: "6.0", source: "https://github.com/MadryLab/trak/issues/24"}
  # It is older than CUDA 12.1.1, so its cuSOLVER is taken to be 12.1.0's.
  "23.03": {torch: 2.0.0a0, cuda: "12.1", python: "3.8", ubuntu: "20.04", cusolver: 11.4.4.55, source: secondhand}
  "23.10": {torch: 2.1.0a0, cuda: "12.2", python: "3.10", ubuntu: "22.04", source: secondhand}
  "24.06": {torch: 2.4.0a0, cuda: "12.5", python: "3.10", ubuntu: "22.04", source: &triton "https://github.com/triton-inference-server/server/blob/main/docs/introduction/compatibility.md"}
  "25.01": {torch: 2.6.0a0, cuda: "12.8", python: "3.12", ubuntu: "24.04", source: *triton}
  "25.03": {torch: 2.7.0a0, cuda: "12.8", python: "3.12", ubuntu: "24.04", source: *triton}
  "25.06": {torch: 2.8.0a0, cuda: "12.9", python: "3.12", ubuntu: "24.04", source: *triton}
  "25.10": {torch: 2.9.0a0, cuda: "13.0", python: "3.12", ubuntu: "24.04", source: *triton}
  "25.12": {torch: 2.10.0a0, cuda: "13.1", python: "3.12", ubuntu: "24.04", source: "https://docs.nvidia.com/deeplearning/frameworks/pytorch-release-notes/rel-25-12.html"}
  "26.03": {torch: "2.11", cuda: "13.2", python: "3.12", ubuntu: "24.04", source: &lablup "https://github.com/lablup/backend.ai-kernels/tree/main/vendor/ngc-pytorch"}
  "26.06": {torch: "2.13", cuda: "13.3", python: "3.12", ubuntu: "24.04", source: *lablup}
