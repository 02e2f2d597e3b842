# cu117-torch1.13, rendered by torchmatrix from the matrix and lock.json. Edits here are overwritten.
# Still unpinned: base.

FROM ghcr.io/astral-sh/uv:0.13.15 AS uv

FROM scratch AS tools
COPY --from=uv /uv /
COPY site.sh /

FROM nvidia/cuda:11.7.1-base-ubuntu22.04 AS base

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
    uv python install --no-bin 3.10.22 && \
    uv venv --clear --managed-python --python 3.10.22 /opt/venv && compile_bytecode /opt/venv/bin/python && share_venv && fix_dates

# CUDA libraries. They keep several cores busy, so the next stages wait for them and run beside cuDNN's one wheel.
# The file mounted for that is the same whatever the libraries are, so those stages stay shared.
FROM interpreter AS cuda
RUN --mount=type=bind,from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=type=bind,source=wheels/cuda.txt,target=/run/wheels.txt \
    . /run/tools/site.sh && install_into /opt/venv/bin/python --require-hashes -r /run/wheels.txt # 5163e82f5dfd

# Other large packages
FROM interpreter AS large
RUN --mount=type=bind,from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=type=bind,source=wheels/large.txt,target=/run/wheels.txt \
    --mount=type=bind,from=cuda,source=/opt/venv/pyvenv.cfg,target=/run/wait \
    . /run/tools/site.sh && install_into /opt/venv/bin/python --require-hashes -r /run/wheels.txt # d645b83df17b

# Everything else
FROM interpreter AS packages
RUN --mount=type=bind,from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=type=bind,source=wheels/packages.txt,target=/run/wheels.txt \
    --mount=type=bind,from=cuda,source=/opt/venv/pyvenv.cfg,target=/run/wait \
    . /run/tools/site.sh && install_into /opt/venv/bin/python --require-hashes -r /run/wheels.txt # 6ef817699711

FROM cuda AS heavy

# cuDNN
RUN --mount=type=bind,from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=type=bind,source=wheels/cudnn.txt,target=/run/wheels.txt \
    . /run/tools/site.sh && install_into /opt/venv/bin/python --require-hashes -r /run/wheels.txt # eb2e14eececc

# torch
RUN --mount=type=bind,from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=type=bind,source=wheels/torch.txt,target=/run/wheels.txt \
    . /run/tools/site.sh && install_into /opt/venv/bin/python --require-hashes -r /run/wheels.txt # 6d4c13db2431

FROM heavy

# Above torch, so that a new compiler is a small download
COPY --from=compiler /added /

COPY --from=large /opt/venv /opt/venv

# Constraints for pip and uv, a profile for login shells, and a home for any user.
# It also empties /usr/local/cuda/compat of a libcuda before 580, which fails on GeForce cards with error 804.
RUN --mount=type=bind,from=tools,target=/run/tools \
    --network=none --mount=type=bind,source=settings.py,target=/run/settings.py --mount=type=bind,source=settings.json,target=/run/settings.json \
    . /run/tools/site.sh && \
    /opt/venv/bin/python /run/settings.py /run/settings.json && fix_dates # 59ec852fda62

COPY --from=packages /opt/venv /opt/venv

ENV HOME=${HOME:-/home/user}
ENV PATH=/opt/venv/bin:$PATH \
    VIRTUAL_ENV=/opt/venv \
    PIP_CONSTRAINT=/etc/torchmatrix/constraints.txt \
    UV_CONSTRAINT=/etc/torchmatrix/constraints.txt \
    USERNAME=user
LABEL org.opencontainers.image.title="cu117-torch1.13" \
      org.opencontainers.image.base.name="nvidia/cuda:11.7.1-base-ubuntu22.04" \
      torchmatrix.cell="cu117-torch1.13" \
      torchmatrix.lock="sha256:066880534f40fb9404571ea5eea255363f3a58ce2dba13c0f9ae6426662f58ec"
