"""Gives each pointer to active memory a second one, to the *shadow* that holds its cotangents.

    %p = allocate %size                     %p = allocate %size
    %q = select %c, %p, %x                  %shadow_p = allocate %size; fill it with zeros
                                            %q = select %c, %p, %x
                                            %shadow_q = select %c, %shadow_p, %shadow_x

Where a block holds a pointer, its shadow holds that pointer's shadow.
"""

from collections.abc import Container, Mapping

from offload_compiler import ir
from offload_compiler.gradients.adjoint.tree import (
    Body,
    Branch,
    Repeat,
    Step,
    TreeBuilder,
    index,
    within_bounds,
    zero,
)
from offload_compiler.ir.ops import POINTER_BYTES
from offload_compiler.ir.types import F16, F32, F64, I64, SHARED, U8

_WORDS = {1: U8, 2: F16, 4: F32, 8: F64}


class Shadows:
    """It changes the tree that it is given."""

    def __init__(
        self, body: Body, active: Container[ir.Value], given: Mapping[ir.Value, ir.Value]
    ) -> None:
        self._active, self._shadows, self._builder = active, dict(given), TreeBuilder()
        self.makers: set[ir.Op] = set()
        """The operations that make a shadow, which `clear` must follow."""
        self.loads: set[ir.Op] = set()
        """Those that read the pointer to one."""
        self._visit(body)

    def __getitem__(self, pointer: ir.Value) -> ir.Value:
        return pointer if isinstance(pointer, ir.Const) else self._shadows[pointer]

    def _has_one(self, value: ir.Value) -> bool:
        return value.type.is_pointer and value in self._active

    def _visit(self, body: Body) -> None:
        steps, body.steps[:] = list(body.steps), []
        with self._builder.inside(body):
            for step in steps:
                self._builder.add(step)
                self._step(step)

    def _step(self, step: Step) -> None:
        if isinstance(step, ir.Op):
            self._op(step)
        elif isinstance(step, Branch):
            for arm in step.arms:
                self._visit(arm)
            rows = zip(step.results, *(arm.yields for arm in step.arms), strict=True)
            for result, first, second in [row for row in rows if self._has_one(row[0])]:
                self._shadows[result] = step.add_result(self[first], self[second])
        else:
            self._repeat(step)

    def _repeat(self, loop: Repeat) -> None:
        places = [place for place, param in enumerate(loop.params) if self._has_one(param)]
        for place in places:
            self._shadows[loop.params[place]] = loop.carry(self[loop.inits[place]])
            self._shadows[loop.results[place]] = loop.results[-1]
        self._visit(loop.body)
        loop.body.yields += [self[loop.body.yields[place]] for place in places]

    def _op(self, op: ir.Op) -> None:
        moved = op.args[-1:] if op.name == "store" else op.results
        if not any(v.type.is_pointer for v in moved) or not any(
            map(self._has_one, (*op.args, *op.results))
        ):
            return
        builder, info = self._builder, op.info
        args = [self[arg] if arg.type.is_pointer else arg for arg in op.args]
        if op.name == "storage":
            info = ir.Storage(op.storage.size, op.storage.unit)
        elif op.name == "allocate":
            unit = op.allocation.unit
            args[0] = builder.op("and", builder.op("add", args[0], index(unit - 1)), index(-unit))
        builder.where = op.where
        made = builder.emit(op.name, args, [result.type for result in op.results], info)
        self._shadows.update(zip(op.results, made, strict=True))
        if op.name != "store" and op.name != "select":
            (self.loads if op.name == "load" else self.makers).add(builder.last)


def clear(builder: TreeBuilder, pointer: ir.Value, rank: int) -> None:
    """Fill new memory with zeros. A group shares that work, and must then wait at a barrier."""
    op = pointer.source
    assert op is not None
    if op.name == "storage":
        unit, start = op.storage.unit, index(0)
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
