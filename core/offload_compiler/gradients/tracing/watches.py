"""Taints all that code which is not traced may have computed from active values."""

import math
import numbers
import time
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from offload.runtime.array import Array
from offload.runtime.host_arrays import is_writeable
from offload_compiler.gradients import levels
from offload_compiler.gradients.differentiating import Differentiating
from offload_compiler.gradients.tracing.libraries import ENVIRONMENT, PROCESSES
from offload_compiler.gradients.tracing.reach import (
    ARRAYS,
    CONTAINERS,
    INERT,
    NUMBERS,
    Reach,
    is_numpys_text,
    owner_of,
)
from offload_compiler.gradients.tracing.scopes import here
from offload_compiler.gradients.tracing.sites import Site

_CONSTANTS = {id(getattr(m, name)) for m in (math, np) for name in ("pi", "e", "inf", "nan")}
_FILE_CLOCKS_LAG_NS = 10_000_000


def _bytes_of(array: Any) -> bytes:
    return (array.numpy() if type(array) is Array else array).tobytes()


def is_writable(array: Any) -> bool:
    return type(array) is Array or is_writeable(array)


def holds_floats(array: Any) -> bool:
    return array.dtype.kind in "fc" or array.dtype.names is not None


class Watch:
    """From before such code runs. `given` are its arguments, and `behind` what else it reaches."""

    def __init__(
        self,
        level: Differentiating,
        site: Site,
        why: tuple[str, str],
        given: Sequence[Any],
        behind: Any = None,
        libraries: Collection[str] = (),
    ) -> None:
        self._level, self._site, self._why, self._scope = level, site, why, here.scope
        self._roots = [*given, behind]
        if libraries and not self._scope.knows_views:
            self._scope.knows_views = True
            self._scope.share_views(Reach(self._scope, self._scope.roots).arrays)
        self.reach = Reach(self._scope, given)
        self._given = {*self.reach.seen}
        self._given_arrays = self.reach.arrays[:]
        self.reach.add([behind])
        self._libraries, self._start = libraries, time.time_ns() - _FILE_CLOCKS_LAG_NS
        for name in libraries:
            self.reach.add_library(name)
        if PROCESSES in libraries:
            self.reach.add_library(ENVIRONMENT)
            self.reach.tokens += self._scope.files.values()
        self.sources = self.reach.sources(level)
        self._before: list[tuple[Any, bytes]] = []

    def remember(self, arrays: Sequence[Any]) -> None:
        """So that `settle` sees whether these have changed."""
        self._before = [(a, _bytes_of(a)) for a in arrays if holds_floats(a) and self.sources]

    def taint(self, value: Any, *, fresh: bool = False) -> Any:
        return self._level.taint(value, self._site, *self._why, self.sources, fresh=fresh)

    def mark(self, holder: Any) -> None:
        self._scope.marks[id(holder)] = holder, self.taint(0.0, fresh=True)

    def tell_libraries(self) -> None:
        for name in self._libraries if self.sources else ():
            library = self._scope.libraries[name]
            library.token = self.taint(0.0, fresh=True)
            library.told_at = library.told_at or self._start
            for array in filter(is_writable, library.arrays):
                if not self._level.is_active(array):  # though it may have the same bytes
                    self.taint(array)

    def taint_passive(self, reach: Reach) -> None:
        """All in it that has no derivative yet."""
        for value in (*reach.numbers, *filter(holds_floats, reach.arrays)):
            if not (id(value) in _CONSTANTS or self._level.is_active(value)):
                self.taint(value)
        for value in reach.seen.values():
            if may_hide_values(value):
                self.mark(value)

    def result(self, value: Any) -> Any:
        """What the code gave. It may as well have left things in what it reached."""
        if not self.sources:
            return value
        value = self._renewed(value)
        self._taint_new(Reach(self._scope, [value]), self._given, self._given_arrays)
        self.settle()
        return value

    def disowned(self, value: Any) -> Any:
        """A tainted copy, where the value itself may be sound for its other readers."""
        if type(value) in (tuple, list):
            return type(value)(map(self.disowned, value))
        if isinstance(value, ARRAYS) and holds_floats(value):
            return self.taint(value.copy())
        return (
            self.taint(value, fresh=True) if type(value) in levels.NUMBERS else self.result(value)
        )

    def settle(self) -> None:
        for array, before in self._before:
            if _bytes_of(array) != before:
                self.taint(array)
        self.tell_libraries()
        self._taint_new(Reach(self._scope, self._roots), self.reach.seen, self.reach.arrays)

    def _renewed(self, value: Any) -> Any:
        """A number may be a library's constant, which must not be tainted for all its users."""
        if id(value) in self._given or isinstance(value, (type, *INERT, *ARRAYS)):
            return value
        if type(value) in levels.NUMBERS:
            return self.taint(value, fresh=True)
        if type(value) is tuple:
            return tuple(map(self._renewed, value))
        if type(value) is list:
            value[:] = map(self._renewed, value)
        elif type(value) not in CONTAINERS:
            self.mark(value)
        return value

    def _taint_new(self, after: Reach, known: Any, arrays: Sequence[Any]) -> None:
        is_active = self._level.is_active
        owners = {id(owner_of(each)) for each in filter(holds_floats, arrays)}
        for number in after.numbers:
            if not (id(number) in known or id(number) in _CONSTANTS or is_active(number)):
                self.taint(number)
        for array in filter(holds_floats, after.arrays):
            is_view = id(owner_of(array)) in owners or (is_active(array) and _is_borrowed(array))
            if not is_view:
                self.taint(array)
        for key, value in after.seen.items():
            is_text = isinstance(value, str | bytes | bytearray) and len(value) > 1
            is_number = isinstance(value, numbers.Number) and not isinstance(value, INERT)
            if key in known:
                continue
            if is_text or (is_number and type(value) not in levels.NUMBERS):
                self.mark(value)
            if is_numpys_text(value):
                self._scope.text = self.taint(0.0, fresh=True)


def _is_borrowed(array: Any) -> bool:
    return type(array) is np.ndarray and not owner_of(array).flags.owndata  # type: ignore[attr-defined]


def may_hide_values(value: Any) -> bool:
    return not isinstance(value, (type, str, bytes, *INERT, *NUMBERS, *ARRAYS, *CONTAINERS))
