"""Each kind of page by keyboard and at a phone's width, in headless Chromium."""

import pytest

from tests.builder.report.lab import Lab, healthy

PHONE = {"width": 360, "height": 560}
DESKTOP = {"width": 1280, "height": 560}
# After each key, notes whether the focused element can be seen. Then it says what has been reached.
WATCH = """() => {
  window.reached = new Set();
  window.covered = [];
  document.querySelector("#why")?.style.setProperty("pointer-events", "auto");
  window.look = async () => {
    await new Promise(requestAnimationFrame);
    const focused = document.activeElement;
    if (focused === document.body) return false;
    reached.add(focused);
    const { left, right, top, bottom } = focused.getClientRects()[0];
    const isTall = bottom - top > innerHeight / 2;
    const points = [[left + 6, top + 3], [right - 6, isTall ? top + 3 : bottom - 3]];
    const isSeen = ([x, y]) => focused.contains(document.elementFromPoint(x, y));
    if (!points.every(isSeen)) covered.push(focused.outerHTML.slice(0, 120));
    return true;
  };
}"""
UNREACHED = """() => [...document.querySelectorAll("a[href], button, select, textarea, summary, input")]
  .filter((each) => each.checkVisibility() && !each.disabled && !reached.has(each))
  .map((each) => each.outerHTML.slice(0, 120))"""
PLACE = """() => {
  const table = document.activeElement.closest("[data-arrows] tbody")?.parentElement;
  return table && [...table.querySelectorAll("tbody tr")]
    .map((row) => [...row.querySelectorAll("a")].filter((link) => link.checkVisibility()).length).filter(Boolean);
}"""
HEAD_IS_SEEN = """async (selector) => {
  const table = document.querySelector(selector);
  const head = table.tHead.querySelector("tr:last-child");
  scrollBy(0, head.getBoundingClientRect().top + 90);
  await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
  const { left, top, height } = head.cells[1].getBoundingClientRect();
  return [table.getBoundingClientRect().top < 0, head.contains(document.elementFromPoint(left + 4, top + height / 2))];
}"""


def press(page, key):
    """Whether the focus is still in the page."""
    page.keyboard.press(key)
    return page.evaluate("look()")


def walk_table(page, links_by_row):
    for _ in links_by_row:
        press(page, "ArrowUp")
    for links in links_by_row:
        for key in ("Home", *["ArrowRight"] * (links - 1), "ArrowDown"):
            press(page, key)


def walk(page, *, backwards=False):
    """Presses Tab to the page's end, and the arrow keys through each grid."""
    page.evaluate(WATCH)
    while press(page, "Tab"):
        links_by_row = page.evaluate(PLACE)
        if links_by_row:
            walk_table(page, links_by_row)
    while backwards and press(page, "Shift+Tab"):
        pass
    assert page.evaluate("covered") == []
    assert page.evaluate(UNREACHED) == []
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.fixture(scope="module")
def upgrades(tmp_path_factory):
    lab = Lab(
        tmp_path_factory.mktemp("upgrades"),
        'version: 1\nmatrix: [{torch: ["2.1", "2.4"], probes: [{name: train, command: python train.py}]}]',
    )
    for cell in lab.project.matrix.cells:
        lab.run(cell.name, *healthy())
    lab.write_report()
    return f"{lab.report.as_uri()}/"


def test_the_first_page_on_a_phone(visit):
    walk(visit("index.html?q=cu121", viewport=PHONE))


@pytest.mark.slow
@pytest.mark.parametrize("viewport", [PHONE, DESKTOP], ids=["phone", "desktop"])
@pytest.mark.parametrize(
    "name",
    [
        "index.html?gpu=GH200",
        "cells/cu121-torch2.1.html?gpu=B200",
        "probes.html",
        "sweep.html",
        "faults.html?q=cudnn+version",
        "faults/numpy-2.html",
        "reported.html",
        "upgrades.html",
    ],
)
def test_every_link_is_reached_and_nothing_covers_the_focus(visit, upgrades, name, viewport):
    walk(visit(name, upgrades if name == "upgrades.html" else None, viewport=viewport), backwards=True)


@pytest.mark.slow
def test_the_heads_of_columns_stay_in_view(visit, nights):
    page = visit(viewport=PHONE)
    for viewport in (PHONE, DESKTOP):
        page.set_viewport_size(viewport | {"height": 300})
        for name, table in (("index.html", "#grid"), ("probes.html", ".sheet")):
            page.goto(f"{nights.report.as_uri()}/{name}")
            assert page.evaluate(HEAD_IS_SEEN, table) == [True, True], (name, viewport)


@pytest.mark.slow
def test_a_phone_shows_the_picked_gpus_column(visit):
    head = visit("index.html?gpu=H100", viewport=PHONE).locator("#grid thead .picked").bounding_box()
    assert head["x"] + head["width"] <= PHONE["width"]


def test_the_focus_is_never_dropped(visit):
    page = visit("index.html?q=nothing", viewport=PHONE)
    page.get_by_role("button", name="Clear them").press("Enter")
    page.wait_for_url("**/index.html")
    assert page.evaluate("document.activeElement.name") == "q"
    page.get_by_role("link", name="Some probes are waived.").press("Enter")
    page.wait_for_selector("#waivers:focus")
