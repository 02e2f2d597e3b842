version: 1

gpus: {Tesla T10: 7.5}
faults:
  - {id: our-hang, text: Our kernel hangs on Turing, probe: ddp/collectives, when: {capability: 7.5}}

bases:
  ngc: {image: "standin/ngc:22.11", python: 3.8}
  cu121: {image: "nvidia/cuda:12.1.1-base-ubuntu22.04", build: "nvidia/cuda:12.1.1-devel-ubuntu22.04"}

targets:
  t10: Tesla T10
  v100: {gpu: V100, driver: 535.216.01}

defaults:
  env: {TEAM: vision}

matrix:
  - name: stored
    base: ngc
    torch: preinstalled
    packages: [tomli]
    probes:
      - {name: imports, command: python -c "import tomli", timeout: 60}
    require: [ddp/store]
    waive:
      - {probe: fft, reason: we take no transforms, until: 2099-12-31}
  - cuda: cu121
    torch: [2.1.0, 2.4]
    python: 3.11
    overrides: [filelock==3.13.1]
    extensions: [fast_jl==0.1.3]
    apt: [git]
    platform: linux/amd64
    targets: [v100]

exclude:
  - {torch: 2.4}
