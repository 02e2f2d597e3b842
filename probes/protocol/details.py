"""What a result keeps of an own probe beside its message: tests, tracebacks and figures, and how much of each."""

from __future__ import annotations

from typing import Any, Callable, Mapping

CUT = " [...] "  # stands for what was left out of a text
FAILED_TESTS = ("failed", "error", "crashed", "timeout")
TEST_OUTCOMES = (*FAILED_TESTS, "passed", "xfailed", "skipped")

MOST_TESTS = 10_000
MOST_TRACEBACKS = 100
FIGURES_LIMIT = 100_000  # characters of JSON
_LINE_LIMIT = 500
_TEXT_LIMITS = {"traceback": 8000, "output": 8000}


def count_of_tests(counts: Mapping[str, int]) -> str:
    """Such as "1 failed, 40 passed, 2 skipped"."""
    words = {"timeout": "timed out", "error": "error" if counts.get("error") == 1 else "errors"}
    return ", ".join(f"{count} {words.get(outcome, outcome)}" for outcome, count in counts.items()) or "no test ran"


def stored(details: dict[str, Any], scrub: Callable[[str], str]) -> dict[str, Any]:
    """A probe's tests and texts as the result holds them. They are cut last, since half a token is not recognised."""
    kept = _with_texts(details, scrub)
    if "tests" in details:
        failed = [test for test in details["tests"] if test["outcome"] in FAILED_TESTS]
        others = [test for test in details["tests"] if test["outcome"] not in FAILED_TESTS]
        tests = [*failed, *others][:MOST_TESTS]
        kept["tests"] = [_test(test, scrub, with_texts=index < MOST_TRACEBACKS) for index, test in enumerate(tests)]
    return kept


def _test(test: dict[str, Any], scrub: Callable[[str], str], *, with_texts: bool) -> dict[str, Any]:
    # Only the parameters are scrubbed: a user called `runner` must not rename test_runner.py.
    name, bracket, parameters = test["id"].partition("[")
    kept = {"id": _line(name + bracket + scrub(parameters)), "outcome": test["outcome"], "seconds": test["seconds"]}
    if test["message"]:
        kept["message"] = _line(scrub(test["message"]))
    if with_texts:
        kept.update(_with_texts({key: test[key] for key in _TEXT_LIMITS if test[key]}, scrub))
    return kept


def _with_texts(fields: dict[str, Any], scrub: Callable[[str], str]) -> dict[str, Any]:
    texts = {key: _text(scrub(fields[key]), limit) for key, limit in _TEXT_LIMITS.items() if key in fields}
    return {**fields, **texts}


def encodable(text: str) -> str:
    """The text without lone surrogates, which no reader of JSON has to accept."""
    return text.encode(errors="replace").decode()


def _line(line: str) -> str:
    half = _LINE_LIMIT // 2
    return encodable(line if len(line) <= _LINE_LIMIT else line[:half] + CUT + line[-half:])


def _text(text: str, limit: int) -> str:
    """The first lines and more of the last ones, where the error is."""
    lines = [_line(line.rstrip()) for line in text.strip("\n").splitlines()]
    whole = "\n".join(lines)
    if len(whole) <= limit:
        return whole
    head = whole[: limit // 4].rpartition("\n")[0]
    tail = whole[-(limit * 3 // 4) :].partition("\n")[2]
    return f"{head}\n{CUT.strip()}\n{tail}"
