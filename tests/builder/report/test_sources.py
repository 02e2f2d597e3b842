"""The command of a cell that needs the project's files. tests/e2e/engine/test_site_commands.py builds one."""

import io
import socket
import tarfile
import zipfile

import pytest

from builder.matrix import frozen_releases, remotes
from builder.matrix.floating import Choice
from builder.matrix.project import Project
from builder.matrix.project_snapshot import snapshot_of
from builder.recipe.lock import Lock, Origin, Wheel, WheelPins, read_lock, wheel_request
from builder.recipe.lock_state import committed_state
from builder.report.carried import launcher, unpacking
from builder.util import invocation
from tests.builder.report.lab import Lab, digest, healthy
from tests.builder.report.pages import Page
from tests.support.forge import HOST, forge_in
from tests.support.projects import SCM_PROJECT, write_files
from tests.support.repositories import git
from tests.support.search import files_in, search

PRIVATE = "kept-to-ourselves"
MATRIX = """
    version: 1
    defaults: {cuda: cu126, torch: latest, python: "3.11"}
    matrix:
      - {name: lib, project: .., requirements: [../needs.txt]}
      - {name: other, torch: "2.7"}
"""


@pytest.fixture
def forge(tmp_path, monkeypatch):
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *rest: resolve({HOST: "127.0.0.1"}[host], *rest))
    with forge_in(tmp_path / "forge") as made:
        monkeypatch.setenv("no_proxy", made.visitors_env["no_proxy"])
        yield made


@pytest.fixture
def top(tmp_path):
    write_files(tmp_path / "widgets", SCM_PROJECT | {"needs.txt": "small", "ci/matrix.yaml": ""})
    return tmp_path / "widgets"


@pytest.fixture
def lab(top, forge, tmp_path, monkeypatch):
    """A committed library whose matrix is in a subfolder. The working folder is a visitor's."""
    made = Lab(top / "ci", MATRIX)
    forge.commit(top)
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    return made


def report(lab, *globs):
    """As a new command, which looks at git again. Returns the text of the cell's page."""
    invocation.current().checkouts.clear()
    lab.write_matrix((lab.root / "matrix.yaml").read_text())
    lab.write_report(*globs)
    return Page(lab.read("cells/lib.html")).text


def visit(lab):
    with zipfile.ZipFile(lab.report / "torchmatrix.pyz") as archive:
        project = Project.load(launcher.unpack_cell(archive, "lib", ["build", "--cell", "lib"]), None)
    return project, project.matrix.select(["lib"])[0]


def write_lock(lab, *packages, tools=()):
    cell = lab.project.matrix.cells[0]
    pins = WheelPins(request=wheel_request(cell, None), packages=list(packages), build_tools=list(tools))
    write_files(lab.root, {"images/lib/lock.json": Lock(uv="0.13.15", wheels=pins).text(cell)})


def pin(name, version="1", **keys):
    return Wheel(name=name, version=version, hashes=[digest(1)], **keys)


@pytest.mark.parametrize(
    ("place", "prefix"),
    [("archive/{}.tar.gz", "widgets/"), ("archive/{}.tar.gz", ""), ("-/archive/{}/source.tar.gz", "source/")],
)
def test_a_visitor_gets_the_files_and_the_version_of_the_checkout(lab, top, forge, tmp_path, place, prefix):
    write_files(top, {"src/demo/weights.bin": "tracked, although it is ignored"})
    (top / "src/demo/README.md").symlink_to("../../README.md")
    git(top, "add", "--force", "src")
    forge.commit(top)
    git(top, "tag", "v1.2.3")
    forge.push(top, place, prefix)
    lab.write_matrix(MATRIX)
    lab.run("lib", *healthy(), environment={"packages": {"demo": "1.2.3"}})
    text = report(lab)
    assert "python3 torchmatrix.pyz cell lib build && docker run" in text
    assert f"it fetches and builds demo at commit {git(top, 'rev-parse', 'HEAD')[:7]}" in text

    git(tmp_path / "empty", "init", "--quiet")  # it has no say about the unpacked commit
    snapshot = snapshot_of(visit(lab)[1].project)
    assert snapshot == snapshot_of(lab.project.matrix.cells[0].project)
    assert (snapshot.version, {"src/demo/weights.bin", "src/demo/README.md"} - snapshot.contents.keys()) == (
        "1.2.3",
        set(),
    )


def test_a_nights_lock_and_latest_release_replace_the_committed_ones(lab, top, forge):
    (question,) = lab.project.matrix.questions

    def lock(torch, small):
        frozen_releases.write(lab.root, {question: [Choice.of(torch, "cu126", "3.11", on_default_index=False)]})
        lab.write_matrix(MATRIX)
        write_lock(lab, pin("small", small))

    lock("2.7.0", "1")
    write_files(lab.root, {"images/lib/wheels/rest.txt": "of the older lock"})
    forge.commit(top)
    forge.push(top)
    lock("2.8.0", "2")
    lab.run("lib", *healthy(), environment={"packages": {"Small": "2"}})
    assert "anew" not in report(lab)
    report(lab, "other")

    project, cell = visit(lab)
    assert (cell.torch, committed_state(project, cell).current.wheels.versions) == ("2.8.0", {"small": "2"})
    assert [path.name for path in (project.root / "images/lib").iterdir()] == ["lock.json"]


def test_the_site_names_no_address_and_no_package_that_the_page_does_not_list(lab, top, forge):
    linked = pin("linked", origin=Origin(kind="url", url=f"https://example.com/{PRIVATE}.whl"))
    write_lock(lab, pin("small"), pin(PRIVATE), linked, tools=[pin(f"{PRIVATE}-tool")])
    forge.push(top)
    lab.run("lib", *healthy(), environment={"packages": {"small": "1", "linked": "1"}})
    assert "pins the rest anew" in report(lab)
    assert search({"private": PRIVATE}, files_in(lab.report)) == {}
    state = committed_state(*visit(lab))
    assert (state.outdated, state.stored.wheels.versions) == (["wheels"], {"small": "1"})

    # Once it is committed, the visitor gets the whole lock from the host.
    forge.commit(top)
    forge.push(top)
    assert "anew" not in report(lab)
    assert search({"private": PRIVATE}, files_in(lab.report)) == {}
    assert read_lock(visit(lab)[0].root / "images/lib") == read_lock(lab.root / "images/lib")


def test_a_second_visit_overwrites_nothing(lab, top, forge):
    archive = forge.push(top)
    report(lab)
    readme = visit(lab)[1].project.folder / "README.md"
    readme.write_text("edited")
    archive.unlink()
    visit(lab)
    assert readme.read_text() == "edited"


def tar(*entries):
    """Each entry is a name, with the bytes of a file or the target of a link."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in entries:
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("answer", "code", "message"),
    [
        (None, 2, "The repository is private, or the commit is not pushed"),
        ("a page to log in", 2, "The repository is private, or the commit is not pushed"),
        (b"no archive", 3, "cannot be fetched"),
        (tar(("w/a", b"a"), ("w/b", "".join(map(str, range(50_000))).encode()))[:-20_000], 3, "is damaged"),
        (tar(("w/README.md", b"")), 2, "has no ci/matrix.yaml"),
        (tar(("w/ci/matrix.yaml", b""), ("w/../../../out", b"")), 2, "lies outside it"),
        (tar(("w/ci/matrix.yaml", bytes(2_000_000))), 2, "unpacks to over"),
    ],
    ids=["missing", "login", "junk", "cut", "no-matrix", "outside", "huge"],
)
def test_a_failed_fetch_leaves_nothing_and_names_the_checkout(
    lab, top, forge, tmp_path, monkeypatch, answer, code, message
):
    monkeypatch.setattr(unpacking, "MAX_BYTES", 1_000_000)
    archive = forge.push(top)
    archive.unlink()
    if isinstance(answer, str):
        write_files(archive, {"index.html": answer})  # the server redirects there
    elif answer:
        archive.write_bytes(answer)
    report(lab)
    with pytest.raises(launcher.Failure, match=message) as raised:
        visit(lab)
    assert f"checkout of {forge.url} at {git(top, 'rev-parse', 'HEAD')[:7]}" in str(raised.value)
    assert str(raised.value).endswith("python3 torchmatrix.pyz build --cell lib --matrix ci/matrix.yaml")
    assert (raised.value.code, list((tmp_path / "empty").iterdir())) == (code, [])


def test_no_link_leads_out_of_the_unpacked_commit(lab, top, forge, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    links = [("w/out", str(outside)), ("w/up", "../.."), ("w/folder", str(outside)), ("w/in", "ci")]
    files = [(f"w/{name}", b"") for name in ("ci/matrix.yaml", "folder/file", ".git/config")]
    forge.push(top).write_bytes(tar(*links, *files))
    report(lab)
    with zipfile.ZipFile(lab.report / "torchmatrix.pyz") as archive:
        source = launcher.unpack_cell(archive, "lib", ["build"]).parents[1]
    assert {path.name: path.is_symlink() for path in source.iterdir()} == {"ci": False, "folder": False, "in": True}
    assert list(outside.iterdir()) == []


def add_submodule(top):
    write_files(top, {"vendored/a.c": ""})
    git(top / "vendored", "init", "--quiet")
    git(top / "vendored", "add", ".")
    git(top / "vendored", "commit", "--quiet", "--message", "Start")
    git(top, "add", "--no-warn-embedded-repo", "vendored")
    git(top, "commit", "--quiet", "--message", "Vendor")


def add_lfs(top):
    write_files(top, {".gitattributes": "*.png filter=lfs\n"})
    git(top, "add", ".gitattributes")
    git(top, "commit", "--quiet", "--message", "Track")


def move_project_out(top):
    write_files(top.parent / "elsewhere", SCM_PROJECT)
    write_files(top, {"ci/matrix.yaml": MATRIX.replace("project: ..", "project: ../../elsewhere")})
    git(top, "commit", "--quiet", "--all", "--message", "Move")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda top: write_files(top, {"new.py": ""}), "had uncommitted changes"),
        (lambda top: git(top, "remote", "remove", "origin"), "has no commit on a web host"),
        (lambda top: git(top, "remote", "set-url", "origin", "https://dev.azure.com/a/b/_git/c"), "serves no archive"),
        (add_submodule, "would lack its submodules"),
        (add_lfs, "files in Git LFS"),
        (move_project_out, "not in the matrix's repository"),
    ],
)
def test_where_no_archive_will_do_the_page_says_why_and_asks_for_a_checkout(lab, top, change, reason):
    change(top)
    text = report(lab)
    assert reason in text
    assert "So run it at the top of a checkout of demo" in text
    assert "python3 torchmatrix.pyz build --matrix ci/matrix.yaml --cell lib && docker run" in text
    assert b"cells/lib/" not in (lab.report / "torchmatrix.pyz").read_bytes()


@pytest.mark.parametrize(
    ("host", "paths"),
    [
        ("github.com", ["archive/abc.tar.gz"]),
        ("codeberg.org", ["archive/abc.tar.gz"]),
        ("gitlab.com", ["-/archive/abc/source.tar.gz"]),
        ("bitbucket.org", ["get/abc.tar.gz"]),
        ("git.example.com", ["archive/abc.tar.gz", "-/archive/abc/source.tar.gz"]),
    ],
)
def test_each_host_has_its_own_address_for_an_archive(host, paths):
    repository = f"https://{host}/acme/widgets"
    assert remotes.archive_addresses(repository, "abc") == [f"{repository}/{path}" for path in paths]
