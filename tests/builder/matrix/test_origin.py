"""A matrix's project and commit, from real repositories."""

import pytest

from builder.matrix import remotes
from builder.matrix.origin import Origin, commit_of, origin_of
from builder.matrix.project import Project
from builder.util import invocation
from tests.support.repositories import git

MATRIX = "version: 1\nmatrix:\n  - {torch: 2.4.1, cuda: cpu, python: '3.11'}\n"
README = "# Title\n<!-- torchmatrix:start -->\n{}<!-- torchmatrix:end -->\n"
GITHUB = "https://github.com/acme/widgets"


@pytest.mark.parametrize(
    ("remote", "address"),
    [
        ("https://github.com/acme/widgets.git", GITHUB),
        ("https://x-access-token:ghs_secret@GitHub.com/acme/widgets/", GITHUB),
        ("https://ghp_secret@github.com/acme/widgets?token=secret#secret", GITHUB),
        ("git@github.com:acme/widgets.git", GITHUB),
        ("org-123@github.com:acme/widgets.git", GITHUB),
        ("git@github.com-work:acme/widgets.git", GITHUB),
        ("ssh://git@ssh.github.com:443/acme/widgets.git", GITHUB),
        ("git://github.com/acme/widgets", GITHUB),
        ("ssh://git@gitlab.example.org:2222/group/sub/name.git", "https://gitlab.example.org/group/sub/name"),
        ("http://me:secret@git.example.org:3000/team/name", "http://git.example.org:3000/team/name"),
        ("git@ssh.dev.azure.com:v3/org/team/name", "https://dev.azure.com/org/team/_git/name"),
        ("https://me:se/cret@example.org/team/name", None),
        ("https://me.name:123/cret@example.org/team/name", None),
        ("https://example.org/token/a1B2c3D4e5F6g7H8/name.git", None),
        ("/home/me/widgets", None),
        ("../widgets.git", None),
        ("file:///home/me/widgets", None),
        ("C:/Users/me/widgets", None),
        ("me@lab.example.org:code/widgets.git", None),
        ("git@lab.example.org:/data/me/widgets.git", None),
        ("ssh://git@lab.example.org/home/me/widgets.git", None),
        ("git@nas:widgets.git", None),
        ("http://10.0.0.5/team/name", None),
        ("ext::ssh -i key host %S", None),
        ("https://example.org/a/b;$(id)", None),
        ("", None),
    ],
)
def test_a_remote_gives_a_web_address_or_nothing(remote, address):
    assert remotes.web_address(remote) == address


def origin(matrix):
    with invocation.entered(invocation.Invocation()):
        return origin_of(Project.load(matrix, None))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture
def matrix(tmp_path):
    top = tmp_path / "checkout"
    write(top / "ci/matrix.yaml", MATRIX)
    write(top / "README.md", README.format(""))
    git(top, "init", "--quiet")
    git(top, "add", ".")
    git(top, "commit", "--quiet", "--message", "Add a matrix\n\nWith a body.")
    return top / "ci/matrix.yaml"


def test_it_names_the_repository_the_commit_and_the_matrix(matrix):
    git(matrix.parent, "remote", "add", "origin", "https://me:secret@github.com/acme/widgets.git")
    head = git(matrix.parent, "rev-parse", "HEAD")
    found = origin(matrix)
    assert (found.name, found.url) == ("widgets", GITHUB)
    assert found.matrix == "ci/matrix.yaml"
    assert (found.commit.id, found.commit.subject, found.commit.dirty) == (head, "Add a matrix", False)
    assert found.commit.url == f"{GITHUB}/commit/{head}"


def test_a_local_remote_leaves_no_path(matrix, tmp_path):
    git(matrix.parent, "remote", "add", "origin", str(tmp_path / "elsewhere"))
    found = origin(matrix)
    assert (found.name, found.url, found.commit.url) == ("checkout", None, None)
    assert tmp_path.name not in repr(found)


@pytest.mark.parametrize(
    ("name", "text", "is_dirty"),
    [
        ("ci/results/any.json", "{}", False),
        ("ci/report/index.html", "", False),
        ("ci/images/a/Dockerfile", "# a, rendered by torchmatrix from the matrix", False),
        ("README.md", README.format("| a table |\n"), False),
        ("README.md", README.format("") + "More.\n", True),
        ("train.py", "", True),
        ("ci/matrix.yaml", f"{MATRIX}# edited\n", True),
    ],
)
def test_only_the_users_changes_count_as_uncommitted(matrix, name, text, is_dirty):
    write(matrix.parents[1] / name, text)
    assert origin(matrix).commit.dirty == is_dirty


def test_a_commit_during_a_command_is_not_the_one_tested(matrix):
    with invocation.entered(invocation.Invocation()):
        project = Project.load(matrix, None)
        commit_of(project, project.matrix.cells[0])
        git(matrix.parent, "commit", "--quiet", "--allow-empty", "--message", "Later")
        assert commit_of(project, project.matrix.cells[0]).subject == "Add a matrix"


def test_without_git_there_is_only_a_name(matrix, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert origin(matrix) == Origin("ci")


def test_the_home_folder_does_not_name_the_project(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write(tmp_path / "matrix.yaml", MATRIX)
    assert origin(tmp_path / "matrix.yaml") == Origin("matrix")


def test_a_shallow_clone_knows_its_commits_parent(matrix, tmp_path):
    parent = git(matrix.parent, "rev-parse", "HEAD")
    git(matrix.parent, "commit", "--quiet", "--allow-empty", "--message", "Later")
    git(tmp_path, "clone", "--quiet", "--depth=1", matrix.parents[1].as_uri(), "shallow")
    commit = origin(tmp_path / "shallow/ci/matrix.yaml").commit
    assert (commit.subject, commit.parent) == ("Later", parent)
