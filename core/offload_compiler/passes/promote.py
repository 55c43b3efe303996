"""Keep in registers a private array whose every index is a constant, or chooses among a few.

%f: private pointer = storage<@0 size=16 unit=8>
store (%f + 0)[1 of 2 by 8], %x
%1: float64 = load (%f + 0)[1 of 2 by 8]            %2: float64 = neg %x
%2: float64 = neg %1

Each element becomes a result of the blocks that store to it, and a parameter of such loops.
An index such as the `axis` of `position[axis]` becomes selects.
"""

import itertools
from collections.abc import Collection, Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.analysis.uses import names_in, users_of
from offload_compiler.ir.types import BOOL, I64, PRIVATE
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.rewrite import Rewriter

MOST_PROMOTED = 128
"""Elements of one array."""
_MOST_CHOICES = 4


class _Cell(NamedTuple):
    memory: ir.Storage | ir.Op
    offset: int
    type: ir.Type


class _Choice(NamedTuple):
    """What an access may reach."""

    cells: list[_Cell]
    position: ir.Value | None = None
    """Of the one that it does reach, if there are several."""


def promote_arrays(kernel: ir.Kernel) -> ir.Kernel:
    choices = _find_choices(kernel) if "storage" in names_in(kernel.function) else {}
    return remove_dead_code(_Promoter(choices).kernel(kernel)) if choices else kernel


def promote_blocks(kernel: ir.Kernel, allocations: Sequence[ir.Op]) -> ir.Kernel:
    """Those of these that can be. Each starts as zeros, so that its pointers are null."""
    choices: dict[ir.Statement, _Choice] = {}
    for op in allocations:
        users = users_of(kernel.function)[op.result]
        if not any(isinstance(user, ir.Op) and op.result in user.args[1:] for user in users):
            choices |= _choices_in(kernel, op, users)
    return remove_dead_code(_Promoter(choices).kernel(kernel)) if choices else kernel


def _find_choices(kernel: ir.Kernel) -> dict[ir.Statement, _Choice]:
    """For each load and store of an array that can be promoted."""
    users: dict[ir.Storage, list[ir.Statement]] = {}
    for op in ir.operations([kernel.function.body]):
        if op.name == "storage" and op.result.type is PRIVATE:
            users.setdefault(op.storage, []).extend(users_of(kernel.function)[op.result])
    found: dict[ir.Statement, _Choice] = {}
    for storage, statements in users.items():
        found |= _choices_in(kernel, storage, statements)
    return found


def _choices_in(
    kernel: ir.Kernel, memory: ir.Storage | ir.Op, users: Collection[ir.Statement]
) -> dict[ir.Statement, _Choice]:
    """Empty unless all the users have one."""
    choices = {user: choice for user in users if (choice := _choice_of(kernel, user, memory))}
    cells = {cell for choice in choices.values() for cell in choice.cells}
    in_order = itertools.pairwise(sorted(cells, key=lambda cell: cell.offset))
    are_apart = all(cell.offset + cell.type.size <= after.offset for cell, after in in_order)
    is_whole = choices.keys() == {*users} and len(cells) <= MOST_PROMOTED
    return choices if are_apart and is_whole else {}


def _choice_of(kernel: ir.Kernel, op: ir.Statement, memory: ir.Storage | ir.Op) -> _Choice | None:
    if not isinstance(op, ir.Op) or op.name not in ("load", "store"):
        return None
    at = ir.Address.of(op)
    places, index = [at], None
    for axis in [n for n, each in enumerate(at.indices) if not isinstance(each, ir.Const)][:1]:
        index, extent = at.indices[axis], at.extents[axis]
        is_short = isinstance(extent, ir.Const) and 0 < extent.value <= _MOST_CHOICES
        if not (is_short and ranges_of(kernel).is_in_bounds(op, axis)):
            return None
        places = [
            at._replace(indices=[*at.indices[:axis], ir.Const(I64, n), *at.indices[axis + 1 :]])
            for n in range(extent.value)  # type: ignore[attr-defined]
        ]
    offsets = [place.constant_offset() for place in places]
    cells = [_Cell(memory, n, op.element) for n in offsets if n is not None]
    if len(cells) < len(places) or any(cell.offset % cell.type.size for cell in cells):
        return None
    return _Choice(cells, index)


class _Promoter(Rewriter):
    def __init__(self, choices: dict[ir.Statement, _Choice]) -> None:
        super().__init__()
        self._choices = choices
        self._held: dict[_Cell, ir.Value] = {
            c: self.builder.const(c.type, 0) for choice in choices.values() for c in choice.cells
        }
        self._handed: dict[ir.Block, list[_Cell]] = {}
        self._blank: dict[object, dict[_Cell, ir.Value]] = {}
        for cell, zero in self._held.items():
            self._blank.setdefault(cell.memory, {})[cell] = zero

    def _stored_in(self, construct: ir.Block | ir.Loop) -> list[_Cell]:
        stores = (op for op in ir.operations(construct.body) if op.name == "store")
        choices = (self._choices[op] for op in stores if op in self._choices)
        return list(dict.fromkeys(cell for choice in choices for cell in choice.cells))

    def _contents(self, cells: Sequence[_Cell]) -> list[ir.Value]:
        return [self._held[cell] for cell in cells]

    def op(self, op: ir.Op) -> None:
        if op in self._blank:
            self._held |= self._blank[op]
        elif (choice := self._choices.get(op)) is None:
            super().op(op)
        elif op.name == "load":
            value = self._held[choice.cells[0]]
            for position, cell in enumerate(choice.cells[1:], 1):
                value = self._if_at(choice, position, self._held[cell], value)
            self.values[op.result] = value
        else:
            stored = self.value(op.args[-1])
            for position, cell in enumerate(choice.cells):
                self._held[cell] = self._if_at(choice, position, stored, self._held[cell])

    def _if_at(self, choice: _Choice, position: int, then: ir.Value, other: ir.Value) -> ir.Value:
        if choice.position is None:
            return then
        op, index = self.builder.op, self.value(choice.position)
        return op("select", op("eq", index, ir.Const(index.type, position), type=BOOL), then, other)

    def jump(self, jump: ir.Jump) -> None:
        args = self.all(jump.args) + self._contents(self._handed.get(jump.target, ()))
        self.builder.jump(self.blocks[jump.target], args, jump.when and self.value(jump.when))

    def block(self, block: ir.Block) -> None:
        cells = self._handed[block] = self._stored_in(block)
        stand_ins = [ir.Value(cell.type) for cell in cells]
        with self.builder.block() as self.blocks[block]:
            self.statements(block.body)
        self.close_block(block, [*block.results, *stand_ins])
        if self.builder.reachable:
            self._held.update(zip(cells, self.all(stand_ins), strict=True))

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        cells = self._stored_in(loop)
        with self.copying(loop, [*inits, *self._contents(cells)]) as copy:
            self.define(loop.params, copy.params[: len(inits)])
            self._held.update(zip(cells, copy.params[len(inits) :], strict=True))
            self.statements(loop.body)
            if self.builder.reachable and loop.nexts is not None:
                copy.nexts = self.all(loop.nexts) + self._contents(cells)
