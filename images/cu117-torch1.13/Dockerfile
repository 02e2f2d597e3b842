# cu117-torch1.13, rendered by torchmatrix from the matrix and lock.json. Edits here are overwritten.
# Still unpinned: base.

FROM ghcr.io/astral-sh/uv:0.13.15 AS uv

FROM scratch AS tools
COPY --from=uv /uv /
COPY site.sh /

FROM nvidia/cuda:11.7.1-base-ubuntu22.04 AS base

FROM base
USER root

# Python
RUN --mount=from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    . /run/tools/site.sh && export UV_PYTHON_INSTALL_DIR=/opt/python && \
    uv python install --no-bin --compile-bytecode 3.11.18 && \
    uv venv --clear --managed-python --python 3.11.18 /opt/venv

# CUDA libraries
RUN --mount=from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=source=wheels/cuda.txt,target=/run/wheels.txt \
    . /run/tools/site.sh && uv pip install --python /opt/venv --require-hashes --no-deps --compile-bytecode -r /run/wheels.txt

# cuDNN
RUN --mount=from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=source=wheels/cudnn.txt,target=/run/wheels.txt \
    . /run/tools/site.sh && uv pip install --python /opt/venv --require-hashes --no-deps --compile-bytecode -r /run/wheels.txt

# torch
RUN --mount=from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=source=wheels/torch.txt,target=/run/wheels.txt \
    . /run/tools/site.sh && uv pip install --python /opt/venv --require-hashes --no-deps --compile-bytecode -r /run/wheels.txt

# Everything else
RUN --mount=from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=source=wheels/packages.txt,target=/run/wheels.txt \
    . /run/tools/site.sh && uv pip install --python /opt/venv --require-hashes --no-deps --compile-bytecode -r /run/wheels.txt

ENV VIRTUAL_ENV=/opt/venv PATH=/opt/venv/bin:$PATH
# torch asks for a user name, and a uid with no passwd entry has none
ENV USERNAME=user
LABEL org.opencontainers.image.title="cu117-torch1.13" \
      org.opencontainers.image.base.name="nvidia/cuda:11.7.1-base-ubuntu22.04" \
      torchmatrix.cell="cu117-torch1.13" \
      torchmatrix.lock="sha256:8d94df9ed8e09d38e4c3336154446a0990e6488031e541a6203af262207f7a71"
