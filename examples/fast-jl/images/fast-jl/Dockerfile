# fast-jl, rendered by torchmatrix from the matrix and lock.json. Edits here are overwritten.
# Still unpinned: base, build.

FROM ghcr.io/astral-sh/uv:0.13.15 AS uv

FROM scratch AS tools
COPY --from=uv /uv /
COPY site.sh /

FROM nvidia/cuda:12.1.1-base-ubuntu22.04 AS base

FROM base AS environment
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

# NCCL
RUN --mount=from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=source=wheels/nccl.txt,target=/run/wheels.txt \
    . /run/tools/site.sh && uv pip install --python /opt/venv --require-hashes --no-deps --compile-bytecode -r /run/wheels.txt

# triton
RUN --mount=from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=source=wheels/triton.txt,target=/run/wheels.txt \
    . /run/tools/site.sh && uv pip install --python /opt/venv --require-hashes --no-deps --compile-bytecode -r /run/wheels.txt

# torch
RUN --mount=from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=source=wheels/torch.txt,target=/run/wheels.txt \
    . /run/tools/site.sh && uv pip install --python /opt/venv --require-hashes --no-deps --compile-bytecode -r /run/wheels.txt

# Everything else
RUN --mount=from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=source=wheels/packages.txt,target=/run/wheels.txt \
    . /run/tools/site.sh && uv pip install --python /opt/venv --require-hashes --no-deps --compile-bytecode -r /run/wheels.txt

FROM nvidia/cuda:12.1.1-devel-ubuntu22.04 AS toolkit

# The extensions are compiled here, and only their wheels go on
FROM toolkit AS compile
USER root
RUN --mount=from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=source=compiler.sh,target=/run/compiler.sh \
    . /run/tools/site.sh && sh /run/compiler.sh
# The locked cache makes cells compile one at a time
RUN --mount=from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=from=environment,source=/opt/venv,target=/opt/venv \
    --mount=from=environment,source=/opt/python,target=/opt/python \
    --mount=source=compile.py,target=/run/compile.py --mount=source=extensions,target=/run/extensions,rw \
    --mount=type=cache,id=torchmatrix-compile,target=/run/turn,sharing=locked \
    . /run/tools/site.sh && /opt/venv/bin/python /run/compile.py /run/extensions /wheels 7.0 8.0 9.0

FROM environment
RUN --mount=from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=from=compile,source=/wheels,target=/run/extensions \
    . /run/tools/site.sh && uv pip install --python /opt/venv --no-deps --compile-bytecode /run/extensions/*.whl

ENV VIRTUAL_ENV=/opt/venv PATH=/opt/venv/bin:$PATH
# torch asks for a user name, and a uid with no passwd entry has none
ENV USERNAME=user
LABEL org.opencontainers.image.title="fast-jl" \
      org.opencontainers.image.base.name="nvidia/cuda:12.1.1-base-ubuntu22.04" \
      torchmatrix.cell="fast-jl" \
      torchmatrix.lock="sha256:912d169ff6bdd4a512c40967a72fcb11f9ea462403566cbd79ba378a9035d377"
