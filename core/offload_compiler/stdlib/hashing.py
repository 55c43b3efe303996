"""Finding a key in the list of a set or a dict, in the kernel language.

A few keys are simply compared. Beyond that the `chains` are in use: a list with the first position
for each bucket, and one with the next position for each key, where -1 ends a chain. A key that is
removed then leaves a hole, until the holes are many or the keys are needed in order.
"""

from typing import Any

import numpy as np

from offload_compiler.stdlib.primitives import hash_of, is_same_key, shorten

_FEW = 16
_HOLE = -2
"""In place of the next position."""
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def _bucket(firsts: Any, code: Any) -> int:
    return int((code ^ (code >> np.uint64(32))) * _GOLDEN >> np.uint64(32)) & (len(firsts) - 1)


def count(keys: Any, chains: Any) -> int:
    return len(keys) - len(chains[2])


def find(keys: Any, chains: Any, key: Any) -> int:
    """Its position, or -1."""
    code = hash_of(key)
    firsts, nexts, _ = chains
    if not firsts:
        for at, other in enumerate(keys):
            if is_same_key(other, key):
                return at
        return -1
    at = int(firsts[_bucket(firsts, code)])
    while at >= 0 and not is_same_key(keys[at], key):
        at = int(nexts[at])
    return at


def contains(keys: Any, chains: Any, key: Any) -> bool:
    return find(keys, chains, key) >= 0


def forget(chains: Any) -> None:
    firsts, nexts, holes = chains
    firsts.clear()
    nexts.clear()
    if holes:
        holes.clear()


def link(keys: Any, chains: Any) -> None:
    """Those that are not linked yet. There is at most one for each bucket."""
    firsts, nexts, holes = chains
    if len(keys) <= _FEW:
        return
    start = len(nexts)
    if len(keys) > len(firsts):
        start = 0
        firsts.clear()
        for _ in range(2 << len(keys).bit_length()):
            firsts.append(-1)
    for at in range(start, len(keys)):
        if at == len(nexts):
            nexts.append(-1)
        if not holes or nexts[at] != _HOLE:
            bucket = _bucket(firsts, hash_of(keys[at]))
            nexts[at] = firsts[bucket]
            firsts[bucket] = at


def remove(keys: Any, chains: Any, at: int, values: Any = None) -> None:
    firsts, nexts, holes = chains
    if not firsts:
        keys.pop(at)
        if values is not None:
            values.pop(at)
        return
    bucket = _bucket(firsts, hash_of(keys[at]))
    if (before := int(firsts[bucket])) == at:
        firsts[bucket] = nexts[at]
    else:
        while nexts[before] != at:
            before = int(nexts[before])
        nexts[before] = nexts[at]
    nexts[at] = _HOLE
    holes.append(None)
    if 2 * len(holes) > len(keys):
        close_up(keys, chains, values)


def close_up(keys: Any, chains: Any, values: Any = None) -> None:
    _, nexts, holes = chains
    if holes:
        kept = 0
        for at in range(len(keys)):
            if nexts[at] != _HOLE:
                keys[kept] = keys[at]
                if values is not None:
                    values[kept] = values[at]
                kept += 1
        shorten(keys, kept)
        if values is not None:
            shorten(values, kept)
        forget(chains)
        link(keys, chains)
