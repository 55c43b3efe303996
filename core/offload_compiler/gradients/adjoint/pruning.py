"""What some steps of a tree depend on, and the tree without all else, idle loops included."""

from collections import defaultdict
from collections.abc import Iterable

from offload_compiler import ir
from offload_compiler.gradients.adjoint.memory import WRITING, Memory
from offload_compiler.gradients.adjoint.tree import (
    Body,
    Branch,
    Construct,
    Repeat,
    Step,
    bodies,
    operations,
    results,
    steering,
    transfers,
    walk,
)

_Node = Step | ir.Value


class Dependences:
    """A load depends on each write to its region, or else its class, that may precede it."""

    def __init__(self, body: Body, memory: Memory) -> None:
        self._memory = memory
        self._needs: defaultdict[_Node, list[_Node]] = defaultdict(list)
        self._writes: defaultdict[object, list[ir.Op]] = defaultdict(list)
        for step in walk(body.steps):
            for value in results(step):
                self._needs[value].append(step)
            if isinstance(step, ir.Op):
                self._needs[step] += step.args
                if step.name in WRITING:
                    self._writes[step.access.region or memory.of(step)].append(step)
            else:
                self._construct(step)

    def _construct(self, step: Construct) -> None:
        self._needs[step] += steering(step)
        for source, target in transfers(step):
            self._needs[target] += source, step
        for inner in (inner for body in bodies(step) for inner in body.steps):
            self._needs[inner].append(step)

    def of(self, roots: Iterable[_Node]) -> set[_Node]:
        found: set[_Node] = set()
        pending, memory = list(roots), self._memory
        unseen = {place: writes[::-1] for place, writes in self._writes.items()}
        while pending:
            if (node := pending.pop()) in found:
                continue
            found.add(node)
            pending += self._needs.get(node, ())
            if isinstance(node, ir.Op) and node.name == "load":
                writes = unseen.get(node.access.region or memory.of(node), [])
                end = memory.reach(node).stop
                while writes and memory.position[writes[-1]] < end:
                    pending.append(writes.pop())
        return found


def prune(body: Body, params: Iterable[ir.Value]) -> None:
    """Keep what it yields and what the launch can see."""
    memory = Memory(body, params)
    effects = [
        op
        for op in operations(body.steps)
        if op.name in ir.COLLECTIVES
        or op.name == "check"
        or (op.name in WRITING and not op.access.region and memory.is_outside(op.args[0]))
    ]
    keep_only(body, Dependences(body, memory).of([*effects, *body.yields]))


def keep_only(body: Body, live: set[_Node]) -> None:
    body.steps[:] = [step for step in body.steps if step in live]
    for step in body.steps:
        if isinstance(step, Branch):
            lists = [step.results, *(arm.yields for arm in step.arms)]
            is_kept = [result in live for result in step.results]
        elif isinstance(step, Repeat):
            lists = [step.inits, step.params, step.results, step.body.yields]
            is_kept = [param in live for param in step.params]
        else:
            continue
        for values in lists:
            values[:] = [value for value, kept in zip(values, is_kept, strict=True) if kept]
        for inner in bodies(step):
            keep_only(inner, live)
