"""Builds four cu121 cells from cold with torchmatrix, with pip and with uv, and prints the ratios.

Needs root, 45 GB of disk and an hour. It starts an engine of its own, since it empties it between recipes.
`--against uv --rounds 1 --ratios-only` takes a quarter of that time. `--store containerd` needs 75 GB, and three
times as long.
"""

import argparse
import contextlib
import json
import os
import shutil
import ssl
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from uv import find_uv_bin

ROOT = Path(__file__).resolve().parents[1]
CELLS = {f"t{version}": version for version in ("2.1.0", "2.2.2", "2.3.1", "2.4.1")}
BLOCKS: list[dict[str, object]] = [{"name": name, "torch": version} for name, version in CELLS.items()]
FIRST = next(iter(CELLS))
# The peers get the very same compiler, in a first layer that their cells share.
STEP = """FROM {base}
RUN --mount=from=scripts,target=/run/scripts --mount=type=secret,id=ca \\
    . /run/scripts/site.sh && echo 'Acquire::https::CaInfo "/dev/shm/ca";' > /dev/shm/apt.conf && \\
    cat /run/secrets/ca > /dev/shm/ca && export APT_CONFIG=/dev/shm/apt.conf && \\
    . /run/scripts/system.sh && install_compiler python3
RUN --mount=from=tools,target=/run/tools --mount=target=/run/lock --mount=type=secret,id=ca {cache} \\
    python3 -m venv --without-pip /opt/venv && SSL_CERT_FILE=/run/secrets/ca PIP_CERT=/run/secrets/ca \\
    {installer} --require-hashes --no-deps -r /run/lock/requirements.txt
"""
RECIPES = {
    "pip": {"cache": "", "installer": "/opt/venv/bin/python /run/tools/pip install --no-cache-dir"},
    "uv": {
        "cache": "--mount=type=cache,target=/root/.cache/uv",
        "installer": "/run/tools/uv pip install --python /opt/venv --compile-bytecode --link-mode=copy",
    },
}


def run(*command: str | Path, cwd: Path | None = None) -> str:
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr[-3000:]}")
    return done.stdout


def timed(work: Callable[[], object]) -> float:
    os.sync()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


@contextlib.contextmanager
def own_engine(folder: Path, base: str, store: str) -> Iterator[None]:
    run("docker", "save", "--output", folder / "base.tar", base)
    os.environ["DOCKER_HOST"] = f"unix://{folder}/engine/docker.sock"
    with subprocess.Popen([ROOT / ".ci/engine", folder / "engine", store], stderr=subprocess.DEVNULL) as engine:
        try:
            while subprocess.run(["docker", "info"], capture_output=True, check=False).returncode:
                if engine.poll() is not None:
                    sys.exit("The engine did not start. This needs root, and dockerd on PATH.")
                time.sleep(0.5)
            run("docker", "load", "--input", folder / "base.tar")
            yield
        finally:
            engine.terminate()
    subprocess.run(["umount", folder / "engine/exec/netns/default"], capture_output=True, check=False)


class Bench:
    def __init__(self, folder: Path, base: str) -> None:
        self.folder, self.base = folder, base
        self.certificates = os.environ.get("SSL_CERT_FILE") or ssl.get_default_verify_paths().cafile
        os.environ["TORCHMATRIX_CACHE"] = str(folder / "cache")
        site = {"version": 1, "network": "host", "ca-bundle": self.certificates}
        (folder / "site.yaml").write_text(json.dumps(site))
        self.write_matrix("matrix.yaml", BLOCKS)
        self.torchmatrix("lock")
        self.empty = self.disk()
        tools = ("pip", "install", "--python", sys.executable, "--system-certs", "--target", folder / "tools", "pip")
        run(find_uv_bin(), *tools)
        shutil.copy(find_uv_bin(), folder / "tools")

    def write_matrix(self, name: str, blocks: list[dict[str, object]]) -> None:
        defaults = {"cuda": "cu121", "packages": ["numpy"]}
        content = {"version": 1, "bases": {"cu121": {"image": self.base, "python": "3.11"}}, "defaults": defaults}
        targets = {gpu.lower(): gpu for gpu in ("K80", "V100", "T4", "A100", "L4", "H100", "B200", "GB10")}
        (self.folder / name).write_text(json.dumps(content | {"targets": targets, "matrix": blocks}))

    def torchmatrix(self, *arguments: str) -> str:
        site = [] if "--help" in arguments else ["--site=site.yaml"]
        return run(sys.executable, "-m", "builder", *arguments, *site, cwd=self.folder)

    def disk(self) -> float:
        command = ("du", "-sxB1", str(self.folder / "engine/data"))
        # containerd removes a build's leftovers in the background, and du fails while files vanish.
        for _ in range(30):
            if not subprocess.run(command, capture_output=True, check=False).returncode:
                break
            time.sleep(1)
        return int(run(*command).split()[0]) / 1e9

    def make_cold(self) -> None:
        for image in set(run("docker", "images", "--format={{.Repository}}:{{.Tag}}").split()) - {self.base}:
            run("docker", "rmi", image) if "<none>" not in image else run("docker", "image", "prune", "--force")
        run("docker", "buildx", "prune", "--all", "--force")

    def requirements(self, cell: str) -> str:
        return "".join(path.read_text() for path in (self.folder / "images" / cell / "wheels").glob("*.txt"))

    def build_with(self, recipe: str, cell: str) -> None:
        context = self.folder / recipe / cell
        context.mkdir(parents=True, exist_ok=True)
        (context / "Dockerfile").write_text(STEP.format(base=self.base, **RECIPES[recipe]))
        (context / "requirements.txt").write_text(self.requirements(cell))
        options = ["--network=host", f"--build-context=tools={self.folder}/tools", f"--tag={recipe}:{cell}"]
        options.append(f"--build-context=scripts={ROOT}/builder/recipe/templates")
        run("docker", "buildx", "build", *options, f"--secret=id=ca,src={self.certificates}", context)

    def at_once(self, recipe: str) -> float:
        self.make_cold()
        with ThreadPoolExecutor(len(CELLS)) as pool:
            return timed(lambda: list(pool.map(partial(self.build_with, recipe), CELLS)))

    def ours(self, *arguments: str) -> float:
        self.make_cold()
        return timed(lambda: self.torchmatrix("build", "--locked", *arguments))

    def floor(self) -> float:
        """Fetching and unpacking each distinct wheel once, with no engine and no bytecode."""

        def fetch(cell: str) -> None:
            (self.folder / f"{cell}.txt").write_text(self.requirements(cell))
            where = [f"--cache-dir={self.folder}/floor/cache", f"--target={self.folder}/floor/{cell}", "--system-certs"]
            options = ["--python", sys.executable, "--python-version=3.11", "--no-deps", "--link-mode=symlink"]
            run(find_uv_bin(), "pip", "install", *where, *options, "-r", self.folder / f"{cell}.txt")

        with ThreadPoolExecutor(len(CELLS)) as pool:
            seconds = timed(lambda: list(pool.map(fetch, CELLS)))
        shutil.rmtree(self.folder / "floor")
        return seconds

    def megabytes_after_a_small_change(self) -> float:
        """The new layers, compressed as a push would."""

        def layers() -> set[str]:
            return set(json.loads(run("docker", "inspect", f"torchmatrix:{FIRST}"))[0]["RootFS"]["Layers"])

        before = layers()
        self.write_matrix("matrix.yaml", [{"name": FIRST, "torch": CELLS[FIRST], "overrides": ["filelock==3.13.1"]}])
        self.torchmatrix("build")
        new, size = {f"blobs/sha256/{name.removeprefix('sha256:')}" for name in layers() - before}, 0
        with subprocess.Popen(["docker", "save", f"torchmatrix:{FIRST}"], stdout=subprocess.PIPE) as saving:
            for member in (archive := tarfile.open(fileobj=saving.stdout, mode="r|")):  # noqa: SIM115
                if member.name in new and (content := archive.extractfile(member)):
                    size += len(zlib.compress(content.read()))
        if not size:
            sys.exit("No new layer was found. This needs the `docker save` of Docker 25 or later.")
        return size / 1e6

    def median(self, *arguments: str) -> float:
        return statistics.median(timed(lambda: self.torchmatrix(*arguments)) for _ in range(5))


def side_figures(bench: Bench) -> Iterator[str]:
    """Needs the four cells built."""
    bench.torchmatrix("run")
    yield f"run with nothing changed: {bench.median('run'):.2f} s"
    locked = shutil.copytree(bench.folder / "images", bench.folder / "locked")
    yield f"to pull after one small package changes: {bench.megabytes_after_a_small_change():.1f} MB"
    shutil.rmtree(bench.folder / "images")
    locked.rename(bench.folder / "images")
    bench.write_matrix("matrix.yaml", BLOCKS)
    bench.write_matrix("many.yaml", [{"name": f"c{n}-{{{{ torch }}}}", "torch": [*CELLS.values()]} for n in range(250)])
    yield f"--help: {bench.median('--help'):.2f} s"
    yield f"plan for 1,000 cells: {bench.median('plan', '--matrix=many.yaml'):.2f} s"
    yield f"floor: {bench.floor():.0f} s"


def measure(bench: Bench, recipes: list[str], rounds: int, *, ratios_only: bool) -> Iterator[str]:
    """A machine's speed drifts, so each ratio is taken within a round."""
    ratios: dict[str, list[tuple[float, float, float]]] = {recipe: [] for recipe in recipes}
    bench.floor()  # Untimed: whoever fetches a wheel first pays for filling the mirror's cache.
    for number in range(1, rounds + 1):
        one, four = bench.ours("--cell", FIRST), bench.ours()
        disk = bench.disk() - bench.empty
        yield f"round {number}, torchmatrix: one cell {one:.0f} s, four {four:.0f} s, {disk:.1f} GB"
        # pip alone takes as long as the rest of a round, so it runs in the last only.
        is_last = number == rounds
        if is_last and not ratios_only:
            yield from side_figures(bench)
        for recipe in (name for name in recipes if is_last or name != "pip"):
            at_once = bench.at_once(recipe)
            used = bench.disk() - bench.empty
            yield f"round {number}, {recipe}: four at once {at_once:.0f} s, {used:.1f} GB"
            bench.make_cold()
            in_turn: list[float] = []
            for cell in CELLS:
                in_turn.append(timed(partial(bench.build_with, recipe, cell)))
                yield f"round {number}, {recipe}: in turn, {cell} {in_turn[-1]:.0f} s"
                if sum(in_turn) >= at_once:
                    break  # only the faster way counts
            ratios[recipe].append((one / in_turn[0], four / min(sum(in_turn), at_once), disk / used))
    for recipe, found in ratios.items():
        for name, each in zip(("one cell", "four cells", "disk"), zip(*found, strict=True), strict=True):
            yield f"against {recipe}, {name}: {statistics.median(each):.2f} ({min(each):.2f} to {max(each):.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--base", default="standin.invalid/python:3.11", help="a local image with Python 3.11 as python3"
    )
    parser.add_argument("--store", choices=["classic", "containerd"], default="classic", help="Docker's image store")
    parser.add_argument("--against", nargs="*", choices=list(RECIPES), default=["uv", "pip"])
    parser.add_argument("--rounds", type=int, choices=range(1, 10), default=3, help="the ratios are medians over them")
    parser.add_argument("--ratios-only", action="store_true", help="leave out the figures that no peer has")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="bench-") as name, own_engine(Path(name), arguments.base, arguments.store):
        bench = Bench(Path(name), arguments.base)
        for line in measure(bench, arguments.against, arguments.rounds, ratios_only=arguments.ratios_only):
            print(line, flush=True)


if __name__ == "__main__":
    main()
