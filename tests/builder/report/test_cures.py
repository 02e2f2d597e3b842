"""Every bad or risky verdict says what to do, and leads to an image that works."""

import re

import pytest

from builder.facts import gpus
from builder.matrix.cells import Target
from builder.report.picker import Picker
from builder.verdicts.cures import ANOTHER_IMAGE
from builder.verdicts.ranking import ranked
from tests.builder.report.lab import H100, V100, healthy
from tests.builder.report.pages import Page
from tests.support.evidence import probe

DOUBTFUL = ("bad", "risky")
# These say nothing against an image.
NOTES = {"driver-floor", "driver-ceiling", "no-facts", "platform", "ptx"}


def row_of(lab, cell, target, prefix="on"):
    """The row of a target on a cell's page."""
    return Page(re.search(rf'(?s)<tr id="{prefix}~{target}".*?</tr>', lab.read(f"cells/{cell}.html"))[0])


def words(page):
    return " ".join(page.text.split())


def test_each_verdict_of_the_shipped_matrix_has_its_cure_and_the_best_image(shipped_site):
    table, matrix = shipped_site.table(), shipped_site.project.matrix
    evidence = {row.cell.name: row.evidence for row in table.rows}
    seen = set()
    for target in table.targets:
        best = ranked(matrix.cells, evidence, target, None, ())[0]
        for row in table.rows:
            verdict = row.verdicts.get(target.name)
            if verdict is None:
                continue
            shown = row_of(shipped_site, row.cell.name, target.name)
            assert ("Cure:" in shown.text) == (verdict.verdict in DOUBTFUL), (row.cell.name, target)
            if verdict.verdict in DOUBTFUL and best.cell != row.cell.name:
                assert f"../cells/{best.cell}.html#on~{target.name}" in shown.values("href")
            elif verdict.verdict in DOUBTFUL:
                assert "This is still the best image here" in shown.text
            seen.add(verdict.verdict)
    assert seen >= set(DOUBTFUL)
    assert "from 2.7 (cu128) to 2.16 (cu132)" in row_of(shipped_site, "cu121-torch2.1", "b200").text


def test_each_reason_on_any_gpu_and_driver_has_a_cure_of_its_own(shipped_site):
    picker = Picker(shipped_site.table(), shipped_site.project.matrix)
    kinds = set()
    for gpu in set(map(picker.representative, picker.gpus)):
        assert all(answer.best or answer.remedies for answer in picker.answers_by_driver(gpu)), gpu
        for image in picker.images:
            verdicts = [verdict for verdict in image.verdicts_on(gpu) if verdict.verdict in DOUBTFUL]
            for reason in {reason for verdict in verdicts for reason in verdict.reasons if reason.id not in NOTES}:
                cure = image.cures.of_reason(reason, Target("", gpu))
                assert not (cure or ANOTHER_IMAGE).startswith(ANOTHER_IMAGE), reason
                kinds.add(reason.id)
    assert kinds >= {"no-kernels", "driver-too-old", "base-requirement", "cusolver-syevd", "cufft-ada"}


def test_measured_failures_and_the_users_faults_have_cures(lab):
    lab.write_matrix("""
        version: 1
        bases: {cu121: "nvidia/cuda:12.1.1-base-ubuntu22.04", old: "ubuntu:18.04"}
        targets: {h100: H100}
        faults: [{id: ours, text: It stalls, fix: Unplug it, when: {torch: "2.3"}}]
        defaults: {cuda: cu121}
        matrix:
          - {torch: ["2.1", "2.2", "2.3", "2.4", "2.5"]}
          - {name: old, base: old, cuda: cu126, torch: "2.7"}
          - {name: pair, torch: "2.1", packages: [transformers==5.27.0]}
    """)
    advised = probe("wrong", "cuda", message=f"{'far off ' * 90}\nWhat to do: Decompose in float64")
    lab.run("cu121-torch2.1", *healthy("cuda"), advised, probe("crash", "cuda", "fft/transforms"), gpu=H100)
    lab.run("cu121-torch2.2", outcome="build-failed", message="It did not compile.")
    lab.run("cu121-torch2.5", outcome="resolve-failed", message="No versions agree.")
    lab.publish(lab.run("cu121-torch2.4", *healthy("cuda"), gpu=H100))
    lab.write_report()
    expected = {
        "cu121-torch2.1": ["Cure: Decompose in float64.", "Cure: Use an image in which fft/transforms passes"],
        "cu121-torch2.2": ["Cure: Correct what the build's log names"],
        "cu121-torch2.3": ["Cure: Unplug it."],
        "cu121-torch2.5": ["Cure: Change the cell's torch or packages"],
        "old": ["Cure: Give the cell a base with a newer glibc"],
        "pair": ["Cure: Use transformers<"],
    }
    for cell, cures in expected.items():
        shown = row_of(lab, cell, "h100")
        assert [cure for cure in cures if cure not in words(shown)] == [], words(shown)
        assert "../cells/cu121-torch2.4.html#published1~h100" in shown.values("href")


def test_backticks_in_reasons_and_cures_are_code_and_what_they_hold_stays_text(lab):
    lab.write_matrix("""
        version: 1
        targets: {h100: H100}
        faults: [{id: ours, text: "It stalls in `<b>f()`", fix: "Set `<i>&amp;`", when: {torch: "2.4"}}]
        matrix: [{name: one, cuda: cu121, torch: "2.4"}]
    """)
    lab.write_report()
    page = lab.read("cells/one.html")
    assert "It stalls in <code>&lt;b&gt;f()</code>" in page
    assert "Set <code>&lt;i&gt;&amp;amp;</code>" in page
    assert "`" not in row_of(lab, "one", "h100").text


@pytest.mark.parametrize(
    ("gpu", "driver", "remedy"),
    [
        ("K40", None, "Build a torch that supports CUDA 11 from source with TORCH_CUDA_ARCH_LIST=3.5"),
        ("RTX 5090", "535", "Update the driver to 570, with which cu128-torch2.10 is likely."),
        ("H100", "450", "Update the driver to 525, with which cu124-torch2.6 is likely."),  # on 520 all are risky
        ("K80", "535", "Go back to driver 470, with which cu118-torch2.4 is risky."),
        ("GH200", None, "Add a cell with torch 2.16 (cu132) for linux/arm64, which would be likely."),
        ("GB200", "535", "Update the driver to 570, and add a cell with torch"),
    ],
)
def test_where_no_image_works_the_site_and_recommend_say_what_would(shipped_site, project, gpu, driver, remedy):
    picker = Picker(shipped_site.table(), shipped_site.project.matrix)
    answer = picker.answer(Target("", gpus.parse(gpu), driver))
    assert answer.best == []
    assert answer.remedies[0].text.startswith(remedy)
    assert (answer.closest is not None) == (gpu in ("RTX 5090", "H100", "K80"))

    asked = ["recommend", "--matrix", shipped_site.root / "matrix.yaml", "--gpu", gpu]
    asked += ["--driver", driver] if driver else []
    assert project.run(*asked, "--format", "json", code=1).json["remedies"] == [one.data() for one in answer.remedies]


def test_recommend_prints_cures_and_remedies(shipped_site, project):
    def printed(*asked, code):
        done = project.run("recommend", "--matrix", shipped_site.root / "matrix.yaml", "--gpu", *asked, code=code)
        return " ".join(done.stdout.split())

    assert "Cure: Use a torch built for CUDA 12.1 or later" in printed("T4", "--torch", "1.13", code=0)
    assert "Cure: Decompose such matrices on the CPU" in printed("K80", code=0)
    assert "What would work: Update the driver to 570" in printed("5090", "--driver", "535", code=1)


def test_a_probe_that_fails_in_two_ways_has_each_gpus_own_cures(lab):
    for gpu, cures in ((V100, ["Use float64"]), (H100, ["Turn TF32 off", "Pad the matrix"])):
        message = "\n".join([f"off on the {gpu[0]}", *(f"What to do: {cure}" for cure in cures)])
        lab.run("cu121-torch2.4", *healthy("cuda"), probe("wrong", "cuda", message=message), gpu=gpu)
    lab.write_report()
    assert "Cure: Use float64." in words(row_of(lab, "cu121-torch2.4", "v100"))
    assert "Cure: Turn TF32 off. Pad the matrix." in words(row_of(lab, "cu121-torch2.4", "h100"))


ONE_CELL = """
    version: 1
    targets: {h100: {gpu: H100, driver: "595"}}
    matrix: [{name: one, cuda: cu132, torch: "2.16"}]
"""


@pytest.mark.parametrize(
    ("failure", "target", "remedy"),
    [
        (probe("wrong"), "cpu", "Add a cell with torch 2.15 (cpu)"),
        (probe("wrong"), "h100", "Add a cell with torch 2.15 (cu132)"),
        (probe("wrong", "cuda"), "h100", "Add a cell with torch 2.15 (cu132)"),
        (probe("error", "cuda", "identity/gpu"), "h100", "Update the driver to 610, with which one is likely"),
    ],
)
def test_what_has_failed_is_not_offered_as_what_would_work(lab, failure, target, remedy):
    lab.write_matrix(ONE_CELL)
    gpu = H100 if failure["device"] == "cuda" else None
    lab.run("one", *healthy(failure["device"]), failure, gpu=gpu, driver="595.45.04")
    matrix = lab.project.matrix
    assert Picker(lab.table(), matrix).answer(matrix.target(target)).remedies[0].text.startswith(remedy)


def test_a_failure_on_a_gpu_leaves_the_releases_other_flavours(lab, project):
    lab.write_matrix(ONE_CELL.replace("2.16", "2.15"))
    asked = ["recommend", "--matrix", lab.root / "matrix.yaml", "--gpu=H100", "--torch=2.15"]
    lab.run("one", *healthy("cuda"), probe("wrong", "cuda"), gpu=H100, driver="595.45.04")
    assert "{cuda: cu130, torch: 2.15," in project.run(*asked, code=1).stdout

    lab.run("one", *healthy("cuda"), probe("error", id="identity/import"), gpu=H100, driver="595.45.04")
    told = " ".join(project.run(*asked, code=1).stdout.split())
    assert "No torch wheel can work on H100: eigh/rank-one gave a wrong answer." in told
    assert "What would work: Add a cell with another torch." in told
