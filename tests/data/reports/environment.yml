name: speech
channels:
  - pytorch
  - nvidia
dependencies:
  - python=3.10.13=h955ad1f_0
  - pytorch=2.0.1=py3.10_cuda11.7_cudnn8.5.0_0
  - pytorch-cuda=11.7=h778d358_5
  - pip:
      - numpy==2.0.1
      - torchmetrics==1.4.0
