# cu130-torch2.14, rendered by torchmatrix from the matrix and lock.json. Edits here are overwritten.
# Still unpinned: base.

FROM ghcr.io/astral-sh/uv:0.13.15 AS uv

FROM scratch AS tools
COPY --from=uv /uv /
COPY site.sh /

FROM nvidia/cuda:13.0.2-base-ubuntu24.04 AS base

FROM base AS interpreter
USER root
RUN --mount=type=bind,from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    . /run/tools/site.sh && export UV_PYTHON_INSTALL_DIR=/opt/python && \
    uv python install --no-bin 3.11.18 && \
    uv venv --clear --managed-python --python 3.11.18 /opt/venv && compile_bytecode /opt/venv/bin/python && fix_dates

# CUDA libraries. They keep several cores busy, so the next stages wait for them and run beside cuDNN's one wheel.
# The file mounted for that is the same whatever the libraries are, so those stages stay shared.
FROM interpreter AS cuda
RUN --mount=type=bind,from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=type=bind,source=wheels/cuda.txt,target=/run/wheels.txt \
    . /run/tools/site.sh && install_into /opt/venv/bin/python --require-hashes -r /run/wheels.txt # 94681a5c8c02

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
    . /run/tools/site.sh && install_into /opt/venv/bin/python --require-hashes -r /run/wheels.txt # 3335a21b76a1

FROM cuda

# cuDNN
RUN --mount=type=bind,from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=type=bind,source=wheels/cudnn.txt,target=/run/wheels.txt \
    . /run/tools/site.sh && install_into /opt/venv/bin/python --require-hashes -r /run/wheels.txt # c7101c49717e

# torch
RUN --mount=type=bind,from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=type=bind,source=wheels/torch.txt,target=/run/wheels.txt \
    . /run/tools/site.sh && install_into /opt/venv/bin/python --require-hashes -r /run/wheels.txt # 0e437ea83822

COPY --from=symbolic /opt/venv /opt/venv
COPY --from=large /opt/venv /opt/venv
COPY --from=packages /opt/venv /opt/venv

ENV VIRTUAL_ENV=/opt/venv PATH=/opt/venv/bin:$PATH
# torch asks for a user name, and a uid with no passwd entry has none
ENV USERNAME=user
LABEL org.opencontainers.image.title="cu130-torch2.14" \
      org.opencontainers.image.base.name="nvidia/cuda:13.0.2-base-ubuntu24.04" \
      torchmatrix.cell="cu130-torch2.14" \
      torchmatrix.lock="sha256:7bfa7d8db78be9d5def6a811a685370d1f026ef090c8aeb40768067fa15d650c"
