"""Keep in registers a private array whose every index is a constant.

%f: private pointer = storage<@0 size=16 unit=8>
store (%f + 0)[1 of 2 by 8], %x
%1: float64 = load (%f + 0)[1 of 2 by 8]            %2: float64 = neg %x
%2: float64 = neg %1

Each element becomes a result of the blocks that store to it, and a parameter of such loops.
"""

from collections.abc import Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.analysis.uses import names_in, users_of
from offload_compiler.ir.types import PRIVATE
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.rewrite import Rewriter

MOST_PROMOTED = 128
"""Elements of one array."""


class _Cell(NamedTuple):
    storage: ir.Storage
    offset: int
    type: ir.Type


def promote_arrays(kernel: ir.Kernel) -> ir.Kernel:
    cells = _find_cells(kernel.function) if "storage" in names_in(kernel.function) else {}
    return remove_dead_code(_Promoter(cells).kernel(kernel)) if cells else kernel


def _find_cells(function: ir.Function) -> dict[ir.Statement, _Cell]:
    """For each load and store of an array that can be promoted: its element."""
    users: dict[ir.Storage, list[ir.Statement]] = {}
    for op in ir.operations([function.body]):
        if op.name == "storage" and op.result.type is PRIVATE:
            users.setdefault(op.storage, []).extend(users_of(function)[op.result])
    found: dict[ir.Statement, _Cell] = {}
    for storage, statements in users.items():
        cells = {s: cell for s in statements if (cell := _cell_of(s, storage)) is not None}
        are_apart = len({cell.type for cell in cells.values()}) == 1
        if are_apart and len(cells) == len(statements) and len({*cells.values()}) <= MOST_PROMOTED:
            found |= cells
    return found


def _cell_of(op: ir.Statement, storage: ir.Storage) -> _Cell | None:
    if not isinstance(op, ir.Op) or op.name not in ("load", "store"):
        return None
    offset = ir.Address.of(op).constant_offset()
    return (
        None if offset is None or offset % op.element.size else _Cell(storage, offset, op.element)
    )


class _Promoter(Rewriter):
    def __init__(self, cells: dict[ir.Statement, _Cell]) -> None:
        super().__init__()
        self._cells = cells
        self._held: dict[_Cell, ir.Value] = {
            c: self.builder.const(c.type, 0) for c in cells.values()
        }
        self._handed: dict[ir.Block, list[_Cell]] = {}

    def _stored_in(self, construct: ir.Block | ir.Loop) -> list[_Cell]:
        stores = (op for op in ir.operations(construct.body) if op.name == "store")
        return list(dict.fromkeys(self._cells[op] for op in stores if op in self._cells))

    def _contents(self, cells: Sequence[_Cell]) -> list[ir.Value]:
        return [self._held[cell] for cell in cells]

    def op(self, op: ir.Op) -> None:
        if (cell := self._cells.get(op)) is None:
            super().op(op)
        elif op.name == "load":
            self.values[op.result] = self._held[cell]
        else:
            self._held[cell] = self.value(op.args[-1])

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
