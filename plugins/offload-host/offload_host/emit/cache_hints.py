"""Prefetches and non-temporal stores, for vectors that move along a row."""

import functools

from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.builder import Operand, constant
from offload_compiler.llvm.scalar import index
from offload_host.emit.frame import Frame

_LINE = 64
_AHEAD = 2048
_PIECE = 16
"""NumPy aligns its arrays to this, and no more."""
_BEYOND_CACHES = 32 << 20
"""Any less, and the next launch would find part of it in the cache: that gains more."""


def prefetch(b: llvm.Builder, pointer: Operand, size: int) -> None:
    for offset in range(0, size, _LINE):
        prefetch_line(b, b.offset(pointer, _AHEAD + offset))


def prefetch_line(b: llvm.Builder, pointer: Operand) -> None:
    to_read, into_all_caches, of_data = (constant(llvm.I32, n) for n in (0, 3, 1))
    b.call("llvm.prefetch.p0", llvm.VOID, [pointer, to_read, into_all_caches, of_data])


def store_non_temporal(frame: Frame, vector: Operand, pointer: Operand) -> None:
    """Past the cache, if the launch writes more than any would keep."""
    b, size = frame.b, vector.type.bits // 8
    # Arm's cores see for themselves that whole lines are written, and then fetch none.
    is_worthwhile = frame.schedule.level.arch == "x86_64" and not frame.schedule.in_tiles
    if size * vector.type.lanes < _LINE or not is_worthwhile:
        b.store(vector, pointer)
        return
    work_items = functools.reduce(functools.partial(b.binary, "mul"), frame.shape)
    is_large = b.compare("uge", work_items, _BEYOND_CACHES // size)
    is_large = b.binary(
        "and", is_large, b.compare("eq", frame.messenger(), 0)
    )  # abi.STAYS_IN_CACHE
    must_be_zero = b.select(is_large, _PIECE - 1, index(-1))
    address = b.convert("ptrtoint", pointer, llvm.I64)
    passes_caches = b.compare("eq", b.binary("and", address, must_be_zero), 0)
    done, lanes = b.label(), _PIECE // size
    with b.when(passes_caches):
        for first in range(0, vector.type.lanes, lanes):
            piece = b.shuffle(vector, range(first, first + lanes))
            b.store_non_temporal(piece, b.offset(pointer, first * size))
        b.branch(done)
    b.store(vector, pointer)
    b.start(done)
    frame.needs_fence = True
