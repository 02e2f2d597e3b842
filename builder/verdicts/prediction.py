"""The verdict for a target on which the runs decide nothing."""

from collections.abc import Sequence
from typing import Literal

from builder.matrix.cells import Target
from builder.results.reasons import Reason
from builder.verdicts.from_facts import Outlook
from builder.verdicts.inspection import Inspection
from builder.verdicts.known_faults import UnsettledFault
from builder.verdicts.verdict import Verdict


def predict(
    target: Target,
    outlook: Outlook,
    inspection: Inspection,
    faults: Sequence[UnsettledFault],
    *,
    doubts: list[Reason],
    waiting: Reason | None = None,
) -> Verdict:
    """An obstacle makes it `bad`, a risk `risky` and a gap in the facts `unknown`. With none of them it is `likely`.

    `doubts` are failures of other builds or of the CPU, and `waiting` says which probes have yet to pass.
    """
    inspected_in = inspection.scope
    if outlook.risks and not outlook.obstacles and inspected_in != "image":
        inspected_in = None  # it hangs on the base's library, which that scope lacks
    evidence: Literal["inspected", "predicted"] = "inspected" if inspected_in else "predicted"
    scope = inspected_in or "image"

    risks = doubts + [fault.reason for fault in faults if fault.blocks]
    if outlook.obstacles:
        return Verdict("bad", evidence, scope, outlook.obstacles + risks)

    risks += outlook.risks
    notes = outlook.notes + [fault.reason for fault in faults if not fault.blocks] + inspection.flaws
    if risks or outlook.unknowns:
        reasons = risks + outlook.unknowns
        if waiting:
            reasons.append(waiting)
        return Verdict("risky" if risks else "unknown", evidence, scope, reasons + notes)

    not_run = Reason("not-run", f"Nothing speaks against it, but the probes have not run on {target.hardware}.")
    return Verdict("likely", evidence, scope, [waiting or not_run, *notes])
