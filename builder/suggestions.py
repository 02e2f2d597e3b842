"""Which of PyTorch's own wheels would suit a GPU, by the facts alone."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from builder import stacks, versions
from builder.cells import Target
from builder.config.blocks import DEFAULT_PYTHON
from builder.evidence import Evidence
from builder.facts import cuda, releases
from builder.facts.faults import Fault
from builder.reasons import Verdict
from builder.stacks import Stack
from builder.verdicts import Judge

PLAIN_BASE = "ubuntu:22.04"


@dataclass(frozen=True)
class Suggestion:
    torch: str
    flavour: str
    python: str
    base: str
    verdict: Verdict

    @property
    def block(self) -> str:
        """Entries to merge into a matrix."""
        return (
            f"bases:\n  {self.flavour}: {self.base}\nmatrix:\n"
            f"  - {{cuda: {self.flavour}, torch: {json.dumps(self.torch)}, python: {json.dumps(self.python)}}}\n"
        )


def predict(stack: Stack, target: Target, own_faults: Sequence[Fault] = ()) -> Verdict:
    return Judge(None, Evidence([], [], []), own_faults, stack).verdict(target)


def suggest(target: Target, torch: str | None = None, own_faults: Sequence[Fault] = ()) -> list[Suggestion]:
    """Every release and flavour, or those of one `torch`: the best verdict first, then the newest."""
    found = []
    for release in reversed(releases.releases().values()):
        if torch and not (versions.starts_with(release.series, torch) or versions.starts_with(torch, release.series)):
            continue
        version = torch if torch and len(versions.numbers(torch)) == 3 else release.series
        python = DEFAULT_PYTHON if release.supports_python(DEFAULT_PYTHON) else release.python[0]
        for flavour in sorted(release.flavours, key=lambda one: one != release.pypi) if target.gpu else ["cpu"]:
            # The wheels bring their own CUDA, so a plain base serves where NVIDIA's refuses the driver.
            bases = filter(None, (cuda.image(versions.toolkit(flavour)), PLAIN_BASE))
            on_each = (
                Suggestion(
                    version, flavour, python, base, predict(_stack(version, flavour, python, base), target, own_faults)
                )
                for base in bases
            )
            found.append(min(on_each, key=lambda one: one.verdict.rank))
    return sorted(found, key=lambda one: one.verdict.rank)


def _stack(torch: str, flavour: str, python: str, base: str) -> Stack:
    return replace(stacks.of_release(torch, flavour, base), python=python)
