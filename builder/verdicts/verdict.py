"""A verdict, as plan and table.json show it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from builder.results.models import SCOPES, Scope
from builder.results.reasons import Reason

BEST_FIRST = ("good", "likely", "unknown", "risky", "bad")
STRONGEST_FIRST = ("measured", "inspected", "predicted")
# The id of the reason that the driver is too old but for the base's forward-compatibility library.
THROUGH_LIBRARY = "through-library"

NO_COMPILER = Reason(
    "no-compiler",
    "The cell has `compiler: false`, so torch.compile is not tested. It fails unless a compiler is there already.",
)


@dataclass(frozen=True)
class Verdict:
    verdict: Literal["good", "likely", "risky", "bad", "unknown"]
    evidence: Literal["predicted", "inspected", "measured"]
    scope: Scope = "image"
    reasons: list[Reason] = field(default_factory=list)

    def has_reason(self, reason_id: str) -> bool:
        return reason_id in [reason.id for reason in self.reasons]

    @cached_property
    def rank(self) -> tuple[int, ...]:
        """Lower is better."""
        return (
            BEST_FIRST.index(self.verdict),
            self.has_reason(THROUGH_LIBRARY),
            STRONGEST_FIRST.index(self.evidence),
            SCOPES.index(self.scope),
        )

    def data(self) -> dict[str, Any]:
        reasons = [vars(reason) for reason in self.reasons]
        return {"verdict": self.verdict, "evidence": self.evidence, "scope": self.scope, "reasons": reasons}
