# fast-jl, rendered by torchmatrix from the matrix and lock.json. Edits here are overwritten.
# Still unpinned: base, build.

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

FROM interpreter AS environment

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
    . /run/tools/site.sh && install_into /opt/venv/bin/python /run/extensions/*.whl

ENV VIRTUAL_ENV=/opt/venv PATH=/opt/venv/bin:$PATH
# torch asks for a user name, and a uid with no passwd entry has none
ENV USERNAME=user
LABEL org.opencontainers.image.title="fast-jl" \
      org.opencontainers.image.base.name="nvidia/cuda:12.1.1-base-ubuntu22.04" \
      torchmatrix.cell="fast-jl" \
      torchmatrix.extensions="fast-jl" \
      torchmatrix.lock="sha256:242d4186f53f13d72213d1ab26726f07b9d4cbee23bc06eabf5c984eac60a893"
