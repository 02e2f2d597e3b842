"""The manual stays short, its links lead somewhere, and its main example works."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL]
PAGE_LIMIT = 17

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    """The page without its fenced code, where `#` starts no heading."""
    return re.sub(r"(?ms)^```.*?^```$", "", page.read_text(encoding="utf-8"))


def relative_links(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", text) if "://" not in link]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.+)$", prose(page))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def resolves(link, page):
    path, _, anchor = link.partition("#")
    destination = page.parent / path if path else page
    return destination.exists() and (not anchor or anchor in anchors(destination))


def example(language):
    guide = (ROOT / "docs/your-project.md").read_text(encoding="utf-8")
    (code,) = re.findall(rf"(?s)```{language}\n(.*?)```", guide)
    return code


def test_the_manual_keeps_to_its_page_limit():
    assert len(MANUAL) <= PAGE_LIMIT


def test_the_readme_leads_to_every_page():
    linked = {ROOT / link.partition("#")[0] for link in relative_links(ROOT / "README.md")}
    assert [page.name for page in MANUAL if page not in linked] == []


@each_page
def test_links_and_anchors_resolve(page):
    assert [link for link in relative_links(page) if not resolves(link, page)] == []


@each_page
def test_the_source_files_that_a_page_names_exist(page):
    paths = re.findall(r"`((?:builder|probes|tests|benchmarks|scripts|\.ci)/[\w./-]*)`", prose(page))
    assert [path for path in paths if not (ROOT / path).exists()] == []


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_guides_fixture_gives_its_tests_the_device(tmp_path, device):
    (tests, _) = yaml.safe_load(example("yaml"))["matrix"][0]["probes"]
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/conftest.py").write_text(example("python"))
    (tmp_path / "tests/test_device.py").write_text(f"def test_device(device):\n    assert device == {device!r}\n")
    variables = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "TORCHMATRIX_DEVICE": device}
    subprocess.run([sys.executable, "-m", "pytest", tests["pytest"]], cwd=tmp_path, env=variables, check=True)


def test_the_guides_matrix_has_the_cells_that_it_names(project):
    project.write("matrix.yaml", example("yaml"))
    project.write("pyproject.toml", '[project]\nname = "mine"\nversion = "1"\n')
    cells = project.run("plan", "--format", "json").json["cells"]
    assert [cell["name"] for cell in cells] == ["cu121-torch2.4", "torch-latest"]
