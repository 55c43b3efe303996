"""Give allocations their memory from the thread's arena, which grows by `malloc`.

%1 = allocate %n, 0             %1 = invoke<arena.allocate> (arena), ...
"""

from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.arena.collector import HEADER_BYTES, Supply, size_class
from offload_compiler.arena.lowering import lower_allocations
from offload_compiler.arena.routines import WORD, Code, Word
from offload_compiler.ir.types import GLOBAL, I64
from offload_host.plan.arena import (
    CURSOR,
    FOLLOWING,
    FREE_LISTS,
    GIVEN,
    HOLDER,
    LIMIT,
    PIECES,
    RESERVED,
    RESERVED_BYTES,
    SIZE,
    SPARE_PIECES,
)

_CHUNK, _LARGEST_IN_CHUNKS = 1 << 16, 1 << 13
_LINE = 64


def use_thread_arena(kernel: ir.Kernel) -> ir.Kernel:
    return lower_allocations(kernel, _SUPPLY)


def _size_class(code: Code, size: Word | int) -> tuple[Word, Word]:
    """The offset of its free list, and its size."""
    number, rounded = size_class(code, size)
    return number * WORD + FREE_LISTS, rounded


class _ThreadSupply(Supply):
    call, arena_words = "invoke", 1
    reserved_bytes = RESERVED_BYTES
    least_allowance = 1 << 14
    """So that garbage stays in the nearest cache."""

    def arena(self, code: Code, kernel: ir.Kernel) -> list[Word]:
        return [Word(code, code.builder.op("arena", type=I64))]

    def reserved(self, code: Code, arena: Sequence[Word], kernel: ir.Kernel) -> list[Word]:
        """None for a group, whose work-items take turns."""
        return [] if kernel.grid.group else [arena[0] + offset for offset in RESERVED]

    def acquire(self, code: Code, words: Sequence[Word], size: Word) -> Word:
        (arena,), (free_list, rounded) = words, _size_class(code, size)
        is_large, found = rounded > _LARGEST_IN_CHUNKS, code.variable(arena[free_list])
        with code.block() as leave:
            with code.when(found.differs(0)):
                arena[free_list] = found[0]
                leave()
            with code.when(is_large | (arena[CURSOR] + rounded > arena[LIMIT])):
                _free_spare_pieces(code, arena)
                found.set(_new_piece(code, arena, code.op("select", is_large, rounded, _CHUNK)))
                leave(is_large | found.equals(0))
                arena[CURSOR], arena[LIMIT] = found, found + _CHUNK
            found.set(arena[CURSOR])
            arena[CURSOR] = found + rounded
        return found.get()

    def release(self, code: Code, words: Sequence[Word], address: Word, size: Word) -> None:
        (arena,), (free_list, rounded) = words, _size_class(code, size)
        address[0] = arena[free_list]
        arena[free_list] = address
        with code.when(rounded > _LARGEST_IN_CHUNKS):
            arena[SPARE_PIECES] = 1


_SUPPLY = _ThreadSupply()


def _new_piece(code: Code, arena: Word, size: Word) -> Word:
    """A block that starts there has its data at the start of a cache line. 0 if there is none."""
    wanted, piece = (size + 2 * _LINE).value, code.variable(0)
    given = code.address(
        code.builder.emit("external", [wanted], [GLOBAL], ir.External("malloc"))[0]
    )
    with code.when(given.differs(0)):
        piece.set(((given + 2 * _LINE) & -_LINE) - HEADER_BYTES)
        following = arena[PIECES]
        piece[FOLLOWING], piece[HOLDER], piece[GIVEN] = following, arena + PIECES, given
        arena[PIECES] = piece
        with code.when(following.differs(0)):
            following[HOLDER] = piece + FOLLOWING
    return piece.get()


def _free_spare_pieces(code: Code, arena: Word) -> None:
    """Before the arena grows, so that it never holds much more than was once in use."""
    with code.when(arena[SPARE_PIECES].differs(0)):
        arena[SPARE_PIECES] = 0
        first, _ = _size_class(code, _LARGEST_IN_CHUNKS + 1)
        with code.counting(first, SIZE, WORD) as free_list, code.loop() as leave:
            leave((piece := arena[free_list]).equals(0))
            arena[free_list] = piece[0]
            following, holder = piece[FOLLOWING], piece[HOLDER]
            holder[0] = following
            with code.when(following.differs(0)):
                following[HOLDER] = holder
            code.builder.emit("external", [code.pointer(piece[GIVEN])], [], ir.External("free"))
