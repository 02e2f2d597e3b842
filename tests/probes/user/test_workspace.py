"""What an own probe finds around it, and what it may leave there."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

import pytest

from probes.protocol.own_request import NEEDS_NETWORK
from probes.user.built_files import lay_over
from probes.user.figures import fitting, plain, read_record
from tests.probes.harness import STUB_TORCH, Sandbox, linux_only


def write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def install(site: Path, name: str, files: dict[str, str]) -> None:
    record = "".join(f"{path},,\n" for path in [*files, "../../bin/script"])
    info = {f"{name}-1.dist-info/METADATA": f"Name: {name}\n", f"{name}-1.dist-info/RECORD": record}
    write(site, {**files, **info})


def test_figures_time_and_memory_are_kept_with_the_probe(sandbox: Sandbox) -> None:
    sandbox.module("torch", STUB_TORCH)
    record = """echo '{"loss": 0.5, "step": 1}' >> $TORCHMATRIX_RECORD"""
    probes = {
        "train": f"""{record}; python -c 'b"x" * 120_000_000'; echo '{{"loss": NaN}}' >> $TORCHMATRIX_RECORD""",
        "fails": f"{record}; exit 1",
        "garbles": "echo 0.5 > $TORCHMATRIX_RECORD",
        "silent": "true",
    }
    finished = sandbox.run_own([{"name": name, "command": command} for name, command in probes.items()], {})
    train, fails, garbles, silent = (finished.probe(f"user/{name}") for name in probes)
    assert (train["figures"], fails["figures"]["loss"]) == ({"loss": "nan", "step": 1}, 0.5)
    assert silent["peak_memory"] < 120e6 < train["peak_memory"] < 240e6
    assert (garbles["status"], "not an object" in garbles["message"]) == ("error", True)
    assert "figures" not in silent


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_record_is_read_in_any_encoding(tmp_path: Path, encoding: str) -> None:
    (tmp_path / "record").write_bytes('{"loss":\r\n 1e999}\r\n'.encode(encoding))
    assert read_record(tmp_path / "record") == {"loss": "inf"}


@pytest.mark.parametrize(
    ("text", "says"), [("{", "not JSON"), ("[" * 99_000, "not JSON"), (" " * 200_000, "limit")], ids=range(3)
)
def test_a_bad_record_is_named(tmp_path: Path, text: str, says: str) -> None:
    (tmp_path / "record").write_text(text)
    with pytest.raises(ValueError, match=says):
        read_record(tmp_path / "record")


def test_arrays_are_recorded_as_numbers_while_they_fit() -> None:
    import numpy

    recorded = {"all": numpy.zeros(50_000), "loss": numpy.float32(0.5), "steps": numpy.arange(2)}
    assert fitting(plain(recorded)) == {"loss": 0.5, "steps": [0, 1]}


@pytest.mark.parametrize(("name", "layout"), [("my-ops", ""), ("my-ops", "src/"), (None, "")])
def test_the_copy_gets_what_was_built_from_it(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, name: str | None, layout: str
) -> None:
    built = {"ops/__init__.py": "import ops._C", "ops/_C.so": "ELF", "ops/_version.py": "1.0", "ops.libs/a.so": "ELF"}
    install(tmp_path / "site", "My_Ops", {**built, "ops/test_a.py": "old"})
    write(tmp_path / "site", {"My_Ops-1.dist-info/torchmatrix-project": "1"})
    install(tmp_path / "site", "datasets", {"datasets/__init__.py": "theirs", "datasets/load.py": "theirs"})
    monkeypatch.setattr(sys, "path", [str(tmp_path / "site"), *(path for path in sys.path if "-packages" not in path)])
    own = {"ops/test_a.py": "new", "datasets/__init__.py": "mine", "tests/ops/__init__.py": ""}
    copy = tmp_path / "copy"
    write(copy / layout, {**own, "ops/__init__.py": "import ops._C", "ops/_version.py": "a template"})
    lay_over(copy, name)
    files = {str(path.relative_to(copy / layout)): path.read_text() for path in copy.rglob("*") if path.is_file()}
    assert files == {**built, **own}


def test_mounts_are_linked_and_a_probe_of_the_network_is_left(sandbox: Sandbox) -> None:
    sandbox.module("torch", STUB_TORCH)
    sandbox.env["HOME"] = str(sandbox.folder / "absent")
    write(sandbox.folder, {"host/images": "42"})
    mount = {"path": str(sandbox.folder / "host"), "at": "data", "in_home": ".cache/models"}
    probes = [
        {"name": "reads", "command": "cat ../data/images ~/.cache/models/images", "start": "ci"},
        {"name": "online", "command": "true", "network": True},
    ]
    finished = sandbox.run_own(probes, {"data/.gitkeep": ""}, mounts=[mount], offline=True)
    assert finished.probe("user/reads")["status"] == "pass"
    assert (finished.probe("user/online")["unmet"], finished.probe("user/online")["message"]) == (True, NEEDS_NETWORK)
    assert [path.name for path in (sandbox.folder / "host").iterdir()] == ["images"]


def test_a_probe_that_was_to_have_the_network_meets_an_outage(sandbox: Sandbox) -> None:
    sandbox.module("torch", STUB_TORCH)
    command = "echo 'URLError: [Errno -3] Temporary failure in name resolution'; exit 1"
    assert sandbox.run_own([{"name": "online", "command": command, "network": True}], {}).code == 3


@linux_only
def test_a_mount_is_read_only_outside_a_container_too(sandbox: Sandbox) -> None:
    if subprocess.run("unshare --mount true || unshare --map-root-user --mount true", shell=True).returncode:
        pytest.skip("this machine allows no mount namespace")
    sandbox.module("torch", STUB_TORCH)
    data = sandbox.folder / "data"
    (data / "out").mkdir(parents=True)
    mounts = [{"path": str(data / "out"), "writable": True}, {"path": str(data), "at": "data"}]
    finished = sandbox.run_own([{"name": "w", "command": "touch data/out/a; touch data/b"}], {}, mounts=mounts)
    assert "Read-only file system" in finished.probe("user/w")["message"]
    (data / "c").touch()
    assert sorted(path.name for path in data.rglob("*")) == ["a", "c", "out"]
