"""Small matrices, and packages that stand for torch where only its metadata matters."""

import json

import yaml

from tests.support.wheels import wheel

# A base given by digest is pinned without asking a registry. The digest is of no real image.
PINNED_BASE = "example.invalid/base:1@sha256:" + "0" * 64


def write_matrix(project, *blocks, base=PINNED_BASE, **sections):
    """Its cells have no compiler unless they ask for one, since installing it takes longer than all else in a test."""
    sections["defaults"] = {"compiler": False, **sections.get("defaults", {})}
    bases = dict.fromkeys(["cpu", "cu118", "cu121"], base)
    content = {"version": 1, "bases": bases, "matrix": list(blocks), **sections}
    project.write("matrix.yaml", yaml.safe_dump(content, sort_keys=False))


def write_site(project, pypi=None, torch_index=None, **keys):
    indexes = {"default": pypi.url} if pypi else {}
    if torch_index:
        indexes["https://download.pytorch.org/whl"] = torch_index.url
    content = {"version": 1, "indexes": indexes, **keys}
    project.env["TORCHMATRIX_SITE"] = str(project.write("site.yaml", yaml.safe_dump(content)))


def module(name, version, **options):
    """A wheel whose one module knows its version."""
    return wheel(
        name, version, files={f"{name.replace('-', '_')}/__init__.py": f"__version__ = {version!r}\n"}, **options
    )


def read_lock(project, cell):
    return json.loads(project.read(f"images/{cell}/lock.json"))


def locked_versions(project, cell):
    return {entry["name"]: entry["version"] for entry in read_lock(project, cell)["wheels"]["packages"]}
