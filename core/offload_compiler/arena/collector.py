"""A work-item's blocks: how one is made, and how those that nothing reaches are given back.

A block is named by the address of its data, and its header lies ahead of that. A pointer in a block
is followed by its *owner*: the block that it keeps alive, or 0 if it is to an argument.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.arena.routines import WORD, Code, Variable, Word, routine
from offload_compiler.ir.ops import POINTER_BYTES

HEADER_BYTES = 4 * WORD
_NEXT, _SIZE, _POINTERS, MARK = range(-HEADER_BYTES, 0, WORD)
"""`MARK` is 0, or else the next of the marked blocks whose pointers are yet to be followed."""
NONE_PENDING = 1
OWNER = WORD
LARGEST_BLOCK = 1 << 46
_WORTH_A_MARK = 64
_SPARE_SHIFT = 3
"""Between collections a work-item may allocate so many bytes for each live block and an eighth of
what is live. So collecting takes a fixed share of the time, and large arrays are reused at once."""


class Supply(ABC):
    """Where blocks come from. Its methods write code."""

    call: str
    """The operation that calls a function with effects, on its target."""
    arena_words: int
    reserved_bytes = 0
    least_allowance: int
    """The bytes that a work-item may allocate between collections, however little is live."""

    @abstractmethod
    def arena(self, code: Code, kernel: ir.Kernel) -> list[Word]:
        """What the other two need to know of the work-item and its launch."""

    def reserved(self, code: Code, arena: Sequence[Word], kernel: ir.Kernel) -> list[Word]:
        """Blocks of `reserved_bytes` that a work-item finds ready. They are always marked."""
        return []

    @abstractmethod
    def acquire(self, code: Code, arena: Sequence[Word], size: Word, /) -> Word:
        """The address of so many bytes, a multiple of 16; or 0 if there are none."""

    @abstractmethod
    def release(self, code: Code, arena: Sequence[Word], address: Word, size: Word, /) -> None:
        """Take back what `acquire` gave for that size."""


def size_class(code: Code, size: Word | int) -> tuple[Word, Word]:
    """Its number, from 0 for 64 bytes, and its size. There are four for each power of two."""
    last = code.op("max", size, 64) - 1
    shift = code.op("sub", 61, code.op("leading_zeros", last))
    quarters = last >> shift
    return (shift - 3) * 4 + quarters - 7, (quarters + 1) << shift


class Collector(NamedTuple):
    allocate: ir.Function
    """(newest, size, pointers, *arena) -> the block, which is now the newest; or 0."""
    mark: ir.Function
    """(pending, owner) -> pending."""
    mark_some: ir.Function
    """(pending, owners, chosen) -> pending. Of a row of owners, those whose bit is set."""
    collect: ir.Function
    """(newest, pending, *arena) -> newest, and the allowance until the next collection."""


@functools.cache
def collector_for(supply: Supply, *, may_inline: bool) -> Collector:
    collector = Collector(
        routine("arena.allocate", 3 + supply.arena_words, functools.partial(_allocate, supply)),
        routine("arena.mark", 2, _mark_root),
        routine("arena.mark_some", 3, _mark_some),
        routine("arena.collect", 2 + supply.arena_words, functools.partial(_collect, supply)),
    )
    for function in collector:
        function.inline = None if may_inline else False
    return collector


def _allocate(
    supply: Supply, code: Code, newest: Word, size: Word, pointers: Word, *arena: Word
) -> list[Word]:
    made = code.variable(0)
    with code.block() as leave:
        leave((size < 0) | (size > LARGEST_BLOCK))
        start = supply.acquire(code, arena, size + HEADER_BYTES)
        leave(start.equals(0))
        made.set(block := start + HEADER_BYTES)
        block[_NEXT], block[_SIZE], block[_POINTERS], block[MARK] = newest, size, pointers, 0
        with code.counting(0, pointers * POINTER_BYTES, POINTER_BYTES) as slot:
            block[slot] = block[slot + OWNER] = 0
    return [made]


def _mark(code: Code, pending: Variable, block: Word) -> None:
    with code.when(block.differs(0)), code.when(block[MARK].equals(0)):
        block[MARK] = pending
        pending.set(block)


def _mark_root(code: Code, first: Word, block: Word) -> list[Word]:
    _mark(code, pending := code.variable(first), block)
    return [pending]


def _mark_some(code: Code, first: Word, owners: Word, chosen: Word) -> list[Word]:
    pending, left = code.variable(first), code.variable(chosen)
    with code.loop() as leave:
        leave(left.equals(0))
        _mark(code, pending, owners[code.op("trailing_zeros", left) * WORD])
        left.set(left & (left - 1))
    return [pending]


def _collect(supply: Supply, code: Code, newest: Word, first: Word, *arena: Word) -> list[Word]:
    pending, allowance = code.variable(first), code.variable(0)
    with code.loop() as leave:
        leave((block := pending.get()).equals(NONE_PENDING))
        pending.set(block[MARK])
        slots = block[_POINTERS] * POINTER_BYTES
        allowance.set(allowance + _WORTH_A_MARK + slots + (block[_SIZE] >> _SPARE_SHIFT))
        with code.counting(0, slots, POINTER_BYTES) as slot:
            _mark(code, pending, block[slot + OWNER])
    unswept, kept = code.variable(newest), code.variable(0)
    with code.loop() as leave:
        leave((block := unswept.get()).equals(0))
        unswept.set(block[_NEXT])
        is_dead = block[MARK].equals(0)
        with code.when(code.op("not", is_dead)):
            block[MARK], block[_NEXT] = 0, kept
            kept.set(block)
        with code.when(is_dead):
            supply.release(code, arena, block - HEADER_BYTES, block[_SIZE] + HEADER_BYTES)
    return [kept, code.op("max", allowance, supply.least_allowance)]
