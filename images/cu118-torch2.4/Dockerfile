# cu118-torch2.4, rendered by torchmatrix from the matrix and lock.json. Edits here are overwritten.
# Still unpinned: base, wheels.
# Request: 432e8d466873c08a

FROM nvidia/cuda:11.8.0-base-ubuntu22.04
RUN echo "The wheels or Python of cu118-torch2.4 are not pinned: run lock (torchmatrix lock --cell cu118-torch2.4)" >&2 && exit 1
