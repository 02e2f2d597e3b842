"""A CycloneDX bill of materials: an image's Python packages, the system packages of its build, its Python and base."""

import uuid
from typing import Any
from urllib.parse import quote

from builder.matrix.cells import Cell
from builder.recipe.lock import Lock, Wheel
from builder.results.known_good import KnownGood
from builder.results.models import Record


def bill_of_materials(cell: Cell, lock: Lock, record: Record, entry: KnownGood) -> dict[str, Any]:
    """The bill of a published image. The same image always gives the same document."""
    components = _components(lock, entry) + _system_components(cell, record)
    image = _component("container", entry.repository, entry.digest, kind="image") | {"hashes": _hashes(entry.digest)}
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": uuid.uuid5(uuid.NAMESPACE_URL, entry.reference).urn,
        "version": 1,
        "metadata": {
            "timestamp": entry.built.isoformat(timespec="seconds"),
            "tools": {"components": [{"type": "application", "name": "torchmatrix"}]},
            "component": image,
            "properties": [{"name": "torchmatrix:lock", "value": entry.lock}],
        },
        "components": components,
        "dependencies": [{"ref": image["bom-ref"], "dependsOn": [component["bom-ref"] for component in components]}],
        # The base's own system packages are not listed.
        "compositions": [{"aggregate": "incomplete", "assemblies": [image["bom-ref"]]}],
    }


def _components(lock: Lock, entry: KnownGood) -> list[dict[str, Any]]:
    wheels = lock.wheels.packages if lock.wheels else []
    locked = {wheel.name: wheel for wheel in wheels}
    components = [_package(name, version, locked.get(name)) for name, version in sorted(entry.packages.items())]
    components.append(_component("application", "cpython", entry.python))
    if entry.base:
        name, _, digest = entry.base.partition("@")
        components.append(_component("container", name, digest))
    return components


def _system_components(cell: Cell, record: Record) -> list[dict[str, Any]]:
    """What the build added. A package under `apt` that the base had already has no known version."""
    asked = {name: version for name, _, version in (requirement.partition("=") for requirement in cell.apt)}
    components = []
    for name, version in sorted((asked | record.system_packages).items()):
        component = _component("library", name, version, kind="apt")
        if name in record.system_packages and record.distribution:
            vendor = record.distribution.partition("-")[0]
            package = f"{quote(vendor)}/{quote(name)}@{quote(version, safe=':')}"
            component["purl"] = f"pkg:deb/{package}?distro={quote(record.distribution)}"
        components.append(component)
    return components


def _component(component_type: str, name: str, version: str | None, *, kind: str = "") -> dict[str, Any]:
    component = {"type": component_type, "bom-ref": f"{kind or component_type}:{name}", "name": name}
    if version:
        component["version"] = version
    return component


def _package(name: str, version: str, wheel: Wheel | None) -> dict[str, Any]:
    component = _component("library", name, version, kind="pypi")
    component["purl"] = f"pkg:pypi/{quote(name)}@{quote(version)}"
    # A lock may admit several files of one version, and the hash of a source tree is that of no file.
    if wheel and len(wheel.hashes) == 1 and not (wheel.origin and wheel.origin.is_tree):
        component["hashes"] = _hashes(wheel.hashes[0])
    return component


def _hashes(digest: str) -> list[dict[str, str]]:
    return [{"alg": "SHA-256", "content": digest.removeprefix("sha256:")}]
