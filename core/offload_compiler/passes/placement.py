"""Keep out of the arena the blocks that need none: in registers, or in a work-item's storage.

    %list = allocate 32, 1                  %items = storage<size=64>
    %items = allocate 64, 0                 store %items, %x
    store %list, %items
    store (load %list), %x

A block that holds pointers must become registers, where the collector sees them. One of numbers
needs a known size, and so do all that a variable may hold in its place; and no pointer to any of
them may be stored. The smallest are taken first, while there is room.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from offload_compiler import ir
from offload_compiler.analysis.pointers import pointer_flows
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.analysis.reachability import reachable
from offload_compiler.analysis.uses import names_in, users_of
from offload_compiler.ir.types import GLOBAL, PRIVATE
from offload_compiler.passes.promote import promote_blocks
from offload_compiler.passes.rewrite import Rewriter

_LARGEST_STORAGE = 1 << 16
"""For a work-item, in all."""
_LARGEST_BOUND = 1 << 10
"""Of a size that varies."""


def place_blocks(kernel: ir.Kernel) -> ir.Kernel:
    """Calls must have been inlined."""
    if "allocate" not in names_in(kernel.function):
        return kernel
    while (promoted := promote_blocks(kernel, _holders_of_pointers(kernel))) is not kernel:
        kernel = promoted
    operations = ir.operations([kernel.function.body])
    stored = {op.storage for op in operations if op.name == "storage" and op.result.type is PRIVATE}
    room = _LARGEST_STORAGE - sum(storage.size for storage in stored)
    placed: dict[ir.Value, int] = {}
    for cost, sizes in sorted(_candidates(kernel), key=lambda candidate: candidate[0]):
        if (room := room - cost) >= 0:
            placed |= sizes
    return _Placer(placed).kernel(kernel) if placed else kernel


def _allocations(kernel: ir.Kernel) -> list[ir.Op]:
    return [op for op in ir.operations([kernel.function.body]) if op.name == "allocate"]


def _holds_pointers(op: ir.Op) -> bool:
    return not isinstance(op.args[1], ir.Const) or op.args[1].value != 0


def _holders_of_pointers(kernel: ir.Kernel) -> list[ir.Op]:
    return [o for o in _allocations(kernel) if _holds_pointers(o) and _size(kernel, o) is not None]


def _size(kernel: ir.Kernel, op: ir.Op) -> int | None:
    """At most, if that is small enough."""
    size, unit = op.args[0], op.allocation.unit
    if isinstance(size, ir.Const):
        low, high, limit = size.value, size.value, _LARGEST_STORAGE
    else:
        (low, high), limit = ranges_of(kernel)[size], _LARGEST_BOUND
    return max(high + -high % unit, unit) if low >= 0 and high <= limit else None


def _candidates(kernel: ir.Kernel) -> Iterator[tuple[int, dict[ir.Value, int]]]:
    """Each family that could be storage: about its bytes, and each member's size, or 0."""
    function = kernel.function
    related: defaultdict[ir.Value, list[ir.Value]] = defaultdict(list)
    for statement in ir.walk([function.body]):
        for pointer, variable in pointer_flows(statement):
            if not isinstance(pointer, ir.Const):
                related[pointer].append(variable)
                related[variable].append(pointer)
    loops = list(ir.loops([function.body]))
    carried = {param for loop in loops for param in loop.params}
    counted = (loop for loop in loops if isinstance(loop, ir.For))
    # Handing on storage takes loads and stores, for which a counted loop's header has no place.
    barred = {*function.params, *(v for loop in counted for v in (*loop.params, *loop.exit.args))}
    seen: set[ir.Value] = set()
    for first in _allocations(kernel):
        if first.result in seen:
            continue
        family = list(reachable([first.result], related.__getitem__))
        seen.update(family)
        sizes = {v: size for v in family if (size := _size_of_member(kernel, v)) is not None}
        if len(sizes) == len(family) and barred.isdisjoint(family):
            yield sum(sizes.values()) * (1 + len(carried.intersection(family))), sizes


def _size_of_member(kernel: ir.Kernel, pointer: ir.Value) -> int | None:
    users = (user for user in users_of(kernel.function)[pointer] if isinstance(user, ir.Op))
    for user in (user for user in users if user.name != "select"):
        if user.name not in ("load", "store", "locate") or pointer in user.args[1:]:
            return None
    if (op := pointer.source) is None or op.name == "select":
        return 0
    return _size(kernel, op) if op.name == "allocate" and not _holds_pointers(op) else None


class _Placer(Rewriter):
    def __init__(self, sizes: dict[ir.Value, int]) -> None:
        super().__init__()
        self._sizes = sizes

    def type(self, value: ir.Value) -> ir.Type:
        return PRIVATE if value in self._sizes else value.type

    def _given(self, values: Sequence[ir.Value], variables: Sequence[ir.Value]) -> list[ir.Value]:
        """A constant stands for no array yet, and takes its variable's type."""
        return [
            ir.Const(PRIVATE, 0) if value.type is GLOBAL and variable in self._sizes else value
            for value, variable in zip(self.all(values), variables, strict=True)
        ]

    def op(self, op: ir.Op) -> None:
        if not op.results or op.result not in self._sizes:
            super().op(op)
        elif op.name == "select":
            arms = self._given(op.args[1:], [op.result] * 2)
            self.values[op.result] = self.builder.op("select", self.value(op.args[0]), *arms)
        else:
            storage = ir.Storage(self._sizes[op.result], op.allocation.unit)
            self.values[op.result] = self.builder.op("storage", type=PRIVATE, info=storage)

    def jump(self, jump: ir.Jump) -> None:
        args = self._given(jump.args, jump.target.results)
        self.builder.jump(self.blocks[jump.target], args, jump.when and self.value(jump.when))

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        with self.copying(loop, self._given(loop.inits, loop.params)) as copy:
            self.define(loop.params, copy.params)
            self.statements(loop.body)
            if self.builder.reachable and loop.nexts is not None:
                copy.nexts = self._given(loop.nexts, loop.params)
