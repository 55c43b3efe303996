"""For vectors that sweep along arrays: prefetches, and stores that pass the cache."""

import functools

from offload_compiler import ir
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.builder import Operand, constant
from offload_compiler.llvm.scalar import index
from offload_host import cpu
from offload_host.codegen.workspace import Workspace

_LINE = 64
_AHEAD = 2048
_PIECE = 16
"""NumPy aligns its arrays to this, and no more."""
_BEYOND_CACHES = 32 << 20
"""Any less, and the next launch would find part of it in the cache: that gains more."""
_MOST_STREAMED = 4
"""A CPU gathers only a few lines at a time on their way past the cache."""


def streamed_arrays(kernel: ir.Kernel) -> set[ir.Value]:
    """Those that are written and never read, so their lines need not be fetched."""
    bases: dict[bool, set[ir.Value]] = {True: set(), False: set()}
    for op in ir.operations([kernel.function.body]):
        if op.name in ("load", "store", "atomic"):
            bases[op.name == "store"].add(op.args[0])
    only_written = (bases[True] - bases[False]) & set(kernel.function.params)
    is_worthwhile = cpu.architecture() == "x86_64" and len(only_written) <= _MOST_STREAMED
    return only_written if is_worthwhile else set()


def prefetch(b: llvm.Builder, pointer: Operand, size: int) -> None:
    to_read, into_all_caches, of_data = (constant(llvm.I32, n) for n in (0, 3, 1))
    for offset in range(0, size, _LINE):
        ahead = b.offset(pointer, _AHEAD + offset)
        b.call("llvm.prefetch.p0", llvm.VOID, [ahead, to_read, into_all_caches, of_data])


def store_streaming(workspace: Workspace, vector: Operand, pointer: Operand) -> None:
    """Past the cache, if the launch writes more than any would keep."""
    b, size = workspace.b, vector.type.bits // 8
    if size * vector.type.lanes < _LINE:
        b.store(vector, pointer)
        return
    work_items = functools.reduce(functools.partial(b.binary, "mul"), workspace.shape)
    is_large = b.compare("uge", work_items, _BEYOND_CACHES // size)
    must_be_zero = b.select(is_large, _PIECE - 1, index(-1))
    address = b.convert("ptrtoint", pointer, llvm.I64)
    is_streamed = b.compare("eq", b.binary("and", address, must_be_zero), 0)
    done, lanes = b.label(), _PIECE // size
    with b.when(is_streamed):
        for first in range(0, vector.type.lanes, lanes):
            piece = b.shuffle(vector, range(first, first + lanes))
            b.store_past_caches(piece, b.offset(pointer, first * size))
        b.branch(done)
    b.store(vector, pointer)
    b.start(done)
    workspace.needs_fence = True
