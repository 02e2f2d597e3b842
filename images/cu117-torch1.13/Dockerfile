# cu117-torch1.13, rendered by torchmatrix from the matrix and lock.json. Edits here are overwritten.
# Still unpinned: base.

FROM ghcr.io/astral-sh/uv:0.13.15 AS uv

FROM scratch AS tools
COPY --from=uv /uv /
COPY site.sh /

FROM nvidia/cuda:11.7.1-base-ubuntu22.04 AS base

FROM base AS interpreter
USER root
RUN --mount=type=bind,from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    . /run/tools/site.sh && export UV_PYTHON_INSTALL_DIR=/opt/python && \
    uv python install --no-bin 3.10.22 && \
    uv venv --clear --managed-python --python 3.10.22 /opt/venv && compile_bytecode /opt/venv/bin/python && fix_dates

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

FROM cuda

# cuDNN
RUN --mount=type=bind,from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=type=bind,source=wheels/cudnn.txt,target=/run/wheels.txt \
    . /run/tools/site.sh && install_into /opt/venv/bin/python --require-hashes -r /run/wheels.txt # eb2e14eececc

# torch
RUN --mount=type=bind,from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=type=bind,source=wheels/torch.txt,target=/run/wheels.txt \
    . /run/tools/site.sh && install_into /opt/venv/bin/python --require-hashes -r /run/wheels.txt # 6d4c13db2431

COPY --from=large /opt/venv /opt/venv
COPY --from=packages /opt/venv /opt/venv

ENV VIRTUAL_ENV=/opt/venv PATH=/opt/venv/bin:$PATH
# torch asks for a user name, and a uid with no passwd entry has none
ENV USERNAME=user
LABEL org.opencontainers.image.title="cu117-torch1.13" \
      org.opencontainers.image.base.name="nvidia/cuda:11.7.1-base-ubuntu22.04" \
      torchmatrix.cell="cu117-torch1.13" \
      torchmatrix.lock="sha256:a5d458bb1152ac54d96d7cb19a89a099949bb79fe2b39f6265381f970dc34739"
