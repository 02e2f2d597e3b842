import pytest

from builder.matrix.cells import Base, Cell
from builder.pipeline.lock.platforms import uv_platform
from builder.pipeline.lock.wheel_tags import why_no_wheel
from builder.recipe.lock import ImagePin


@pytest.mark.parametrize(
    ("image", "read", "minor"),
    [
        ("nvidia/cuda:12.1.1-base-ubuntu22.04", None, 35),
        ("nvidia/cuda:12.4.1-base-ubi9", None, 34),
        ("nvidia/cuda:11.8.0-base-centos7", None, 17),
        ("nvcr.io/nvidia/pytorch:22.11-py3", None, 31),
        ("ubuntu:18.04", None, 17),
        ("ubuntu:jammy", None, 35),
        ("ubuntu:26.04", None, 39),
        ("debian:12-slim", None, 36),
        ("debian:13", None, 40),
        ("python:3.11-slim-bullseye", None, 31),
        ("docker.io/library/python:3.12-slim", None, 36),
        ("python:3.8.1", None, 28),
        ("team/base:1", None, 28),
        ("team/base:1", "2.36", 36),
        ("ubuntu:24.04", "2.30", 28),
    ],
)
def test_what_was_read_wins_over_the_name(image, read, minor):
    cell = Cell("cell", Base("b", image, image), "2.4", "cu121", "3.11")
    assert uv_platform(cell, ImagePin(image=image, glibc=read)) == f"x86_64-manylinux_2_{minor}"


@pytest.mark.parametrize(
    ("tags", "reason"),
    [
        ([], "it has no wheel at all"),
        (["cp311-cp311-win_amd64", "cp311-cp311-musllinux_1_2_x86_64"], "it has no wheel for Linux on x86_64"),
        (["cp310-cp310-manylinux2014_x86_64", "cp311-cp311-manylinux2014_aarch64"], "it has no wheel for Python 3.11"),
        (["cp38-abi3-manylinux_2_35_x86_64", "cp38-abi3-manylinux_2_31_x86_64"], "its wheel needs glibc 2.31, and X"),
    ],
)
def test_why_a_package_is_locked_as_source(tags, reason):
    filenames = ["a-1.tar.gz", *(f"a-1-{tag}.whl" for tag in tags)]
    assert why_no_wheel(filenames, "3.11", "x86_64-manylinux_2_28", "X") == reason
