"""What must be true of every entry of the table of faults."""

from __future__ import annotations

import importlib
import re
import string
import sys
from collections import Counter
from typing import get_args

from probes.catalog import built_in
from probes.protocol.faults import matching, patterns
from probes.protocol.faults.conditions import VERSIONS, Setting, System
from probes.protocol.faults.table import by_topic, shipped
from probes.protocol.ranges import is_range
from probes.protocol.selection import matches

parser = importlib.import_module("re._parser" if sys.version_info >= (3, 11) else "sre_parse")
FAULTS = shipped()
# These may have no public report: results/reported, known_faults.py and builder/facts/sweep.yaml hold the measurements.
MEASURED_HERE = {"eigh-null-space", "eigh-zero-rows", "attention-backward-heap"}
MEASURED_HERE |= {fault.id for fault in by_topic()["swept"]}


def patterns_of(fault):
    others = [each.error for each in (*fault.cures, *fault.failures, *fault.calls) if each.error]
    return [*fault.errors, *fault.hints, *fault.unless, *fault.topics, *others]


def parts():
    for fault in FAULTS:
        for pattern in patterns_of(fault):
            for part in pattern.split(patterns.SEPARATOR):
                yield fault.id, part


def conditions_of(fault):
    others = [each.when for each in (*fault.cures, *fault.failures, *fault.calls)] + [cure.to for cure in fault.cures]
    return [*fault.needs, *fault.known_in, *filter(None, others)]


def test_ids_are_unique_and_fit_an_address():
    assert [name for name, count in Counter(fault.id for fault in FAULTS).items() if count > 1] == []
    assert [fault.id for fault in FAULTS if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", fault.id)] == []


def test_each_has_a_source_a_cure_and_a_way_to_be_found():
    for fault in FAULTS:
        assert fault.source.startswith("https://") or fault.id in MEASURED_HERE, fault.id
        assert fault.cures, fault.id
        assert fault.errors or fault.hints or fault.known_in or fault.failures or fault.calls, fault.id
        assert not any(text.endswith(".") for text in (fault.text, fault.detail, *(c.text for c in fault.cures)))


def test_each_sample_finds_its_own_entry_first():
    for fault in FAULTS:
        if fault.errors or fault.hints:
            found = matching.find(FAULTS, patterns.Text(fault.sample), Setting())
            ids = [each.fault.id for each in found]
            # An error with several possible causes lists them all.
            assert fault.id in (ids if found and found[0].is_hint else ids[:1]), (fault.id, ids)


def test_what_an_entry_names_exists():
    ids = {fault.id for fault in FAULTS}
    probe_ids = [probe.id for probe in built_in()]
    for fault in FAULTS:
        assert set(fault.supersedes) <= ids - {fault.id}, fault.id
        for glob in (*fault.probes, *(glob for failure in fault.failures for glob in failure.probes)):
            assert any(matches(glob, probe_id) for probe_id in probe_ids), (fault.id, glob)
        for when in conditions_of(fault):
            assert all(map(is_range, (*when.versions.values(), *when.packages.values()))), fault.id
            assert all(re.fullmatch(r"[a-z0-9-]+", name) for name in when.packages), fault.id
            assert {*when.on, *when.not_on} <= set(get_args(System)), fault.id


def test_no_two_supersede_each_other():
    pairs = {(fault.id, other) for fault in FAULTS for other in fault.supersedes}
    assert [pair for pair in pairs if pair[::-1] in pairs] == []


def quoted_by(template):
    return {name for _, name, _, _ in string.Formatter().parse(template) if name is not None}


def captures_of(*sources):
    return set(re.findall(r"\(\?P<(\w+)>", " ".join(sources)))


def test_templates_quote_only_what_can_be_known():
    for fault in FAULTS:
        known = {*VERSIONS, "gpu", *captures_of(*fault.errors, *fault.hints, *(each.error for each in fault.failures))}
        assert quoted_by(fault.detail) <= known, fault.id
        assert not re.search(r"\{\w+\}", fault.text), fault.id
        for cure in fault.cures:
            assert quoted_by(cure.text + cure.command) <= known | captures_of(cure.error), fault.id


MOVES = re.compile(
    r"\b(torch|CUDA|ROCm|Python|driver|glibc|nvcc|gcc|cuDNN|cuBLAS|NCCL) (\d+(?:\.\d+)*) or (later|newer|older|earlier)"
)


def test_no_cure_moves_to_a_version_that_is_there_already():
    moves = 0
    for fault in FAULTS:
        for cure in fault.cures:
            for name, version, direction in MOVES.findall(cure.text):
                far = "999" if direction in ("later", "newer") else "1"
                # "CUDA 12.8" may mean torch's, or the toolkit.
                keys = ("cuda", "nvcc") if name == "CUDA" else (name.lower(),)
                for have in (version, far):
                    setting = Setting(dict.fromkeys(keys, have))
                    is_ruled_out = fault.can_be_in(setting) is False or (
                        cure.when and cure.when.holds(setting) is False
                    )
                    assert is_ruled_out or (cure.to and cure.to.holds(setting)), (fault.id, name, have)
                    moves += 1
    assert moves > 20


def test_each_part_has_words_by_which_most_text_is_passed_over():
    for name, part in parts():
        assert all(patterns.words_of(part)), (name, part)


# What a repeat without a bound may cover. Such a run is never entered at each of its characters.
RUNS = [parser.parse(text)[0] for text in (r"\s", r"\d", r"[\d.]", r"[0-9.]")]
MOST_WAYS = 2_000_000


def ways(nodes, *, is_first):
    """At most how many ways a pattern can be tried at one place. A run is taken in one way."""
    total = 1
    for operation, value in nodes:
        kind = str(operation)
        if kind.endswith("_REPEAT"):
            least, most, body = value
            if most == parser.MAXREPEAT:
                assert list(body) in [[run] for run in RUNS], "a repeat needs a bound"
                assert not is_first, "a repeat at the start needs a bound"
            else:
                total *= (most - least + 1) * ways(body, is_first=is_first) ** most
            is_first = is_first and least == 0
        elif kind == "BRANCH":
            total *= max(ways(branch, is_first=is_first) for branch in value[1])
            is_first = False
        elif kind in ("SUBPATTERN", "ASSERT", "ASSERT_NOT"):
            total *= ways(value[-1], is_first=is_first)
            is_first = is_first and kind != "SUBPATTERN"
        elif kind != "AT":
            is_first = False
    return total


def backtracks_badly(part):
    try:
        return ways(parser.parse(patterns.expression(part)), is_first=True) > MOST_WAYS
    except AssertionError:
        return True


def test_no_pattern_backtracks_badly():
    for bad in (r"a.*b", r"\d+ left", r"(\w{1,9}){1,20}!", r"a(\d+,?)+b", r"a.{0,200}b.{0,200}c.{0,200}d"):
        assert backtracks_badly(bad), bad
    assert [(name, part) for name, part in parts() if backtracks_badly(part)] == []
