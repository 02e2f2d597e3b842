# ngc22.11-torch1.13, rendered by torchmatrix from the matrix and lock.json. Edits here are overwritten.
# Still unpinned: base.

FROM ghcr.io/astral-sh/uv:0.13.15 AS uv

FROM scratch AS tools
COPY --from=uv /uv /
COPY site.sh /

FROM nvcr.io/nvidia/pytorch:22.11-py3 AS base

FROM base
USER root

# The base's Python, without its packages
RUN --mount=from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    . /run/tools/site.sh && uv venv --clear --no-managed-python --python 3.8 /opt/venv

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
LABEL org.opencontainers.image.title="ngc22.11-torch1.13" \
      org.opencontainers.image.base.name="nvcr.io/nvidia/pytorch:22.11-py3" \
      torchmatrix.cell="ngc22.11-torch1.13" \
      torchmatrix.lock="sha256:7f2b3884a411d1243f08ad1597dd1aa07bd4757759694dbd0c7c628adbb14f01"
