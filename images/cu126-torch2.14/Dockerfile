# cu126-torch2.14, rendered by torchmatrix from the matrix and lock.json. Edits here are overwritten.
# Still unpinned: base, wheels.
# Request: 40a5775613d8c499

FROM nvidia/cuda:12.6.3-base-ubuntu24.04
RUN echo "The wheels or Python of cu126-torch2.14 are not pinned: run lock (torchmatrix lock --cell cu126-torch2.14)" >&2 && exit 1
