"""Recognises an image made from one of NGC's, which is pushed only when the user asks for it.

NVIDIA's Deep Learning Container License forbids distributing a container "as a stand-alone product" (4c), and a cell
may add next to nothing to one. docs/publishing.md has the terms.
"""

import re

from builder.matrix.cells import Cell
from builder.results.models import Record
from builder.results.store import Store
from builder.runtimes.base import LocalImage

# A mirror keeps the end of the name. nvcr.io also serves the plain CUDA bases of Docker Hub, which hold no framework.
NAME = re.compile(r"(^|/)(nvcr\.io(:\d+)?/(?!nvidia/cuda([:@]|$))|nvidia/pytorch([:@]|$))", re.IGNORECASE)
# A copy under any name inherits these, and so does whatever is built on it.
VARIABLES = ("NVIDIA_PYTORCH_VERSION", "NVIDIA_BUILD_ID")
LABELS = ("com.nvidia.pytorch.version", "com.nvidia.build.id")


def sign(cell: Cell, record: Record, image: LocalImage | None) -> str | None:
    """What shows that a build is made from NGC's, if anything does. Without its `image`, only the names can."""
    for name in (cell.base.image, record.base or ""):
        if NAME.search(name):
            return f"its base is {name.partition('@')[0]}"
    if image is None:
        return None
    for name in VARIABLES:
        if name in image.env:
            return f"it sets {name}"
    for name in LABELS:
        if name in image.labels:
            return f"it has the label {name}"
    return None


def note_withheld(store: Store, record: Record) -> Record:
    """Records that no registry has the build, so that other machines know to make their own."""
    record = record.model_copy(update={"withheld": "ngc"})
    store.add_record(record)
    return record


def why_withheld(shown_by: str) -> str:
    return (
        f"it is made from an NGC image ({shown_by}), which NVIDIA's licence lets you pass on only under conditions. "
        "Read the terms that the image names when it starts. If they allow this push, add --allow-ngc."
    )


def reminder(shown_by: str) -> str:
    """For a push that was asked for, perhaps by a variable that somebody else set."""
    return f"it is made from an NGC image ({shown_by}), so NVIDIA's licence applies to this push"
