# cpu-torch2.16, rendered by torchmatrix from the matrix and lock.json. Edits here are overwritten.
# Still unpinned: base, wheels.
# Request: 82dd3724e8e923f4

FROM ubuntu:24.04
RUN echo "The wheels or Python of cpu-torch2.16 are not pinned: run lock (torchmatrix lock --cell cpu-torch2.16)" >&2 && exit 1
