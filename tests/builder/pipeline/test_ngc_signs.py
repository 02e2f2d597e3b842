"""Which bases count as NGC's by their names, and what lets them be pushed."""

import pytest

from builder.cli import build
from builder.matrix.cells import Base, Cell
from builder.pipeline import ngc_licence
from tests.support.evidence import record


@pytest.mark.parametrize(
    ("base", "is_ngc"),
    [
        ("nvcr.io/nvidia/pytorch:25.12-py3", True),
        ("NVCR.IO:443/nvidia/nemo:25.09", True),
        ("nvcr.io/nvidia/cuda-dl-base:25.09-cuda13.0-runtime-ubuntu24.04", True),
        ("mirror.example.com/nvcr.io/nvidia/tritonserver:23.10-py3", True),
        ("mirror.example.com/ngc/nvidia/pytorch@sha256:" + "0" * 64, True),
        ("nvcr.io/nvidia/cuda:12.1.1-base-ubuntu22.04", False),
        ("nvidia/cuda:12.1.1-base-ubuntu22.04", False),
        ("pytorch/pytorch:2.4.0-cuda12.1-cudnn9-runtime", False),
        ("ubuntu:24.04", False),
    ],
)
def test_names(base, is_ngc):
    cell = Cell("cell", Base("base", base, base), "2.4", "cu121", "3.11")
    assert bool(ngc_licence.sign(cell, record(), None)) == is_ngc


@pytest.mark.parametrize(("value", "allows"), [("true", True), ("false", False), ("0", False), ("", False)])
def test_only_a_yes_in_the_variable_allows_the_push(monkeypatch, value, allows):
    monkeypatch.setenv("TORCHMATRIX_ALLOW_NGC", value)
    assert build.command.make_context("build", []).params["allow_ngc"] is allows
