"""Which folder the user's probes get, and the keys that bring them more."""

import pytest

from builder.errors import BadInput, Outage
from builder.matrix import own_probes
from builder.matrix.load import load_matrix
from builder.matrix.site import load_site

MATRIX = "version: 1\nbases: {{cpu: b}}\nmatrix:\n  - {{name: cell, cuda: cpu, torch: 2.4, {}}}\n"
PYPROJECT = '[build-system]\nrequires = []\n[project]\nname = "mine"\nversion = "1"\n'


def write(root, *names, text="one\n"):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def cell_of(matrix, keys):
    write(matrix.parent, matrix.name, text=MATRIX.format(keys))
    return load_matrix(matrix).cells[0]


def handed(matrix, cell, job):
    job.mkdir()
    request = own_probes.hand_over(matrix, cell, job).request
    folder = job / request["folder"]
    return request, {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_pytest_is_installed_for_a_probe_that_needs_it(tmp_path):
    matrix, probe = tmp_path / "matrix.yaml", "probes: [{name: t, pytest: []}]"
    assert cell_of(matrix, f"packages: [pytest-cov], {probe}").packages == ("pytest-cov", "pytest")
    assert cell_of(matrix, f"packages: [pytest<8], {probe}").packages == ("pytest<8",)
    assert cell_of(matrix, "probes: [{name: t, command: pytest}]").packages == ()


@pytest.mark.parametrize(
    ("entry", "says"),
    [
        ("pytest: tests, command: a", "either {name, command} or {name, pytest}"),
        ("pytest: ", "pytest: []"),
        ("pytest: python -m pytest tests", "only pytest's arguments"),
        ('''pytest: "-k 'a"''', "quote that is not closed"),
        ("pytest: tests, network: maybe", "`network`"),
    ],
)
def test_a_bad_entry_is_named(tmp_path, entry, says):
    with pytest.raises(BadInput) as refusal:
        cell_of(tmp_path / "matrix.yaml", f"probes: [{{name: t, {entry}}}]")
    assert says in str(refusal.value)


def test_a_project_above_the_matrix_is_what_is_copied(tmp_path):
    root = tmp_path / "mine"
    write(root, "pyproject.toml", text=PYPROJECT)
    write(root, "mine/__init__.py", "tests/test_a.py", "images/cat.png", "checks/sums.py", "ci/bench.py")
    probes = "[{name: a, pytest: tests}, {name: b, command: python bench.py}, {file: ../checks/sums.py}]"
    matrix = root / "ci/matrix.yaml"
    cell = cell_of(matrix, f"project: .., probes: {probes}")
    request, names = handed(matrix, cell, tmp_path / "job")
    assert names >= {"tests/test_a.py", "images/cat.png", "checks/sums.py", "ci/bench.py"}
    assert [entry["start"] for entry in request["probes"]] == [".", "ci", "."]
    assert (request["probes"][2]["file"], request["installed"]) == ("checks/sums.py", [{"name": None, "folder": "."}])

    before = own_probes.versions(matrix, cell).by_source
    matrix.write_text(f"{matrix.read_text()}# a comment\n")
    assert own_probes.versions(matrix, cell).by_source == before
    write(root, "tests/test_a.py", text="two\n")
    assert own_probes.versions(matrix, cell).by_source != before


def test_fixtures_in_images_are_given_and_count_and_an_earlier_pass_stands(tmp_path):
    matrix = tmp_path / "mine/matrix.yaml"
    cell = cell_of(matrix, "probes: [{name: a, command: python a.py, network: false}]")
    earlier = own_probes.versions(matrix, cell_of(matrix, "probes: [{name: a, command: python a.py}]")).by_source["a"]
    assert own_probes.versions(matrix, cell).by_source == {"a": earlier}

    write(matrix.parent, "images/cats/1.png", "report/__init__.py")
    assert handed(matrix, cell, tmp_path / "job")[1] == {"matrix.yaml", "images/cats/1.png", "report/__init__.py"}
    versions = own_probes.versions(matrix, cell)
    assert [versions.is_current("a", earlier, edition) for edition in (2, 3)] == [True, False]


def site_with(folder, mounts):
    write(folder, "site.yaml", text=f"version: 1\nmounts: {mounts}\n")
    return load_site(folder / "site.yaml")


def test_a_mount_is_found_on_the_machine_that_probes(tmp_path, monkeypatch):
    plain, variable = site_with(tmp_path, "[data, {path: $LAB/out, writable: true, at: ./out/}]").mounts
    for missing in (plain, variable):
        with pytest.raises(Outage, match="is no folder on this machine"):
            missing.on_this_machine()
    write(tmp_path, "data/a", "out/a")
    monkeypatch.setenv("LAB", str(tmp_path))
    mounts = [plain.on_this_machine(), variable.on_this_machine()]
    assert [(mount.path, mount.writable, mount.at) for mount in mounts] == [
        (tmp_path / "data", False, None),
        (tmp_path / "out", True, "out"),
    ]


@pytest.mark.parametrize(
    ("mounts", "says"),
    [
        ("[/]", "would hide"),
        ("[/usr/lib/python3]", "would hide"),
        ("['/data/a:b']", "colon"),
        ("[/data, /data/]", "twice"),
        ("[{path: /data, at: ../data}]", "inside"),
        ("[{path: /data, writeable: true}]", "Did you mean 'writable'"),
    ],
)
def test_a_bad_mount_is_named(tmp_path, mounts, says):
    with pytest.raises(BadInput, match=says):
        site_with(tmp_path, mounts)
