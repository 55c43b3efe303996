"""Finding a key in the list of a set or a dict, in the kernel language.

A few keys are simply compared. Beyond that the `chains` are in use: a list with the first
position for each bucket, and one with the next position for each key, where -1 ends a chain.
"""

from typing import Any

import numpy as np

from offload_compiler.api.bits import bitcast
from offload_compiler.stdlib import sequences

_FEW = 16
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def _mixed(key: Any, like: Any) -> Any:
    """Converted first, so that equal numbers of different types agree."""
    if key is None or isinstance(like, np.timedelta64):
        return np.uint64(0)
    if isinstance(like, tuple):
        parts = [_mixed(a, b) * np.uint64(2 * k + 1) for k, (a, b) in enumerate(zip(key, like))]  # noqa: B905
        return _mixed(sum(parts), np.uint64(0))
    if isinstance(like, (float, np.floating)):
        bits = bitcast(np.float64(type(like)(key)) + 0.0, np.uint64)  # which has no -0.0
    else:
        bits = np.uint64(type(like)(key) if isinstance(like, (int, np.integer)) else 0)
    return (bits ^ (bits >> np.uint64(32))) * _GOLDEN


def _bucket(keys: Any, firsts: Any, key: Any) -> int:
    return int(_mixed(key, keys[0]) >> np.uint64(48)) & (len(firsts) - 1)


def find(keys: Any, chains: Any, key: Any) -> int:
    """Its position, or -1."""
    if isinstance(key, list):
        raise TypeError("a list cannot be a key, or in a set; make it a tuple")
    if len(keys) <= _FEW:
        return sequences.find(keys, key)
    firsts, nexts = chains
    at = int(firsts[_bucket(keys, firsts, key)])
    while at >= 0 and keys[at] != key:
        at = int(nexts[at])
    return at


def contains(keys: Any, chains: Any, key: Any) -> bool:
    return find(keys, chains, key) >= 0


def forget(chains: Any) -> None:
    """For when keys have moved."""
    firsts, nexts = chains
    firsts.clear()
    nexts.clear()


def catch_up(keys: Any, chains: Any) -> None:
    """Links the keys that are not linked yet. There are one to two for each bucket."""
    firsts, nexts = chains
    if len(keys) > _FEW:
        if len(keys) >= 2 * len(firsts):
            forget(chains)
            for _ in range(1 << (len(keys).bit_length() - 1)):
                firsts.append(-1)
        for at in range(len(nexts), len(keys)):
            bucket = _bucket(keys, firsts, keys[at])
            nexts.append(firsts[bucket])
            firsts[bucket] = at
