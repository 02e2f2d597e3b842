"""A few lines of torch with their arguments, and the means to run many of them as one graph."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, Dict, Sequence

from probes.families.compile import compiler
from probes.families.compile.compiler import Function
from probes.families.sweep.case import Case, Tensors, field_of
from probes.families.sweep.comparison import is_inexact
from probes.families.sweep.operation import Inputs, Operation
from probes.lazy import Tensor, torch

Arguments = Dict[str, Any]
"""Tensors and Python's numbers, by name."""

RATE = "rate"
"""The name of a Python float that a program may use. It differs from call to call."""


@dataclass(frozen=True)
class Program:
    source: str
    """Statements, separated by semicolons. The last is the result. They name the tensors and sizes of `inputs`."""
    inputs: Inputs
    dtype: str = "float32"
    backward: bool = True
    reference: str = ""
    """Gives the right answer in float64. By default, the source itself does."""
    condition: str = "1"
    """As in the sweep's table."""
    title: str = ""

    @property
    def name(self) -> str:
        return f"`{self.title or self.source}`" + ("" if self.dtype == "float32" else f" in {self.dtype}")

    @property
    def parameters(self) -> list[str]:
        known = {*self.inputs.arguments, *self.inputs.sizes(), RATE}
        words = re.findall(r"(?<![\w.'])[A-Za-z]\w*", f"{self.source}; {self.reference}")
        return [word for word in dict.fromkeys(words) if word in known]

    def definition(self, name: str, *, reference: bool = False) -> str:
        """The text of a function that returns a tuple of tensors."""
        source = self.reference if reference and self.reference else self.source
        *statements, result = source.split("; ")
        lines = [
            f"def {name}({', '.join(self.parameters)}):",
            *statements,
            f"result = {result}",
            "return (result,) if isinstance(result, torch.Tensor) else tuple(result)",
        ]
        return "\n    ".join(lines)

    def values(self, changes: str) -> Arguments:
        """The arguments on the CPU in 64 bits, at the usual sizes with these `changes`."""
        sizes = self.inputs.sizes(changes)
        tensors = ", ".join(name for name in self.parameters if name in self.inputs.arguments)
        case = Case(Operation(self.name, self.inputs, tensors), tensors, sizes, field_of(self.dtype))
        values = {RATE: 0.7 if changes else 0.3, **sizes, **case.values}
        return {name: values[name] for name in self.parameters}

    def placed(self, values: Arguments, device: str, dtype: str) -> Arguments:
        """Copies of the values, ready for one call."""
        arguments = dict(values)
        for name, tensor in _tensors(values).items():
            if is_inexact(tensor):
                arguments[name] = tensor.to(getattr(torch, dtype)).to(device, copy=True)
                arguments[name].requires_grad_(self.backward and self.inputs.argument(name).differentiable)
            else:
                arguments[name] = tensor.to(device, copy=True)
        return arguments


def graph_of(programs: Sequence[Program]) -> Function:
    """One function for `compiler.compiled` that calls every program. They share no tensor."""
    definitions = [program.definition(f"program{number}") for number, program in enumerate(programs)]
    calls = ", ".join(f"program{number}(*arguments[{number}])" for number in range(len(programs)))
    source = "\n".join([*definitions, f"def graph(arguments): return [{calls}], is_tracing()"])
    return compiler.define(source, "graph", is_tracing=compiler.tracing_test())


def eager_answers(program: Program, arguments: Arguments, *, reference: bool = False) -> Tensors:
    function = compiler.define(program.definition("program", reference=reference), "program")
    (answers,) = answers_of([arguments], [function(*arguments.values())])
    return answers


def answers_of(arguments: Sequence[Arguments], results: Sequence[Sequence[Tensor]]) -> list[Tensors]:
    """For each program its results, gradients and arguments after the call, by the names that messages use."""
    roots = []
    upstream = []
    for own_results in results:
        generator = torch.Generator().manual_seed(2)
        for result in own_results:
            if result.requires_grad:
                roots.append(result)
                values = torch.randn(result.shape, generator=generator).bfloat16().half()  # exact in every dtype
                upstream.append(values.to(result.dtype).to(result.device))
    if roots:
        torch.autograd.backward(roots, upstream)
    return [_named(own_arguments, own_results) for own_arguments, own_results in zip(arguments, results)]


def _named(arguments: Arguments, results: Sequence[Tensor]) -> Tensors:
    answers = {f"result {number}" if number else "the result": result for number, result in enumerate(results)}
    for name, tensor in _tensors(arguments).items():
        answers[f"{name} after the call"] = tensor
        if tensor.requires_grad:
            answers[f"the gradient of {name}"] = torch.zeros_like(tensor) if tensor.grad is None else tensor.grad
    return {name: tensor.detach().cpu() for name, tensor in answers.items()}


def _tensors(arguments: Arguments) -> Tensors:
    return {name: value for name, value in arguments.items() if torch.is_tensor(value)}
