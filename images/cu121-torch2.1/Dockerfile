# cu121-torch2.1, rendered by torchmatrix from the matrix and lock.json. Edits here are overwritten.
# Still unpinned: base.

FROM ghcr.io/astral-sh/uv:0.13.15 AS uv

FROM scratch AS tools
COPY --from=uv /uv /
COPY site.sh /

FROM nvidia/cuda:12.1.1-base-ubuntu22.04 AS base

FROM base AS interpreter
USER root
RUN --mount=from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    . /run/tools/site.sh && export UV_PYTHON_INSTALL_DIR=/opt/python && \
    uv python install --no-bin 3.11.18 && \
    uv venv --clear --managed-python --python 3.11.18 /opt/venv && compile_bytecode /opt/venv/bin/python && fix_dates

# What every torch needs for symbolic shapes and graphs
FROM interpreter AS symbolic
RUN --mount=from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=source=wheels/symbolic.txt,target=/run/wheels.txt \
    . /run/tools/site.sh && install_into /opt/venv/bin/python --require-hashes -r /run/wheels.txt

# Other large packages
FROM interpreter AS large
RUN --mount=from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=source=wheels/large.txt,target=/run/wheels.txt \
    . /run/tools/site.sh && install_into /opt/venv/bin/python --require-hashes -r /run/wheels.txt

# Everything else
FROM interpreter AS packages
RUN --mount=from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=source=wheels/packages.txt,target=/run/wheels.txt \
    . /run/tools/site.sh && install_into /opt/venv/bin/python --require-hashes -r /run/wheels.txt

FROM interpreter

# CUDA libraries
RUN --mount=from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=source=wheels/cuda.txt,target=/run/wheels.txt \
    . /run/tools/site.sh && install_into /opt/venv/bin/python --require-hashes -r /run/wheels.txt

# cuDNN
RUN --mount=from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=source=wheels/cudnn.txt,target=/run/wheels.txt \
    . /run/tools/site.sh && install_into /opt/venv/bin/python --require-hashes -r /run/wheels.txt

# NCCL
RUN --mount=from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=source=wheels/nccl.txt,target=/run/wheels.txt \
    . /run/tools/site.sh && install_into /opt/venv/bin/python --require-hashes -r /run/wheels.txt

# triton
RUN --mount=from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=source=wheels/triton.txt,target=/run/wheels.txt \
    . /run/tools/site.sh && install_into /opt/venv/bin/python --require-hashes -r /run/wheels.txt

# torch
RUN --mount=from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=source=wheels/torch.txt,target=/run/wheels.txt \
    . /run/tools/site.sh && install_into /opt/venv/bin/python --require-hashes -r /run/wheels.txt

COPY --from=symbolic /opt/venv /opt/venv
COPY --from=large /opt/venv /opt/venv
COPY --from=packages /opt/venv /opt/venv

ENV VIRTUAL_ENV=/opt/venv PATH=/opt/venv/bin:$PATH
# torch asks for a user name, and a uid with no passwd entry has none
ENV USERNAME=user
LABEL org.opencontainers.image.title="cu121-torch2.1" \
      org.opencontainers.image.base.name="nvidia/cuda:12.1.1-base-ubuntu22.04" \
      torchmatrix.cell="cu121-torch2.1" \
      torchmatrix.lock="sha256:6fb73c7995aedd83bf0d60a9fbdf6168b5fdeaa564af27efcebda06f14dc7c1b"
