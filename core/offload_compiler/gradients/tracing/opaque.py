"""Runs code that is not traced, and judges from the call what it has written."""

import io
import mmap
import operator
import os
from array import ArrayType
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from offload_compiler.gradients.differentiating import Differentiating
from offload_compiler.gradients.levels import current, suspended
from offload_compiler.gradients.tracing.changes import written_by_callbacks
from offload_compiler.gradients.tracing.libraries import FOREIGN
from offload_compiler.gradients.tracing.reach import (
    ARRAYS,
    INERT,
    NUMBERS,
    Reach,
    name_of_file,
    path_of,
)
from offload_compiler.gradients.tracing.scopes import here
from offload_compiler.gradients.tracing.sites import Site
from offload_compiler.gradients.tracing.watches import (
    Watch,
    holds_floats,
    is_writable,
    may_hide_values,
)

_CURE = "give it a rule with ol.custom_vjp, or pass its arguments through ol.stop_gradient"
_WRITE_NO_ARRAY = frozenset(["builtins", "math", "cmath", "logging", "warnings", "matplotlib"])
_RETURN_NOTHING = _WRITE_NO_ARRAY | {"numpy", "pickle", "json", "queue", "offload"}
"""They may return None, and yet write no array in a way that its bytes do not show."""
_FILL_ANY_ARRAY = frozenset([FOREIGN, "mpi4py"])
_BUFFERS = (io.IOBase, bytearray, memoryview, mmap.mmap, ArrayType)
_BORROW = ("as_tensor", "asarray", "from_dlpack", "from_numpy", "frombuffer")
_CONCURRENT = frozenset(["threading", "thread", "concurrent", "multiprocessing"])
_WAITS = frozenset(["join", "result", "wait", "get", "shutdown", "sleep", "__exit__", "__next__"])
_SHARED_INTEGERS = range(-5, 257)
"""Python has one object for each, which no mark may go on."""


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


def _libraries_of(function: Any, receiver: Any, args: Sequence[Any]) -> set[str]:
    """An operator or a builtin is done by the library of its operands."""
    is_generic = getattr(function, "__module__", None) in ("_operator", "builtins")
    involved = (function, receiver, *(args if is_generic and function is not print else ()))
    return set(filter(None, map(here.scope.library_behind, involved)))


class _Call:
    def __init__(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs
        self.name = getattr(function, "__name__", None)
        self.receiver = receiver = _receiver_of(function)
        self.given = [receiver, *args, *kwargs.values()]
        self.held = _held_by(receiver)
        self.package = _package_of(function, receiver)
        self.libraries = _libraries_of(function, receiver, args)
        self.only_reads = (
            self.package in _WRITE_NO_ARRAY
            and isinstance(receiver, (type, str, *INERT))
            and not any(function is each for each in (eval, exec, setattr))
        )

    def watch(self, level: Differentiating, site: Site, why: tuple[str, str]) -> Watch:
        if not self.libraries:
            return Watch(level, site, why, self.given, self.function)
        behind = [self.function, self.receiver]  # which may hand out what an earlier call left
        return Watch(level, site, why, self.given[1:], behind, self.libraries)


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
    why = why or (f"the gradient would go through {_name_of(function)}, which has no rule", _CURE)
    call, changed = _Call(function, args, kwargs), list[Any]()
    watch = call.watch(level, site, why)
    writable = [] if call.only_reads else list(filter(is_writable, watch.reach.arrays))
    watch.remember(writable)
    if call.package in _CONCURRENT:
        _prepare_for_other_threads(level, site, writable)
    try:
        with level.unseen(writable) as changed, suspended():
            result = function(*args, **kwargs)
    except BaseException as error:
        watch.result(error)
        raise
    finally:
        for array in changed if watch.sources else ():
            watch.taint(array)
        if here.scope.pending and call.name in _WAITS:
            _settle_pending()
    _note_shared_memory(call, result)
    if not watch.sources:
        return result
    if call.package in _CONCURRENT:
        here.scope.pending.append((watch, call.receiver if result is None else result))
    for array in list(_outputs_of(call, result, watch.reach, level)):
        if isinstance(array, ARRAYS) and holds_floats(array) and is_writable(array):
            watch.taint(array)
    if result is None or type(result) is int:
        _mark_what_was_told(watch, call.package, call.given)
    is_changed_in_place = any(each is result for each in call.given) and may_hide_values(result)
    if is_changed_in_place or (function is hash and result not in _SHARED_INTEGERS):
        watch.mark(result)
    return watch.result(result)


def _note_shared_memory(call: _Call, result: Any) -> None:
    scope = here.scope
    if type(result) is np.memmap and result.filename and is_writable(result):
        scope.files.setdefault(path_of(os.fspath(result.filename)), result)
    if type(result) is np.ndarray and result.base is not None:
        scope.share_views([result])
    if call.name in _BORROW and call.args and type(array := call.args[0]) is np.ndarray:
        for name in call.libraries:
            scope.libraries[name].share(array)


def _outputs_of(call: _Call, result: Any, reach: Reach, level: Differentiating) -> Iterator[Any]:
    """What a call is meant to write, though at this point it may have left the same bytes."""
    given, receiver = call.given, call.receiver
    if not _FILL_ANY_ARRAY.isdisjoint(call.libraries):
        yield from reach.arrays
    for key, value in call.kwargs.items():
        if key.startswith("out") or (key.startswith("overwrite") and value is True):
            yield result if value is True else value
    if result is None and call.package not in _RETURN_NOTHING:
        yield from (each for each in given if not level.is_active(each))
    elif not level.is_active(result) or sum(each is result for each in given) > 1:
        yield from (each for each in given if each is result)
    if call.function is operator.setitem:
        yield call.args[0]
    if result is None and _fills_its_object(call, level):
        yield from Reach(here.scope, [receiver]).arrays
    if not call.only_reads:
        yield from written_by_callbacks(here.scope, reach, [*given[1:], *call.held])


def _fills_its_object(call: _Call, level: Differentiating) -> bool:
    if isinstance(call.receiver, np.ndarray | memoryview):
        return call.name == "__setitem__" or not level.is_active(call.receiver)
    return call.package == "scipy" and hasattr(call.receiver, "shape")  # a sparse matrix


def _held_by(receiver: Any) -> list[Any]:
    """A thread or a solver holds its callback, and that one's arguments."""
    if isinstance(receiver, (type, *INERT)) or here.scope.owns(str(type(receiver).__module__)):
        return []
    return [*vars(receiver).values()] if type(receiver).__dictoffset__ else []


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
