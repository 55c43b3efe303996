"""The values of terms in one launch, for many work-items and rounds at once."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from offload.backend import Grid
from offload.races.footprint import DATA, OPAQUE, Footprint, Loop, bit_of

_MOST_ROUNDS = 130
"""That are followed one by one."""
_MOST_STEPS = 4000


def _divide(divide: np.ufunc) -> Callable[[Any, Any], Any]:
    return lambda a, b: np.where(b == 0, 0, divide(a, np.where(b == 0, 1, b)))


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shl": np.left_shift,
    "shr": np.right_shift,
    "floordiv": _divide(np.floor_divide),
    "mod": _divide(np.remainder),
    "lt": lambda a, b: np.less(a, b).astype(np.int64),
    "eq": lambda a, b: np.equal(a, b).astype(np.int64),
    "not": lambda a: 1 - a,
}


class Known(NamedTuple):
    """Arrays that broadcast. A truth is 0 or 1."""

    value: Any
    is_known: Any

    @property
    def is_true(self) -> Any:
        return self.is_known & (self.value != 0)


_YES, _NO = np.True_, np.False_
_UNKNOWN = Known(np.int64(0), _NO)


class Launch:
    """What the terms can see of one."""

    def __init__(self, footprint: Footprint, grid: Grid, words: Sequence[Any]) -> None:
        self.footprint, self.grid, self.words = footprint, grid, words
        self.uniform: dict[int, Known] = {}


class Points:
    """Work-items by their global ids, each in some round of some loops."""

    def __init__(
        self, launch: Launch, ids: Sequence[Any] = (), rounds: Mapping[int, Any] | None = None
    ) -> None:
        self.launch, self.ids, self.rounds = launch, ids, rounds or {}
        self._values: dict[int, Known] = {}
        self._outer: Points | None = None
        self._loop = 0
        self._steps = [_MOST_STEPS]

    def within(self, loop: int, number: Any) -> "Points":
        inner = Points(self.launch, self.ids, {**self.rounds, loop: number})
        inner._outer, inner._loop, inner._steps = self, bit_of(loop), self._steps
        return inner

    def __getitem__(self, term: int) -> Known:
        varies = self.launch.footprint.varies[term]
        table = self._values if varies & ~DATA else self.launch.uniform
        if (found := table.get(term)) is None:
            is_outer = self._outer is not None and not varies & self._loop
            found = table[term] = self._outer[term] if is_outer else self._compute(term)  # type: ignore[index]
        return found

    def _compute(self, term: int) -> Known:
        name, info, args = self.launch.footprint.terms[term]
        is_data = name == "carried" and self.launch.footprint.varies[term] & DATA
        if is_data or name in OPAQUE:
            return _UNKNOWN
        if name in ("reached", "carried", "after"):
            return self._of_loop(term)
        if not args:
            value = self._leaf(name, info)
            if value is None or (isinstance(value, int) and not -(1 << 63) <= value < 1 << 63):
                return _UNKNOWN
            return Known(np.asarray(value, np.int64 if isinstance(value, int) else None), _YES)
        operands = [self[arg] for arg in args]
        values, is_known = [operand.value for operand in operands], _YES
        if name == "select":
            condition, first, second = operands
            is_chosen_known = np.where(condition.value, first.is_known, second.is_known)
            return Known(np.where(*values), condition.is_known & is_chosen_known)
        for operand in operands:
            is_known = is_known & operand.is_known
        if name in ("both", "either"):
            decisive = int(name == "either")
            first_decides, second_decides = (o.is_known & (o.value == decisive) for o in operands)
            is_decided = first_decides | second_decides
            return Known(np.where(is_decided, decisive, 1 - decisive), is_known | is_decided)
        if name == "index":
            index, extent = values
            index = np.where(index < 0, index + extent, index)
            return Known(index, is_known & (index >= 0) & (index < extent))
        if name in ("wrap", "float"):
            value, is_exact = (_wrapped if name == "wrap" else _on_floats)(*info, *values)
            return Known(value, is_known & is_exact)
        return Known(_ARITHMETIC[name](*values), is_known)

    def _leaf(self, name: str, info: Any) -> Any:
        """None where these points do not tell: a loop's variables are all followed together."""
        shape, group, _ = self.launch.grid
        if name.endswith("_id") and not len(self.ids):
            return None
        match name:
            case "const":
                return info
            case "word":
                return self.launch.words[info]
            case "round":
                return self.rounds.get(info)
            case "global_size":
                return shape[info]
            case "global_id":
                return self.ids[info]
        size = group[info] if group else 1
        if name == "group_size":
            return size
        return self.ids[info] % size if name == "local_id" else self.ids[info] // size

    def _of_loop(self, term: int) -> Known:
        footprint = self.launch.footprint
        name, info, args = footprint.terms[term]
        loop = footprint.loops[number := info[0] if name == "carried" else info]
        if name == "after":
            last = self._last_round(number, loop)
            value, is_known = self.within(number, np.where(last.is_known, last.value, 0))[args[0]]
            return Known(value, is_known & last.is_known)
        if (rounds := self.rounds.get(number)) is None:
            return _UNKNOWN
        if name == "carried":
            found = _UNKNOWN
            for count, inside in self._each_round(number, int(np.max(rounds)) + 1):
                found = _where(rounds == count, inside[term], found)
            return found
        if loop.is_convex:
            first, latest = (self.within(number, n)[loop.goes_on] for n in (0, rounds - 1))
            is_reached = (rounds == 0) | (first.is_true & latest.is_true)
        else:
            last = self._last_round(number, loop, int(np.max(rounds)))
            is_reached = rounds <= last.value
        return Known(np.asarray(is_reached, np.int64), is_reached)

    def _last_round(self, number: int, loop: Loop, most: int = _MOST_ROUNDS) -> Known:
        """Where that is not known, the value is a round that is surely reached."""
        if loop.rounds is not None:
            return self[loop.rounds]
        last, is_known, is_running = np.int64(0), _NO, _YES
        for _, inside in self._each_round(number, most):
            goes_on = inside[loop.goes_on]
            is_known = is_known | (is_running & goes_on.is_known & (goes_on.value == 0))
            is_running = is_running & goes_on.is_true
            last = last + is_running
            if not is_running.any():
                break
        return Known(last, is_known)

    def _each_round(self, number: int, count: int) -> Any:
        previous: Points | None = None
        for each in range(min(count, _MOST_ROUNDS)):
            if self._steps[0] <= 0:
                return
            self._steps[0] -= 1
            inside = self.within(number, each)
            for term, (first, following) in self.launch.footprint.carried_by(number):
                inside._values[term] = self[first] if previous is None else previous[following]
            yield each, inside
            previous = inside


def _where(condition: Any, first: Known, second: Known) -> Known:
    return Known(*(np.where(condition, *pair) for pair in zip(first, second, strict=True)))


def _wrapped(bits: int, is_signed: bool, value: Any) -> tuple[Any, Any]:
    if bits == 64:
        return value, is_signed | (value >= 0)
    half = is_signed << bits - 1
    return ((value + half) & (1 << bits) - 1) - half, _YES


def _on_floats(ufunc: str, dtype: str, *values: Any) -> tuple[Any, Any]:
    """Floats of every width are held as float64."""
    result = getattr(np, ufunc)(*values)
    if dtype[0] == "f":
        return np.asarray(result).astype(dtype).astype(np.float64), _YES
    if dtype == "bool":
        return np.asarray(result, np.int64), _YES
    fits = (result >= np.iinfo(dtype).min) & (result < min(np.iinfo(dtype).max, 1 << 62))
    return np.where(fits, result, 0).astype(np.int64), fits
