"""The hash table of a set or a dict, in the kernel language.

A table has its `entries` in the order of their arrival; `slots`, each with the position of one, at
or after the place that its key's hash gives; the positions of the `holes` that removed entries have
left; and a function that gives an entry's key.
"""

from typing import Any

import numpy as np

from offload_compiler.stdlib.primitives import (
    hash_of,
    is_same_key,
    item_at,
    put_at,
    refill,
    shorten,
)

_EMPTY, _REMOVED = -1, -2
_FEWEST_SLOTS = 64
_FEW_HOLES = 8
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def _home(slots: Any, code: Any) -> int:
    return int((code ^ (code >> np.uint64(32))) * _GOLDEN >> np.uint64(32)) & (len(slots) - 1)


def _slot_with(slots: Any, key: Any, content: int) -> int:
    slot = _home(slots, hash_of(key))
    while item_at(slots, slot) != content:
        slot = (slot + 1) & (len(slots) - 1)
    return slot


def count(table: Any) -> int:
    return len(table[0]) - len(table[2])


def find(table: Any, key: Any) -> int:
    """Its entry's position, or -1."""
    entries, slots, holes, key_of = table
    slot = _home(slots, hash_of(key))
    if entries:
        while (at := int(item_at(slots, slot))) != _EMPTY:
            if not (holes and at == _REMOVED) and is_same_key(key_of(item_at(entries, at)), key):
                return at
            slot = (slot + 1) & (len(slots) - 1)
    return -1


def contains(table: Any, key: Any) -> bool:
    return find(table, key) >= 0


def _drop_holes(entries: Any, slots: Any, holes: Any) -> None:
    """The slots are about to be made anew, and meanwhile serve as marks."""
    for at in range(len(entries)):
        put_at(slots, at, 0)
    for at in holes:
        put_at(slots, at, _REMOVED)
    kept = 0
    for at in range(len(entries)):
        if item_at(slots, at) != _REMOVED:
            put_at(entries, kept, item_at(entries, at))
            kept += 1
    shorten(entries, kept)
    holes.clear()


def _place(table: Any, *, is_anew: bool) -> None:
    """The last entry, or else all of them. At most half of the slots are in use."""
    entries, slots, holes, key_of = table
    if is_anew:
        if holes:
            _drop_holes(entries, slots, holes)
        refill(slots, max(4 << len(entries).bit_length(), _FEWEST_SLOTS), _EMPTY)
    at = 0 if is_anew else len(entries) - 1
    while at < len(entries):
        put_at(slots, _slot_with(slots, key_of(item_at(entries, at)), _EMPTY), at)
        at += 1


def add(table: Any, entry: Any) -> None:
    """Its key must be new."""
    entries, slots, _, _ = table
    entries.append(entry)
    _place(table, is_anew=2 * len(entries) > len(slots))


def remove(table: Any, at: int) -> None:
    entries, slots, holes, key_of = table
    put_at(slots, _slot_with(slots, key_of(item_at(entries, at)), at), _REMOVED)
    holes.append(at)
    if len(holes) > len(entries) // 2 + _FEW_HOLES:
        close_up(table)


def close_up(table: Any) -> None:
    if table[2]:
        _place(table, is_anew=True)


def clear(table: Any, /) -> None:
    entries, slots, holes, _ = table
    entries.clear()
    slots.clear()
    if holes:
        holes.clear()
