# ngc22.11, rendered by torchmatrix from the matrix and lock.json. Edits here are overwritten.
# Still unpinned: base.

FROM ghcr.io/astral-sh/uv:0.13.15 AS uv

FROM scratch AS tools
COPY --from=uv /uv /
COPY site.sh /

FROM nvcr.io/nvidia/pytorch:22.11-py3 AS base

# What torch.compile needs and the base lacks. It is built beside the wheels, and once for all cells on this base.
FROM base AS compiler
USER root
RUN --mount=type=bind,from=tools,target=/run/tools --mount=type=secret,id=site --mount=type=secret,id=ca-bundle \
    --mount=type=bind,source=system.sh,target=/run/system.sh \
    . /run/tools/site.sh && . /run/system.sh && gather_compiler python3 # 6e3b24320aec

FROM base AS interpreter
USER root

FROM interpreter

# Above torch, so that a new compiler is a small download
COPY --from=compiler /added /

# Constraints for pip and uv, a profile for login shells, and a home for any user.
# It also empties /usr/local/cuda/compat of a libcuda before 580, which fails on GeForce cards with error 804.
RUN --mount=type=bind,from=tools,target=/run/tools \
    --network=none --mount=type=bind,source=settings.py,target=/run/settings.py --mount=type=bind,source=settings.json,target=/run/settings.json \
    . /run/tools/site.sh && \
    python3 /run/settings.py /run/settings.json && fix_dates # 208fb60f1e9a

ENV HOME=${HOME:-/home/user}
ENV PATH=$PATH:$HOME/.local/bin \
    PIP_CONSTRAINT=/etc/torchmatrix/constraints.txt \
    UV_CONSTRAINT=/etc/torchmatrix/constraints.txt \
    USERNAME=user
LABEL org.opencontainers.image.title="ngc22.11" \
      org.opencontainers.image.base.name="nvcr.io/nvidia/pytorch:22.11-py3" \
      torchmatrix.cell="ngc22.11" \
      torchmatrix.lock="sha256:63ce03962afdaf351b9412f2d0ee847df0c8219063198dd1666600426ab8fbe9"
