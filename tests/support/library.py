"""A small library with tests, and a torch that is only enough for those. No built-in probe can pass with it."""

from importlib import metadata

from builder.results.suite import built_in_probes
from tests.probes.harness import STUB_TORCH
from tests.support.wheels import wheel

FAMILIES = sorted({name.partition("/")[0] for name in built_in_probes()})
WAIVERS = [{"probe": family, "reason": "The torch is a stub"} for family in FAMILIES]
# An in-tree back end, which takes its version as setuptools-scm does in a build without git.
TAGGED_BUILD = {
    "pyproject.toml": """
        [build-system]
        requires = ["setuptools-scm"]
        build-backend = "backend"
        backend-path = ["."]
        [project]
        name = "demo"
        dynamic = ["version"]
        dependencies = ["torch", "helper"]
    """,
    "backend.py": """
        import os, zipfile

        def build_wheel(folder, config_settings=None, metadata_directory=None):
            version = next(value for name, value in os.environ.items() if "SCM_PRETEND_VERSION" in name)
            name, info = f"demo-{version}-py3-none-any.whl", f"demo-{version}.dist-info"
            with zipfile.ZipFile(os.path.join(folder, name), "w") as wheel:
                wheel.write("src/demo.py", "demo.py")
                wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\\nName: demo\\nVersion: {version}\\n")
                wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
                wheel.writestr(f"{info}/RECORD", "")
            return name
    """,
}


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
