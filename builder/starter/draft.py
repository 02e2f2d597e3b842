"""The text of a first matrix, and a few lines on what went into it."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from builder.facts import ranges, releases
from builder.facts.values import LATEST, requirement_name
from builder.matrix.project import Project
from builder.starter import layout
from builder.starter.choices import Chooser, Pick, base_is_in_the_way
from builder.starter.claims import Claims
from builder.starter.machine import Machine
from builder.starter.survey import Sources, Survey
from builder.util.text import listed

Keys = dict[str, object]

HEADER = "# Each block under `matrix` is the product of its lists, and each combination is a cell.\nversion: 1\n"
TARGETS = "\ntargets:    # the GPUs that you care about; `cpu` is always a target too\n"
COMMON_GPUS = {"t4": "T4", "a100": "A100", "h100": "H100"}
PROJECT_HINT = """\
    # project: .    # your own Python project, with its dependencies
    # probes: [{name: tests, pytest: tests}]    # your own checks, which every cell must pass
"""
PROBE_HINT = "    # probes: [{name: train, command: python train.py}]    # checks that every cell must pass\n"


@dataclass
class Draft:
    text: str = ""
    findings: list[str] = field(default_factory=list)


def draft(project: Project) -> Draft:
    """A matrix for the project around `project.file`, which does not exist yet."""
    machine = Machine(project)
    folder = layout.project_folder(project.file)
    if folder is None:
        picks = [Chooser(machine).latest()]
        text = _text(machine, picks, None, {"packages": ["numpy"]}, COMMON_GPUS) + PROJECT_HINT
        found = "Found no Python project here, so the matrix has only the latest torch."
        return Draft(text, [found, *_about_driver(machine, picks)])

    survey = Survey.of(project.file, folder)
    requires_python = survey.build.requires_python
    claims = Claims.of(survey, machine.platform)
    chooser = Chooser(machine, requires_python, survey.python())
    own = chooser.own(claims)
    picks = [own, chooser.latest()] if own else [chooser.latest()]
    packages = _packages(survey)
    text = _text(machine, picks, requires_python, _project_keys(survey, packages), {})
    findings = [_about_project(survey), _about_torch(claims, own), _about_python(machine, picks)]
    findings += _about_driver(machine, picks)
    findings += [_about_tests(survey, packages), *survey.warnings, *_about_folders(survey)]
    return Draft(text if survey.suite else text + PROBE_HINT, findings)


def _packages(survey: Survey) -> list[str]:
    """What the tests need and nothing declares. Imports count only where the project lists nothing for its tests."""
    if survey.suite is None:
        return []
    imports = survey.suite.imports if survey.for_tests == Sources() else []
    present = survey.names(survey.sources) | {survey.build.name}
    present |= set(map(requirement_name, survey.computed_requirements()))
    return [name for name in (*survey.suite.plugins, *imports) if name not in present]


def _project_keys(survey: Survey, packages: list[str]) -> Keys:
    def relative(path: Path) -> str:
        return Path(os.path.relpath(path, survey.matrix.parent)).as_posix()

    sources = survey.sources
    entry = {"path": relative(survey.folder), "extras": list(sources.extras), "groups": list(sources.groups)}
    entry = {key: value for key, value in entry.items() if value}
    keys: Keys = {"project": entry if len(entry) > 1 else entry["path"]}
    if sources.files:
        keys["requirements"] = [relative(path) for path in sources.files]
    if packages:
        keys["packages"] = packages
    if survey.suite:
        # A path that starts with a dash would be taken for an option.
        arguments = [f"./{path}" if path.startswith("-") else path for path in survey.suite.arguments]
        is_one_word = len(arguments) == 1 and re.fullmatch(r"[\w./-]+", arguments[0]) and arguments[0] != "pytest"
        keys["probes"] = [{"name": "tests", "pytest": arguments[0] if is_one_word else arguments}]
    return keys


def _text(machine: Machine, picks: list[Pick], requires_python: str | None, keys: Keys, gpus: dict[str, str]) -> str:
    text = HEADER
    if machine.target.gpu:
        gpus = {machine.target.name: str(machine.target.gpu)}
    if gpus:
        text += TARGETS + "".join(f"  {name}: {_flow(gpu)}\n" for name, gpu in gpus.items())
    if machine.platform != releases.X86_64:
        keys = {"platform": machine.platform} | keys

    blocks = [_axes(pick, requires_python) for pick in picks]
    for pick, block in zip(picks, blocks, strict=True):
        if base_is_in_the_way(pick, machine):
            block["env"] = {"NVIDIA_DISABLE_REQUIRE": "1"}
    if all(block | {"torch": None} == blocks[0] | {"torch": None} for block in blocks):
        block = blocks[0] | {"torch": [pick.torch for pick in picks]} | keys
        return text + "\nmatrix:\n  - " + _lines(block, "    ").lstrip()
    listing = "".join(f"  - {_flow(block)}\n" for block in blocks)
    return f"{text}\nmatrix:\n{listing}\ndefaults:\n{_lines(keys, '    ')}"


def _axes(pick: Pick, requires_python: str | None) -> Keys:
    """Only what the defaults would not give. A `latest` with no Python moves on when torch drops the default one."""
    axes: Keys = {"torch": pick.torch}
    if pick.cuda:
        axes["cuda"] = pick.cuda
    torch = releases.newest().series if pick.torch == LATEST else pick.torch
    if ranges.default_python(torch, requires_python) not in (None, pick.python):
        axes["python"] = pick.python
    return axes


def _lines(keys: Keys, indent: str) -> str:
    text = ""
    for key, value in keys.items():
        if key == "probes" and isinstance(value, list):
            text += f"{indent}{key}:\n" + "".join(f"{indent}  - {_flow(probe)}\n" for probe in value)
        else:
            text += f"{indent}{key}: {_flow(value)}\n"
    return text


def _flow(value: object) -> str:
    """The value as YAML on one line. A matrix reads every value as text, so 2.10 needs no quotes."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    is_plain = re.fullmatch(r"[\w.][\w./-]*", str(value), re.ASCII) and str(value).lower() != "null"
    return str(value) if is_plain else json.dumps(value, ensure_ascii=False)


def _about_project(survey: Survey) -> str:
    place = os.path.relpath(survey.folder)
    name = survey.build.name or "The project"
    if survey.build.is_package:
        text = f"Project: {name}, in {place!r}, which is installed in each cell"
    else:
        text = f"Project: the code in {place!r}, which has no package to install"
    return f"{text}, with {survey.describe(survey.runtime)}." if survey.runtime.files else f"{text}."


def _about_torch(claims: Claims, own: Pick | None) -> str:
    if own:
        return f"torch: {own.torch}, {own.why}, and the latest. {own.passed_over}".rstrip()
    if claims.requirements:
        return f"torch: only the latest, since no release from 1.13 on is known to meet {claims} with its Python."
    return "torch: only the latest, since the project names no version. List more under `torch`."


def _about_python(machine: Machine, picks: list[Pick]) -> str:
    pythons = list(dict.fromkeys(pick.python for pick in picks))
    absent = [python for python in pythons if not machine.has_python(python)]
    text = f"Python: {' and '.join(pythons)}."
    return f"{text} This machine lacks {' and '.join(absent)}, which `run` will download." if absent else text


def _about_driver(machine: Machine, picks: list[Pick]) -> list[str]:
    hindered = [pick.torch for pick in picks if base_is_in_the_way(pick, machine)]
    if not hindered:
        return []
    return [
        f"Driver: {machine.target.driver} suits torch {' and '.join(hindered)}, but not NVIDIA's base image. "
        "NVIDIA_DISABLE_REQUIRE takes the base's check and its libcuda out of the way."
    ]


def _about_tests(survey: Survey, packages: list[str]) -> str:
    if survey.suite is None:
        return "Tests: none found, so only the built-in probes run. Add yours under `probes`."
    text = f"Tests: pytest on {listed(survey.suite.places, 4)}"
    if survey.for_tests != Sources():
        text += f", with {survey.describe(survey.for_tests)}"
    return f"{text}. Added {', '.join(packages)}, which they use." if packages else f"{text}."


def _about_folders(survey: Survey) -> list[str]:
    taken = [f"{name}/" for name in ("images", "results", "report") if (survey.matrix.parent / name).is_dir()]
    if not taken:
        return []
    return [f"`run` will add its files to your {', '.join(taken)}. `init --matrix ci/matrix.yaml` keeps them apart."]
