name: Report an environment
description: Send what `torchmatrix doctor` found on your machine, to be shown in the report.
title: "Reported environment: "
body:
  - type: markdown
    attributes:
      value: |
        Activate the environment that has your torch, and run:

        ```sh
        torchmatrix doctor --output doctor.json
        ```

        A run in which everything passed is welcome too. Read the file before you attach it. It discloses:

        - The CPU model, the model and compute capability of each visible GPU, and the driver version.
        - The operating system and architecture, and whether it is a container, conda, WSL, Jetson or ROCm.
        - The versions of Python, torch and CUDA, the GPU architectures that torch was built for, and the distributed back ends that ran.
        - The name and version of every installed Python package, private ones too.
        - The paths of torch and of the libraries that it loads, with their versions, and the file names and GPU kernels of those and of installed extensions.
        - torch's TF32 settings, the environment variables that override them, and a CUDA image's version and driver requirement.
        - Each probe's outcome, error, time and message. A message may quote a path or what a library printed.
        - When it ran, a random id, which probes were chosen, and the version and commit of torchmatrix.

        Your user name, your home folder, the host's name and secrets in URLs and variables are masked. Other folder names stay.
  - type: textarea
    id: result
    attributes:
      label: Result
      description: Drag doctor.json here. It is too long to paste.
    validations:
      required: true
  - type: input
    id: machine
    attributes:
      label: Machine
      description: Optional. What the file cannot tell, such as the cloud's instance type.
  - type: checkboxes
    id: consent
    attributes:
      label: Publication
      options:
        - label: I have read the file, and it may be published in this repository and on its site.
          required: true
