version: 1
registries: {quay.io: mirror.example.com/quay}
indexes: {"https://download.pytorch.org/whl": "https://mirror.example.com/torch"}
apt: {"http://archive.ubuntu.com/ubuntu": "https://mirror.example.com/ubuntu"}
network: host
substitutes: {"ubuntu:24.04": "standin/debian:12"}
apptainer: {scratch: $SLURM_TMPDIR}
slurm:
  account: my-lab
  setup: [module load apptainer]
  targets:
    v100: {partition: volta, gres: "gpu:v100:2", time: "1:00:00", memory: 32G}
