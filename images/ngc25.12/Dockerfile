# ngc25.12, rendered by torchmatrix from the matrix and lock.json. Edits here are overwritten.
# Still unpinned: base.

FROM nvcr.io/nvidia/pytorch:25.12-py3 AS base

FROM base AS interpreter

FROM interpreter

# torch asks for a user name, and a uid with no passwd entry has none
ENV USERNAME=user
LABEL org.opencontainers.image.title="ngc25.12" \
      org.opencontainers.image.base.name="nvcr.io/nvidia/pytorch:25.12-py3" \
      torchmatrix.cell="ngc25.12" \
      torchmatrix.lock="sha256:483c73383e2e09ee0fe9c5aa1a61a2fabfb94fa68d777cbac307a6c3a34e1ce0"
