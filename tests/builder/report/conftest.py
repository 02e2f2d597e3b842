import os
import shutil
from pathlib import Path

import pytest

from tests.builder.report.lab import Lab, eventful
from tests.support.browser import chromium, serving

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="package", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(os.environ, "TORCHMATRIX_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


@pytest.fixture(scope="package")
def nights(tmp_path_factory, own_cache):
    """Shared, so only for reading."""
    return eventful(tmp_path_factory.mktemp("nights"))


@pytest.fixture(scope="package")
def shipped_site(tmp_path_factory, own_cache):
    """The shipped matrix with its locks, reported. Shared, so only for reading."""
    root = tmp_path_factory.mktemp("shipped")
    shutil.copytree(ROOT / "images", root / "images")
    lab = Lab(root, (ROOT / "matrix.yaml").read_text("utf-8"))
    lab.write_report()
    return lab


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser, nights):
    """Opens a page, and afterwards insists that nothing went wrong and that nothing outside was asked for."""
    contexts, trouble = [], []

    def visit(name="index.html", root=None, **options):
        root = root or f"{nights.report.as_uri()}/"
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("pageerror", trouble.append)
        page.on("dialog", trouble.append)
        page.on("console", lambda message: trouble.append(message.text))
        page.on("request", lambda request: request.url.startswith(root) or trouble.append(request.url))
        page.goto(root + name)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert trouble == []


@pytest.fixture
def served(nights):
    """The report's address under a sub-path, as on GitHub Pages."""
    with serving(nights.root) as root:
        yield f"{root}report/"
