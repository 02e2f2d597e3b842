"""Where an image can start: the base's demands, its forward-compatibility library, and a GPU's last driver."""

import re
from dataclasses import replace

import pytest

from builder.facts import bases
from builder.facts.gpus import parse
from builder.facts.versions import numbers, toolkit
from builder.matrix.cells import CPU, Base, Cell, Target
from builder.results.known_good import KnownGood
from builder.results.reasons import Reason
from builder.results.standing import Rulings
from builder.verdicts import software
from builder.verdicts.cures import Cures
from builder.verdicts.evidence import Evidence, Published
from builder.verdicts.judge import Judge, published_judge
from builder.verdicts.suggestions import Wheels
from tests.builder.verdicts.test_predictions import inspected, reasons
from tests.support.evidence import START, evidence, probe, result, whole

RTX_4090 = ("NVIDIA GeForce RTX 4090", "8.9")
UNCHECKED = {"env": {"NVIDIA_DISABLE_REQUIRE": "1"}}
TORCH = {"cu117": "2.0", "cu121": "2.4", "cu124": "2.6", "cu126": "2.7", "cu130": "2.14", "cu132": "2.16"}


def cell(flavour, **fields):
    image = bases.built_in(flavour)[0]
    return Cell("cell", Base("b", image, image), TORCH[flavour], flavour, "3.11", **fields)


def target(gpu, driver=None):
    return Target("gpu", parse(gpu), driver)


def gist(verdict):
    return verdict.verdict, verdict.reasons[0].id


@pytest.mark.parametrize(
    ("flavour", "fields", "gpu", "driver", "expected"),
    [
        ("cu124", {}, "RTX 4090", "535.183.01", ("likely", "not-run")),
        ("cu124", {"cuda_compat": True}, "RTX 4090", "535.183.01", ("bad", "forward-compatibility")),
        ("cu124", {"cuda_compat": True}, "RTX 4090", "550", ("likely", "not-run")),
        ("cu124", {"cuda_compat": True}, "L4", "535", ("likely", "not-run")),
        ("cu126", {}, "RTX 4090", "550", ("bad", "base-requirement")),
        ("cu126", UNCHECKED, "RTX 4090", "550", ("likely", "not-run")),
        ("cu126", {"env": {"NVIDIA_DISABLE_REQUIRE": "yes"}}, "RTX 4090", "550", ("bad", "base-requirement")),
        ("cu126", UNCHECKED | {"cuda_compat": True}, "L4", "545", ("unknown", "forward-compatibility")),
        ("cu132", {}, "RTX 5090", "580", ("bad", "base-requirement")),
        ("cu132", UNCHECKED, "RTX 5090", "580", ("likely", "not-run")),
        ("cu132", {"env": {"NVIDIA_REQUIRE_CUDA": "cuda>=13.0"}}, "RTX 5090", "580", ("bad", "forward-compatibility")),
        ("cu132", {}, "H100", "580", ("likely", "not-run")),
        ("cu132", {}, "RTX A6000", "580", ("unknown", "forward-compatibility")),
        ("cu132", {}, "sm_120", "580", ("unknown", "base-requirement")),
        ("cu132", {}, "sm_90", "580", ("likely", "not-run")),
        ("cu130", {}, "H100", "535.216.01", ("risky", "through-library")),
        ("cu132", {}, "sm_90", "570", ("risky", "through-library")),
        ("cu132", {}, "B200", "570", ("risky", "through-library")),
        ("cu132", {}, "B200", "535", ("bad", "driver-too-old")),
        ("cu132", {}, "H100", "550", ("bad", "driver-too-old")),
        ("cu132", {}, "RTX 4090", "570", ("bad", "driver-too-old")),
        ("cu132", {"cuda_compat": False}, "H100", "570", ("bad", "driver-too-old")),
        ("cu132", UNCHECKED, "H100", "570", ("bad", "driver-too-old")),
        ("cu121", {}, "V100", "470", ("bad", "driver-too-old")),
        ("cu121", {"cuda_compat": True}, "V100", "470", ("risky", "through-library")),
        ("cu126", {}, "V100", "580", ("likely", "not-run")),
        ("cu126", {}, "V100", "595", ("bad", "driver-too-new")),
        ("cu126", {}, "GTX 1080", "590", ("bad", "driver-too-new")),
        ("cu126", {}, "sm_50", "590", ("bad", "driver-too-new")),
        ("cu126", {}, "T4", "595", ("likely", "not-run")),
        ("cu117", {}, "K80", "535", ("bad", "driver-too-new")),
    ],
)
def test_predictions(flavour, fields, gpu, driver, expected):
    assert gist(Judge(cell(flavour, **fields), Evidence()).verdict(target(gpu, driver))) == expected


def test_the_lowest_driver_is_one_that_starts():
    def floor(gpu, **fields):
        return reasons(Judge(cell("cu124", **fields), Evidence()).verdict(target(gpu)))["driver-floor"]

    assert "525.60.13" in floor("RTX 3090")
    assert "550" in floor("RTX 3090", cuda_compat=True)


@pytest.mark.parametrize(
    ("flavour", "gpu", "last"), [("cu126", "V100", 580), ("cu126", "GTX 980", 580), ("cu117", "K80", 470)]
)
def test_a_gpu_whose_support_has_ended_is_told_its_last_branch(flavour, gpu, last):
    judge = Judge(cell(flavour), Evidence())
    assert reasons(judge.verdict(target(gpu)))["driver-ceiling"] == f"Branch {last} is the last to support the {gpu}."
    assert not judge.verdict(target("T4")).has_reason("driver-ceiling")


@pytest.mark.parametrize(
    ("gpu", "driver", "expected"), [("H100", "570", "risky"), ("H100", "525", "bad"), ("RTX 4090", "570", "bad")]
)
def test_ngc_has_its_library_too(gpu, driver, expected):
    stack = software.of_base("nvcr.io/nvidia/pytorch:25.12-py3")
    assert Judge(None, Evidence(), stack=stack).verdict(target(gpu, driver)).verdict == expected


def test_a_venv_has_no_library_although_its_cells_image_has():
    kept = cell("cu121", cuda_compat=True)
    ran = inspected("2.1.0").model_copy(update={"scope": "wheels", "runtime": "venv", "image": None})
    judge = Judge(kept, evidence(kept, [ran]))
    of_venv, of_image = judge.verdict(target("V100", "470")), judge.verdict_of_image(target("V100", "470"))
    assert (*gist(of_venv), of_venv.scope) == ("bad", "driver-too-old", "wheels")
    assert "the image, but no venv, may also run on 470" in of_venv.reasons[0].text
    assert (*gist(of_image), of_image.scope, of_image.evidence) == ("risky", "through-library", "image", "predicted")


def test_an_image_that_needs_its_library_ranks_below_any_that_works_without():
    needy = Judge(cell("cu121", cuda_compat=True), Evidence()).verdict(target("V100", "470"))
    faulty = Judge(cell("cu117"), Evidence()).verdict(target("V100", "470"))
    assert (needy.verdict, faulty.verdict) == ("risky", "risky")
    assert faulty.rank < replace(needy, evidence="inspected").rank


def test_a_data_centre_is_told_of_the_library_that_it_lost():
    def text(gpu, **fields):
        return Judge(cell("cu121", **fields), Evidence()).verdict(target(gpu, "470")).reasons[0].text

    assert "`cuda-compat: true`" in text("V100")
    assert "cuda-compat" not in text("V100", cuda_compat=True) + text("RTX 3090") + text("K80")


@pytest.mark.parametrize(
    ("flavour", "gpu", "driver", "named"),
    [
        ("cu121", "RTX 3090", "470", "525.60.13"),
        ("cu126", "RTX 3090", "470", "560"),
        ("cu126", "V100", "470", "535"),
        ("cu132", "RTX 5090", "535", "595"),
        ("cu132", "B200", "570", "580"),
    ],
)
def test_the_cure_for_an_old_driver_names_one_with_which_the_image_starts(flavour, gpu, driver, named):
    judge = Judge(cell(flavour), Evidence())
    cure = Cures(judge.stack, []).of(judge.verdict(target(gpu, driver)), target(gpu, driver))[0]
    assert cure.startswith(f"Update the driver to {named},")
    assert judge.verdict(target(gpu, named)).verdict == "likely"


@pytest.mark.parametrize(
    ("binaries", "expected"),
    [
        ({"require_cuda": "cuda>=9.0", "cuda_compat": None}, "likely"),  # NGC's
        ({"cuda_compat": "550.54.15"}, "bad"),
        ({"require_cuda": "cuda>=12.4 brand=geforce,driver>=535,driver<536", "cuda_compat": None}, "likely"),
        ({"require_cuda": "cuda>=12.4 brand=geforce,driver>=535,driver<536"}, "bad"),  # of an earlier release
    ],
)
def test_inspection_knows_the_library_of_any_base(binaries, expected):
    ran = inspected("2.1.0")
    ran.environment.binaries.update(binaries)
    own = replace(cell("cu121"), base=Base("b", "own", "own"))
    assert Judge(own, evidence(own, [ran])).verdict(target("RTX 4090", "535")).verdict == expected


def entry(flavour, **fields):
    digests = dict.fromkeys(("digest", "image", "lock"), "sha256:" + "0" * 64)
    texts = dict.fromkeys(("cell", "repository", "tag", "inputs", "sbom", "results"), "a")
    software = {"base": bases.built_in(flavour)[0], "torch": TORCH[flavour], "cuda": f"12.{flavour[-1]}"}
    usual = {"built": START, "platform": "linux/amd64", "run_flags": [], "targets": [], "passed_on": []}
    return KnownGood(**digests | texts | software | usual | fields)


def test_a_published_image_is_judged_as_it_was_built_and_not_as_its_cell_is_today():
    def judged(flavour, driver, **fields):
        published = Published(entry(flavour, **fields), [], Rulings())
        return published_judge(cell(flavour, **UNCHECKED), Evidence(), published).verdict(target("RTX 4090", driver))

    assert gist(judged("cu124", "535")) == ("bad", "forward-compatibility")
    assert judged("cu124", "535", cuda_compat=False).verdict == "likely"
    assert "would lead to error 804" in reasons(judged("cu126", "550"))["base-requirement"]
    assert judged("cu126", "550", cuda_compat=False, checks_driver=False).verdict == "likely"


def test_stored_run_flags_lose_the_limit_that_a_rootless_engine_refuses():
    stored = ["--gpus", "all", "--ulimit", "memlock=-1", "--ulimit", "stack=67108864"]
    assert entry("cu124", run_flags=stored).run_flags == ["--gpus", "all", "--ulimit", "stack=67108864"]


def test_a_pass_outside_docker_does_not_recommend_an_image_that_it_would_refuse():
    def verdicts(**fields):
        ran = result(*whole(devices=("cpu", "cuda")), gpu=RTX_4090, driver="550.54", **fields)
        judge = Judge(cell("cu126"), evidence(cell("cu126"), [ran]))
        return judge.verdict(target("RTX 4090", "550")), judge.verdict_of_image(target("RTX 4090", "550"))

    of_cell, of_image = verdicts(scope="wheels", runtime="venv", image=None)
    assert (of_cell.verdict, gist(of_image)) == ("good", ("bad", "base-requirement"))
    _, of_image = verdicts(runtime="podman")
    assert of_image.verdict == "good"
    assert "another engine may not start it" in reasons(of_image)["base-requirement"]


@pytest.mark.parametrize(
    ("failed", "passed_on", "expected"),
    [
        (probe("error", "cuda", "identity/gpu"), "570.1", "good"),
        (probe("error", "cuda", "identity/gpu"), "535.1", "bad"),
        (probe("wrong", "cuda", "identity/gpu"), "570.1", "bad"),
        (probe("error", "cuda"), "570.1", "bad"),
    ],
)
def test_only_a_failure_to_start_gives_way_to_a_later_driver(failed, passed_on, expected):
    runs = [
        result(*whole(failed), gpu=RTX_4090, driver="550.54"),
        result(*whole(devices=("cpu", "cuda")), gpu=RTX_4090, driver=passed_on),
    ]
    judge = Judge(cell("cu126"), evidence(cell("cu126"), runs))
    targets = (target("RTX 4090"), target("RTX 4090", "550"), CPU)
    assert [judge.verdict(each).verdict for each in targets] == [expected, "bad", "good"]


@pytest.mark.parametrize("gpu", ["GTX 980", "P100", "V100", "T4", "H100", "B200", "RTX 5090"])
def test_each_wheel_that_the_cure_of_cusolvers_crash_admits_has_kernels_and_no_heap_fault(gpu):
    stack = Judge(cell("cu117"), Evidence()).stack
    cure = Cures(stack, []).of_reason(Reason("cusolver-syevd", ""), target(gpu))
    lowest, highest = re.search(r"CUDA (\d+\.\d)(?: to (\d+\.\d))?", cure).groups("99")
    admitted = [
        wheel
        for wheel in Wheels().made_for(parse(gpu))
        if numbers(lowest) <= numbers(toolkit(wheel.flavour)) <= numbers(highest)
        and f"not torch {wheel.torch}," not in cure
    ]
    assert admitted
    assert [wheel for wheel in admitted if wheel.has_kernels(parse(gpu).capability, stack.platform) is False] == []
    assert "2.1" not in {wheel.torch for wheel in admitted}
