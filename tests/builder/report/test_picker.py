"""The site's precomputed answers against `recommend`'s own ranking."""

import random

import pytest

from builder.facts import gpus
from builder.matrix.cells import CPU, Target
from builder.report.carried.sources import Sources
from builder.report.commands import Commands
from builder.report.markup import clean
from builder.report.picker import SHOWN, Picker
from builder.report.picker_data import PickerData
from builder.report.picker_images import DRIVER, NAME
from builder.verdicts.cures import without_cure
from builder.verdicts.ranking import ranked
from tests.builder.report.lab import H100, V100, healthy
from tests.support.evidence import probe


def in_words(tables, number, gpu, driver):
    """A verdict, as verdicts.js shows it."""
    *verdict, reasons = tables["verdicts"][number]
    told = [tables["reasons"][reason] for reason in reasons]
    return verdict, [(text.replace(NAME, gpu).replace(DRIVER, driver), url, cure) for text, url, _, _, cure in told]


def expected_words(choice):
    verdict = choice.verdict
    cured = zip(verdict.reasons, choice.cures, strict=True)
    reasons = [(clean(without_cure(reason.text, cure)), reason.url, cure) for reason, cure in cured]
    return [verdict.verdict, verdict.evidence, verdict.scope], reasons


def assert_agreement(lab, choose):
    """Of the first screen's answers, and of the verdict on each cell's page."""
    matrix, table = lab.project.matrix, lab.table()
    evidence = {row.cell.name: row.evidence for row in table.rows}
    picker = Picker(table, matrix)
    source = PickerData(picker, Commands(table.origin, Sources(lab.project, table.origin)))
    data, pages = source.shared(), list(map(source.of_cell, picker.images_by_cell.values()))
    assert set(gpus.known_models()) | set(matrix.gpus) <= set(data["gpus"])
    seen = set()
    for gpu, driver in [("cpu", ""), *choose([str(gpu) for gpu in picker.gpus], data["drivers"])]:
        target = CPU if gpu == "cpu" else Target(gpu, gpus.parse(gpu, matrix.gpus), driver or None)
        every = {(one.cell, one.digest): one for one in ranked(matrix.cells, evidence, target, None, matrix.faults)}
        sheet, column = data["gpus"][gpu], data["drivers"].index(driver)

        for page in pages:
            for image in page["images"]:
                choice = every[image["cell"], image["digest"]]
                verdict, reasons = in_words(page, image["sheets"][sheet][column], gpu, driver)
                expected_verdict, expected_reasons = expected_words(choice)
                if choice.verdict.has_reason("no-kernels"):  # then the driver is left out, since none would help
                    reasons, expected_reasons = reasons[:1], expected_reasons[:1]
                assert (verdict, reasons) == (expected_verdict, expected_reasons), (target, choice.cell)

        platform = target.gpu.platform if target.gpu else None
        usable = [one for one in every.values() if one.verdict.verdict != "bad" and platform in (None, one.platform)]
        entries, remedies = data["answers"][data["sheets"][sheet][column]]
        shown = [every[data["images"][image]["cell"], data["images"][image]["digest"]] for image, _ in entries]
        if usable:
            assert shown == usable[:SHOWN], target
        else:
            assert remedies, target
            assert not any(choice.verdict.has_reason("no-kernels") for choice in shown), target
        if shown:
            assert in_words(data, entries[0][1], gpu, driver) == expected_words(shown[0]), target
            seen.add(shown[0].verdict.verdict)
    return seen


def test_it_agrees_for_every_gpu_and_every_driver(nights):
    def choose(names, drivers):
        pick = random.Random(0)
        special = ("V100", "H100", "RTX 4070 Ti", "RTX 4090", "L4", "Z9", "K80", "B200", "sm_86", "sm_70")
        return [(name, pick.choice(drivers)) for name in names] + [(a, b) for a in special for b in drivers]

    assert assert_agreement(nights, choose) == {"good", "likely", "risky", "bad"}


@pytest.mark.slow
def test_it_agrees_for_every_pair(nights):
    assert_agreement(nights, lambda names, drivers: [(name, driver) for name in names for driver in drivers])


@pytest.mark.slow
def test_it_agrees_on_the_shipped_matrix(shipped_site):
    cards = ("K80", "GTX 1080", "V100", "GV100", "T4", "RTX A6000", "RTX 4090", "H100", "GH200", "RTX 5090", "B300")
    assert_agreement(shipped_site, lambda _, drivers: [(name, driver) for name in cards for driver in drivers])


def test_a_run_can_make_one_driver_better_than_none_or_a_newer_one(lab):
    lab.run("cu130-torch2.14", *healthy("cuda"), gpu=V100, driver="460.32.03")  # against every prediction
    lab.run("cu128-torch2.10", probe("wrong", "cuda"), gpu=H100, driver="570.86.15")
    lab.run("cu128-torch2.10", *healthy("cuda"), gpu=H100, driver="550.54.14")
    lab.run("cu126-torch2.7", *healthy("cuda"), gpu=("NVIDIA Z9", "8.6"), driver="560.1")

    def choose(names, drivers):
        assert "460" in drivers
        return [(name, driver) for name in ("V100", "H100", "Z9") for driver in drivers]

    assert "good" in assert_agreement(lab, choose)


def test_a_target_may_be_a_bare_capability(lab):
    lab.write_matrix("""
        version: 1
        bases: {cu121: "nvidia/cuda:12.1.1-base-ubuntu22.04"}
        targets: {any: {gpu: sm_70}}
        matrix: [{cuda: cu121, torch: ["2.1.0", "2.4"]}]
    """)
    lab.run("cu121-torch2.1", *healthy("cuda"), gpu=V100)
    assert "good" in assert_agreement(lab, lambda _, drivers: [("sm_70", driver) for driver in drivers])
