"""The site in headless Chromium."""

from pathlib import PurePosixPath
from urllib.parse import urlsplit

import pytest

from probes.protocol.faults.conditions import Setting
from probes.protocol.faults.matching import find
from probes.protocol.faults.patterns import Text
from probes.protocol.faults.table import shipped
from tests.builder.report.lab import SHOWN_AS

PAGES = ("index.html", "probes.html", "sweep.html", "cells/cu121-torch2.1.html")
PAGES += ("reported.html", "faults.html", "faults/no-kernels.html")
# The contrast of each element's own text against the nearest plain background, at its lowest.
CONTRAST = """() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
  const light = (colour) => {
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
    const linear = (c) => (c <= 10 ? c / 3294 : (c / 269 + 0.052) ** 2.4);
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map(linear);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (node) => {
    const style = getComputedStyle(node), colour = style.getPropertyValue("--stripe") || style.backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(node.parentElement) : colour;
  };
  const written = [...document.querySelectorAll("body *")].filter(
    (node) => node.checkVisibility() && [...node.childNodes].some((child) => child.data?.trim()));
  const ratios = written.map((node) => light(getComputedStyle(node).color) / light(behind(node)));
  return Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio)));
}"""


def shown(page, selector):
    return page.locator(selector).filter(visible=True).all_text_contents()


def test_the_picker_answers_as_recommend_does(visit, nights, project):
    page = visit()
    for gpu, driver in [("V100", "535"), ("RTX 3090", "560")]:
        page.select_option("[name=gpu]", gpu)
        page.select_option("[name=driver]", driver)
        arguments = ("--matrix", nights.root / "matrix.yaml", "--gpu", gpu, "--driver", driver, "--format", "json")
        best = project.run("recommend", *arguments).json["cells"][0]
        (command,) = shown(page, "#answer .command code")
        assert command.endswith(best["command"].split(" && ")[-1])
        assert shown(page, "#answer .headline .chip") == [f"{best['verdict']} {best['evidence']}"]
        assert all(reason["text"].replace("`", "") in page.inner_text("#answer") for reason in best["reasons"])
    assert urlsplit(page.url).query == "gpu=RTX+3090&driver=560"
    page.reload()
    assert shown(page, "#answer .command code") == [command]
    page.select_option("[name=gpu]", "cpu")
    assert "--gpus" not in page.inner_text("#answer .command code")


def test_backticks_in_a_picked_reason_are_code(visit):
    page = visit("cells/cu121-torch2.4.html?gpu=V100&driver=470")
    assert "cuda-compat: true" in shown(page, "#picked .reasons code")
    assert "`" not in page.inner_text("#picked")


def test_the_picker_says_when_nothing_works_or_the_link_is_unknown(visit):
    page = visit("index.html?gpu=rtx5090&driver=535.104.05")
    assert "No image here can work on the RTX 5090 on driver 535" in page.inner_text("#answer")
    assert "The RTX 5090 needs driver 570 or later, not 535." in page.inner_text("#answer")
    assert shown(page, "#answer .command code") == []
    page.goto(page.url.partition("?")[0] + "?gpu=<img src=x onerror=alert(1)>")
    assert "“<img src=x onerror=alert(1)>”, which this page does not list" in page.inner_text(".notice")


def test_it_works_under_a_sub_path_and_copies_the_command(visit, served):
    page = visit("", served, permissions=["clipboard-read", "clipboard-write"])
    page.evaluate("window.setTimeout = () => {}")  # or the button might read "Copy" again before it is seen
    page.click("#answer [data-copy]")
    page.get_by_role("button", name="Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()") == page.text_content("#answer .command code")
    page.click("#answer h2 a")
    page.wait_for_url(f"{served}cells/cu121-torch2.1.html?gpu=RTX+4090#published")
    assert f"({served}badges/cu121-torch2.1.svg)" in page.text_content("#badge code")
    assert page.evaluate("document.querySelector('#badge img').naturalWidth") > 100
    assert SHOWN_AS in page.text_content("#probes")
    page.goto(f"{served}index.html?gpu=V100")
    assert page.text_content("#badge code") == f"[![torch releases]({served}badge.svg)]({served}index.html)"
    assert page.evaluate("document.querySelector('#badge img').naturalWidth") > 100


def test_the_grids_filters_live_in_the_url(visit):
    page, names = visit(), "#grid tr:not(.published) th[scope=row] > a:first-child"
    page.keyboard.press("/")
    page.keyboard.type("torch2.1")
    assert shown(page, names) == ["cu121-torch2.1"]  # and neither 2.10 nor 2.14
    page.fill("[name=q]", "")
    for name, value in {"target": "h100", "verdict": "bad", "evidence": "measured"}.items():
        page.select_option(f"[name={name}]", value)
    assert urlsplit(page.url).query == "target=h100&verdict=bad&evidence=measured"
    page.reload()
    assert (shown(page, names), shown(page, "#grid td")) == (["cu128-torch2.10"], ["bad measured"])
    page.fill("[name=q]", "[(*")
    page.get_by_role("button", name="Clear them").click()
    page.wait_for_url("**/index.html")
    assert len(shown(page, names)) == 6


def test_probes_can_be_filtered_and_linked_to(visit):
    page = visit("probes.html?q=rank&device=cpu")
    low_rank = ["eigh/low-rank[float32-512]", "eigh/low-rank[float64-512]"]
    assert shown(page, ".sheet code") == ["linalg/lstsq-rank", *low_rank, "eigh/rank-one"]
    page.locator(".sheet td.advisory a").filter(visible=True).first.click()
    page.wait_for_url("**/cells/cu121-torch2.1.html?device=cpu&q.probes=rank#probe~cpu~linalg/lstsq-rank")
    assert "Report: https://github.com" in page.inner_text("tbody:target")
    page.select_option("[name=state]", "skipped")
    assert set(shown(page, "#probes tbody th")) == {"fast_jl/parity"}


def test_the_grid_is_one_tab_stop_with_arrow_keys(visit):
    page = visit()
    page.focus("[name=evidence]")
    for key in ("Tab", "End", "ArrowDown", "ArrowUp"):
        page.keyboard.press(key)
    assert page.inner_text("#why").startswith("cu128-torch2.10 on H100 eigh/big crashed. Run ")
    page.keyboard.press("Tab")
    assert page.locator("#grid :focus").count() == 0
    for key in ("Shift+Tab", "ArrowLeft", "Enter"):
        page.keyboard.press(key)
    page.wait_for_url("**/cells/cu128-torch2.10.html#on~rtx4090")


def test_it_reads_without_javascript(visit):
    page = visit(java_script_enabled=False)
    assert "registry.example/torch@sha256:" in shown(page, ".command code")[0]
    assert shown(page, "select, button") == []
    assert shown(page, "#grid tbody:nth-of-type(2) td")[0] == "good measured wheels"
    assert shown(page, "#grid tbody:nth-of-type(3) td:nth-child(2)") == ["bad measured", "good measured"]
    assert shown(page, "#changes .outage") == ["Could not run"]


def test_the_sweeps_findings_read_without_javascript(visit):
    page = visit("probes.html", java_script_enabled=False)
    page.get_by_role("link", name="faults that the sweep found").click()
    page.wait_for_url("**/sweep.html")
    assert ".expand(5).median(0)" in shown(page, "#median-expanded pre")[0]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_page_fits_a_phone_and_can_be_read(visit, nights, scheme):
    page = visit(viewport={"width": 340, "height": 700}, color_scheme=scheme)
    for name in PAGES:
        page.goto(f"{nights.report.as_uri()}/{name}")
        page.evaluate("document.querySelectorAll('details').forEach((each) => each.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") == 340, name
        assert page.evaluate(CONTRAST) >= 4.5, name
    background = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (background == "rgb(255, 255, 255)") == (scheme == "light")


def faults_found(page):
    paths = page.eval_on_selector_all("#found h3 a", "links => links.map((link) => link.pathname)")
    return [PurePosixPath(path).stem for path in paths]


def test_a_pasted_traceback_finds_its_fault_and_the_address_keeps_only_the_error(visit, served):
    page = visit(root=served)
    page.get_by_role("link", name="Faults", exact=True).click()
    page.wait_for_url("**/faults.html")
    page.keyboard.press("/")
    frames = '  File "/home/me/secret/train.py", line 8, in step\n    loss = model(batch)\n' * 40
    page.keyboard.insert_text(f"Traceback:\n{frames}RuntimeError: lazy wrapper should be\n  called at most once\n<b>")
    assert faults_found(page) == ["lazy-linalg-threads"]
    assert "secret" not in page.url
    page.reload()
    assert faults_found(page) == ["lazy-linalg-threads"]
    page.focus("#pasted")
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    page.wait_for_url("**/faults/lazy-linalg-threads.html?q.faults=*")
    assert page.title().startswith("RuntimeError: lazy wrapper should be called at most once")


def test_a_few_words_find_faults_too_and_no_match_is_said(visit):
    page = visit("faults.html?q=FFT+ada")
    assert "cufft-ada" in faults_found(page)
    page.fill("#pasted", "nothing-of-this-kind")
    assert faults_found(page) == []
    assert page.inner_text("#tally").startswith("No known fault matches")
    page.fill("#pasted", "")
    assert (page.locator(".fault:visible").count(), urlsplit(page.url).query) == (len(shipped()), "")


def test_the_page_ranks_every_sample_as_the_table_does(visit):
    samples = [fault.sample for fault in shipped() if fault.sample]
    in_page = visit("faults.html").evaluate(
        """(samples) => {
          const table = JSON.parse(document.getElementById("patterns").textContent);
          for (const [, { errors = [], hints = [], unless = [] }] of table)
            [errors, hints, unless].flat(2).forEach((part) => RegExp(part));
          return samples.map((sample) => faultsShownBy(table, sample).map(({ id }) => id));
        }""",
        samples,
    )
    assert in_page == [[each.fault.id for each in find(shipped(), Text(sample), Setting())] for sample in samples]


def test_the_faults_read_without_javascript(visit):
    page = visit("faults.html", java_script_enabled=False)
    assert shown(page, "textarea") == []
    assert "torchrun" in shown(page, "#lazy-linalg-threads")[0]
