"""Copies of a block or of an argument, from which a segment of a loop can start again."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.gradients.adjoint.tree import TreeBuilder, index, within_bounds, zero
from offload_compiler.ir.types import GLOBAL

Address = list[ir.Value]


class Extent(NamedTuple):
    """So many bytes at each index along some axes."""

    pointer: ir.Value
    element: ir.Type
    axes: Sequence[tuple[ir.Value, ir.Value]]
    """The length and the stride of each."""
    size: ir.Value

    def at(self, value: Callable[[ir.Value], ir.Value]) -> "Extent":
        """The same, by the values that stand for its own."""
        axes = [(value(length), value(stride)) for length, stride in self.axes]
        return Extent(value(self.pointer), self.element, axes, value(self.size))


def _axes(builder: TreeBuilder, extent: Extent) -> list[tuple[ir.Value, ir.Value]]:
    size = index(extent.element.size)
    return [*extent.axes, (builder.op("floordiv", extent.size, size), size)]


def length_of(builder: TreeBuilder, extent: Extent) -> ir.Value:
    """In elements."""
    total: ir.Value = index(1)
    for length, _ in _axes(builder, extent):
        total = builder.op("mul", total, length)
    return total


@contextmanager
def _each_element(
    builder: TreeBuilder, extent: Extent, copy: ir.Value
) -> Iterator[tuple[Address, Address]]:
    """Its address, and that of its place in a dense copy."""
    op, length = builder.op, length_of(builder, extent)
    *outer, (count, _) = _axes(builder, extent)
    offset: ir.Value = index(0)
    number: ir.Value = index(0)
    with ExitStack() as loops:
        for rows, stride in outer:
            row = loops.enter_context(builder.repeat(index(0), rows)).counter
            offset = op("add", offset, op("mul", row, stride))
            number = op("add", op("mul", number, rows), row)
        place, size = (
            loops.enter_context(builder.repeat(index(0), count)).counter,
            extent.element.size,
        )
        number = op("add", op("mul", number, count), place)
        yield (
            builder.at(extent.pointer, offset, place, count, size),
            builder.at(copy, index(0), number, length, size),
        )


def _copy(builder: TreeBuilder, source: Address, target: Address, element: ir.Type) -> None:
    (value,) = builder.emit("load", source, [element], within_bounds(element))
    builder.emit("store", [*target, value], [], within_bounds(element))


def save(builder: TreeBuilder, extent: Extent, site: int) -> ir.Value:
    size = builder.op("mul", length_of(builder, extent), index(extent.element.size))
    info = ir.Allocation(site, extent.element.size)
    (copy,) = builder.emit("allocate", [size, index(0)], [GLOBAL], info)
    with _each_element(builder, extent, copy) as (own, copied):
        _copy(builder, own, copied, extent.element)
    return copy


def restore(builder: TreeBuilder, extent: Extent, copy: ir.Value) -> None:
    with _each_element(builder, extent, copy) as (own, copied):
        _copy(builder, copied, own, extent.element)


def move(builder: TreeBuilder, shadow: Extent, earlier: ir.Value) -> None:
    """Take over the cotangents of the block that this one stands for, which may be itself."""
    access, element = within_bounds(shadow.element), shadow.element
    with _each_element(builder, shadow, earlier) as (own, other):
        (taken,) = builder.emit("load", other, [element], access)
        builder.emit("store", [*other, zero(element)], [], access)
        (held,) = builder.emit("load", own, [element], access)
        builder.emit("store", [*own, builder.op("add", held, taken)], [], access)
