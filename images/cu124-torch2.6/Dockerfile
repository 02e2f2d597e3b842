# cu124-torch2.6, rendered by torchmatrix from the matrix and lock.json. Edits here are overwritten.
# Still unpinned: base.

FROM ghcr.io/astral-sh/uv:0.13.15 AS uv

FROM scratch AS tools
COPY --from=uv /uv /
COPY site.sh /

FROM nvidia/cuda:12.4.1-base-ubuntu22.04 AS base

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
    . /run/tools/site.sh && install_into /opt/venv/bin/python --require-hashes -r /run/wheels.txt # ffbf800cdfbd

# What every torch needs for symbolic shapes and graphs
FROM interpreter AS symbolic
RUN --mount=type=bind,from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=type=bind,source=wheels/symbolic.txt,target=/run/wheels.txt \
    --mount=type=bind,from=cuda,source=/opt/venv/pyvenv.cfg,target=/run/wait \
    . /run/tools/site.sh && install_into /opt/venv/bin/python --require-hashes -r /run/wheels.txt # 6b2f8eb7df95

# Other large packages
FROM interpreter AS large
RUN --mount=type=bind,from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=type=bind,source=wheels/large.txt,target=/run/wheels.txt \
    --mount=type=bind,from=cuda,source=/opt/venv/pyvenv.cfg,target=/run/wait \
    . /run/tools/site.sh && install_into /opt/venv/bin/python --require-hashes -r /run/wheels.txt # a3e428b5c5b2

# Everything else
FROM interpreter AS packages
RUN --mount=type=bind,from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=type=bind,source=wheels/packages.txt,target=/run/wheels.txt \
    --mount=type=bind,from=cuda,source=/opt/venv/pyvenv.cfg,target=/run/wait \
    . /run/tools/site.sh && install_into /opt/venv/bin/python --require-hashes -r /run/wheels.txt # c8c2884a6862

FROM cuda

# cuDNN
RUN --mount=type=bind,from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=type=bind,source=wheels/cudnn.txt,target=/run/wheels.txt \
    . /run/tools/site.sh && install_into /opt/venv/bin/python --require-hashes -r /run/wheels.txt # 5bde0d8a3fab

# torch
RUN --mount=type=bind,from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=type=bind,source=wheels/torch.txt,target=/run/wheels.txt \
    . /run/tools/site.sh && install_into /opt/venv/bin/python --require-hashes -r /run/wheels.txt # 573f7b2ad503

COPY --from=symbolic /opt/venv /opt/venv
COPY --from=large /opt/venv /opt/venv
COPY --from=packages /opt/venv /opt/venv

ENV VIRTUAL_ENV=/opt/venv PATH=/opt/venv/bin:$PATH
# torch asks for a user name, and a uid with no passwd entry has none
ENV USERNAME=user
LABEL org.opencontainers.image.title="cu124-torch2.6" \
      org.opencontainers.image.base.name="nvidia/cuda:12.4.1-base-ubuntu22.04" \
      torchmatrix.cell="cu124-torch2.6" \
      torchmatrix.lock="sha256:ff02785ab6123e6e469138d92434cefe85a0814cdab680c4844b266955b436b3"
