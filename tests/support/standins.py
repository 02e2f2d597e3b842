"""Base images with the traps of NVIDIA's, made without an image registry.

`python -m tests.support.standins SITE.yaml` builds them and writes a site file that uses them.
"""

import argparse
import os
import platform
import shutil
import ssl
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import filelock
import platformdirs
import yaml

from tests.support import Unavailable

# Raise this when a recipe changes: cached folders and images of other revisions are not reused.
REVISION = "1"
LABEL = "torchmatrix-tests.revision"
CACHE = platformdirs.user_cache_path("torchmatrix-tests") / REVISION

# No registry is asked about a name under `.invalid`.
DEBIAN = "standin.invalid/debian:12"
CUDA_121 = "standin.invalid/cuda:12.1"
CUDA_121_DEVEL = "standin.invalid/cuda:12.1-devel"
CUDA_118 = "standin.invalid/cuda:11.8"
PYTHON = "standin.invalid/python:3.11"
NGC = "standin.invalid/ngc:22.11"
NGC_TORCH = "1.13.0a0+936e930"

SUBSTITUTES = {
    "nvidia/cuda:12.1.1-base-ubuntu22.04": CUDA_121,
    "nvidia/cuda:12.1.1-devel-ubuntu22.04": CUDA_121_DEVEL,
    "nvidia/cuda:11.8.0-base-ubuntu22.04": CUDA_118,
    "nvcr.io/nvidia/pytorch:22.11-py3": NGC,
}

ENTRYPOINT = """\
#!/bin/sh
printf '\\n==========\\n== %s ==\\n==========\\n\\n' "$NVIDIA_PRODUCT_NAME"
echo "CUDA Version $CUDA_VERSION"
echo "WARNING: The NVIDIA Driver was not detected.  GPU functionality will not be available."
exec "$@"
"""

CUDA_STEPS = """\
ENV CUDA_VERSION={version} \\
    NVIDIA_PRODUCT_NAME=CUDA \\
    NVIDIA_REQUIRE_CUDA="cuda>={minor} brand=tesla,driver>=470,driver<471" \\
    NVIDIA_VISIBLE_DEVICES=all \\
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \\
    PATH=/usr/local/nvidia/bin:/usr/local/cuda/bin:$PATH \\
    LD_LIBRARY_PATH=/usr/local/nvidia/lib:/usr/local/nvidia/lib64
COPY entrypoint.sh /opt/nvidia/nvidia_entrypoint.sh
ENTRYPOINT ["/opt/nvidia/nvidia_entrypoint.sh"]
"""

PYTHON_STEPS = """\
RUN apt-get update && apt-get install -y --no-install-recommends python3 && rm -rf /var/lib/apt/lists/*
"""

# As in NGC, bash reads /etc/shinit_v2, which puts the forward-compatibility library first if `cudaCheck` passes.
# There is no GPU to check, so here it always does.
NGC_STARTUP_STEPS = r"""
RUN mkdir -p /usr/local/cuda/compat/lib.real && touch /usr/local/cuda/compat/lib.real/libcuda.so.520.61.05 && \
    printf '#!/bin/sh\necho CUDA Driver OK\n' >/usr/local/bin/cudaCheck && chmod +x /usr/local/bin/cudaCheck && \
    printf '%s\n' 'export _CUDA_COMPAT_STATUS="$(cudaCheck)"' 'if [ "$_CUDA_COMPAT_STATUS" = "CUDA Driver OK" ]; then' \
        'export LD_LIBRARY_PATH="$_CUDA_COMPAT_PATH/lib.real:$LD_LIBRARY_PATH"' fi >/etc/shinit_v2 && \
    sed -i '1i . /etc/shinit_v2' /etc/bash.bashrc && sed -i '1c #!/bin/bash' /opt/nvidia/nvidia_entrypoint.sh
ENV _CUDA_COMPAT_PATH=/usr/local/cuda/compat ENV=/etc/shinit_v2 BASH_ENV=/etc/bash.bashrc
ENV NVIDIA_REQUIRE_CUDA="cuda>=9.0"
"""

NGC_STEPS = f"""\
COPY --from=conda . /opt/conda
ENV NVIDIA_PRODUCT_NAME=PyTorch \\
    NVIDIA_PYTORCH_VERSION=22.11 \\
    PYTORCH_VERSION={NGC_TORCH} \\
    TORCH_ALLOW_TF32_CUBLAS_OVERRIDE=1 \\
    TORCH_CUDA_ARCH_LIST="5.2 6.0 6.1 7.0 7.5 8.0 8.6 9.0+PTX" \\
    PATH=/opt/conda/bin:$PATH \\
    LD_LIBRARY_PATH=/opt/conda/lib/python3.8/site-packages/torch/lib:/usr/local/cuda/compat/lib:$LD_LIBRARY_PATH
RUN mkdir -p /etc/pip && pip list --format=freeze | grep -E '^(numpy|torch)==' > /etc/pip/constraint.txt
ENV PIP_CONSTRAINT=/etc/pip/constraint.txt
WORKDIR /workspace
"""

TOOLKIT_STEPS = """\
COPY --from=conda . /usr/local/cuda
RUN cd /usr/local/cuda && rm -rf include lib64 && ln -s targets/x86_64-linux/include include && \\
    ln -s targets/x86_64-linux/lib lib64
"""
TOOLKIT = ("nvcc-tools", "nvcc-dev_linux-64", "nvcc-impl", "cudart-dev", "cccl")

# MKL picks kernels by CPU and falls back on the `def` ones, so the other 600 MB can go.
MKL_KEPT = ("core", "def", "gnu_thread", "intel_lp64", "vml_def", "vml_cmpt")
UNUSED = (
    "conda-meta", "compiler_compat", "*-conda-linux-gnu", "man", "share", "lib/*.a", "lib/*.bak", "lib/libompd.so",
    "lib/libpython3*", "lib/libprotoc*", "lib/libtcl*", "lib/libtk*", "lib/tcl*", "lib/tk*", "lib/python3.*/test",
    "lib/python3.*/idlelib", "lib/python3.*/site-packages/numpy/**/tests", "lib/python3.*/site-packages/caffe2",
    "lib/python3.*/site-packages/torch/include", "lib/python3.*/site-packages/torch/test",
    "lib/python3.*/site-packages/torch/bin/*test*",
)  # fmt: skip


def build():
    """Build whichever stand-ins the engine lacks."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise Unavailable("the stand-in bases need x86-64 Linux")
    CACHE.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(CACHE / "images.lock"), ThreadPoolExecutor() as pool:
        # Every container test waits for this, so conda-forge's part is fetched beside Debian's.
        conda = None if _present(NGC) else pool.submit(_cached, "ngc", _make_ngc)
        if not _present(DEBIAN):
            path = "ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
            changes = [f"--change={line}" for line in (path, 'CMD ["bash"]', f"LABEL {LABEL}={REVISION}")]
            _run("docker", "import", *changes, _cached("debian", _make_debian) / "root.tar", DEBIAN)
        for tag, version in ((CUDA_121, "12.1.1"), (CUDA_118, "11.8.0")):
            if not _present(tag):
                _derive(tag, DEBIAN, CUDA_STEPS.format(version=version, minor=version.rpartition(".")[0]))
        if not _present(PYTHON):
            _derive(PYTHON, DEBIAN, PYTHON_STEPS)
        if conda:
            _derive(NGC, CUDA_118, NGC_STEPS + NGC_STARTUP_STEPS, f"--build-context=conda={conda.result()}")


def build_toolkit():
    """The stand-in with a real nvcc, which takes a minute more."""
    if not _present(CUDA_121_DEVEL):
        _derive(CUDA_121_DEVEL, CUDA_121, TOOLKIT_STEPS, f"--build-context=conda={_cached('toolkit', _make_toolkit)}")


def pythons():
    """A folder of relocatable Pythons, as `<minor>/bin/python3`."""
    if sys.platform != "linux":
        raise Unavailable("the relocatable Pythons need Linux")
    return _cached("pythons", _make_pythons)


def site():
    """The content of a site file that builds on the stand-ins."""
    content = {"version": 1, "python": str(pythons()), "network": "host", "substitutes": dict(SUBSTITUTES)}
    if bundle := ssl.get_default_verify_paths().cafile:
        content["ca-bundle"] = bundle
    return content


def _run(program, *args):
    if not shutil.which(program):
        raise Unavailable(f"the stand-ins need {program} on PATH")
    done = subprocess.run([program, *args], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        raise RuntimeError(f"{done.args} failed:\n{done.stdout[-4000:]}")
    return done.stdout


def _present(tag):
    return bool(_run("docker", "images", "--quiet", f"--filter=label={LABEL}={REVISION}", tag).strip())


def _derive(tag, parent, steps, *options):
    with tempfile.TemporaryDirectory() as context:
        Path(context, "Dockerfile").write_text(f"FROM {parent}\n{steps}")
        Path(context, "entrypoint.sh").write_text(ENTRYPOINT)
        Path(context, "entrypoint.sh").chmod(0o755)
        _run("docker", "buildx", "build", "--load", "--network=host", f"--tag={tag}", *options, context)


def _cached(name, make):
    """A folder that `make` fills once. It appears whole or not at all."""
    folder, partial = CACHE / name, CACHE / f"{name}.partial"
    CACHE.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(CACHE / f"{name}.lock"):
        if not folder.exists():
            _remove(partial)
            make(partial)
            partial.rename(folder)
    return folder


def _make_debian(folder):
    folder.mkdir()
    trim = [f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("doc", "info", "locale", "man")]
    try:
        _run("mmdebstrap", "--variant=apt", "--include=ca-certificates", *trim, "bookworm", folder / "root.tar")
    except RuntimeError as error:
        if os.geteuid() == 0:
            raise
        raise Unavailable(f"mmdebstrap needs root or user namespaces, and Debian's keyring: {error}") from error


def _make_pythons(folder):
    for minor in ("3.8", "3.11"):
        _conda(folder / minor, CACHE / "pythons" / minor, f"python={minor}")


def _make_ngc(folder):
    _conda(folder, "/opt/conda", "python=3.8", "pytorch=1.13.1=cpu*", "numpy", "pip")
    _remove(folder / "include")
    for library in list(folder.glob("lib/libmkl_*")):
        if library.name.removeprefix("libmkl_").partition(".")[0] not in MKL_KEPT:
            library.unlink()

    packages = folder / "lib/python3.8/site-packages"
    info = (packages / "torch-1.13.1.dist-info").rename(packages / f"torch-{NGC_TORCH}.dist-info")
    _remove(info / "direct_url.json")
    _replace(info / "METADATA", "\nVersion: 1.13.1\n", f"\nVersion: {NGC_TORCH}\n")
    _replace(info / "RECORD", "torch-1.13.1.dist-info", info.name)
    _replace(packages / "torch/version.py", "'1.13.1'", repr(NGC_TORCH))
    for bytecode in packages.glob("torch/__pycache__/version.*"):
        bytecode.unlink()


def _make_toolkit(folder):
    headers = (f"lib{name}-dev" for name in ("cublas", "cusparse", "cusolver", "curand"))
    _conda(folder, "/usr/local/cuda", "cuda-version=12.1", *(f"cuda-{name}" for name in TOOLKIT), *headers)
    for library in list(folder.glob("**/libcu*.so*")):
        if not library.name.startswith("libcudart"):
            library.unlink()


def _conda(folder, final_place, *specs):
    options = ["--yes", "--quiet", "--override-channels", "--channel=conda-forge"]
    _run("micromamba", "create", *options, "--prefix", folder, "--relocate-prefix", final_place, *specs)
    for pattern in UNUSED:
        for path in list(folder.glob(pattern)):
            _remove(path)


def _replace(path, old, new):
    text = path.read_text()
    assert old in text, f"{old!r} is not in {path}"
    path.unlink()  # It is a hard link into micromamba's package cache.
    path.write_text(text.replace(old, new))


def _remove(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.support.standins", description=build.__doc__)
    parser.add_argument("site", type=Path, help="the site file to write")
    parser.add_argument("--toolkit", action="store_true", help=build_toolkit.__doc__)
    arguments = parser.parse_args()
    try:
        build()
        if arguments.toolkit:
            build_toolkit()
        arguments.site.write_text(yaml.safe_dump(site(), sort_keys=False))
    except (Unavailable, RuntimeError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
