"""The floats and the memory of a tree that lie on a path from an active input to an output."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from offload_compiler import ir
from offload_compiler.analysis.reachability import reachable
from offload_compiler.gradients.adjoint.memory import WRITING, Memory
from offload_compiler.gradients.adjoint.partials import has_rule
from offload_compiler.gradients.adjoint.sealing import Library
from offload_compiler.gradients.adjoint.tree import Body, Step, operations, transfers, walk


class Activity:
    """A class of memory counts as one value."""

    def __init__(
        self, body: Body, memory: Memory, seeds: Iterable[ir.Value], library: Library
    ) -> None:
        self._memory = memory
        self._followers: defaultdict[ir.Value, list[ir.Value]] = defaultdict(list)
        self._sources: defaultdict[ir.Value, list[ir.Value]] = defaultdict(list)
        for step in walk(body.steps):
            for source, target in filter(_are_carriers, _flows(step, library)):
                self._followers[memory[source]].append(memory[target])
                self._sources[memory[target]].append(memory[source])
        written = {memory.of(op) for op in operations(body.steps) if op.name in WRITING}
        self.varied = self.following(seeds)
        self._active = self.leading_to(written & memory.arguments) & self.varied

    def __contains__(self, value: object) -> bool:
        return isinstance(value, ir.Value) and self._memory[value] in self._active

    def following(self, values: Iterable[ir.Value]) -> set[ir.Value]:
        return set(reachable(map(self._memory.__getitem__, values), self._followers.__getitem__))

    def leading_to(self, values: Iterable[ir.Value]) -> set[ir.Value]:
        return set(reachable(values, self._sources.__getitem__))


def _are_carriers(pair: tuple[ir.Value, ir.Value]) -> bool:
    return all((v.type.is_float or v.type.is_pointer) and not isinstance(v, ir.Const) for v in pair)


def _flows(step: Step, library: Library) -> Iterator[tuple[ir.Value, ir.Value]]:
    if not isinstance(step, ir.Op):
        yield from transfers(step)
    elif step.name in WRITING:
        yield step.args[-1], step.args[0]
    elif step.name == "load":
        yield step.args[0], step.result
    elif has_rule(step) and not (step.name == "apply" and library.is_constant(step.callee)):
        yield from ((arg, step.result) for arg in step.args)
