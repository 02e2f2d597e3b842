import codecs
import textwrap

import pytest

from builder.config.matrix import load_matrix
from builder.config.site import load_site
from builder.errors import BadInput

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
    (tmp_path / "a.txt").write_text("numpy\n--extra-index-url https://example.com\n")
    (problem,) = problems("matrix: [{cuda: cu121, torch: 2.1, requirements: a.txt}]")
    assert problem.startswith("a.txt:2: the option --extra-index-url is not supported")


@pytest.mark.parametrize(
    ("block", "expected"),
    [
        ("cuda: cu121, torch: 2.1, pakages: [a]", "unknown key 'pakages'. Did you mean 'packages'?"),
        ("cuda: cu121, troch: 2.1", "unknown key 'troch'. Did you mean 'torch'?"),
        ("cuda: cu121, torch: 2.1, torch: 2.2", "duplicate key 'torch'"),
        ("cuda: cu121, torch: 2.1, base: ngx", "unknown base 'ngx'. Did you mean 'ngc'?"),
        ("cuda: cu124, torch: 2.4", "no base is named 'cu124'"),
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
        ("cuda: cu121, torch: 2.1, packages: ['a @ https://example.com/a.whl']", "a lock cannot hold"),
        ("cuda: cu121, torch: 2.1, overrides: [torch==2.2]", "cannot be overridden"),
        ("cuda: cu121, torch: 2.1, apt: ['git; id']", "not a Debian package"),
        ('cuda: cu121, torch: 2.1, env: {A: "x\\nRUN id"}', "line break"),
        ("cuda: cu121, torch: 2.1, index-url: 'https://me:secret@example.com'", "a password here"),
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
