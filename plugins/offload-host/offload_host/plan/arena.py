"""The layout of a thread's arena, which lasts for one call of a variant.

It takes *pieces* from `malloc`, and keeps them in a list. A large block is a piece of its own, and
small ones are cut from chunks. Blocks that are given back wait in a list for each class of size.
"""

from offload_host.abi import WORD

PIECES, CURSOR, LIMIT, SPARE_PIECES, FREE_LISTS = range(0, 5 * WORD, WORD)
"""Offsets in the arena. The cursor and the limit bound what is left of the last chunk."""
CLASSES = 192
SIZE = FREE_LISTS + CLASSES * WORD
RESERVED_BLOCKS, RESERVED_BYTES = 8, 1 << 10
"""They follow the arena, each after a header. Every work-item starts with the same ones."""
RESERVED_PITCH = RESERVED_BYTES + 64
RESERVED = range(SIZE + -SIZE % 64 + 64, SIZE + RESERVED_BLOCKS * RESERVED_PITCH, RESERVED_PITCH)

FOLLOWING, HOLDER, GIVEN = range(-3 * WORD, 0, WORD)
"""Offsets from a piece: the next one, the word that points at it, and what `malloc` gave."""
