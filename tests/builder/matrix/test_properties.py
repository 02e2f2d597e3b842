"""Whatever a matrix says is refused, or stays text."""

import itertools
import math
import re
import shlex

import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from builder.errors import BadInput
from builder.matrix.load import load_matrix
from builder.recipe.dockerfile import render
from builder.recipe.lock import Lock, PythonPin, Wheel, WheelPins

seeded = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
PIECES = [
    "a",
    "git",
    "1",
    "-",
    "--",
    " ",
    "\n",
    "\r",
    "\\",
    '"',
    "'",
    "$(id)",
    "`",
    "{{ 1 }}",
    "../",
    ";",
    "#",
    "&&",
    "=",
    "\u2028",
]
odd_text = st.lists(st.sampled_from([*PIECES, "RUN x", "<<EOF"]), min_size=1, max_size=4).map("".join)
WHEELS = WheelPins(
    request="r", packages=[Wheel(name="torch", version="2.4.0", index="torch", hashes=["sha256:" + "0" * 64])]
)
LOCK = Lock(uv="1", python=PythonPin(source="standalone", version="3.11.1"), wheels=WHEELS)
PLACES = {
    "name": lambda text: {"name": text},
    "packages": lambda text: {"packages": [text]},
    "overrides": lambda text: {"overrides": [text]},
    "apt": lambda text: {"apt": [text]},
    "variable": lambda text: {"env": {text: "x"}},
    "value": lambda text: {"env": {"A": text}},
    "index": lambda text: {"index-url": f"https://example.invalid/{text}"},
}


def load(folder, block, **sections):
    content = {"version": 1, "bases": {"cu118": "a:1", "cu121": "b:1"}, "matrix": [block], **sections}
    (folder / "matrix.yaml").write_text(yaml.safe_dump(content), "utf-8")
    return load_matrix(folder / "matrix.yaml").cells


def instructions(cell):
    text = re.sub(r"\\\n", " ", render(cell, LOCK).files["Dockerfile"].decode())
    return [line for line in text.splitlines() if line and not line.startswith("#")]


@settings(seeded, max_examples=400)
@given(place=st.sampled_from(sorted(PLACES)), text=odd_text)
def test_no_value_adds_an_instruction_a_command_an_option_or_a_path(tmp_path, place, text):
    usual = {"cuda": "cu118", "torch": "2.4", "apt": ["git"], "env": {"A": "x"}}
    try:
        (cell,) = load(tmp_path, usual | PLACES[place](text))
    except BadInput:
        return
    found, plain = instructions(cell), instructions(*load(tmp_path, usual))
    assert [line.split()[0] for line in found] == [line.split()[0] for line in plain]
    for line, other in zip(found, plain, strict=True):
        if line.startswith("RUN"):
            words, expected = (list(shlex.shlex(one, posix=True, punctuation_chars=True)) for one in (line, other))
            assert [word for word in words if word[0] in "-&;|$`("] == [
                word for word in expected if word[0] in "-&;|$`("
            ]
    if place == "value":
        (line,) = (line for line in found if line.startswith("ENV A="))
        assert re.fullmatch(r'ENV A="([^\\"$]|\\.)*"', line)
        assert re.sub(r"\\(.)", r"\1", line[len('ENV A="') : -1]) == text.rstrip("\n")
    assert (tmp_path / "images" / cell.name).resolve().parent == tmp_path / "images"
    assert all(one[0].isalnum() and one.isprintable() for one in (*cell.packages, *cell.overrides))


def axis(*values):
    return st.lists(st.sampled_from(values), min_size=1, unique=True)


@settings(seeded, max_examples=50)
@given(cuda=axis("cu118", "cu121"), torch=axis("2.1.0", "2.1.2", "2.2", "2.4"), python=axis("3.9", "3.10", "3.11"))
def test_a_block_is_the_product_of_its_lists_less_its_exclusions(tmp_path, cuda, torch, python):
    block = {"name": "{{ cuda }}-{{ torch }}-{{ python }}", "cuda": cuda, "torch": torch, "python": python}
    every = list(itertools.product(cuda, torch, python))
    assert [(cell.cuda, cell.torch, cell.python) for cell in load(tmp_path, block)] == every
    kept = [point for point in every if not point[1].startswith("2.1")]
    if 0 < len(kept) < math.prod(map(len, (cuda, torch, python))):
        assert [
            (cell.cuda, cell.torch, cell.python) for cell in load(tmp_path, block, exclude=[{"torch": "2.1"}])
        ] == kept
