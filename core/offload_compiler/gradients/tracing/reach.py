"""All that code which is not traced can get at, from the values that it is given."""

import contextlib
import ctypes
import enum
import functools
import gc
import io
import logging
import mmap
import os
import stat
import types
import weakref
from array import ArrayType
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from offload.launch.launcher import Launcher, kernel_of
from offload.runtime.array import Array
from offload.runtime.elements import region_of
from offload_compiler.api.bytecode import nested_code
from offload_compiler.api.callables import dispatcher_of, is_numba_function
from offload_compiler.api.helpers import Helper, body_for, own_bodies
from offload_compiler.api.kernel import Kernel, definition_of
from offload_compiler.gradients import levels
from offload_compiler.gradients.tracing.scopes import Scope, module_of
from offload_compiler.jit.syntax import PREFIX

NUMBERS = (float, complex, np.inexact)
"""Those that may be active."""
ARRAYS = (np.ndarray, Array)
CONTAINERS = (tuple, list, dict, set, frozenset)
INERT = (
    *(int, type(None), type(...), range, slice, np.integer, np.bool_, np.dtype, np.ufunc),
    *(np.datetime64, enum.Enum, logging.Logger, types.ModuleType, types.CodeType),
    *(types.FrameType, types.TracebackType, type(np.sum), type(NotImplemented)),
)
_COMMONEST = frozenset([int, bool, type(None)])
_C_FLOATS = (ctypes.c_float, ctypes.c_double)
_MISSING = object()


class Reach:
    def __init__(self, scope: Scope, roots: Iterable[Any] = ()) -> None:
        self._scope = scope
        self.seen: dict[int, Any] = {}
        self.numbers: list[Any] = []
        self.arrays: list[Any] = []
        self.tokens: list[Any] = []
        """Those of the marked objects, of files and of libraries."""
        self._libraries: set[str | None] = {None}
        self._cells: list[tuple[types.CellType, Any]] = []
        self._globals: list[tuple[dict[str, Any], str, Any]] = []
        self._is_fixed = True
        self.add(roots)

    def add(self, roots: Iterable[Any]) -> None:
        scope = self._scope
        pending, seen, marks = list(roots), self.seen, scope.marks
        while pending:
            value = pending.pop()
            if (type(value) in _COMMONEST and id(value) not in marks) or id(value) in seen:
                continue
            seen[id(value)] = value
            if type(value) in levels.NUMBERS:
                self.numbers.append(value)
                continue
            if id(value) in marks:
                self.tokens.append(marks[id(value)][1])
            if scope.text is not None and is_numpys_text(value):
                self.tokens.append(scope.text)
            if (scope.files or scope.libraries) and (name := name_of_file(value)) is not None:
                self._add_file(name)
            if scope.libraries:
                self.add_library(scope.library_behind(value))
            pending += self._leads_of(value)

    def add_library(self, name: str | None) -> None:
        if name not in self._libraries and (library := self._scope.libraries.get(name or "")):
            self._libraries.add(name)
            self.tokens.append(library.token)
            self.add(library.arrays)

    def _add_file(self, name: str) -> None:
        self.tokens.append(self._scope.files.get(path_of(name)))
        if told := [each for each in self._scope.libraries.values() if each.token is not None]:
            with contextlib.suppress(OSError, ValueError):
                if stat.S_ISREG((status := os.stat(name)).st_mode):
                    self.tokens += [e.token for e in told if e.told_at <= status.st_mtime_ns]

    def sources(self, level: levels.Level) -> list[Any]:
        """Those of its values that are active."""
        return list(filter(level.is_active, (*self.tokens, *self.numbers, *self.arrays)))

    def holds(self) -> bool:
        """Whether the same roots would surely lead to the same values again."""
        for cell, value in self._cells:
            if contents_of(cell) is not value:
                return False
        for namespace, name, value in self._globals:
            if namespace.get(name) is not value:
                return False
        return self._is_fixed

    def _leads_of(self, value: Any) -> Iterable[Any]:
        if type(value) in weakref.ProxyTypes:
            return [behind_proxy(value)]
        if isinstance(value, np.void | np.ndarray):
            return self._of_array(np.asarray(value))
        if type(value) is Array:
            self.arrays.append(value)
            return ()
        if isinstance(value, np.ufunc) and value.__name__.endswith("(vectorized)"):
            return gc.get_referents(value)
        if type(value) is slice:
            return value.start, value.stop, value.step
        if isinstance(value, ctypes.Array) and value._type_ in _C_FLOATS:
            return [np.frombuffer(value, value._type_)]  # type: ignore[call-overload]
        if isinstance(value, ArrayType | bytearray | mmap.mmap):
            self._is_fixed = False
            return _views_of_followed_memory(value)
        if isinstance(value, (str, bytes, *INERT)):
            return ()
        if type(value) is types.FunctionType:
            return list(self._of_function(value))
        if isinstance(value, type):
            return self._of_class(value)
        if (inner := _within_ours(value)) is not None:
            return inner
        self._is_fixed &= isinstance(value, tuple | frozenset | types.BuiltinFunctionType)
        if isinstance(value, np.flatiter | np.nditer):  # the collector is not told of these
            try:
                return [value.base] if isinstance(value, np.flatiter) else value.operands
            except ValueError:  # it is closed
                return ()
        return [value.obj] if type(value) is memoryview else gc.get_referents(value)

    def _of_array(self, array: Any) -> Iterable[Any]:
        if not array.dtype.hasobject:
            self.arrays.append(array)
            return ()
        self._is_fixed = False
        return array.ravel().tolist()  # type: ignore[no-any-return]

    def _of_class(self, kind: type) -> Iterable[Any]:
        if not self._scope.owns(str(kind.__module__)):
            return ()
        return [*kind.__bases__, *vars(kind).values()]

    def _of_function(self, function: types.FunctionType) -> Iterator[Any]:
        yield from (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        yield from vars(function).values()
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            value = contents_of(cell)
            if not name.startswith(PREFIX):  # nothing assigns a region's tools again
                self._cells.append((cell, value))
            yield None if value is _MISSING else value
        if not self._scope.owns(module_of(function)):
            return
        names, namespaces = names_in(function.__code__), [function.__globals__]
        for namespace in namespaces:
            for name in namespace.keys() & names:
                if not isinstance(value := namespace[name], types.ModuleType):
                    self._globals.append((namespace, name, value))
                is_own = isinstance(value, types.ModuleType) and self._scope.owns(value.__name__)
                if is_own and not any(vars(value) is each for each in namespaces):
                    namespaces.append(vars(value))
                yield value


def _views_of_followed_memory(buffer: Any) -> list[Any]:
    """NumPy may have written to it. If not, no view is left to keep it from growing."""
    if (level := levels.current()) is None or not level.has_viewed(buffer):
        return []
    size = memoryview(buffer).nbytes
    code = getattr(buffer, "typecode", "")
    dtype = np.dtype(code if code in ("f", "d") else "f" if size % 8 else "d")
    return [np.frombuffer(buffer, dtype, size // dtype.itemsize)]


def _within_ours(value: Any) -> list[Any] | None:
    """Of offload's objects and Numba's, only the functions that they wrap matter."""
    if isinstance(value, Launcher):
        return [kernel_of(value)]
    if isinstance(value, Kernel):
        return [definition_of(value).function]
    if isinstance(value, Helper):
        return [body_for(value, ""), own_bodies(value)]
    if is_numba_function(value):
        return [dispatcher_of(value).py_func]
    if (module := str(type(value).__module__)).startswith(("offload", "numba.core")):
        is_open = module.partition(".")[0] not in ("offload", "offload_compiler", "numba")
        is_open |= ".gradients.rules." in module
        return None if is_open else [getattr(value, "__dict__", {}).get("__wrapped__")]
    return None


def behind_proxy(proxy: Any) -> Any:
    try:
        return proxy.__repr__.__self__
    except ReferenceError:
        return None


def contents_of(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING


@functools.lru_cache(1024)
def names_in(code: types.CodeType) -> frozenset[str]:
    return frozenset(name for each in nested_code(code) for name in each.co_names)


def is_numpys_text(value: Any) -> bool:
    """Or its raw bytes. Views and elements of them are new objects, which no mark would follow."""
    is_numpys = isinstance(value, np.ndarray | np.flexible)
    return is_numpys and value.dtype.kind in "SUTV" and value.dtype.names is None


def name_of_file(value: Any) -> str | None:
    """Of what may be a file, or name one."""
    name = getattr(value, "name", None) if isinstance(value, io.IOBase) else value
    return os.fsdecode(name) if isinstance(name, str | os.PathLike) else None


def path_of(name: str) -> str:
    """Without the suffix that a library may add."""
    return os.path.splitext(os.path.abspath(name))[0]


def owner_of(array: Any) -> object:
    """The same for all views of one block of memory, as far as NumPy tells."""
    if type(array) is Array:
        return region_of(array).allocation
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array
