"""Where a generator's bits come from. `jit/generators.py` lays out the words of each."""

import math
from typing import Any, NamedTuple

import numpy as np

from offload_compiler.api.bits import bitcast, leading_zeros
from offload_compiler.api.callables import mark_intrinsic
from offload_compiler.api.intrinsics import private
from offload_compiler.api.random import random_bits, random_normal, random_uniform, uniform_pair
from offload_compiler.stdlib.results import require

MODERN, LEGACY, PYTHONS, ROUND = "Generator", "RandomState", "Random", "round"
"""The first three go on from such an object's own state. The last is for a round of a prange."""

NOT_DRAWN = "is not drawn in compiled code"
"""Ends a refusal that leaves a plain loop to Python."""
_BY_ITS_SHAPE = "a log would lose the derivative by this distribution's shape"

OF_NUMPY = (
    *("standard_uniform_f", "standard_normal", "standard_normal_f", "standard_exponential"),
    *("standard_gamma", "beta", "poisson", "binomial", "binomial_btpe"),
    *("interval", "bounded_uint64"),
)
"""NumPy exports these, with `random_` in front."""
OF_C = ("log", "log1p", "exp", "pow", "sin", "cos")
"""NumPy's and Python's numbers have the last bits of the C library's."""
PLACES = {name: at for at, name in enumerate((*OF_NUMPY, *OF_C, "next_double"))}
"""Of each function's address, among the words."""
BITGEN, STATE, BINOMIAL, HAS_SPARE, SPARE, REST = range(len(PLACES), len(PLACES) + 6)
"""Normal numbers come in pairs, so one may be spare. The rest is a binomial's, or a twister."""
TWISTER = 624
_KEY, _INDEX, _COUNT = range(3)


class Writing(NamedTuple):
    """A log of what NumPy's C functions give, for a gradient, which must repeat the draws."""

    items: list[Any]


class Reading(NamedTuple):
    """Such a log, whose first word counts the items that have been read."""

    words: Any


class Engine(NamedTuple):
    kind: str
    words: Any
    log: Writing | Reading | None


def call_address(address: int, result: type, *args: Any) -> Any:
    """A C function. Each argument is passed in its own type."""
    raise NotImplementedError


mark_intrinsic(call_address, "draws.call_address")


def _logged(e: Engine, name: str, result: type, *args: Any) -> Any:
    is_float = isinstance(result(0), np.floating)
    if isinstance(e.log, Reading):
        e.log.words[0] += 1
        word = e.log.words[e.log.words[0]]
        return result(bitcast(word, np.float64)) if is_float else bitcast(word, result)
    value = call_address(e.words[PLACES[name]], result, *args)
    if isinstance(e.log, Writing):
        e.log.items.append(bitcast(np.float64(value) if is_float else value, np.int64))
    return value


def of_numpy(e: Engine, name: str, result: type, *args: Any) -> Any:
    require(e.log is None or (name != "standard_gamma" and name != "beta"), _BY_ITS_SHAPE)
    return _logged(e, name, result, e.words[BITGEN], *args)


def of_c(e: Engine, name: str, ours: Any, *args: float) -> float:
    if e.kind == ROUND or e.log is not None:
        return float(ours(*args))
    return float(call_address(e.words[PLACES[name]], np.float64, *args))


def log(e: Engine, x: float) -> float:
    return of_c(e, "log", np.log, x)


def exp(e: Engine, x: float) -> float:
    return of_c(e, "exp", np.exp, x)


def power(e: Engine, x: float, y: float) -> float:
    return of_c(e, "pow", np.power, x, y)


def new_round() -> Any:
    return private(3, np.int64)


def start_round(words: Any, key: Any, index: Any) -> None:
    words[_KEY], words[_INDEX], words[_COUNT] = key, index, 0


def _position(e: Engine) -> tuple[Any, Any, Any]:
    count = e.words[_COUNT]
    e.words[_COUNT] = count + 1
    return e.words[_KEY], e.words[_INDEX], count


def uniform(e: Engine) -> float:
    if e.kind == ROUND:
        return float(random_uniform(*_position(e), np.float64))
    if e.kind == PYTHONS:
        high = _twisted(e) >> 5
        return (high * 2.0**26 + (_twisted(e) >> 6)) * 2.0**-53
    return float(_logged(e, "next_double", np.float64, e.words[STATE]))


def two_uniforms(e: Engine) -> tuple[float, float]:
    """For a round. Each place that draws holds a copy of Philox, so the fewer the sooner made."""
    first, second = uniform_pair(*_position(e))
    return float(first), float(second)


def uniform32(e: Engine) -> float:
    if e.kind == ROUND:
        return random_uniform(*_position(e))  # type: ignore[no-any-return]
    return of_numpy(e, "standard_uniform_f", np.float32)  # type: ignore[no-any-return]


def normal32(e: Engine) -> float:
    if e.kind == ROUND:
        return random_normal(*_position(e))  # type: ignore[no-any-return]
    return of_numpy(e, "standard_normal_f", np.float32)  # type: ignore[no-any-return]


def normal(e: Engine) -> float:
    if e.kind == ROUND:
        return float(random_normal(*_position(e), np.float64))
    if e.kind == MODERN:
        return float(of_numpy(e, "standard_normal", np.float64))
    if e.words[HAS_SPARE]:
        found, spare = float(bitcast(e.words[SPARE], np.float64)), 0.0
    else:
        found, spare = _by_box_and_muller(e) if e.kind == PYTHONS else _by_the_polar_method(e)
    e.words[HAS_SPARE] = 1 - e.words[HAS_SPARE]
    e.words[SPARE] = bitcast(np.float64(spare), np.int64)
    return found


def _by_the_polar_method(e: Engine) -> tuple[float, float]:
    while True:
        x = 2.0 * uniform(e) - 1.0
        y = 2.0 * uniform(e) - 1.0
        if 0.0 < (square := x * x + y * y) < 1.0:
            factor = math.sqrt(-2.0 * log(e, square) / square)
            return factor * y, factor * x


def _by_box_and_muller(e: Engine) -> tuple[float, float]:
    angle = uniform(e) * math.tau
    radius = math.sqrt(-2.0 * log(e, 1.0 - uniform(e)))
    return of_c(e, "cos", np.cos, angle) * radius, of_c(e, "sin", np.sin, angle) * radius


def up_to(e: Engine, last: Any) -> Any:
    """A uint64 from 0 to `last`, by rejecting what has its number of bits and is larger."""
    if e.kind == MODERN or e.kind == LEGACY:
        return of_numpy(e, "interval", np.uint64, last)
    count = 64 - int(leading_zeros(last + np.uint64(1) if e.kind == PYTHONS else last))
    while (found := _bits(e, max(count, 1))) > last:
        pass
    return found


def _bits(e: Engine, count: int) -> Any:
    if e.kind == ROUND:
        return random_bits(*_position(e)) >> np.uint64(64 - count)
    low = _twisted(e)
    if count <= 32:
        return np.uint64(low >> 32 - count)
    return np.uint64(_twisted(e) >> 64 - count) << np.uint64(32) | np.uint64(low)


def _twisted(e: Engine) -> int:
    """The next 32 bits of MT19937. Its position follows its words."""
    state = e.words[REST:]
    if state[TWISTER] >= TWISTER:
        for k in range(TWISTER):
            joined = state[k] & 0x80000000 | state[(k + 1) % TWISTER] & 0x7FFFFFFF
            state[k] = state[(k + 397) % TWISTER] ^ joined >> 1 ^ (joined & 1) * 0x9908B0DF
        state[TWISTER] = 0
    word = state[state[TWISTER]]
    state[TWISTER] += 1
    word ^= word >> 11
    word ^= word << 7 & 0x9D2C5680
    word ^= word << 15 & 0xEFC60000
    return int(word ^ word >> 18)
