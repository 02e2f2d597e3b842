"""Which known faults match a stack on a target, and have not been ruled out by a run there."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from builder.facts import pairs
from builder.facts.gpus import Gpu
from builder.matrix.cells import CPU, Cell, Target
from builder.matrix.probe_ids import named_packages
from builder.results.blocking import any_blocks, any_is_required
from builder.results.reasons import Reason
from builder.results.standing import Rulings
from builder.verdicts.software import Stack
from probes.protocol.faults.model import Fault
from probes.protocol.faults.table import shipped


class UnsettledFault(NamedTuple):
    reason: Reason
    blocks: bool


class _Suspect(NamedTuple):
    """A fault that what is known so far does not exclude."""

    fault: Fault
    is_certain: bool  # it matches, whatever is still open


def all_faults(own_faults: Sequence[Fault]) -> list[Fault]:
    """The shipped faults and the user's. A user's fault replaces the shipped one of its id."""
    by_id = {fault.id: fault for fault in (*shipped(), *own_faults)}
    return list(by_id.values())


class KnownFaults:
    """Narrows the faults down by software, by GPU and then by driver, since hundreds of targets share the first two."""

    def __init__(self, cell: Cell | None, stack: Stack, rulings: Rulings, own_faults: Sequence[Fault]) -> None:
        self._cell = cell
        self._stack = stack
        self._rulings = rulings
        self._suspects = _suspects_by_software(stack, all_faults(own_faults)) + _broken_pairs(cell, stack, own_faults)
        self._suspects_on = cache(self._narrow_by_gpu)
        self._described: dict[str, UnsettledFault] = {}

    def unsettled(self, target: Target) -> list[UnsettledFault]:
        """The faults that match on the target, and whose probes have not passed there."""
        unsettled = []
        for fault, is_certain in self._suspects_on(target.gpu):
            matches = is_certain or self._matches_by_driver(fault, target)
            if matches and not self._rulings.settles(fault.probes, target, on_any_device=fault.device == "any"):
                unsettled.append(self._describe(fault))
        return unsettled

    def _matches_by_driver(self, fault: Fault, target: Target) -> bool:
        return bool(target.driver and fault.depends_on_driver and fault.is_known_in(self._stack.on(target)))

    def _narrow_by_gpu(self, gpu: Gpu | None) -> list[_Suspect]:
        if gpu and self._stack.cuda == "cpu":
            return []
        setting = self._stack.on(Target("", gpu))
        device = "cuda" if gpu else "cpu"
        suspects = []
        for suspect in self._suspects:
            if suspect.fault.device not in (device, "any"):
                continue
            if not suspect.fault.depends_on_gpu:
                suspects.append(suspect)
                continue
            applies = suspect.fault.is_known_in(setting)
            if applies is not False:
                suspects.append(_Suspect(suspect.fault, is_certain=bool(applies)))
        return suspects

    def _describe(self, fault: Fault) -> UnsettledFault:
        if fault.id not in self._described:
            blocks = self._blocks(fault)
            text = fault.sentence if blocks else f"Known, but does not block: {fault.sentence}"
            self._described[fault.id] = UnsettledFault(Reason(fault.id, text, fault.source or None), blocks)
        return self._described[fault.id]

    def _blocks(self, fault: Fault) -> bool:
        if fault.advisory:
            return any(any_is_required(self._cell, glob) for glob in fault.probes)
        return not fault.probes or any(any_blocks(self._cell, glob) for glob in fault.probes)


def _broken_pairs(cell: Cell | None, stack: Stack, own_faults: Sequence[Fault]) -> list[_Suspect]:
    if not (stack.torch and stack.packages):
        return []
    requirements = (*cell.packages, *cell.overrides, *cell.needs.constraints) if cell else ()
    replaced = {fault.id for fault in own_faults}
    faults = pairs.faults(stack.torch, stack.cuda, stack.packages, requirements, named_packages(cell) if cell else ())
    return [_Suspect(fault, is_certain=True) for fault in faults if fault.id not in replaced]


def _suspects_by_software(stack: Stack, faults: Sequence[Fault]) -> list[_Suspect]:
    setting = stack.on(CPU)
    suspects = []
    for fault in faults:
        if not fault.known_in:
            continue  # as most are, it is known only by its error
        applies = fault.is_known_in(setting)
        if applies is not False:
            suspects.append(_Suspect(fault, is_certain=bool(applies)))
    return suspects
