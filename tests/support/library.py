"""A small library with tests, and a torch that is only enough for those. No built-in probe can pass with it."""

from importlib import metadata

from builder.results.suite import built_in_probes
from tests.probes.harness import STUB_TORCH
from tests.support.wheels import wheel

FAMILIES = sorted({name.partition("/")[0] for name in built_in_probes()})
WAIVERS = [{"probe": family, "reason": "The torch is a stub"} for family in FAMILIES]


def stub_torch(version, *, more="", **options):
    source = STUB_TORCH.replace("2.1.0+cu121", version).replace('"12.1"', "None")
    return wheel("torch", version, files={"torch/__init__.py": source + more}, **options)


def repacked(name, **options):
    """A wheel of a package that is installed here."""
    paths = [path for path in metadata.files(name) if path.suffix == ".py" and ".." not in path.parts]
    return wheel(name, metadata.version(name), files={str(path): path.read_binary() for path in paths}, **options)


def pytest_wheels():
    needed = ["pluggy", "iniconfig", "packaging", "pygments"]
    return [repacked("pytest", requires=needed), *map(repacked, needed)]
