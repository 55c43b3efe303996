"""Counter-based random numbers: the same for the same arguments, on every device and in Python."""

import math
from typing import Any

import numpy as np

from offload_compiler.api.bits import bitcast

_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_LOW = 0xFFFFFFFF

Words = tuple[Any, Any, Any, Any]


def _round(words: Words, key_0: Any, key_1: Any, number: int) -> Words:
    first, second = np.uint64(words[0]) * _MULTIPLIERS[0], np.uint64(words[2]) * _MULTIPLIERS[1]
    key_0 = np.uint32((np.uint64(key_0) + number * _KEY_STEPS[0]) & _LOW)
    key_1 = np.uint32((np.uint64(key_1) + number * _KEY_STEPS[1]) & _LOW)
    return (
        np.uint32(second >> 32) ^ words[1] ^ key_0,
        np.uint32(second & _LOW),
        np.uint32(first >> 32) ^ words[3] ^ key_1,
        np.uint32(first & _LOW),
    )


def _five_rounds(words: Words, key_0: Any, key_1: Any, first: int) -> Words:
    words = _round(_round(words, key_0, key_1, first), key_0, key_1, first + 1)
    words = _round(_round(words, key_0, key_1, first + 2), key_0, key_1, first + 3)
    return _round(words, key_0, key_1, first + 4)


def philox(counter: tuple[Any, Any, Any, Any], key: tuple[Any, Any]) -> Words:
    """Philox4x32-10: four random uint32 from four 32-bit counters and two 32-bit keys."""
    words = (
        np.uint32(counter[0]),
        np.uint32(counter[1]),
        np.uint32(counter[2]),
        np.uint32(counter[3]),
    )
    key_0, key_1 = np.uint32(key[0]), np.uint32(key[1])
    return _five_rounds(_five_rounds(words, key_0, key_1, 0), key_0, key_1, 5)


def _halves(number: Any) -> tuple[Any, Any]:
    wide = np.uint64(number) if number >= 0 else bitcast(np.int64(number), np.uint64)
    return wide & _LOW, wide >> 32


def _words(seed: Any, index: Any, draw: Any) -> Words:
    return philox((*_halves(index), *_halves(draw)), _halves(seed))


def random_bits(seed: Any, index: Any, draw: Any) -> Any:
    """A uint64."""
    words = _words(seed, index, draw)
    return np.uint64(words[0]) << np.uint64(32) | np.uint64(words[1])


def _fraction(high: Any, low: Any, dtype: Any) -> Any:
    """In [0, 1), with as many random bits as the type holds."""
    if isinstance(dtype(0), np.float64):
        return (np.float64(np.int32(high >> 5)) * 2.0**26 + np.int32(low >> 6)) * 2.0**-53
    if isinstance(dtype(0), np.float32):
        return np.float32(np.int32(high >> 8)) * 2.0**-24
    raise ValueError("random numbers come as ol.f32 or ol.f64")


def random_uniform(seed: Any, index: Any, draw: Any = 0, dtype: Any = np.float32) -> Any:
    """A number in [0, 1). Give each work-item its own `index`, and count its calls in `draw`."""
    words = _words(seed, index, draw)
    return _fraction(words[0], words[1], dtype)


def uniform_pair(seed: Any, index: Any, draw: Any) -> tuple[Any, Any]:
    """Two float64 in [0, 1), for the price of one."""
    words = _words(seed, index, draw)
    return _fraction(words[0], words[1], np.float64), _fraction(words[2], words[3], np.float64)


def random_normal(seed: Any, index: Any, draw: Any = 0, dtype: Any = np.float32) -> Any:
    """A number from the standard normal distribution, by Box and Muller's method."""
    words = _words(seed, index, draw)
    radius = np.sqrt(-2 * np.log(1 - _fraction(words[0], words[1], dtype)))
    return radius * np.cos(_fraction(words[2], words[3], dtype) * (2 * math.pi))
