"""Classes of pointers that may be to the same memory, and the order of a tree's accesses."""

from collections.abc import Iterable, Sequence

from offload_compiler import ir
from offload_compiler.gradients.adjoint.tree import (
    Body,
    Construct,
    Repeat,
    Step,
    bodies,
    transfers,
    walk,
)
from offload_compiler.ir.types import SHARED

WRITING = ("store", "atomic")
MAKING = ("storage", "allocate")


class Memory:
    """A block is in one class with those that it points to. A pointer stands for each class."""

    def __init__(
        self, body: Body, params: Iterable[ir.Value], overlaps: Iterable[Sequence[ir.Value]] = ()
    ) -> None:
        self._leaders: dict[ir.Value, ir.Value] = {}
        for step in walk(body.steps):
            for pair in transfers(step):
                self._unite(*pair)
            if isinstance(step, ir.Op):
                pointers = (*step.args, *step.results) if step.name != "external" else ()
                self._unite(*pointers)
        for group in overlaps:
            self._unite(*group)
        self.arguments = {self[param] for param in params if param.type.is_pointer}
        self.position: dict[Step, int] = {}
        self._reach: dict[Step, range] = {}
        self.last_inside: dict[Step, int] = {}
        self.path: dict[Step, dict[Construct, Body]] = {}
        """The constructs around each step, with their bodies that hold it."""
        self._number(body.steps, {})

    def __getitem__(self, value: ir.Value) -> ir.Value:
        """A value that is no pointer stands for itself."""
        leader = value
        while leader in self._leaders:
            leader = self._leaders[leader]
        if leader is not value:
            self._leaders[value] = leader
        return leader

    def of(self, access: ir.Op) -> ir.Value:
        return self[access.args[0]]

    def is_outside(self, pointer: ir.Value) -> bool:
        """Whether other work-items can reach its class."""
        return pointer.type is SHARED or self[pointer] in self.arguments

    def reach(self, op: ir.Op) -> range:
        """Its position, or all those of its outermost loop: what lies before the end may precede
        it, and what lies past the start may follow it."""
        return self._reach[op]

    def may_precede(self, first: ir.Op, second: ir.Op) -> bool:
        is_earlier = self.position[first] < self._reach[second].stop
        return is_earlier and not self.are_exclusive(first, second)

    def are_exclusive(self, first: ir.Op, second: ir.Op) -> bool:
        """Whether a work-item gets to only one of them."""
        for construct, body in self.path[first].items():
            if isinstance(construct, Repeat) or construct not in self.path[second]:
                return False
            if self.path[second][construct] is not body:
                return True
        return False

    def _unite(self, *values: ir.Value) -> None:
        pointers = [self[v] for v in values if v.type.is_pointer and not isinstance(v, ir.Const)]
        self._leaders.update((other, pointers[0]) for other in pointers if other is not pointers[0])

    def _number(self, steps: Sequence[Step], path: dict[Construct, Body]) -> None:
        is_in_a_loop = any(isinstance(construct, Repeat) for construct in path)
        for step in steps:
            first = self.position[step] = len(self.position)
            self._reach[step], self.path[step] = range(first, first + 1), path
            if not isinstance(step, ir.Op):
                for body in bodies(step):
                    self._number(body.steps, {**path, step: body})
            self.last_inside[step] = len(self.position) - 1
            if isinstance(step, Repeat) and not is_in_a_loop:
                self._reach.update(dict.fromkeys(walk([step]), range(first, len(self.position))))
