import codecs
import textwrap
from datetime import date

import pytest

from builder.errors import BadInput
from builder.matrix.load import load_matrix
from builder.matrix.site import load_site

HEAD = """\
version: 1
bases:
  cu118: {image: "nvidia/cuda:11.8.0-base-ubuntu22.04", build: "nvidia/cuda:11.8.0-devel-ubuntu22.04"}
  cu121: nvidia/cuda:12.1.1-base-ubuntu22.04
  cu128: nvidia/cuda:12.8.1-base-ubuntu22.04
  ngc: {image: "nvcr.io/nvidia/pytorch:22.11-py3", python: 3.8}
targets: {v100: {gpu: V100, driver: 535.10}, h100: H100}
"""
FIRST_LINE = HEAD.count("\n") + 1


@pytest.fixture
def load(tmp_path):
    def load(body, head=HEAD, encode=str.encode):
        (tmp_path / "matrix.yaml").write_bytes(encode(head + textwrap.dedent(body)))
        return {cell.name: cell for cell in load_matrix(tmp_path / "matrix.yaml").cells}

    return load


@pytest.fixture
def problems(load, tmp_path):
    def problems(body, **options):
        with pytest.raises(BadInput) as caught:
            load(body, **options)
        return str(caught.value).replace(f"{tmp_path}/", "").splitlines()

    return problems


def test_a_block_is_the_product_of_its_lists_less_the_exclusions(load):
    cells = load("""\
        matrix: [{cuda: [cu118, 12.1], torch: [2.1.0, 2.4]}]
        exclude: [{cuda: 11.8, torch: 2.4}]
    """)
    assert list(cells) == ["cu118-torch2.1", "cu121-torch2.1", "cu121-torch2.4"]
    assert cells["cu118-torch2.1"].base.build == "nvidia/cuda:11.8.0-devel-ubuntu22.04"
    assert cells["cu121-torch2.1"].base.build == "nvidia/cuda:12.1.1-base-ubuntu22.04"


def test_versions_stay_text(load):
    cell = load("matrix: [{cuda: cu128, torch: 2.10, python: 3.10, env: {A: no, B: 010}}]")["cu128-torch2.10"]
    assert (cell.torch, cell.python, cell.env) == ("2.10", "3.10", {"A": "no", "B": "010"})
    assert cell.targets[1].driver == "535.10"


def test_an_exclusion_matches_whole_components(load):
    cells = load("""\
        matrix: [{cuda: cu121, torch: 2.1.0}, {cuda: cu128, torch: 2.10}]
        exclude: [{torch: 2.1}]
    """)
    assert list(cells) == ["cu128-torch2.10"]


def test_an_excluded_cell_need_not_exist(load):
    body = "matrix: [{cuda: [cu121, cu128], torch: 2.10}]\nexclude: [{cuda: cu121}]"
    assert list(load(body)) == ["cu128-torch2.10"]


def test_a_block_replaces_the_defaults_except_env(load):
    cell = load("""\
        defaults: {packages: [numpy], apt: [git], env: {A: "1", B: "1"}, targets: [v100]}
        matrix: [{cuda: cu121, torch: 2.1, packages: [scipy], env: {B: "2"}}]
    """)["cu121-torch2.1"]
    assert (cell.packages, cell.apt, cell.env) == (("scipy",), ("git",), {"A": "1", "B": "2"})
    assert [target.name for target in cell.targets] == ["cpu", "v100"]


def test_the_bases_python_is_used_when_it_declares_the_version(load):
    cells = load("""\
        defaults: {python: 3.11}
        matrix:
          - {base: ngc, torch: preinstalled}
          - {name: "over{{ python }}", base: ngc, cuda: cu118, torch: 2.1, python: [3.8, 3.11]}
    """)
    assert {name: (cell.python, cell.uses_base_python) for name, cell in cells.items()} == {
        "ngc": ("3.8", True),
        "over3.8": ("3.8", True),
        "over3.11": ("3.11", False),
    }


@pytest.mark.parametrize(
    ("keys", "index"),
    [
        ("cuda: cu121, torch: 2.1", None),
        ("cuda: cu118, torch: 2.1", "https://download.pytorch.org/whl/cu118"),
        ("cuda: cu121, torch: 2.5", "https://download.pytorch.org/whl/cu121"),
        ("cuda: cu128, torch: 2.10, platform: linux/arm64", "https://download.pytorch.org/whl/cu128"),
        ("cuda: cu128, torch: 9.0", "https://download.pytorch.org/whl/cu128"),
        ("cuda: cu128, torch: 2.1, index-url: 'https://example.com/own/'", "https://example.com/own"),
    ],
)
def test_the_default_index_serves_torch_only_in_its_own_flavour(load, keys, index):
    (cell,) = load(f"matrix: [{{{keys}}}]").values()
    assert cell.index_url == index


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
    ],
)
def test_anchors_and_merge_keys_work_however_the_file_was_saved(load, encode):
    body = """\
        matrix:
          - &first {cuda: cu121, torch: "2.1", apt: [git]}
          - <<: *first
            torch: 2.4
    """
    assert load(body, encode=encode)["cu121-torch2.4"].apt == ("git",)


def test_a_requirements_file_adds_to_the_packages(load, tmp_path):
    (tmp_path / "a.txt").write_text("scipy>=1.10 # why\n-r b.txt\n\nrich \\\n <15\n")
    (tmp_path / "b.txt").write_text("-r a.txt\ntqdm; python_version > '3'\n")
    cell = load("matrix: [{cuda: cu121, torch: 2.1, packages: numpy, requirements: a.txt}]")["cu121-torch2.1"]
    assert cell.packages == ("numpy", "scipy>=1.10", 'tqdm; python_version > "3"', "rich<15")


def test_an_installer_option_in_a_requirements_file_is_refused_at_its_line(problems, tmp_path):
    (tmp_path / "a.txt").write_text("numpy\n--global-option x\n")
    (problem,) = problems("matrix: [{cuda: cu121, torch: 2.1, requirements: a.txt}]")
    assert problem.startswith("a.txt:2: the option '--global-option' is not supported")


@pytest.mark.parametrize(
    ("block", "expected"),
    [
        ("cuda: cu121, torch: 2.1, pakages: [a]", "unknown key 'pakages'. Did you mean 'packages'?"),
        ("cuda: cu121, troch: 2.1", "unknown key 'troch'. Did you mean 'torch'?"),
        ("cuda: cu121, torch: 2.1, torch: 2.2", "duplicate key 'torch'"),
        ("cuda: cu121, torch: 2.1, base: ngx", "unknown base 'ngx'. Did you mean 'ngc'?"),
        ("cuda: cu124, torch: preinstalled", "needs a `base` that holds torch"),
        ("torch: '>=2.x'", "is not a range"),
        ("torch: '>=2.*'", "is not a range"),
        ("torch: newest", "not a torch version"),
        ("cuda: cu121, torch: 2.1, targets: [v10]", "unknown target 'v10'. Did you mean 'v100'?"),
        ("cuda: cu128, torch: 2.1", "torch 2.1 has no cu128 wheel"),
        ("cuda: cu128, torch: 2.16", "torch 2.16 has no cu128 wheel"),
        ("cuda: cu121, torch: 2.1, python: 3.12", "no wheel for Python 3.12. Choose Python 3.8 to 3.11"),
        ("cuda: cu121, torch: 2.1.7", "never released"),
        ("cuda: cu121, torch: 2.1.0+cu121", "the flavour goes under `cuda`"),
        ("cuda: cu121", "`torch` is missing"),
        ("cuda: cu121, torch: []", "`torch` takes at least one value"),
        ("base: ngc, torch: preinstalled, python: 3.11", "keeps the base's own Python"),
        ("cuda: cu121, torch: 2.1, name: ../up", "not a valid image tag"),
        ("cuda: cu121, torch: 2.1, name: '{{ cdua }}'", "Did you mean 'cuda'?"),
        ("cuda: cu121, torch: 2.1, name: '{{ cuda.__class__ }}'", "template fails"),
        ("cuda: cu121, torch: 2.1, name: '{{ cuda * 9**9**9 }}'", "does too much"),
        ("cuda: cu121, torch: 2.1, python: [3.10, 3.11]", '{{ cuda }}-torch{{ torch | minor }}-py{{ python }}"'),
        ("cuda: cu121, torch: 2.1, packages: [--pre]", "not a requirement"),
        ("cuda: cu121, torch: 2.1, packages: ['torch @ https://example.com/a.whl']", "comes from the cell's index"),
        ("cuda: cu121, torch: 2.1, overrides: [torch==2.2]", "cannot be overridden"),
        ("cuda: cu121, torch: 2.1, apt: ['git; id']", "not a Debian package"),
        ('cuda: cu121, torch: 2.1, env: {A: "x\\nRUN id"}', "line break"),
        ("cuda: cu121, torch: 2.1, index-url: 'https://me:secret@example.com'", "a password here"),
        ("cuda: cu121, torch: 2.1, require: ['*lstsq-rnak*']", "Did you mean 'linalg/lstsq-rank'?"),
        ("cuda: cu121, torch: 2.1, waive: [{probe: '*eihg', reason: x}]", "'*eihg' matches no probe"),
        ("cuda: cu121, torch: 2.1, require: [extensions]", "none of the matrix's `extensions`"),
        ("cuda: cu121, torch: 2.1, extensions: [ops], require: ['extensions/import[opz]']", "none of the matrix's"),
        ("cuda: cu121, torch: 2.1, require: [*eigh]", "Put quotes around a value that starts with *"),
        ("cuda: cu121, torch: 2.1, probes: [{name: a, command: ! grep nan log}]", "Put quotes around the value"),
        ("cuda: cu121, torch: 2.1, platform: windows", "not a platform"),
        ("cuda: cu121, torch: 2.1, requirements: ../r.txt", "outside the matrix's folder"),
    ],
)
def test_one_mistake_gives_one_problem_at_its_line(problems, block, expected):
    (problem,) = problems(f"matrix:\n  - {{{block}}}\n")
    assert problem.startswith(f"matrix.yaml:{FIRST_LINE + 1}: ")
    assert expected in problem


def test_all_problems_come_at_once_in_file_order(problems):
    found = problems(
        """\
        version: 1
        bases: {cu121: {image: a, pyton: 3.8}}
        targets:
          big: {gpu: H1000}
        matrix:
          - cuda: cu121
            torch: 2.1
            python: 3.13
            pakages: [numpy]
          - {base: nope, cuda: cu121, torch: 2.4}
        exclude:
          - torch: 2.9
        """,
        head="",
    )
    assert [line.split(":")[1] for line in found] == ["2", "4", "7", "9", "10", "12"]
    assert "Did you mean 'python'?" in found[0]
    assert "Did you mean 'H100'?" in found[1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "matrix.yaml:1: the file is empty"),
        ("# nothing\n", "matrix.yaml:1: the file is empty"),
        ("version: 1\nbases:\n\ta: b\n", "matrix.yaml:3: YAML takes no tabs"),
        ("version:\xa01\nbases: {}\n", "matrix.yaml:1: holds a no-break space"),
        ("```yaml\nversion: 1\n```\n", "matrix.yaml:1: holds a Markdown fence"),
        ("- a\n", "must hold `key: value` pairs"),
        ("version: 2\nnews: 1\n", "upgrade torchmatrix"),
        ("version: 1\n", "there are no cells"),
        ("version: 1\nmatrix:\n  - name: {{ cuda }}-x\n", "matrix.yaml:3: is not valid YAML"),
        ("version: 1\nmatrix: &a [*a]\n", "levels of nesting"),
        ("a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)), "aliases"),
        ("- a\n" * 240_000, "10,000 entries"),
        ("[" * 900_000, "levels of nesting"),
        ("version: 1\nx: \x07\n", "matrix.yaml:2: holds a control character"),
        ("version: 1\n---\nversion: 1\n", "matrix.yaml:2: a second YAML document"),
        ("a: b\t\nc: x\xa0y\nd: [\n", "is not valid YAML"),
        ("#" * 1_000_001, "larger than the limit"),
    ],
    ids=lambda value: value[:24],
)
def test_a_file_that_is_no_matrix(problems, text, expected):
    (problem,) = problems(text, head="")
    assert expected in problem


def test_the_site_maps_indexes_and_registries_by_whole_components(tmp_path):
    (tmp_path / "site.yaml").write_text(
        "version: 1\nregistries: {docker.io: m.example.com/hub}\n"
        "indexes: {'https://download.pytorch.org/whl/': 'https://m.example.com/torch/'}\n"
        "substitutes: {docker.io/library/ubuntu:24.04: mine}\n"
    )
    site = load_site(tmp_path / "site.yaml")
    assert site.index_mirror("https://download.pytorch.org/whl/cu118") == "https://m.example.com/torch/cu118"
    assert site.index_mirror("https://download.pytorch.org/whlx") == "https://download.pytorch.org/whlx"
    assert site.registry_mirror("ubuntu:24.04") == "m.example.com/hub/library/ubuntu:24.04"
    assert site.registry_mirror("nvcr.io/a/b:1") == "nvcr.io/a/b:1"
    assert site.substitute("ubuntu:24.04") == "mine"


def test_the_sites_problems_come_at_once(tmp_path):
    (tmp_path / "site.yaml").write_text("version: 1\nnetwrk: host\nca-bundle: none.pem\npython: nowhere\n")
    with pytest.raises(BadInput, match=r"(?s):2: .*'network'.*:3: .*none.pem.*:4: .*nowhere"):
        load_site(tmp_path / "site.yaml")


def test_x_keys_hold_anchors_and_lists_are_spliced(load):
    cell = load("""\
        x-common: &common {cuda: cu121, torch: 2.1}
        x-packages: &packages [numpy, rich]
        matrix: [{<<: *common, packages: [*packages, scipy]}]
    """)["cu121-torch2.1"]
    assert cell.packages == ("numpy", "rich", "scipy")


def test_a_problem_after_a_spliced_list_keeps_its_line(problems):
    (problem,) = problems(
        "x-p: &p [a, b]\nmatrix:\n- cuda: cu121\n  torch: 2.1\n  packages:\n  - *p\n  - --pre\n  - c\n"
    )
    assert problem.startswith(f"matrix.yaml:{FIRST_LINE + 6}: '--pre'")


def test_keywords_are_read_in_any_case(load):
    cells = load("""\
        matrix:
          - {base: ngc, torch: Preinstalled, platform: Linux/ARM64, targets: [CPU]}
          - {cuda: [CU121, CUDA 11.8], torch: 2.1, platform: x86_64}
    """)
    assert list(cells) == ["ngc", "cu121-torch2.1", "cu118-torch2.1"]
    assert (cells["ngc"].torch, cells["ngc"].platform, len(cells["ngc"].targets)) == (None, "linux/arm64", 1)
    assert cells["cu118-torch2.1"].platform == "linux/amd64"


def test_stray_tabs_and_missing_spaces_change_nothing(load):
    plain = load("matrix:\n  - cuda: cu121\n    torch: 2.1\n    apt: [git]\n")
    assert load("matrix:\t\n\t\n  -\t\n    cuda:\tcu121\t\n\t# why\n    torch: 2.1\t# old\n    apt: [git]\t\n") == plain
    assert load("matrix: [{cuda: cu121, torch: 2.1, apt:[git]}]") == plain


def test_windows_text_may_be_in_a_comment_but_is_never_misread_in_a_value(load, problems):
    def windows(text):
        return text.encode("cp1252")

    assert list(load("matrix: [{cuda: cu121, torch: 2.1}]  # José", encode=windows)) == ["cu121-torch2.1"]
    (problem,) = problems("matrix: [{cuda: cu121, torch: 2.1, env: {A: José}}]", encode=windows)
    assert problem == f"matrix.yaml:{FIRST_LINE}: is not UTF-8 text. Save it as UTF-8."


def waiver_until(text):
    return f"matrix: [{{cuda: cu121, torch: 2.1, waive: [{{probe: eigh, reason: x, until: {text}}}]}}]"


@pytest.mark.parametrize("text", ["2027-06-30", "2027-6-30", "2027/06/30"])
def test_a_date_starts_with_its_year(load, text):
    assert load(waiver_until(text))["cu121-torch2.1"].waivers[0].until == date(2027, 6, 30)


@pytest.mark.parametrize("text", ["27-06-30", "0027-06-30", "99999999999-06-27", "01/02/2027", "2027-02-30", "[1]"])
def test_any_other_date_is_refused(problems, text):
    (problem,) = problems(waiver_until(text))
    assert "Write it like 2027-03-31" in problem


def test_a_glob_may_name_what_only_a_probe_file_of_its_own_block_knows(load, problems, tmp_path):
    (tmp_path / "checks.py").write_text("")
    body = """\
        defaults: {cuda: cu121, require: ['*lstsq*', '*train', 'extensions', '*import[ops]', '*sums*']}
        matrix:
          - {torch: 2.1, probes: [{file: checks.py}]}
          - {torch: 2.2, probes: [{name: train, command: 'true'}], extensions: [ops]}
    """
    assert len(load(body)) == 2
    (problem,) = problems(textwrap.dedent(body) + "  - {torch: 2.3, require: ['*lstsq-rnak*']}\n")
    assert problem.startswith(f"matrix.yaml:{FIRST_LINE + 4}: '*lstsq-rnak*' matches no probe")


@pytest.mark.parametrize(
    "keys",
    [
        'env: {A: "hunter2\\nx"}',
        "env: {A=hunter2}",
        "env: {A:hunter2}",
        "env: {A: *hunter2}",
        "env: {A: !hunter2 }",
        "apt:[git], env: {A: *hunter2}",
        "pass-env: [A=hunter2]",
        "index-url: 'https://me:hunter2 !@example.com'",
        "packages: ['a @ https://me:hunter2@example.com/a.whl']",
        "packages: ['https://example.com/a.whl?token=hunter2']",
        "extensions: ['git+https://me:hun/hunter2@example.com/a']",
    ],
)
def test_a_refusal_repeats_no_secret(problems, keys):
    assert "hunter2" not in "".join(problems(f"matrix: [{{cuda: cu121, torch: 2.1, {keys}}}]"))


def test_endless_problems_are_cut_short(problems):
    found = problems("".join(f"key{number}: 1\n" for number in range(5000)))
    assert len(found) == 101
    assert "first 100 problems" in found[-1]


def test_a_faults_text_may_be_folded_and_hold_any_visible_text(tmp_path):
    text = "Hangs at 2\xa0GB \N{WOMAN}\u200d\N{PERSONAL COMPUTER}"
    faults = f"faults:\n- id: a\n  device: CPU\n  when: {{torch: 2.1}}\n  text: >\n    {text}\n"
    (tmp_path / "matrix.yaml").write_text(HEAD + faults + "matrix: [{cuda: cu121, torch: 2.1}]", "utf-8")
    (fault,) = load_matrix(tmp_path / "matrix.yaml").faults
    assert (fault.text, fault.device) == (text, "cpu")
