# ngc23.03, rendered by torchmatrix from the matrix and lock.json. Edits here are overwritten.
# Still unpinned: base.

FROM nvcr.io/nvidia/pytorch:23.03-py3 AS base

FROM base AS interpreter

FROM interpreter

# torch asks for a user name, and a uid with no passwd entry has none
ENV USERNAME=user
LABEL org.opencontainers.image.title="ngc23.03" \
      org.opencontainers.image.base.name="nvcr.io/nvidia/pytorch:23.03-py3" \
      torchmatrix.cell="ngc23.03" \
      torchmatrix.lock="sha256:33a55187e765dbce52ac7eed9e34f850b91fd507477ff803455a8fabde458274"
