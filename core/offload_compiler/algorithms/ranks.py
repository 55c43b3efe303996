"""The order of keys, as unsigned integers that a radix sort can take apart."""

from typing import Any

import numpy as np

from offload_compiler.algorithms.views import Data
from offload_compiler.api.bits import bitcast

Pair = tuple[Data, Data | None]
"""Keys and values. If a target has values and its source has none, they are the keys' indices."""


def rank(key: Any) -> Any:
    """An unsigned integer in the keys' order, with nan and NaT last and the zeros equal."""
    if isinstance(key, (np.datetime64, np.timedelta64)):
        return np.uint64(np.int64(key)) + np.uint64(2**63 - 1)
    if isinstance(key, np.floating):
        bits = np.int64(bitcast(key, _signed_like(key)))
        size = bits & np.iinfo(_signed_like(key)).max
        key = (
            np.int64(np.iinfo(_signed_like(key)).max) if key != key else -size if bits < 0 else size
        )
    return np.uint64(key) ^ 1 << 63 if isinstance(key, np.signedinteger) else np.uint64(key)


def _signed_like(key: Any) -> Any:
    return (
        np.int16
        if isinstance(key, np.float16)
        else np.int32
        if isinstance(key, np.float32)
        else np.int64
    )
