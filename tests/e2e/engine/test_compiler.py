"""The compiler's layer. Most tests take made-up packages from a repository of their own, which installs quickly."""

import functools
import http.server
import io
import subprocess
import threading
import uuid

import pytest
import requests

from builder.runtimes.registry import MANIFEST_TYPES
from tests.support.samples import module, write_matrix, write_site

pytestmark = pytest.mark.slow

UPSTREAM = "http://apt.invalid/debian"
SUCCEEDS = "#!/bin/sh\n# {version}\n"
MADE_UP = {
    "g++": ["usr/bin/g++", "usr/bin/gcc"],
    "libpython3.11-dev": ["usr/include/python3.11/Python.h"],
    "hello": ["usr/bin/hello"],
}


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class Repository:
    """A flat apt repository on loopback."""

    def __init__(self, folder, url):
        self.folder, self.url = folder, url

    def offer(self, version):
        entries = []
        for name, paths in MADE_UP.items():
            tree = self.folder / f"{name}_{version}"
            control = f"Package: {name}\nVersion: {version}\nArchitecture: all\nMaintainer: tests\nDescription: x\n"
            for path, text in {"DEBIAN/control": control, **dict.fromkeys(paths, SUCCEEDS)}.items():
                (tree / path).parent.mkdir(parents=True, exist_ok=True)
                (tree / path).write_text(text.format(version=version))
                (tree / path).chmod(0o755)
            archive = self.folder / f"{tree.name}.deb"
            subprocess.run(["dpkg-deb", "--root-owner-group", "-b", tree, archive], check=True, capture_output=True)
            digest = subprocess.check_output(["sha256sum", archive], text=True).split()[0]
            entries.append(f"{control}Filename: ./{archive.name}\nSize: {archive.stat().st_size}\nSHA256: {digest}\n")
        (self.folder / "Packages").write_text("\n".join(entries))


@pytest.fixture
def repository(tmp_path):
    handler = functools.partial(QuietHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield Repository(tmp_path, f"http://127.0.0.1:{server.server_port}")
        server.shutdown()


class Lab:
    def __init__(self, project, engine):
        self.project, self.engine = project, engine
        self.name = f"test-{uuid.uuid4().hex[:8]}"
        self.tags = []

    def base(self, parent, steps=""):
        """One for which the engine has cached no step. Without `steps`, its layers are the parent's."""
        tag = f"test.invalid/{self.name}:{len(self.tags)}"
        dockerfile = f"FROM {parent}\n{steps}\nENV UNSEEN={uuid.uuid4().hex}\n"
        self.engine.images.build(fileobj=io.BytesIO(dockerfile.encode()), tag=tag, network_mode="none", rm=True)
        self.tags.append(tag)
        return tag

    def build(self, base, *options, torch=("2.1",), code=0, **keys):
        block = {"name": self.name + "-{{ torch }}", "cuda": "cpu", "torch": list(torch), "compiler": True}
        write_matrix(self.project, block | keys, base={"image": base, "python": "3.11"})
        done = self.project.run("build", "--format=json", *options, code=code)
        self.tags += [record["handle"] for record in done.json]
        return done

    def layers(self, record):
        return self.engine.images.get(record["handle"]).attrs["RootFS"]["Layers"]

    def run(self, record, script):
        options = {"entrypoint": "sh", "user": "12345", "network_mode": "none", "remove": True}
        return self.engine.containers.run(record["handle"], ["-ec", script], **options).decode().split()


@pytest.fixture
def lab(project, engine, standins, pypi, torch_index, repository):
    pypi.add(module("small", "1.0"), module("triton", "2.1.0"))
    torch_index.add(*(module("torch", f"{version}.0+cpu", requires=["small"]) for version in ("2.1", "2.4")))
    write_site(project, pypi, torch_index, network="host", apt={UPSTREAM: repository.url})
    lab = Lab(project, engine)
    yield lab
    subprocess.run(["docker", "rmi", "--force", *reversed(lab.tags)], capture_output=True)


@pytest.fixture
def made_up_base(lab, standins):
    """Its only repository is one that only the site's mirror reaches."""
    steps = f"RUN rm -f /etc/apt/sources.list.d/* && echo 'deb [trusted=yes] {UPSTREAM} ./' > /etc/apt/sources.list"
    return lab.base(standins.PYTHON, steps)


def blobs(registry, record):
    address = f"{registry.url}/v2/torch/manifests/{record['digests'][0].partition('@')[2]}"
    manifest = requests.get(address, headers={"Accept": ", ".join(MANIFEST_TYPES)}, timeout=10).json()
    return [layer["digest"] for layer in manifest["layers"]]


def differing(one, other):
    return [place for place, (left, right) in enumerate(zip(one, other, strict=True)) if left != right]


def test_cells_share_the_compiler_and_a_new_one_leaves_torch_alone(lab, made_up_base, repository, start_registry):
    registry = start_registry()
    push = ("--push", f"{registry.host}/torch")
    repository.offer("1.0")
    old, sibling = lab.build(lab.base(made_up_base), *push, torch=("2.1", "2.4")).json
    repository.offer("2.0")
    (new,) = lab.build(lab.base(made_up_base), *push).json
    assert old["system_packages"] == {"g++": "1.0", "libpython3.11-dev": "1.0"}
    assert (new["system_packages"]["g++"], new["distribution"]) == ("2.0", "debian-12")

    (compiler,) = differing(blobs(registry, old), blobs(registry, new))
    torch, _settings = differing(blobs(registry, old), blobs(registry, sibling))
    # Docker's classic store pulls again all that lies above a new layer.
    assert torch < compiler
    assert blobs(registry, old)[compiler] == blobs(registry, sibling)[compiler]


def test_apt_adds_to_the_compilers_packages_and_to_the_same_bytes(lab, made_up_base, repository):
    repository.offer("1.0")
    (first,), (second,) = (lab.build(lab.base(made_up_base), apt=["hello"]).json for _ in range(2))
    assert lab.layers(first) == lab.layers(second)
    assert list(first["system_packages"]) == ["g++", "hello", "libpython3.11-dev"]
    assert lab.run(first, "dpkg-query -W -f '${db:Status-Status} ' g++ hello") == ["installed"] * 2


def test_a_base_that_has_a_compiler_gets_nothing(lab, made_up_base):
    steps = "RUN cd /usr; ln -s true bin/g++; ln -s true bin/gcc; install -D /dev/null include/python3.11/Python.h"
    (record,) = lab.build(lab.base(made_up_base, steps)).json
    assert "system_packages" not in record


def test_a_base_without_apt_is_told_the_way_out(lab, made_up_base):
    base = lab.base(made_up_base, "RUN rm /usr/bin/apt-get")
    assert "g++ libpython3.11-dev, or set `compiler: false`" in lab.build(base, code=1).stderr
    (record,) = lab.build(base, compiler=False).json
    assert lab.run(record, "command -v g++ || echo none") == ["none"]


LINKS_AS_TRITON_DOES = """
    cd /tmp
    echo 'int cuGetErrorString(); int call() { return cuGetErrorString(); }' > launcher.c
    gcc launcher.c -shared -fPIC -include /usr/include/python3.11/Python.h -lcuda -o launcher.so
    ldconfig -p | grep -F libcuda.so | sed 's/.* //' | xargs dirname | xargs -I {} test -e {}/libcuda.so
    if ldconfig -p | grep -qF libcuda.so.1; then exit 1; fi
    python -c 'import ctypes.util; print(ctypes.util.find_library("cuda") in (None, "libcuda.so.1"))'
    if python -c 'import ctypes; ctypes.CDLL("./launcher.so")' 2> /dev/null; then exit 1; fi

    mkdir driver
    echo 'int cuGetErrorString() { return 42; }' | gcc -shared -x c - -Wl,-soname,libcuda.so.1 -o driver/libcuda.so.1
    LD_LIBRARY_PATH=driver python -c 'import ctypes; print(ctypes.CDLL("./launcher.so").call())'
    printf '#include <iostream>\\nint main() { std::cout << "C++"; }' | g++ -flto -x c++ - && ./a.out
"""


def test_debians_compiler_works_links_a_driver_and_gives_the_same_bytes(lab, project, standins, pypi, torch_index):
    site = {key: value for key, value in standins.site().items() if key in ("network", "ca-bundle")}
    write_site(project, pypi, torch_index, **site)
    (first,), (second,) = (lab.build(lab.base(standins.PYTHON), packages=["triton"]).json for _ in range(2))
    assert lab.layers(first) == lab.layers(second)
    assert {"g++", "libc6-dev", "libpython3.11-dev"} <= first["system_packages"].keys()
    assert lab.run(first, LINKS_AS_TRITON_DOES) == ["True", "42", "C++"]
