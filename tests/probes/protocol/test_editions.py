"""Results are tied to editions, so nobody may change what a probe does without deciding on its edition."""

import ast
import hashlib
import json
from pathlib import Path

import pytest

from probes import catalog
from probes.protocol import editions
from probes.protocol.selection import matches

ROOT = Path(__file__).parents[3]
PINS = json.loads(Path(__file__).with_name("editions.json").read_text())
FAMILIES = sorted(path.stem for path in (ROOT / "probes/families").glob("[!_]*"))
# These start probes and word their failures. They decide no outcome.
MACHINERY = {
    "probes",
    "probes.protocol.outcomes",
    "probes.protocol.request",
    "probes.workers.child",
    "probes.workers.crash_causes",
    "probes.workers.execution",
    "probes.workers.processes",
    "probes.workers.trouble",
}
NO_MEANING = {"annotation", "returns", "type_comment", "type_params", "kind", "ctx"}


def shape(node):
    """A syntax tree without its comments, docstrings, annotations and imports, the same on every Python."""
    if isinstance(node, list):
        return [shape(child) for child in node if not is_prose_or_import(child)]
    if isinstance(node, ast.AST):
        fields = {name: shape(value) for name, value in ast.iter_fields(node) if name not in NO_MEANING}
        return [type(node).__name__, {name: value for name, value in fields.items() if value not in ([], "None")}]
    return repr(node)


def is_prose_or_import(node):
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    is_empty_text = isinstance(node, ast.Constant) and node.value == ""  # Python 3.12 adds these to f-strings
    return is_docstring or is_empty_text or isinstance(node, (ast.Import, ast.ImportFrom))


def source_of(module):
    paths = (ROOT / f"{module.replace('.', '/')}{ending}" for ending in (".py", "/__init__.py"))
    return next((path.read_text() for path in paths if path.exists()), None)


def definitions(module, seen):
    """The top-level statements of a module, and of those that it imports."""
    source = None if module in seen or module in MACHINERY else source_of(module)
    seen.add(module)
    tree = ast.parse(source or "")
    statements = shape(tree.body)
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("probes"):
            for imported in (node.module, *(f"{node.module}.{alias.name}" for alias in node.names)):
                statements += definitions(imported, seen)
    return statements


def module_of(family):
    module = f"probes.families.{family}"
    return f"{module}.family" if source_of(f"{module}.family") else module


def digest(statements):
    return hashlib.sha256("\n".join(sorted(map(json.dumps, statements))).encode()).hexdigest()[:16]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_is_as_it_was_when_its_edition_was_decided(family):
    now = digest(definitions(module_of(family), set()))
    assert PINS.get(family) == now, (
        f"The code of {family} has changed. If a probe is new, or could now pass or fail where it did not, raise "
        f"EDITION in probes/protocol/editions.py and enter the probe there. Either way, write {now} in editions.json."
    )


def test_the_machinery_is_named_as_it_is_laid_out():
    assert [module for module in MACHINERY if source_of(module) is None] == []


def test_moving_and_commenting_change_no_digest_and_a_tolerance_does():
    def of(source):
        return digest(shape(ast.parse(source).body))

    plain = of("A = 1\ndef f(x): return x < 1e-5")
    assert of('"""Why."""\nimport os\ndef f(x: float) -> bool:\n    "Doc."\n    return x < 1e-5  # so\nA = 1') == plain
    assert of("A = 1\ndef f(x): return x < 1e-4") != plain


def test_every_probe_has_an_edition_and_every_entry_a_probe():
    ids = [probe.id for probe in catalog.built_in()] + ["extensions/import[a]", "packages/import[a]"]
    assert all(any(matches(glob, name) for glob in editions.SINCE) for name in ids)
    assert all(any(matches(glob, name) for name in ids) for glob in editions.SINCE)
    assert max(editions.SINCE.values()) <= editions.EDITION
