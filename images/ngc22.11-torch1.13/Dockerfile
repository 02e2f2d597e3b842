# ngc22.11-torch1.13, rendered by torchmatrix from the matrix and lock.json. Edits here are overwritten.
# Still unpinned: base.

FROM ghcr.io/astral-sh/uv:0.13.15 AS uv

FROM scratch AS tools
COPY --from=uv /uv /
COPY site.sh /

FROM nvcr.io/nvidia/pytorch:22.11-py3 AS base

FROM base AS interpreter
USER root
# The base's Python, without its packages
RUN --mount=type=bind,from=tools,target=/run/tools \
    . /run/tools/site.sh && uv venv --clear --no-managed-python --python 3.8 /opt/venv && \
    compile_bytecode /opt/venv/bin/python && fix_dates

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
    . /run/tools/site.sh && install_into /opt/venv/bin/python --require-hashes -r /run/wheels.txt # 324a5702ef6a

# Everything else
FROM interpreter AS packages
RUN --mount=type=bind,from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=type=bind,source=wheels/packages.txt,target=/run/wheels.txt \
    --mount=type=bind,from=cuda,source=/opt/venv/pyvenv.cfg,target=/run/wait \
    . /run/tools/site.sh && install_into /opt/venv/bin/python --require-hashes -r /run/wheels.txt # 61a7d47dcb7b

FROM cuda

# cuDNN
RUN --mount=type=bind,from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=type=bind,source=wheels/cudnn.txt,target=/run/wheels.txt \
    . /run/tools/site.sh && install_into /opt/venv/bin/python --require-hashes -r /run/wheels.txt # eb2e14eececc

# torch
RUN --mount=type=bind,from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=type=bind,source=wheels/torch.txt,target=/run/wheels.txt \
    . /run/tools/site.sh && install_into /opt/venv/bin/python --require-hashes -r /run/wheels.txt # 0ac53a94b309

COPY --from=large /opt/venv /opt/venv
COPY --from=packages /opt/venv /opt/venv

ENV VIRTUAL_ENV=/opt/venv PATH=/opt/venv/bin:$PATH
# torch asks for a user name, and a uid with no passwd entry has none
ENV USERNAME=user
LABEL org.opencontainers.image.title="ngc22.11-torch1.13" \
      org.opencontainers.image.base.name="nvcr.io/nvidia/pytorch:22.11-py3" \
      torchmatrix.cell="ngc22.11-torch1.13" \
      torchmatrix.lock="sha256:fdb9f033cac729dc789df7d217baa16afd03ef79f6893d61aada21424144c067"
