# cu132-torch2.16, rendered by torchmatrix from the matrix and lock.json. Edits here are overwritten.
# Still unpinned: base.

FROM ghcr.io/astral-sh/uv:0.13.15 AS uv

FROM scratch AS tools
COPY --from=uv /uv /
COPY site.sh /

FROM nvidia/cuda:13.2.1-base-ubuntu24.04 AS base

# What torch.compile needs and the base lacks. It is built beside the wheels, and once for all cells on this base.
FROM base AS compiler
USER root
RUN --mount=type=bind,from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=type=bind,source=system.sh,target=/run/system.sh \
    . /run/tools/site.sh && . /run/system.sh && gather_compiler # 6e3b24320aec

FROM base AS interpreter
USER root
RUN --mount=type=bind,from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    . /run/tools/site.sh && export UV_PYTHON_INSTALL_DIR=/opt/python && \
    uv python install --no-bin 3.11.18 && \
    uv venv --clear --managed-python --python 3.11.18 /opt/venv && compile_bytecode /opt/venv/bin/python && share_venv && fix_dates

# CUDA libraries. They keep several cores busy, so the next stages wait for them and run beside cuDNN's one wheel.
# The file mounted for that is the same whatever the libraries are, so those stages stay shared.
FROM interpreter AS cuda
RUN --mount=type=bind,from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=type=bind,source=wheels/cuda.txt,target=/run/wheels.txt \
    . /run/tools/site.sh && install_into /opt/venv/bin/python --require-hashes -r /run/wheels.txt # 0dd25ed80286

# What every torch needs for symbolic shapes and graphs
FROM interpreter AS symbolic
RUN --mount=type=bind,from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=type=bind,source=wheels/symbolic.txt,target=/run/wheels.txt \
    --mount=type=bind,from=cuda,source=/opt/venv/pyvenv.cfg,target=/run/wait \
    . /run/tools/site.sh && install_into /opt/venv/bin/python --require-hashes -r /run/wheels.txt # 9818846505b6

# Other large packages
FROM interpreter AS large
RUN --mount=type=bind,from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=type=bind,source=wheels/large.txt,target=/run/wheels.txt \
    --mount=type=bind,from=cuda,source=/opt/venv/pyvenv.cfg,target=/run/wait \
    . /run/tools/site.sh && install_into /opt/venv/bin/python --require-hashes -r /run/wheels.txt # 395e78c5eb43

# Everything else
FROM interpreter AS packages
RUN --mount=type=bind,from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=type=bind,source=wheels/packages.txt,target=/run/wheels.txt \
    --mount=type=bind,from=cuda,source=/opt/venv/pyvenv.cfg,target=/run/wait \
    . /run/tools/site.sh && install_into /opt/venv/bin/python --require-hashes -r /run/wheels.txt # 7073a994cef9

FROM cuda AS heavy

# cuDNN
RUN --mount=type=bind,from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=type=bind,source=wheels/cudnn.txt,target=/run/wheels.txt \
    . /run/tools/site.sh && install_into /opt/venv/bin/python --require-hashes -r /run/wheels.txt # ca6280afb7b2

# torch
RUN --mount=type=bind,from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=type=bind,source=wheels/torch.txt,target=/run/wheels.txt \
    . /run/tools/site.sh && install_into /opt/venv/bin/python --require-hashes -r /run/wheels.txt # e934706004cc

FROM heavy

# Above torch, so that a new compiler is a small download
COPY --from=compiler /added /

COPY --from=symbolic /opt/venv /opt/venv
COPY --from=large /opt/venv /opt/venv

# Constraints for pip and uv, a profile for login shells, and a home for any user.
# It also empties /usr/local/cuda/compat of a libcuda before 580, which fails on GeForce cards with error 804.
RUN --mount=type=bind,from=tools,target=/run/tools \
    --network=none --mount=type=bind,source=settings.py,target=/run/settings.py --mount=type=bind,source=settings.json,target=/run/settings.json \
    . /run/tools/site.sh && \
    /opt/venv/bin/python /run/settings.py /run/settings.json && fix_dates # 7ead9d737fdc

COPY --from=packages /opt/venv /opt/venv

ENV HOME=${HOME:-/home/user}
ENV PATH=/opt/venv/bin:$PATH \
    VIRTUAL_ENV=/opt/venv \
    PIP_CONSTRAINT=/etc/torchmatrix/constraints.txt \
    UV_CONSTRAINT=/etc/torchmatrix/constraints.txt \
    USERNAME=user
LABEL org.opencontainers.image.title="cu132-torch2.16" \
      org.opencontainers.image.base.name="nvidia/cuda:13.2.1-base-ubuntu24.04" \
      torchmatrix.cell="cu132-torch2.16" \
      torchmatrix.lock="sha256:87e565d9f79242cf456ebf51fc7b686b3da68e4e1e1373f45fd571beb164e6fd"
