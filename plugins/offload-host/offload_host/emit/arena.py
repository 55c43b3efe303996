"""Opens the thread's arena when a variant starts, and frees it however the variant ends."""

from collections.abc import Iterator
from contextlib import contextmanager

from offload_compiler import ir
from offload_compiler.analysis.uses import names_in
from offload_compiler.arena.collector import MARK, NONE_PENDING
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.scalar import index
from offload_host import abi
from offload_host.emit.frame import Frame
from offload_host.plan import arena


@contextmanager
def own_arena(frame: Frame, kernel: ir.Kernel) -> Iterator[None]:
    if "arena" not in names_in(kernel.function):
        yield
        return
    b = frame.b
    state = b.reserve(arena.RESERVED[-1] + arena.RESERVED_BYTES, 64)
    for block in arena.RESERVED:
        b.store(index(NONE_PENDING), b.offset(state, block + MARK))
    with b.counting(index(0), index(arena.SIZE), abi.WORD) as offset:
        b.store(index(0), b.offset(state, offset))
    frame.arena = b.convert("ptrtoint", state, llvm.I64)
    yield
    rest, again = b.variable(llvm.POINTER), b.label()
    b.set(rest, b.load(llvm.POINTER, b.offset(state, arena.PIECES)))
    b.start(again)
    with b.when(b.compare("ne", piece := b.get(rest), 0)):
        b.set(rest, b.load(llvm.POINTER, b.offset(piece, arena.FOLLOWING)))
        b.call("free", llvm.VOID, [b.load(llvm.POINTER, b.offset(piece, arena.GIVEN))])
        b.branch(again)
