"""`a.flat`: an array's elements by their positions in C's order."""

from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.ndarrays.indexing import checked_index
from offload_compiler.frontend.refusals import Refusal, scalar
from offload_compiler.frontend.values import Flat, Key, integer, shape_of


def size(flat: Flat) -> ir.Value:
    return scalar(flat.items[1], "")


def indices(frame: Frame, flat: Flat, keys: Sequence[Key]) -> list[ir.Value]:
    if len(keys) != 1 or not isinstance(keys[0], ir.Value):
        raise Refusal(".flat takes one integer in a kernel", "index .ravel() instead")
    return unravelled(frame, checked_index(frame, keys[0], size(flat)), shape_of(flat.items[0]))


def unravelled(frame: Frame, position: ir.Value, shape: Sequence[ir.Value]) -> list[ir.Value]:
    op, found, rest = frame.builder.op, [], position
    for extent in shape[:0:-1]:
        divisor = op("max", extent, integer(1))
        found.append(op("mod", rest, divisor))
        rest = op("floordiv", rest, divisor)
    return [rest, *found[::-1]]
