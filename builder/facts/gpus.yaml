# GPU models by compute capability.
sources:
  - https://developer.nvidia.com/cuda-gpus
  - https://developer.nvidia.com/cuda-legacy-gpus

# These come with their own Arm processor.
arm: [GH200, GB200, GB300, GB10]

capabilities:
  "3.5": [K20, K40]
  "3.7": [K80]
  "5.2": [M40, M60, GTX 970, GTX 980]
  "6.0": [P100]
  "6.1": [P4, P40, GTX 1050, GTX 1060, GTX 1070, GTX 1080, Titan Xp]
  "7.0": [V100, V100S, Titan V, GV100]
  "7.5": [T4, GTX 1650, GTX 1660, RTX 2060, RTX 2070, RTX 2080, Titan RTX, RTX 4000, RTX 5000, RTX 6000, RTX 8000]
  "8.0": [A100, A800, A30]
  "8.6": [A2, A10, A10G, A16, A40, RTX A2000, RTX A4000, RTX A4500, RTX A5000, RTX A6000,
          RTX 3050, RTX 3060, RTX 3070, RTX 3080, RTX 3090]
  "8.9": [L4, L20, L40, L40S, RTX 4050, RTX 4060, RTX 4070, RTX 4080, RTX 4090,
          RTX 2000 Ada, RTX 4000 Ada, RTX 4000 SFF Ada, RTX 4500 Ada, RTX 5000 Ada, RTX 6000 Ada]
  "9.0": [H100, H200, H800, H20, GH200]
  "10.0": [B200, GB200]
  "10.3": [B300, GB300]
  "12.0": [RTX 5050, RTX 5060, RTX 5070, RTX 5080, RTX 5090, RTX PRO 4000, RTX PRO 5000, RTX PRO 6000, RTX 6000D]
  "12.1": [GB10]
