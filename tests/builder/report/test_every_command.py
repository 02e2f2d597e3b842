"""Each command on any page works from an empty folder, or the page says where else it belongs."""

import html
import re
import zipfile

import pytest

from tests.builder.report.lab import Lab, healthy
from tests.support.projects import SCM_PROJECT, write_files
from tests.support.repositories import git

# tests/e2e/engine/test_site_commands.py types these forms in an empty folder.
WITHOUT_PROJECT = re.compile(
    r"python3 torchmatrix\.pyz (--help|doctor|doctor --output doctor\.json|explain -)|docker run [^&]* \S+@sha256:\w+"
)
ON_CELL = re.compile(r"python3 torchmatrix\.pyz cell (\S+) (run|build && docker run [^&]* torchmatrix:\1)")
BADGE = re.compile(r"\[!\[.*\]\(.*\)\]\(.*\)")
TO_COPY = re.compile(r'(?s)<div class="command"><code>(.*?)</code>.*?</div>\s*(<p class="hint">.*?</p>)?')
SNIPPET = re.compile(r"(?s)<(code|pre)\b[^>]*>(.*?)</\1>")
PROGRAM = re.compile(r"(python3?|pip|conda|docker|git|curl|sudo|export|torchmatrix) ")
ELSEWHERE = ("In a checkout of the project", "for the environment that has the error")


def text_of(markup):
    return html.unescape(re.sub("<[^>]*>", "", markup))


def unexplained(lab):
    with zipfile.ZipFile(lab.report / "torchmatrix.pyz") as archive:
        cells = {name.split("/")[1] for name in archive.namelist() if name.startswith("cells/")}
    for path in lab.report.rglob("*.html"):
        page = path.read_text("utf-8")
        for code, note in TO_COPY.findall(page):
            command = text_of(code)
            on_cell = ON_CELL.fullmatch(command)
            works = on_cell[1] in cells if on_cell else WITHOUT_PROJECT.fullmatch(command)
            if command and not (works or BADGE.fullmatch(command) or "at the top of a checkout" in note):
                yield path.name, command
        if not any(words in page for words in ELSEWHERE):
            snippets = [text_of(code) for _, code in SNIPPET.findall(TO_COPY.sub("", page))]
            yield from ((path.name, snippet) for snippet in snippets if PROGRAM.match(snippet))


def test_on_sites_with_and_without_results(nights, shipped_site):
    assert [*unexplained(nights), *unexplained(shipped_site)] == []


@pytest.mark.parametrize("has_remote", [True, False])
def test_on_the_site_of_a_library(tmp_path, has_remote):
    write_files(tmp_path, SCM_PROJECT)
    lab = Lab(tmp_path, "{version: 1, matrix: [{cuda: cu126, torch: ['2.7', '2.8', '2.9'], project: .}]}")
    git(tmp_path, "init", "--quiet")
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "--quiet", "--message", "Start")
    if has_remote:
        git(tmp_path, "remote", "add", "origin", "https://github.com/acme/widgets.git")
    for cell in lab.project.matrix.cells[:2]:
        lab.run(cell.name, *healthy())
    lab.write_report()
    assert list(unexplained(lab)) == []
    assert ("at the top of a checkout" in lab.read("cells/cu126-torch2.9.html")) != has_remote

    # The check can fail.
    wrong = '<code>pip install x</code><div class="command"><code>python3 torchmatrix.pyz cell gone run</code></div>'
    (lab.report / "wrong.html").write_text(wrong)
    assert len(list(unexplained(lab))) == 2
