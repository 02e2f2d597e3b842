# ngc22.11, rendered by torchmatrix from the matrix and lock.json. Edits here are overwritten.
# Still unpinned: base.

FROM nvcr.io/nvidia/pytorch:22.11-py3 AS base

FROM base AS interpreter

FROM interpreter

# torch asks for a user name, and a uid with no passwd entry has none
ENV USERNAME=user
LABEL org.opencontainers.image.title="ngc22.11" \
      org.opencontainers.image.base.name="nvcr.io/nvidia/pytorch:22.11-py3" \
      torchmatrix.cell="ngc22.11" \
      torchmatrix.lock="sha256:63ce03962afdaf351b9412f2d0ee847df0c8219063198dd1666600426ab8fbe9"
