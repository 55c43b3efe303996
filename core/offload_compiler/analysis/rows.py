"""The trailing axes that a kernel treats as the fields of a row, as it does `x[i, 0]`."""

import functools
from collections.abc import Iterator

from offload_compiler import ir


def row_axes(kernel: ir.Kernel) -> Iterator[tuple[ir.ArrayParameter, int]]:
    """Arrays, each with the first of the trailing axes whose extents are worth knowing.

    Such an axis has indices that are the same for every work-item and that unrolling makes
    constants, or its extent bounds a loop.
    """
    function = kernel.function
    extents = {
        array: [extent for extent, _ in array.axes(function.params)] for array in kernel.arrays
    }
    trailing = {extent for each in extents.values() for extent in each[1:]}
    loops = {loop.counter: loop for loop in ir.loops([function.body]) if isinstance(loop, ir.For)}

    @functools.cache
    def is_short(value: ir.Value) -> bool:
        if isinstance(value, ir.Const) or value in trailing:
            return True
        if (loop := loops.get(value)) is not None:
            return is_short(loop.start) and is_short(loop.stop)
        op = value.source
        return bool(op and op.name in ir.PURE and op.args and all(map(is_short, op.args)))

    found: set[ir.Value] = set()
    for op in ir.operations([function.body]) if trailing else ():
        if op.name in ir.ACCESSES:
            at = ir.Address.of(op)
            found.update(
                n for index, n in zip(at.indices, at.extents, strict=True) if is_short(index)
            )
    found.update(loop.stop for counter, loop in loops.items() if is_short(counter))
    for array, axes in extents.items():
        first = array.rank
        while first > 1 and axes[first - 1] in found:
            first -= 1
        if first < array.rank:
            yield array, first
