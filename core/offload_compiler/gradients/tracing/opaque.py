"""Runs code that is not traced, and taints all that it may have computed from active values."""

import io
import math
import mmap
import numbers
import os
import time
from array import ArrayType
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from offload.runtime.array import Array
from offload.runtime.host_arrays import is_writeable
from offload_compiler.gradients import levels
from offload_compiler.gradients.differentiating import Differentiating
from offload_compiler.gradients.levels import current, suspended
from offload_compiler.gradients.tracing.libraries import FOREIGN, PROCESSES
from offload_compiler.gradients.tracing.reach import (
    ARRAYS,
    CONTAINERS,
    INERT,
    NUMBERS,
    Reach,
    is_numpys_text,
    name_of_file,
    owner_of,
    path_of,
)
from offload_compiler.gradients.tracing.scopes import here
from offload_compiler.gradients.tracing.sites import Site

_CURE = "give it a rule with ol.custom_vjp, or pass its arguments through ol.stop_gradient"
_CONSTANTS = {id(getattr(m, name)) for m in (math, np) for name in ("pi", "e", "inf", "nan")}
_WRITE_NO_ARRAY = frozenset(["builtins", "math", "cmath", "logging", "warnings", "matplotlib"])
_RETURN_NOTHING = _WRITE_NO_ARRAY | {"numpy", "pickle", "json", "queue", "offload"}
"""They may return None, and yet write no array in a way that its bytes do not show."""
_FILL_ANY_ARRAY = frozenset([FOREIGN, "mpi4py"])
_FILE_CLOCKS_LAG_NS = 10_000_000
_BUFFERS = (io.IOBase, bytearray, memoryview, mmap.mmap, ArrayType)
_CONCURRENT = frozenset(["threading", "thread", "concurrent", "multiprocessing"])
_WAITS = frozenset(["join", "result", "wait", "get", "shutdown", "sleep", "__exit__", "__next__"])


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
        self.reach = Reach(self._scope, given)
        self._given = {*self.reach.seen}
        self._given_arrays = self.reach.arrays[:]
        self.reach.add([behind])
        self._libraries, self._start = libraries, time.time_ns() - _FILE_CLOCKS_LAG_NS
        for name in libraries:
            self.reach.add_library(name)
        if PROCESSES in libraries:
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
            if _may_hide_values(value):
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


def _receiver_of(function: Any) -> Any:
    """What a call works on besides its arguments. A cache is no such thing."""
    if hasattr(function, "__self__"):
        return function.__self__
    return None if hasattr(function, "__wrapped__") or hasattr(function, "__code__") else function


def _package_of(function: Any, receiver: Any) -> str:
    is_method = not isinstance(receiver, (type, *INERT))
    module = type(receiver).__module__ if is_method else getattr(function, "__module__", None)
    return str(module).partition(".")[0].lstrip("_")


def _name_of(function: Any) -> str:
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", None)
    owner = type(getattr(function, "__self__", function)).__name__
    return f"{name}()" if isinstance(name, str) and "__" not in name else f"this use of {owner}"


def run_opaque(
    site: Site,
    function: Any,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    why: tuple[str, str] | None = None,
) -> Any:
    """`why` is the cause and the cure of the error, should one of its values matter."""
    if (level := current()) is None:
        return function(*args, **kwargs)
    receiver = _receiver_of(function)
    given, package = [receiver, *args, *kwargs.values()], _package_of(function, receiver)
    why = why or (f"the gradient would go through {_name_of(function)}, which has no rule", _CURE)
    if libraries := _libraries_of(function, receiver, args):
        # Its object may hand out what it has kept from an earlier call.
        watch = Watch(level, site, why, given[1:], [function, receiver], libraries)
    else:
        watch = Watch(level, site, why, given, function)
    changed: list[Any] = []
    only_reads = package in _WRITE_NO_ARRAY and isinstance(receiver, (type, str, *INERT))
    only_reads &= not any(function is each for each in (eval, exec, setattr))
    writable = [] if only_reads else list(filter(is_writable, watch.reach.arrays))
    watch.remember(writable)
    if package in _CONCURRENT:
        _prepare_for_other_threads(level, site, writable)
    result = None
    try:
        with level.unseen(writable) as changed, suspended():
            result = function(*args, **kwargs)
    except BaseException as error:
        watch.result(error)
        raise
    finally:
        for array in changed if watch.sources else ():
            watch.taint(array)
        if here.scope.pending and getattr(function, "__name__", None) in _WAITS:
            _settle_pending()
    if type(result) is np.memmap and result.filename and is_writable(result):
        here.scope.files.setdefault(path_of(os.fspath(result.filename)), result)
    if not watch.sources:
        return result
    if package in _CONCURRENT:
        here.scope.pending.append((watch, receiver if result is None else result))
    outputs = [value for key, value in kwargs.items() if key.startswith("out")]
    if any(value is True for key, value in kwargs.items() if key.startswith("overwrite")):
        outputs.append(result)
    if not _FILL_ANY_ARRAY.isdisjoint(libraries):
        outputs = watch.reach.arrays[:]
    _taint_what_was_filled(level, watch, package, given, result, outputs)
    if result is None or type(result) is int:
        _mark_what_was_told(watch, package, given)
    elif any(each is result for each in given) and _may_hide_values(result):
        watch.mark(result)
    if function is hash:
        watch.mark(result)
    return watch.result(result)


def _libraries_of(function: Any, receiver: Any, args: Sequence[Any]) -> set[str]:
    """An operator or a builtin is done by the library of its operands."""
    is_generic = getattr(function, "__module__", None) in ("_operator", "builtins")
    involved = (function, receiver, *(args if is_generic else ()))
    return set(filter(None, map(here.scope.library_behind, involved)))


def _may_hide_values(value: Any) -> bool:
    return not isinstance(value, (type, str, bytes, *INERT, *NUMBERS, *ARRAYS, *CONTAINERS))


def _taint_what_was_filled(
    level: Differentiating,
    watch: Watch,
    package: str,
    given: Sequence[Any],
    result: Any,
    outputs: list[Any],
) -> None:
    """What a call is meant to write, though at this point it may have left the same bytes."""
    if result is None and package not in _RETURN_NOTHING:
        outputs += [each for each in given if not level.is_active(each)]
    elif not level.is_active(result) or sum(each is result for each in given) > 1:
        outputs += [each for each in given if each is result]
    for array in outputs:
        if isinstance(array, ARRAYS) and holds_floats(array) and is_writable(array):
            watch.taint(array)


def _mark_what_was_told(watch: Watch, package: str, given: Sequence[Any]) -> None:
    """A call that gives nothing may have left its values in its object, or in a file."""
    for position, value in enumerate(given):
        is_holder = not position and not isinstance(value, (type, *INERT, *NUMBERS, *ARRAYS))
        if isinstance(value, _BUFFERS) or (is_holder and package not in _CONCURRENT | {"numpy"}):
            watch.mark(value.obj if type(value) is memoryview else value)
        is_named = package != "builtins" or isinstance(value, io.IOBase)
        if is_named and (name := name_of_file(value)) and _may_exist(name):
            here.scope.files[path_of(name)] = watch.taint(0.0, fresh=True)


def _may_exist(name: str) -> bool:
    endings = (".npy", ".npz", ".mat")
    return any(map(os.path.isfile, [name, *(path_of(name) + each for each in endings)]))


def _prepare_for_other_threads(level: Differentiating, site: Site, writable: Sequence[Any]) -> None:
    """They may write at any time, so the tape must keep now what it needs of these arrays."""
    for array in writable:
        if 0 not in array.strides and not level.is_active(array):
            level.set_item(array, ..., array.copy(), site)


def _settle_pending() -> None:
    pending = here.scope.pending
    running = [each for each in pending if _is_running(each[1])]
    for watch, _ in pending:
        watch.settle()
    pending[:] = running


def _is_running(task: Any) -> bool:
    if hasattr(task, "is_alive"):
        return task.ident is None or bool(task.is_alive())
    if has_ended := getattr(task, "done", None) or getattr(task, "ready", None):
        return not has_ended()
    return getattr(task, "gi_frame", None) is not None
