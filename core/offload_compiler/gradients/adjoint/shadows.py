"""Gives each pointer to active memory a second one, to the *shadow* that holds its cotangents.

    %p = allocate %size                     %p = allocate %size
    %q = select %c, %p, %x                  %shadow_p = allocate %size; fill it with zeros
                                            %q = select %c, %p, %x
                                            %shadow_q = select %c, %shadow_p, %shadow_x

Where a block holds a pointer, its shadow holds that pointer's shadow.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Mapping

from offload_compiler import ir
from offload_compiler.gradients.adjoint.tree import (
    Body,
    Branch,
    Repeat,
    TreeBuilder,
    index,
    within_bounds,
    zero,
)
from offload_compiler.ir.ops import POINTER_BYTES
from offload_compiler.ir.types import F16, F32, F64, I64, SHARED, U8

_WORDS = {1: U8, 2: F16, 4: F32, 8: F64}


class Companions(ABC):
    """Some pointers get a second value, which follows them through branches and loops."""

    def __init__(self, has_one: Callable[[ir.Value], bool]) -> None:
        self.has_one, self.builder = has_one, TreeBuilder()
        self.known: dict[ir.Value, ir.Value] = {}

    @abstractmethod
    def __getitem__(self, pointer: ir.Value) -> ir.Value: ...

    @abstractmethod
    def follow(self, op: ir.Op) -> None:
        """Add what must come after it."""

    def add_to(self, body: Body) -> None:
        steps, body.steps[:] = list(body.steps), []
        with self.builder.inside(body):
            for step in steps:
                self.builder.add(step)
                if isinstance(step, ir.Op):
                    self.follow(step)
                elif isinstance(step, Branch):
                    self._branch(step)
                else:
                    self._repeat(step)

    def _branch(self, branch: Branch) -> None:
        for arm in branch.arms:
            self.add_to(arm)
        rows = zip(branch.results, *(arm.yields for arm in branch.arms), strict=True)
        for result, first, second in [row for row in rows if self.has_one(row[0])]:
            self.known[result] = branch.add_result(self[first], self[second])

    def _repeat(self, loop: Repeat) -> None:
        places = [place for place, param in enumerate(loop.params) if self.has_one(param)]
        for place in places:
            self.known[loop.params[place]] = loop.carry(self[loop.inits[place]])
            self.known[loop.results[place]] = loop.results[-1]
        self.add_to(loop.body)
        loop.body.yields += [self[loop.body.yields[place]] for place in places]


class Shadows(Companions):
    def __init__(self, active: Container[ir.Value], given: Mapping[ir.Value, ir.Value]) -> None:
        super().__init__(lambda value: value.type.is_pointer and value in active)
        self.known.update(given)
        self.makers: set[ir.Op] = set()
        """The operations that make a shadow, which `clear` must follow."""
        self.loads: set[ir.Op] = set()
        """Those that read the pointer to one."""

    def __getitem__(self, pointer: ir.Value) -> ir.Value:
        return pointer if isinstance(pointer, ir.Const) else self.known[pointer]

    def follow(self, op: ir.Op) -> None:
        moves_one = any(
            v.type.is_pointer for v in (op.args[-1:] if op.name == "store" else op.results)
        )
        if not (moves_one and any(map(self.has_one, (*op.args, *op.results)))):
            return
        builder, info = self.builder, op.info
        args = [self[arg] if arg.type.is_pointer else arg for arg in op.args]
        if op.name == "storage":
            info = ir.Storage(op.storage.size, op.storage.unit)
        elif op.name == "allocate":
            unit = op.allocation.unit
            args[0] = builder.op("and", builder.op("add", args[0], index(unit - 1)), index(-unit))
        builder.where = op.where
        made = builder.emit(op.name, args, [result.type for result in op.results], info)
        self.known.update(zip(op.results, made, strict=True))
        if op.name not in ("store", "select"):
            (self.loads if op.name == "load" else self.makers).add(builder.last)


def clear(builder: TreeBuilder, pointer: ir.Value, rank: int) -> None:
    """Fill new memory with zeros. A group shares that work, and must then wait at a barrier."""
    op = pointer.source
    assert op is not None
    if op.name == "storage":
        unit = op.storage.unit
        start: ir.Value = index(0)
        count: ir.Value = index(op.storage.size // unit)
    else:
        unit, start = op.allocation.unit, builder.op("mul", op.args[1], index(POINTER_BYTES))
        count = builder.op("floordiv", builder.op("sub", op.args[0], start), index(unit))
    own, size = _place_in_group(builder, rank) if pointer.type is SHARED else (index(0), index(1))
    turns = builder.op(
        "floordiv",
        builder.op("sub", builder.op("add", count, size), builder.op("add", own, index(1))),
        size,
    )
    with builder.repeat(index(0), turns if pointer.type is SHARED else count) as loop:
        place = builder.op("add", builder.op("mul", loop.counter, size), own)
        address = builder.at(pointer, start, place, count, unit)
        builder.emit("store", [*address, zero(_WORDS[unit])], [], within_bounds(_WORDS[unit]))


def _place_in_group(builder: TreeBuilder, rank: int) -> tuple[ir.Value, ir.Value]:
    """And the group's size."""
    own: ir.Value = index(0)
    size: ir.Value = index(1)
    for axis in range(rank):
        extent = builder.op("group_size", type=I64, info=axis)
        own = builder.op(
            "add", builder.op("mul", own, extent), builder.op("local_id", type=I64, info=axis)
        )
        size = builder.op("mul", size, extent)
    return own, size
