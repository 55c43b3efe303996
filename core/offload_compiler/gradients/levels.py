"""What rewritten code calls. Each derivative that is being taken is a level, within the last.

A level notes what it needs of an operation, and hands it to the level outside. The outermost is a
plain `Level`, which only runs it. What a level computes for itself it hands out too, so that its
derivatives have derivatives, and no level mistakes another's perturbation for its own.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from offload.errors import GradientError
from offload.runtime.layout import BASIC_INDICES, is_basic
from offload_compiler.gradients.primitives import Rule, Site

NUMBERS = frozenset(
    [float, complex, *(np.dtype(code).type for code in np.typecodes["AllFloat"])],
)
"""The types of the numbers that can be active."""
SEQUENCES = (tuple, list)
NO_KEYWORDS: Mapping[str, Any] = MappingProxyType({})
REPLACE = 0
"""As a write's sign: the value takes the elements' place, and is not added to them."""

Traced = Callable[[Callable[..., Any]], Callable[..., Any]]
"""Gives the function whose operations go through `current()`."""


class _Nowhere:
    def error(self, cause: str, cure: str) -> Exception:
        return GradientError(f"{cause}; {cure}")


NOWHERE: Site = _Nowhere()


class Level:
    def is_active(self, value: object) -> bool:
        """Of a number or an array: whether any level has a derivative for it."""
        return False

    def is_tainted(self, value: object) -> bool:
        """Whether forward mode has lost its derivative. Reverse mode learns that only later."""
        return False

    def holds_active(self, array: Any) -> bool:
        """Whether its memory is active, whatever its own dtype."""
        return False

    def was_written(self, array: Any) -> bool:
        """Whether any level saw a write to its memory, since it met that."""
        return False

    def follows(self, array: Any) -> bool:
        """Whether any level must hear of a write to it."""
        return False

    def has_viewed(self, lender: object) -> bool:
        """Whether any level has met a NumPy array in the memory of a bytearray or the like."""
        return False

    def apply(self, rule: Rule, args: Any, kwargs: Mapping[str, Any], site: Site) -> Any:
        result = rule.run(*args, **kwargs) if kwargs else rule.run(*args)
        if type(result) in NUMBERS:
            return -(-result)  # noqa: B002 (a new object, since a number is active by identity)
        if isinstance(result, SEQUENCES):
            return like(result, [-(-x) if type(x) in NUMBERS else x for x in result])  # noqa: B002
        return result

    def write(self, array: Any, key: Any, value: Any, sign: int, site: Site) -> None:
        """`array[key] = value`, or with a sign `+=` or `-=`. Repeated indices add up."""
        if sign == REPLACE:
            array[key] = value
        elif key is ...:
            _add(array, value, sign)
        elif not is_viewing(key):
            np.add.at(array, key, value)
        elif type(array) is np.ndarray and sign > 0:
            array[key] += value
        else:
            array[key] = _add(array[key], value, sign)

    def launch(
        self, launcher: Any, args: Any, kwargs: Mapping[str, Any], site: Site, eager: bool = False
    ) -> None:
        """With `eager`, a kernel that has no derivative is refused before it runs."""
        if kwargs:
            launcher(*args, **kwargs)
        else:
            launcher(*args)

    def mark(self, value: Any, refusal: Refusal, sources: list[Any]) -> None:
        """Taints a new number, or an array."""

    def forget(self, array: Any) -> None:
        """After its shape or its dtype was assigned to."""

    def get_item(self, array: Any, key: Any, site: Site) -> Any:
        return array[key]

    def element(self, array: Any, key: Any) -> Any:
        """`get_item`, for integers that select one float of a NumPy array."""
        return array[key]

    def set_item(self, array: Any, key: Any, value: Any, site: Site) -> None:
        self.write(array, key, value, REPLACE, site)

    def add_into(self, array: Any, value: Any, sign: int, site: Site) -> None:
        self.write(array, ..., value, sign, site)

    def add_at(self, array: Any, key: Any, value: Any, site: Site) -> None:
        self.write(array, key, value, 1, site)


def _add(target: Any, value: Any, sign: int) -> Any:
    if sign > 0:
        target += value
    else:
        target -= value
    return target


class Refusal:
    """Why a value has no derivative."""

    def __init__(self, site: Site, cause: str, cure: str) -> None:
        self._site, self._cause, self._cure = site, cause, cure

    def error(self) -> Exception:
        return self._site.error(self._cause, self._cure)


def is_viewing(key: Any) -> bool:
    """Whether an index selects a view, or one element."""
    if (kind := type(key)) in BASIC_INDICES or kind is str:
        return True
    if kind is tuple and BASIC_INDICES.issuperset(map(type, key)):
        return True
    if kind is list:
        return bool(key) and all(type(name) is str for name in key)
    return is_basic(key)


def like(sequence: Any, items: Iterable[Any]) -> Any:
    """A list, a tuple or a named tuple, as `sequence` is."""
    return sequence_of(type(sequence), items)


def sequence_of(kind: Any, items: Iterable[Any]) -> Any:
    return kind(*items) if hasattr(kind, "_fields") else kind(items)


PLAIN = Level()


class _Thread(threading.local):
    level: Any = None


_thread = _Thread()


def current() -> Any:
    """This thread's innermost level, or None."""
    return _thread.level


def make_current(level: Level | None) -> Level | None:
    """Gives the one that was."""
    before, _thread.level = _thread.level, None if level is PLAIN else level
    return before  # type: ignore[no-any-return]


@contextlib.contextmanager
def suspended(level: Level | None = None) -> Iterator[None]:
    """For code that no level is to see, or only those from `level` outwards."""
    before = make_current(level)
    try:
        yield
    finally:
        make_current(before)
