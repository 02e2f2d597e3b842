"""The rules of evidence, case by case."""

from dataclasses import replace
from datetime import timedelta

import pytest

from builder.errors import Refused
from builder.facts.gpus import parse
from builder.matrix.cells import CPU, Base, Cell, Extension, OwnProbe, Target, Waiver
from builder.matrix.own_probes import OwnVersions
from builder.publish import gate
from builder.report.table import make_table
from builder.report.text import for_markdown, for_terminal
from builder.results import suite
from builder.results.places import ON_CPU, UNNAMED_GPU, Place
from builder.verdicts.judge import Judge
from tests.support.evidence import NOW, START, evidence, own, probe, record, result, whole

H100, H20 = ("NVIDIA H100 PCIe", "9.0"), ("NVIDIA H20", "9.0")
TARGET, ANY_DRIVER = Target("h100", parse("H100"), "535.216.01"), Target("any", parse("H100"))
CELL = Cell("cell", Base("b", "b", "b"), "2.4", "cu121", "3.11", targets=(CPU, TARGET, ANY_DRIVER))
EIGH, TRAIN = "eigh/rank-one", "user/train"
FIRST = record(built=START)


def on_cpu(*probes, **fields):
    return result(*whole(*probes), **fields)


def on_gpu(*probes, gpu=H100, **fields):
    return result(*whole(*probes, devices=("cpu", "cuda")), gpu=gpu, **fields)


def trained(status, version, **fields):
    return on_cpu(probe(status, id=TRAIN), own=own(version, "train"), **fields)


def train_is(version):
    return {"own_versions": OwnVersions({"train": version})}


def rebuilt(image="sha256:b", **fields):
    return record(handle=image, image=image, **fields)


def judge(*results, target=CPU, cell=CELL, **options):
    return Judge(cell, evidence(cell, results, **options)).verdict(target)


def verdicts(*results, **options):
    """The CPU's and the GPU's."""
    return tuple(judge(*results, target=target, **options).verdict for target in (CPU, TARGET))


def words(verdict):
    return " ".join(reason.text for reason in verdict.reasons)


def to_run(*results, places=(ON_CPU,), only=(), cell=CELL, **options):
    """The blocking probes that a run would repeat, or None if it would not start."""
    (standing,) = evidence(cell, results, **options).rulings.standings
    work = standing.work_at(places, only)
    left = {slot.probe for place in places for slot in standing.slots_at(place) if slot[1:] not in work.done}
    return {name for name in left if standing.is_required(name)} if work.is_needed else None


def everything(*probes, **fields):
    """A run of the advisory probes too."""
    advisory = [each for each in suite.built_in_probes().values() if not each.blocking and "cpu" in each.devices]
    return on_cpu(*(probe(id=each.id, blocking=False) for each in advisory), *probes, **fields)


# Passes


def test_a_pass_on_the_cpu_leaves_the_gpu_alone():
    assert verdicts(on_cpu()) == verdicts(on_cpu(gpu=H100)) == ("good", "likely")


def test_a_gpu_result_needs_the_same_model_and_driver_branch():
    assert verdicts(on_gpu()) == ("good", "good")
    assert verdicts(on_gpu(gpu=H20)) == verdicts(on_gpu(driver="550.54")) == ("good", "likely")


def test_passes_add_up_across_runs_but_not_across_places():
    cuda = whole(devices=("cpu", "cuda"))
    halves = [cuda[::2], cuda[1::2]]
    assert verdicts(*(result(*half, gpu=H100, selection=["x"]) for half in halves)) == ("good", "good")
    apart = [result(*half, gpu=H100, driver=driver) for half, driver in zip(halves, ("535.1", "550.1"), strict=True)]
    assert judge(*apart, target=ANY_DRIVER).verdict == "likely"


@pytest.mark.parametrize("change", [{"inputs": "old", "image": "sha256:old"}, {"image": "sha256:derived"}])
def test_only_the_recorded_image_can_earn_good(change):
    assert verdicts(on_cpu(**change)) == ("likely", "likely")


def test_a_verdict_that_waits_names_the_probes_and_the_image():
    verdict = judge(result(*(each for each in whole() if each["id"] != EIGH)))
    assert verdict.verdict == "likely"
    assert verdict.reasons[0].text == f"The image a has yet to pass these on a CPU: {EIGH}."


def test_a_rebuild_has_to_be_probed():
    verdict = judge(on_cpu(), records=[FIRST, rebuilt()])
    assert verdict.verdict == "likely"
    assert "The image b, the newest build, has not been probed" in words(verdict)


def test_a_skip_that_does_not_apply_is_a_pass_and_an_unmet_one_has_not_run():
    assert verdicts(on_cpu(probe("skipped"))) == ("good", "likely")
    verdict = judge(on_gpu(probe("skipped", "cuda", unmet=True)), target=TARGET)
    assert (verdict.verdict, EIGH in words(verdict)) == ("likely", True)


def test_skips_or_waivers_alone_earn_nothing():
    assert verdicts(result(*(each | {"status": "skipped"} for each in whole()))) == ("likely", "likely")
    assert judge(on_cpu(), cell=replace(CELL, waivers=(Waiver("*", "all"),)), target=TARGET).verdict == "likely"


@pytest.mark.parametrize("skip", [{}, {"unmet": True}])
def test_no_skip_settles_a_known_fault(skip):
    cell = replace(CELL, cuda="cu118")
    assert "eigh" not in words(judge(on_gpu(), cell=cell, target=TARGET))
    assert "eigh" in words(judge(on_gpu(probe("skipped", "cuda", **skip)), cell=cell, target=TARGET))


def test_an_extension_has_to_import():
    cell = replace(CELL, extensions=(Extension("ops", "ops"),))
    assert "extensions/import[ops]" in words(judge(on_cpu(), cell=cell))
    assert judge(on_cpu(probe(id="extensions/import[ops]")), cell=cell).verdict == "good"


def test_a_changed_or_promoted_built_in_probe(monkeypatch):
    advisory = "linalg/lstsq-rank"
    promoted = suite.built_in_probes() | {advisory: suite.Declared(advisory)}
    passed, failed = (on_cpu(probe(status, id=advisory, blocking=False)) for status in ("pass", "wrong"))
    with monkeypatch.context() as patch:
        patch.setattr(suite, "built_in_probes", lambda: promoted)
        assert [judge(each).verdict for each in (passed, failed, on_cpu())] == ["good", "bad", "likely"]

    wrong, passed, today = on_cpu(probe("wrong")), on_cpu(), on_cpu(probe(edition=99), edition=99)
    monkeypatch.setattr(suite, "built_in_editions", lambda: {EIGH: 99})
    assert [judge(*runs).verdict for runs in ([passed], [wrong], [wrong, today])] == ["likely", "bad", "good"]
    assert judge(today, on_cpu(probe("wrong"))).verdict == "bad"


def test_a_run_that_got_through_still_overrules_a_prediction_after_an_edit():
    old_driver = Target("h100", parse("H100"), "470")
    ran = on_gpu(probe(id=TRAIN), probe("pass", "cuda", TRAIN), driver="470.1", own=own("v1", "train"))
    assert judge(target=old_driver).verdict == "bad"
    assert [judge(ran, target=old_driver, **train_is(now)).verdict for now in ("v1", "v2")] == ["good", "likely"]


# Failures


def test_a_wrong_number_stays_on_its_device_and_the_cpus_makes_a_gpu_risky():
    assert verdicts(on_gpu(probe("wrong", "cuda"))) == ("good", "bad")
    assert verdicts(on_cpu(probe("wrong"))) == ("bad", "risky")
    assert verdicts(on_gpu(probe("wrong"))) == ("bad", "good")
    for ran in (on_cpu(probe("wrong")), on_gpu(probe("wrong"))):
        assert f"On the CPU, {EIGH} gave a wrong answer" in words(judge(ran, target=TARGET))


def test_the_wrong_environment_is_not_good_on_the_gpu_either():
    assert verdicts(on_gpu(probe("error", id="identity/numpy"))) == ("bad", "bad")
    assert verdicts(on_gpu(), on_cpu(probe("wrong", id="identity/packages"))) == ("bad", "risky")


def test_a_pass_on_another_machine_does_not_end_an_import_error_beside_a_gpu():
    assert verdicts(on_gpu(probe("error", id="identity/import")), on_cpu()) == ("good", "bad")


@pytest.mark.parametrize(("status", "verdict"), [("wrong", "bad"), ("crash", "bad"), ("timeout", "good")])
def test_retrying_does_not_undo_a_wrong_answer_or_a_crash(status, verdict):
    assert judge(result(probe(status), selection=["eigh"]), on_cpu()).verdict == verdict


def test_a_failure_names_its_run_its_date_and_its_end():
    failed = on_cpu(probe("wrong"))
    said = words(judge(failed, on_cpu()))
    assert f"Run {failed.id[:8]} of {failed.started.date()} found {EIGH} on the CPU" in said
    assert f"`result: {failed.id[:8]}`" in said


@pytest.mark.parametrize("driver", ["535.1", "550.1"])
def test_an_error_after_a_pass_stands_until_a_pass_at_that_place(driver):
    runs = [on_gpu(), *(on_gpu(probe(status, "cuda"), driver=driver) for status in ("error", "error", "timeout"))]
    assert judge(*runs, target=ANY_DRIVER).verdict == "bad"
    assert judge(*runs, on_gpu(driver="570.1"), target=ANY_DRIVER).verdict == "bad"
    assert judge(*runs, on_gpu(driver=driver), target=ANY_DRIVER).verdict == "good"


def test_a_wrong_answer_stands_against_every_rebuild_and_is_never_published():
    runs = [on_gpu(), on_gpu(probe("wrong", "cuda"), driver="550.1")]
    images = [f"sha256:{name}" for name in "bcde"]
    runs += [on_gpu(image=image, driver="550.1") for image in images]
    found = evidence(CELL, runs, [FIRST, *map(rebuilt, images)])
    assert Judge(CELL, found).verdict(ANY_DRIVER).verdict == "bad"
    with pytest.raises(Refused, match="it is bad"):
        gate.choose(CELL, found, [ANY_DRIVER])


def test_another_builds_error_is_only_a_risk_until_this_one_passes():
    options = {"records": [FIRST, rebuilt()]}
    assert verdicts(on_cpu(probe("error")), **options) == ("risky", "risky")
    assert verdicts(on_cpu(probe("error")), result(probe(), image="sha256:b"), **options) == ("likely", "likely")
    assert verdicts(on_cpu(probe("error")), on_cpu(), **options) == ("likely", "likely")


def test_other_inputs_turn_bad_into_risky():
    failed = on_cpu(probe("wrong"), inputs="old")
    verdict = judge(failed, records=[record(inputs="old")])
    assert (verdict.verdict, f"In another build, {EIGH}" in words(verdict)) == ("risky", True)
    assert judge(failed, on_cpu(image="sha256:b"), records=[record(inputs="old"), rebuilt()]).verdict == "good"


def test_other_inputs_that_give_the_same_image_keep_its_verdict():
    records = [record(inputs="old"), record()]
    assert judge(on_cpu(probe("wrong"), inputs="old"), on_cpu(), records=records).verdict == "bad"
    assert judge(on_cpu(inputs="old"), records=records).verdict == "good"


def test_a_published_image_answers_only_for_its_own_runs():
    runs, options = [on_cpu(), on_cpu(probe("wrong"), image="sha256:b")], {"records": [rebuilt(), record()]}
    assert judge(*runs, **options).verdict == "bad"
    assert judge(*runs, published={"sha256:a"}, **options).verdict == "good"


def test_a_failure_counts_whatever_suite_found_it():
    assert judge(on_cpu(), on_cpu(probe("wrong"), suite="other")).verdict == "bad"
    assert judge(on_cpu(probe("wrong", id="new/probe"), edition=9), on_cpu()).verdict == "bad"


def test_an_advisory_failure_does_not_block():
    assert verdicts(on_cpu(probe("wrong", id="x/y", blocking=False))) == ("good", "likely")


def test_what_finished_before_an_outage_counts():
    cut_short = probe("skipped", unmet=True)
    assert judge(on_cpu(), result(cut_short, outcome="outage")).verdict == "good"
    assert judge(on_cpu(), result(probe("crash"), outcome="outage")).verdict == "bad"
    assert judge(on_cpu(cut_short, outcome="outage"), result(probe())).verdict == "good"


def test_a_waiver_of_one_run_leaves_the_probe_blocking():
    failed = on_cpu(probe("wrong"))
    cell = replace(CELL, waivers=(Waiver("eigh", "a bad DIMM", result=failed.id[:8]),))
    assert judge(failed, cell=cell).verdict == "likely"
    verdict = judge(failed, on_cpu(), cell=cell)
    assert (verdict.verdict, verdict.reasons[0].text) == ("good", f"eigh is waived in run {failed.id[:8]}: a bad DIMM.")
    assert judge(failed, on_cpu(probe("wrong")), on_cpu(), cell=cell).verdict == "bad"


def test_without_its_record_a_results_failures_count_and_its_passes_wait():
    passed, failed = judge(on_cpu(), records=[]), judge(on_cpu(probe("error")), records=[])
    assert (passed.verdict, failed.verdict) == ("likely", "bad")
    assert all("records of these images are missing: a." in words(each) for each in (passed, failed))
    assert judge(on_cpu(image="sha256:b"), on_cpu(probe("error")), records=[rebuilt()]).verdict == "bad"


# Dates


@pytest.mark.parametrize("impossible", [NOW + timedelta(days=365), START - timedelta(days=2)])
def test_with_an_impossible_date_passes_are_the_oldest_and_failures_the_newest(impossible):
    verdict = judge(on_cpu(started=impossible), on_cpu(probe("error")))
    assert (verdict.verdict, "Check the clocks" in words(verdict)) == ("bad", True)
    assert judge(on_cpu(probe("error"), started=impossible), on_cpu()).verdict == "bad"
    assert judge(on_cpu(started=impossible)).verdict == "good"


def test_a_tie_goes_to_the_failure():
    failed = on_cpu(probe("error"))
    assert judge(failed, on_cpu(started=failed.started)).verdict == "bad"


def test_a_build_from_the_future_is_not_the_newest():
    assert judge(on_cpu(), records=[FIRST, rebuilt(built=NOW + timedelta(days=9))]).verdict == "good"


# The user's own probes


def test_an_edit_voids_own_passes_and_ends_no_failure():
    assert [judge(trained("pass", "v1"), **train_is(now)).verdict for now in ("v1", "v2")] == ["good", "likely"]
    assert [judge(trained("wrong", "v1"), **train_is(now)).verdict for now in ("v1", "v2")] == ["bad", "bad"]


def test_a_changed_probe_that_passes_ends_a_wrong_answer_until_the_change_is_undone():
    runs = trained("wrong", "v1"), trained("pass", "v2")
    assert [judge(*runs, **train_is(now)).verdict for now in ("v1", "v2", "v3")] == ["bad", "good", "likely"]


def test_a_probe_that_lacked_its_token_has_changed_once_it_has_it():
    lacking = trained("wrong", "v1", unset=["HF_TOKEN"])
    assert judge(lacking, trained("pass", "v1", unset=["HF_TOKEN"]), **train_is("v1")).verdict == "bad"
    assert judge(lacking, trained("pass", "v1"), **train_is("v1")).verdict == "good"
    assert judge(lacking, trained("pass", "v2", unset=["HF_TOKEN"]), **train_is("v1")).verdict == "bad"


@pytest.mark.parametrize(("glob", "verdict"), [("user/s?m", "good"), ("user/smu", "likely"), ("*-rnak*", "likely")])
def test_a_requirement_that_matches_nothing_in_a_loaded_file_earns_no_good(glob, verdict):
    cell = replace(CELL, probes=(OwnProbe(file="a.py"),), require=(glob,))
    listing = {"version": "v1", "probes": [{"id": "user/sum", "devices": ["cpu"], "blocking": False}], "complete": True}
    ran = on_cpu(probe(id="user/sum"), own={"./a.py": listing})
    assert judge(ran, cell=cell, own_versions=OwnVersions({"./a.py": "v1"})).verdict == verdict


@pytest.mark.parametrize(
    ("later", "verdict"),
    [
        ({"own": {}}, "good"),
        ({"own": {}, "selection": ["eigh"]}, "bad"),
        ({"own": None}, "bad"),
        ({"own": {"./a.py": {"version": "v2", "complete": False}}}, "bad"),
    ],
    ids=["a whole run", "a filtered run", "a run without the matrix", "a file that did not load"],
)
def test_a_whole_run_without_a_probe_ends_its_failure(later, verdict):
    assert judge(trained("wrong", "v1"), on_cpu(**later)).verdict == verdict


def test_a_files_probes_are_known_once_it_has_loaded():
    def ran(*probes, version="v1"):
        declared = [{"id": "user/sum", "devices": ["cpu"], "blocking": True}]
        return on_cpu(*probes, own={"./a.py": {"version": version, "probes": declared, "complete": True}})

    today = {"own_versions": OwnVersions({"./a.py": "v1"})}
    assert ": user/a.py." in words(judge(ran(probe(id="user/sum"), version="v0"), **today))
    assert ": user/sum." in words(judge(ran(), **today))
    assert judge(ran(probe(id="user/sum")), **today).verdict == "good"


def test_edition_1_keeps_its_failures_and_built_in_passes_but_not_its_skips_or_own_passes():
    assert judge(on_cpu(edition=1)).verdict == "good"
    assert judge(on_cpu(probe("wrong"), edition=1), on_cpu()).verdict == "bad"
    old = everything(probe("skipped"), probe(id=TRAIN), edition=1)
    assert to_run(old, **train_is("v1")) == {EIGH, TRAIN}


def test_an_own_failure_of_edition_1_ends_only_once_its_code_has_changed():
    old = on_cpu(probe("wrong", id=TRAIN), edition=1, suite="code")
    retried, mended = trained("pass", "v1", own_code="code"), trained("pass", "v2", own_code="mended")
    assert judge(old, retried, own_versions=OwnVersions({"train": "v1"}, "code")).verdict == "bad"
    assert judge(old, retried, own_versions=OwnVersions({"train": "v2"}, "mended")).verdict == "bad"
    assert judge(old, retried, mended, own_versions=OwnVersions({"train": "v2"}, "mended")).verdict == "good"


# What a run repeats


def test_a_run_repeats_only_what_lacks_evidence():
    def ran(status, version):
        return everything(probe(status, id=TRAIN), own=own(version, "train"))

    assert to_run(ran("pass", "v1"), **train_is("v1")) is None
    assert to_run(ran("pass", "v1"), **train_is("v2")) == {TRAIN}
    assert to_run(ran("pass", "v1"), only=["eigh"], **train_is("v2")) is None
    assert to_run(ran("wrong", "v1"), **train_is("v1")) is None
    assert to_run(ran("timeout", "v1"), **train_is("v1")) == {TRAIN}
    assert to_run(ran("wrong", "v1"), **train_is("v2")) == {TRAIN}
    assert to_run(ran("pass", "v1"), ran("wrong", "v2"), **train_is("v1")) == {TRAIN}
    assert to_run(ran("wrong", "v1"), ran("pass", "v2"), **train_is("v1")) == {TRAIN}
    assert to_run(ran("wrong", "v1")) == set()
    assert to_run(everything(probe("skipped", unmet=True))) == {EIGH}
    assert to_run(everything(probe("error", id="linalg/lstsq-rank", blocking=False))) is None
    waived = replace(CELL, waivers=(Waiver(EIGH, "the GPU is too small"),))
    assert to_run(everything(probe("skipped", unmet=True)), cell=waived) is None
    assert to_run(everything(probe("skipped", unmet=True), outcome="outage"), cell=waived) == set()


@pytest.mark.parametrize("place", [Place("H100", "9.0", "535"), UNNAMED_GPU])
def test_a_gpu_machine_repeats_of_the_cpus_probes_only_those_about_the_environment(place):
    (standing,) = evidence(CELL, [everything()]).rulings.standings
    done = standing.work_at([ON_CPU, place]).done
    assert (EIGH, "cpu") in done
    assert not {(EIGH, "cuda"), ("binaries/loader", "cpu")} & done


# Builds and scopes


def test_a_cell_that_does_not_build_or_import_is_bad_everywhere():
    assert verdicts(result(outcome="build-failed", image=None)) == ("bad", "bad")
    assert verdicts(result(probe("crash", id="identity/import"))) == ("bad", "bad")


def test_a_later_build_clears_a_failed_one():
    failed = result(outcome="build-failed", image=None)
    assert verdicts(failed, records=[record()]) == ("likely", "likely")


def test_a_failed_build_stops_publishing_and_one_from_the_future_takes_a_waiver():
    failed = result(outcome="build-failed", image=None, started=NOW + timedelta(days=9))
    assert f"result: {failed.id[:8]}" in words(judge(failed, on_cpu(), records=[record()]))
    with pytest.raises(Refused, match="it is bad"):
        gate.choose(CELL, evidence(CELL, [failed, on_cpu()]), [CPU])
    waived = replace(CELL, waivers=(Waiver("*", "a wrong clock", result=failed.id[:8]),))
    assert judge(failed, on_cpu(), cell=waived).verdict == "good"


def test_image_evidence_outranks_wheels():
    wheels = on_cpu(probe("wrong"), scope="wheels", image=None)
    assert (judge(wheels).verdict, judge(wheels).scope) == ("bad", "wheels")
    verdict = judge(on_cpu(), wheels)
    assert (verdict.verdict, verdict.scope) == ("good", "image")


def test_a_pass_in_a_venv_does_not_hide_another_images_failure():
    runs = on_cpu(probe("error")), on_cpu(scope="wheels", image=None)
    assert judge(*runs, records=[FIRST, rebuilt()]).verdict == "risky"


def test_a_substitute_counts_only_as_one():
    built = record(inputs="standin", origin="now", substitutes={"a": "b"})
    same = {"inputs": "standin", "origin": "now"}
    verdict = judge(on_cpu(scope="substitute", **same), records=[built])
    assert (verdict.verdict, verdict.scope) == ("good", "substitute")
    assert verdicts(on_cpu(scope="image", **same), records=[built]) == ("likely", "likely")


def test_a_venv_that_does_not_install_says_nothing_against_an_image():
    assert verdicts(on_cpu(), result(outcome="build-failed", scope="wheels", image=None)) == ("good", "likely")


def test_a_probes_text_stays_text():
    found = evidence(CELL, [result(probe("wrong", message="<b>a|b</b> [c](d) \x1b[2J"))])
    table = make_table([CELL], CELL.targets, {"cell": found})
    assert r"&lt;b&gt;a\|b&lt;/b&gt; \[c\](d)" in for_markdown(table)
    assert "\x1b[2J" not in for_terminal(table)
