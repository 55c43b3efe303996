"""What native code has beyond the kernel language. Addresses are plain integers."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from offload_compiler.api.callables import mark_intrinsic

F = TypeVar("F", bound=Callable[..., Any])

EXPORTED: dict[str, Any] = {}


def _primitive(function: F) -> F:
    mark_intrinsic(function, f"native.{function.__name__}")
    return function


def exported(function: F) -> F:
    """Compile as a C function on 64-bit integers. Calls of it are not inlined by the front end."""
    EXPORTED[function.__name__] = function
    return _primitive(function)


@_primitive
def at(address: int, layout: np.dtype[Any]) -> Any:
    """The record at an address."""


@_primitive
def words_at(address: int) -> Any:
    """The 64-bit integers from an address on."""


@_primitive
def stack(size: int) -> Any:
    """The address of `size` bytes that last until the exported function returns."""


@_primitive
def c_call(function: str | int, *args: int) -> Any:
    """Call a C function by name or by address. A result narrower than 64 bits needs a cast.

    The function must not be variadic: macOS on Arm passes such arguments in a way of its own.
    """


@_primitive
def unsigned_long(result: int) -> Any:
    """The cast for that type of C's, which has 32 bits on Windows."""


@_primitive
def pause() -> None:
    """Tell the CPU that this thread is spinning."""


@_primitive
def ordered(operation: str, record: Any, field: str, *values: int) -> Any:
    """A sequentially consistent "load", "add", "exchange" or "cas". Returns the old value."""


def nanoseconds(clock: str | int) -> int:
    """By `system.CLOCK`, which returns the time before Python 3.13, and from then on stores it."""
    stored = stack(8)
    words_at(stored)[0] = 0
    returned = c_call(clock, stored)
    return int(words_at(stored)[0] or returned)
