"""What the host works out before a launch: the premises of a kernel's code, and its constants.

A prologue is a list of steps over 64-bit words. The kernel's arguments are the first words, and
each step adds one. A step is an operation and its operands, each of them a word's position or the
name of one of the launch's sizes. The fast path has the same operations but `fma`, in native code.
"""

import math
import operator
import struct
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from offload.backend import Pointer

Step = Sequence[Any]

CONSTANT = "constant"
"""Its operand is the word itself."""
ON_DEVICE = "on_device"
"""Whether a pointer is to the device's own memory, and neither pinned nor managed."""

_WORD, _DOUBLE = struct.Struct("<q"), struct.Struct("<d")
_SIGN, _SPAN = 1 << 63, 1 << 64


def _on_doubles(operation: Callable[..., Any]) -> Callable[..., int]:
    def on_words(*words: int) -> int:
        with np.errstate(all="ignore"):
            return word_of(operation(*np.array(words, np.int64).view(np.float64)))

    return on_words


def _fma(x: float, y: float, z: float) -> float:
    if not all(map(math.isfinite, (x, y, z))):
        return z if math.isfinite(x) and math.isfinite(y) else x * y + z
    exact = Fraction(x) * Fraction(y) + Fraction(z)
    try:
        return float(exact) if exact else x * y + z
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


OPERATIONS: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "min": min,
    "max": max,
    "lt": operator.lt,
    "le": operator.le,
    "eq": operator.eq,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": lambda word, count: word << (count & 63),
    "shr": lambda word, count: word >> (count & 63),
    "floordiv": lambda dividend, divisor: divisor and dividend // divisor,
    "select": lambda condition, first, second: first if condition else second,
    "to_double": lambda word: word_of(float(word)),
    "widen": lambda word: word_of(float(np.uint32(word & 0xFFFFFFFF).view(np.float32))),
    "truncate": _on_doubles(lambda x: int(min(max(float(x), -_SIGN), _SIGN - 1)) if x == x else 0),
    "narrow": _on_doubles(np.float32),
    "fadd": _on_doubles(operator.add),
    "fsub": _on_doubles(operator.sub),
    "fmul": _on_doubles(operator.mul),
    "fdiv": _on_doubles(operator.truediv),
    "flt": _on_doubles(operator.lt),
    "fle": _on_doubles(operator.le),
    "sqrt": _on_doubles(np.sqrt),
    "fma": _on_doubles(_fma),
}


def word_of(value: Any) -> int:
    """A narrower number lies in the low bits. A buffer has no address, only an offset."""
    if isinstance(value, int):
        return value
    if isinstance(value, Pointer):
        handle = value.memory.handle
        return value.offset + (handle if type(handle) is int else 0)
    data = _DOUBLE.pack(value) if isinstance(value, float) else value.tobytes()
    return int.from_bytes(data, "little", signed=len(data) == _WORD.size)


class Prologue:
    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps = steps
        self._inputs = [*{o: None for name, *rest in steps if name != CONSTANT for o in rest}]
        self._last: tuple[object, dict[Any, int]] = None, {}

    def run(self, arguments: Sequence[Any], sizes: Mapping[str, int]) -> Mapping[Any, int]:
        """The words that it reads and makes, by position."""
        count = len(arguments)
        read = {at: arguments[at] for at in self._inputs if type(at) is int and at < count}
        words: dict[Any, int] = {at: word_of(value) for at, value in read.items()}
        words.update(sizes)
        on_host = {at for at, v in read.items() if type(v) is Pointer and v.memory.host_address}
        if (last := self._last)[0] == (key := (*words.values(), on_host)):
            return last[1]
        for position, (name, *operands) in enumerate(self.steps, count):
            if name in (CONSTANT, ON_DEVICE):
                word = operands[0] if name == CONSTANT else operands[0] not in on_host
            else:
                word = OPERATIONS[name](*[words[operand] for operand in operands])
            words[position] = (word + _SIGN) % _SPAN - _SIGN
        self._last = key, words
        return words


def as_number(word: int, format: str) -> Any:
    """A word as the parameter of that format."""
    if format in "fd":
        return np.frombuffer(_WORD.pack(word), np.float32 if format == "f" else np.float64)[0]
    return word
