"""New memory. Where it lies and how long it lasts is for the passes to decide."""

from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.frontend.frame import Frame
from offload_compiler.ir import ops
from offload_compiler.ir.types import BOOL, GLOBAL, I64

POINTER_BYTES = ops.POINTER_BYTES
_CURE = "make it smaller"
_CURE_ON_A_GPU = "make it smaller, launch fewer work-items at once, or raise OFFLOAD_ARENA_SIZE"


def allocate(
    frame: Frame,
    extents: Sequence[ir.Value | int],
    itemsize: int,
    *,
    unit: int | None = None,
    pointers: ir.Value | int = 0,
) -> ir.Value:
    """A block of so many items, which is valid for as long as anything refers to it.

    `unit` is the size of the numbers in an item. The block starts with `pointers` slots, which hold
    null at first and never a number. The rest is not set. No extent may be negative.
    """
    builder = frame.builder

    def index(value: ir.Value | int) -> ir.Value:
        return ir.Const(I64, value) if isinstance(value, int) else builder.cast(value, I64)

    size = index(itemsize)
    for extent in map(index, extents):
        overflows = builder.op("mul_overflows", size, extent, type=BOOL)
        size = builder.op("select", overflows, index(I64.max), builder.op("mul", size, extent))
    info = ir.Allocation(memory_site(frame), min(unit or itemsize, 8) or 1)
    return builder.emit("allocate", [size, index(pointers)], [GLOBAL], info)[0]


def memory_site(frame: Frame) -> int:
    """Where an allocation here reports the size that there is no memory for."""
    cure = _CURE if frame.unit.backend == "host" else _CURE_ON_A_GPU
    problem = ("the kernel has no memory left for ", (ir.Value(I64), "", ","), f" bytes; {cure}")
    return frame.register("MemoryError", *problem)[0]
