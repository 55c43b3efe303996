"""Lends a generator's state to a region that runs in order, or draws a key for a prange."""

import contextlib
import ctypes
import functools
import sys
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from offload import system
from offload.runtime.host_arrays import HostArray
from offload_compiler.stdlib.draws.engines import (
    BINOMIAL,
    BITGEN,
    HAS_SPARE,
    LEGACY,
    MODERN,
    OF_C,
    OF_NUMPY,
    PLACES,
    PYTHONS,
    REST,
    SPARE,
    STATE,
    TWISTER,
)

_REENTRANT = type(threading.RLock())
_WORDS_OF_A_BINOMIAL = 32
"""NumPy's `binomial_t`, with room to spare."""


def key_from(generator: Any) -> np.int64:
    if type(generator).__name__ == PYTHONS:
        bits = generator.getrandbits(64)
    else:  # a word has 32 bits or 64
        first, second = _bit_generator_of(generator).random_raw(2).tolist()
        bits = (first << 32 ^ second) % (1 << 64)
    return np.int64(bits - (1 << 63))


def _bit_generator_of(generator: Any) -> Any:
    """A RandomState has no public name for it."""
    return getattr(generator, "_bit_generator")  # noqa: B009


def _address_of(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


@functools.cache
def _addresses(kind: str) -> HostArray:
    words = np.zeros(REST + (TWISTER + 1 if kind == PYTHONS else _WORDS_OF_A_BINOMIAL), np.int64)
    for name in OF_C:
        words[PLACES[name]] = system.find_symbol(name)
    if kind != PYTHONS:
        numpys = ctypes.CDLL(sys.modules["numpy.random._generator"].__file__)
        for name in OF_NUMPY:
            words[PLACES[name]] = _address_of(getattr(numpys, f"random_{name}"))
    return words


@contextlib.contextmanager
def lent(generators: Sequence[Any]) -> Iterator[list[HostArray]]:
    """The words of each. Afterwards it stands where the draws from them have left it."""
    with contextlib.ExitStack() as stack:
        numpys = (each for each in generators if type(each).__name__ != PYTHONS)
        locks = sorted({_bit_generator_of(each).lock for each in numpys}, key=id)
        # Reading and setting a state may take the lock, which older releases cannot enter twice.
        for lock in (each for each in locks if type(each) is _REENTRANT):
            stack.enter_context(lock)
        distinct = {id(each): each for each in generators}
        words = {at: stack.enter_context(_words_of(each)) for at, each in distinct.items()}
        for lock in locks:
            stack.enter_context(lock)
        yield [words[id(each)] for each in generators]


@contextlib.contextmanager
def _words_of(generator: Any) -> Iterator[HostArray]:
    words = _addresses(kind := type(generator).__name__).copy()
    reals, spare = words.view(np.float64), None
    if kind == PYTHONS:
        version, words[REST:], spare = generator.getstate()
    else:
        interface = _bit_generator_of(generator).ctypes
        words[BITGEN], words[STATE] = interface.bit_generator.value, interface.state_address
        words[PLACES["next_double"]] = ctypes.c_int64.from_buffer(interface.next_double).value
        words[BINOMIAL] = words.ctypes.data + REST * words.itemsize
    if kind == LEGACY and (state := generator.get_state(legacy=False))["has_gauss"]:
        spare = state["gauss"]
    if spare is not None:
        words[HAS_SPARE], reals[SPARE] = 1, spare
    before = words.tobytes()
    try:
        yield words
    finally:
        left = float(reals[SPARE]) if words[HAS_SPARE] else None
        if kind == PYTHONS and words.tobytes() != before:
            generator.setstate((version, tuple(words[REST:].tolist()), left))
        elif kind != MODERN and left != spare:
            changed = {"has_gauss": int(left is not None), "gauss": left or 0.0}
            generator.set_state(generator.get_state(legacy=False) | changed)
