# cu118-torch2.1, rendered by torchmatrix from the matrix and lock.json. Edits here are overwritten.
# Still unpinned: base, wheels.
# Request: f5f1fa7756e33953

FROM nvidia/cuda:11.8.0-base-ubuntu22.04
RUN echo "The wheels or Python of cu118-torch2.1 are not pinned: run lock (torchmatrix lock --cell cu118-torch2.1)" >&2 && exit 1
