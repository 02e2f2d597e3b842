"""What the pages say, and which files the report keeps."""

import json
import re
import shutil
import tracemalloc
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from builder.report import history, markup, probe_views, release_sheets, site, text, upkeep
from builder.results import blocking
from builder.results.models import Probe
from probes.protocol.faults.table import shipped
from tests.builder.report.lab import MATRIX, SHOWN_AS, V100, healthy, lstsq
from tests.builder.report.pages import Page
from tests.support.evidence import probe

CELL = "cu121-torch2.1"
RESULT_BYTES = 1_000_000


def test_every_link_is_http_or_leads_to_a_place_in_the_report(nights):
    pages = {path: Page(path.read_text("utf-8")) for path in nights.report.rglob("*.html")}
    assert len(pages) == 12 + len(shipped())
    for path, page in pages.items():
        assert len(set(page.values("id"))) == len(page.values("id")), path
        for tag, attributes in page.tags:
            link = urlsplit(attributes.get("href") or attributes.get("src") or "data:")
            if link.scheme:
                assert link.scheme == "data" or (tag, link.scheme) == ("a", "https"), link
                continue
            target = (path.parent / link.path).resolve() if link.path else path
            assert target.is_file(), link
            assert not link.path.startswith("/")
            assert not link.fragment or link.fragment in pages[target].values("id"), (path, link)


@pytest.mark.parametrize("name", ["index.html", "probes.html", f"cells/{CELL}.html"])
def test_a_probes_words_stay_text(nights, name):
    page = Page(nights.read(name))
    assert SHOWN_AS in page.text
    assert not page.values("onerror")
    assert not re.search("[\x00\x1b\u202e]", nights.read(name))


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.sampled_from(["https://a.b/", "javascript:", *"<>\"'&`|\n\x00\x85\ud800\uffff x"])).map("".join))
def test_any_text_can_be_written_and_links_are_only_http(words):
    page = Page(markup.clean(str(markup.linked(words))).encode().decode())
    assert page.text == markup.clean(words)
    assert all(tag == "a" and set(found) == {"href", "rel"} for tag, found in page.tags)
    assert all(link.startswith("https://a.b/") for link in page.values("href"))
    assert not set(text.escape(words).encode().decode()) & set("<>\n\x00")


@pytest.mark.parametrize("url", ["javascript:alert(1)", "//a.b", "https://a.b/>[x](y)", "https://a.b/\n", " https://a"])
def test_other_addresses_are_not_linked(url):
    assert markup.safe_link(url) is None
    assert text.markdown_link("source", url) == ""


def test_a_cells_page(nights):
    page = Page(nights.read(f"cells/{CELL}.html"))
    words = " ".join(page.text.split())
    for expected in ("5.4 GB", "FROM nvidia/cuda:12.1.1", "cuSOLVER11.4.5.107", "cublas12.1.3", "numpy 1.26.4 → 2.0.0"):
        assert expected in words
    listed = [name.split("~")[2] for name in page.values("id") if name.startswith("probe~cpu~")]
    assert listed[:2] == ["identity/numpy", "linalg/lstsq-rank"]  # blocking, then advisory
    assert len(listed) == len(healthy()) + 2  # and lstsq-rank, and the one with a hostile name
    assert "https://github.com/pytorch/pytorch/issues/187411" in page.values("href")


def test_a_failed_build_shows_its_log_and_waivers_are_shown(lab):
    lab.run("cu121-torch2.4", outcome="build-failed", message="It did not compile.\nerror: <T> is no type")
    lab.write_report("cu121-torch2.4")
    assert "error: <T> is no type" in Page(lab.read("cells/cu121-torch2.4.html")).text
    for name in ("index.html", "cells/cu121-torch2.4.html"):
        words = Page(lab.read(name)).text
        assert "fft is waived until 2999-01-01: We use no <FFT> | yet." in words
        assert "The waiver of ddp expired on 2020-01-01" in words


@pytest.mark.parametrize(
    ("status", "error", "tolerance", "expected"),
    [
        ("pass", 1e-3, 1e-3, 67),
        ("pass", 1e-6, 1e-3, 33),
        ("pass", 0, 0, 0),
        ("wrong", 1e-300, 0, 100),
        ("wrong", 1e300, 1e-300, 100),
        ("wrong", None, 1e-3, 100),
        ("wrong", float("nan"), 1e-3, 100),
        ("error", None, None, None),
    ],
)
def test_an_error_is_placed_against_its_tolerance(status, error, tolerance, expected):
    assert probe_views.position(Probe(id="a", status=status, error=error, tolerance=tolerance)) == expected


def test_a_fault_is_followed_through_the_releases(nights):
    cpu = release_sheets.sheets(nights.table(), ())[0]
    assert cpu.releases == ["1.13.1", "2.1.0", "2.4", "2.7", "2.10", "2.14"]
    assert cpu.failing[0].id == "identity/numpy"
    [track] = (track for track in cpu.failing if track.id == "linalg/lstsq-rank")
    assert track.story == "Passes in 1.13.1, fails from 2.1.0 to 2.10, passes in 2.14."
    assert [fault.id for fault in track.faults] == ["lstsq-rank"]
    good, bad = (Probe(id="a", status=status) for status in ("pass", "crash"))
    assert release_sheets.story(["2.1", "2.1", "2.2", "2.3"], [good, bad, None, good]) == (
        "Varies by cell in 2.1, passes in 2.3."
    )


def test_history_folds_equal_runs(lab):
    for _ in range(20):
        lab.run(CELL, *healthy())
    for _ in range(10):
        lab.run(CELL, *healthy(), probe("wrong"))
    lab.run(CELL, outcome="outage", message="No disk")
    for _ in range(5):
        lab.run(CELL, *healthy(), lstsq("wrong"))
    [timeline] = history.timelines(lab.write_report(CELL).rows[0])
    assert [(one.runs, one.state, one.came, one.went) for one in timeline.stretches] == [
        (5, "pass", ["linalg/lstsq-rank"], ["eigh/rank-one"]),
        (1, "outage", [], []),
        (10, "blocking", ["eigh/rank-one"], []),
        (20, "pass", [], []),
    ]
    assert "Could not run. No disk" in Page(lab.read(f"cells/{CELL}.html")).text


def test_old_results_are_not_held_in_memory(lab):
    def peak_bytes():
        (lab.report / "index.html").unlink()
        tracemalloc.start()
        try:
            lab.write_report(CELL)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    def peak_bytes_after(runs):
        for _ in range(runs):
            lab.run(CELL, *healthy(), environment={"notes": "x" * RESULT_BYTES})
        lab.write_report(CELL)  # loads the templates, and summarises the new results
        # Now and then Python rebuilds its table of interned names, which takes megabytes.
        return min(peak_bytes(), peak_bytes())

    with_two = peak_bytes_after(2)
    assert peak_bytes_after(12) < with_two + 3 * RESULT_BYTES


def test_only_the_pages_of_departed_cells_are_removed(lab):
    lab.write_report()
    for name in ("cells/notes.html", "badges/mine.svg", "CNAME"):
        (lab.report / name).write_text("mine")
    before = set(lab.report.rglob("*"))
    lab.write_matrix(MATRIX.replace('      - {cuda: cu126, torch: "2.7"}\n', ""))
    lab.write_report(CELL)
    assert {path.name for path in before - set(lab.report.rglob("*"))} == {"cu126-torch2.7.html", "cu126-torch2.7.svg"}


def test_a_kept_report_is_the_same_as_a_fresh_one_after_each_change(lab, monkeypatch):
    cell = "cu121-torch2.4"

    def report(**options):
        lab.write_report(cell, **options)
        return {path: path.read_bytes() for path in lab.report.rglob("*.*")}

    def fresh_report(**options):
        shutil.rmtree(lab.report)
        return report(**options)

    changes = {
        "a run": lambda: lab.run(cell, *healthy()),
        "a run that could not finish": lambda: lab.run(cell, outcome="outage"),
        "a build": lambda: lab.build(cell),
        "a publication": lambda: lab.publish(lab.run(cell, *healthy("cuda"), gpu=V100)),
        "a fault": lambda: lab.write_matrix(MATRIX.replace('{gpu: Z9, torch: "2.14"}', '{gpu: Z9, torch: "2.4"}')),
        "an expired waiver": lambda: monkeypatch.setattr(blocking, "now", lambda: lab.now().replace(year=3000)),
        "a deleted page": (lab.report / "probes.html").unlink,
        "an emptied file": lambda: (lab.report / "site.css").write_text(""),
    }
    report()
    for name, change in changes.items():
        change()
        assert report() == fresh_report(), name
    assert report(since="previous") == fresh_report(since="previous")


def test_an_upgrade_draws_the_site_again(lab, monkeypatch):
    program = lab.root / "program"
    shutil.copytree(site.TEMPLATES, program)
    monkeypatch.setattr(upkeep, "PACKAGE", program)
    monkeypatch.setattr(site, "TEMPLATES", program)
    lab.write_report(CELL)
    (program / "styles/narrow.css").write_text("/* upgraded */")
    lab.write_report(CELL)
    assert "/* upgraded */" in lab.read("site.css")


def test_a_cell_whose_results_no_longer_count_is_marked(lab):
    lab.run(CELL, *healthy())
    lab.build(CELL)
    lab.write_report(CELL)
    assert ">stale</span>" in lab.read("index.html")
    lab.run(CELL, *healthy())
    lab.write_report(CELL)
    assert ">stale</span>" not in lab.read("index.html")


def test_a_real_result_is_shown_whole(lab):
    real = json.loads((Path(__file__).parent / "real-result.json").read_bytes())
    lab.run(CELL, *(probe(**each) for each in real["probes"]), environment=real["environment"])
    lab.write_report(CELL)
    page = Page(lab.read(f"cells/{CELL}.html"))
    assert sum(name.startswith("probe~cpu~") for name in page.values("id")) == len(real["probes"])
    assert all(library["path"] in page.text for library in real["environment"]["libraries"])
    assert "v likely inspected" in Page(lab.read("index.html")).values("class")


def test_a_cells_first_command_is_of_its_newest_build_among_several_published_images(lab):
    lab.publish(lab.run("cu121-torch2.4", *healthy()), "a.example/old")
    lab.build("cu121-torch2.4")
    lab.publish(lab.run("cu121-torch2.4", *healthy()), "b.example/new")
    lab.write_report()
    top, _, _ = lab.read("cells/cu121-torch2.4.html").partition('id="verdicts"')
    assert "b.example/new@sha256" in top
    assert "a.example/old@sha256" not in top


def test_the_command_of_an_arm_image_says_so(lab):
    lab.write_matrix("""
        version: 1
        matrix:
          - {name: arm, cuda: cu130, torch: "2.14", platform: linux/arm64}
          - {name: usual, cuda: cu130, torch: "2.14"}
    """)
    run = lab.run("arm", *healthy())
    for _ in ("built", "published"):
        lab.write_report()
        assert "The image runs only on linux/arm64." in lab.read("index.html")
        assert "runs only on" not in lab.read("cells/usual.html")
        lab.publish(run)
