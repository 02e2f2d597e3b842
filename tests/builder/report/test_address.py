"""The address is the whole state of a page, in headless Chromium."""

from urllib.parse import parse_qsl, urlsplit

import pytest

from builder.facts import gpus

NAMES = "#grid tr:not(.published) th[scope=row] > a:first-child"
SPELLINGS = """
    Tesla V100|Tesla V100-SXM2-32GB|teslav100|v100s|rtx4090|4090|1080 ti|NVIDIA GeForce RTX 4070 Ti SUPER|RTX 4090 D|
    RTX 6000D|a6000|RTX 6000 Ada Generation|RTX 6000 Pro Blackwell|NVIDIA H100 80GB HBM3|8x A100|2 x t4|sm_86|SM 90a|
    compute_70|8.6|p4d.24xlarge|ml.g5.xlarge|a2-highgpu-1g|A100 (p4d.24xlarge)|T4 p3.2xlarge|A100 or H100|t4-long|
    Standard_A2_v2|Standard_NC4as_T4_v3|Intel Arc A40|A10 24GB|NVIDIA Z9|z9|Z9 Ti|V10O|constructor|(|rtx 3080 laptop
"""


def shown(page, selector):
    return page.locator(selector).filter(visible=True).all_text_contents()


def query(page):
    return dict(parse_qsl(urlsplit(page.url).query))


def fields(page):
    return page.evaluate(
        "Object.fromEntries([...document.querySelectorAll('form [name]')].map((f) => [f.name, f.value]))"
    )


def follow(page, link):
    with page.expect_navigation():
        link.click()


def test_picks_and_filters_survive_links_back_and_reload(visit, served):
    page = visit("?gpu=Tesla+V100&driver=535.104.05&verdict=likely", served)
    page.fill("[name=q]", "torch 2.4")
    wanted = {"gpu": "V100", "driver": "535", "q": "torch 2.4", "target": "", "verdict": "likely", "evidence": ""}
    assert (fields(page), shown(page, NAMES)) == (wanted, ["cu121-torch2.4"])

    page.click("#grid a.tag")
    page.wait_for_url("**#waivers")
    page.fill("[name=q]", "cu126")
    page.go_back()
    assert (fields(page), shown(page, NAMES)) == (wanted, ["cu121-torch2.4"])
    page.go_forward()
    assert (query(page)["q"], shown(page, NAMES)) == ("cu126", ["cu126-torch2.7"])
    page.go_back()

    follow(page, page.locator(NAMES).filter(visible=True))
    assert shown(page, "#picked h2")[0].startswith("On the V100 on driver 535 likely")
    assert fields(page)["q"] == ""  # the grid's search is not one of probes
    page.fill("[name=q]", "eigh")
    page.click("[data-expand]")
    page.reload()
    assert (fields(page)["q"], shown(page, "[data-expand]")) == ("eigh", ["Close all"])
    for name in ("All cells", "Faults", "Probes", "Compatibility"):
        follow(page, page.get_by_role("link", name=name, exact=True).first)
    assert (fields(page), shown(page, NAMES)) == (wanted, ["cu121-torch2.4"])
    follow(page, page.locator(NAMES).filter(visible=True))
    assert fields(page)["q"] == "eigh"


@pytest.mark.slow
def test_a_cells_page_judges_any_gpu_and_leads_to_the_best_image(visit):
    page = visit("cells/cu121-torch2.4.html?gpu=B200&verdict=bad")
    card = page.inner_text("#picked")
    assert "has no kernels for the B200 (sm_100)" in card
    assert "Cure: Use a torch with sm_100 kernels" in card
    follow(page, page.locator("#picked .way a"))
    assert (page.inner_text("h1"), query(page)) == ("cu130-torch2.14", {"gpu": "B200", "verdict": "bad"})

    page.select_option("[name=driver]", "535")
    assert "No image here can work on the B200 on driver 535." in page.inner_text("#picked")
    follow(page, page.get_by_role("link", name="See it there"))
    assert (page.inner_text("h1"), query(page)["driver"]) == ("cu128-torch2.10", "570")
    page.select_option("[name=gpu]", "cpu")
    (command,) = shown(page, ".intro .command code")
    assert "--gpus" not in command


def test_a_gpu_is_read_as_recommend_reads_it(visit, nights):
    spellings = [*(text.strip() for text in SPELLINGS.split("|")), *gpus.known_models()]
    page = visit("index.html?gpu=geforce+rtx+4060+ti")
    read = page.evaluate("(texts) => texts.map((text) => parseGpu(text, ANSWERS.spellings)?.name ?? null)", spellings)
    parsed = [gpus.parse(text, nights.project.matrix.gpus) for text in spellings]
    assert dict(zip(spellings, read, strict=True)) == {
        text: gpu and str(gpu) for text, gpu in zip(spellings, parsed, strict=True)
    }
    assert page.evaluate("(names) => names.filter((name) => name && !sheetOf(name))", read) == []
    assert shown(page, "#answer .eyebrow") == ["Best image for the RTX 4060 Ti"]


def test_a_version_is_searched_whole_and_with_its_name(visit):
    page = visit()
    expected = {
        "torch 2.1": ["cu121-torch2.1"],
        "PyTorch==2.1": ["cu121-torch2.1"],
        "2.1": ["cu121-torch2.1"],
        "torch 2.10": ["cu128-torch2.10"],
        "cuda 12.1": ["cu121-torch2.1", "cu121-torch2.4"],
        "torch 12.1": [],
        "torch 1": ["cu117-torch1.13"],
    }
    for text, cells in expected.items():
        page.fill("[name=q]", text)
        assert shown(page, NAMES) == cells, text


@pytest.mark.slow
def test_a_probe_that_a_link_points_at_is_shown_whatever_filter_came_along(visit):
    page = visit("cells/cu121-torch2.1.html?state=advisory#probe~cpu~identity/numpy")
    assert {"identity/numpy", "linalg/lstsq-rank"} <= set(shown(page, "#probes tbody th"))
    assert "eigh/rank-one" not in shown(page, "#probes tbody th")
