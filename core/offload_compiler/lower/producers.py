"""The maps and filters whose arrays are only ever read an element at a time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.analysis.uses import users_of
from offload_compiler.ir.array_loops import MAP, axes_from, axis_in
from offload_compiler.ir.types import I64
from offload_compiler.lower.aliasing import aliasing_of, only_reads
from offload_compiler.lower.order import Order, order_of

_ZERO = ir.Const(I64, 0)


class Read(NamedTuple):
    """What a load takes from a producer's array."""

    store: ir.Op
    """The one that gave that part of the element."""
    axes: Sequence[int | None]
    """For each of the producer's axes, the load's own. None for one of length 1."""

    def indices(self, own: Sequence[ir.Value]) -> tuple[ir.Value, ...]:
        return tuple(_ZERO if axis is None else own[axis] for axis in self.axes)


@dataclass(eq=False)
class Producer:
    block: ir.Block
    axes: list[ir.For]
    stores: list[ir.Op]
    """Of an element. A complex number has two, and a derivative another array."""
    sources: list[ir.Op]
    """The loads that an element takes."""
    can_fail: bool
    cost: float
    """Of an element."""
    reads: dict[ir.Op, Read] = field(default_factory=dict)

    @property
    def allocations(self) -> list[ir.Op]:
        return [*dict.fromkeys(filter(None, (store.args[0].source for store in self.stores)))]


def is_one(extent: ir.Value) -> bool:
    return isinstance(extent, ir.Const) and extent.value == 1


def producers_in(function: ir.Function, role: str, *, longer_than: int = -1) -> list[Producer]:
    """In their order. Those whose size is known and no more than `longer_than` are left out."""
    nests = [*_nests(function, role, longer_than)]
    found = (_producer(function, block, axes) for block, axes in nests)
    return [producer for producer in found if producer and _find_reads(function, producer)]


def _nests(
    function: ir.Function, role: str, longer_than: int
) -> Iterator[tuple[ir.Block, list[ir.For]]]:
    inner: set[ir.For] = set()
    for block in ir.walk([function.body]):
        loop = axis_in(block)
        if isinstance(block, ir.Block) and loop and loop.role == role and loop not in inner:
            inner.update(axes := axes_from(loop))
            sizes = [axis.stop.value for axis in axes if isinstance(axis.stop, ir.Const)]
            if len(sizes) < len(axes) or math.prod(sizes) > longer_than:
                yield block, axes


def _producer(function: ir.Function, block: ir.Block, axes: list[ir.For]) -> Producer | None:
    order, aliasing = order_of(function), aliasing_of(function)
    made = Producer(block, axes, [], [], False, 0)
    for op in ir.operations([block]):
        is_innermost = order.loops_around[op][-1] is axes[-1]
        if op.name == "store" and is_innermost and aliasing.gives_an_element(op):
            made.stores.append(op)
            continue
        if op.name in ("load", "store") and aliasing.is_local_to(block, op):
            pass
        elif not only_reads(op):
            return None
        elif op.name == "load":
            made.sources.append(op)
        made.can_fail |= op.name == "check" or (
            op.name in ir.ACCESSES and op.access.site is not None
        )
        made.cost += math.inf if op.name == "call" else ir.OPS[op.name].cost
    if len([*ir.loops([block])]) > len(axes):
        made.cost = math.inf
    is_whole = all(order.parent[op] is order.parent[block] for op in made.allocations)
    return made if made.stores and is_whole and not order.may_leave(block, block) else None


def _find_reads(function: ir.Function, producer: Producer) -> bool:
    """Returns whether nothing else is done with its arrays."""
    order = order_of(function)
    for allocation in producer.allocations:
        stores = [store for store in producer.stores if store.args[0] is allocation.result]
        for user in users_of(function)[allocation.result].difference(stores):
            if not (isinstance(user, ir.Op) and user.name == "load" and only_reads(user)):
                return False
            reads = (_read(order, producer, store, user) for store in stores)
            if (read := next(filter(None, reads), None)) is None:
                return False
            producer.reads[user] = read
    producer.reads = dict(sorted(producer.reads.items(), key=lambda item: order.start[item[0]]))
    return all(order.start[load] >= order.end[producer.block] for load in producer.reads)


def _read(order: Order, producer: Producer, store: ir.Op, load: ir.Op) -> Read | None:
    """The load may go through a view that has turned the axes, or has added some of length 1."""
    written, read = ir.Address.of(store), ir.Address.of(load)
    if load.element is not store.element or order.number(read.offset) != order.number(
        written.offset
    ):
        return None
    extents = written.extents if producer.axes[0].role == MAP else producer.block.results
    left = [axis for axis, extent in enumerate(read.extents) if not is_one(extent)]
    layouts = [[*map(order.number, pair)] for pair in zip(read.extents, read.strides, strict=True)]
    axes: list[int | None] = []
    for extent, stride in zip(extents, written.strides, strict=True):
        layout = [order.number(extent), order.number(stride)]
        axes.append(axis := next((each for each in left if layouts[each] == layout), None))
        if axis is not None:
            left.remove(axis)
        elif not is_one(extent):
            return None
    return None if left else Read(store, axes)
