"""For a device: rewrites what stays in Python so that it asks before it touches an array.

Most of it touches none: it takes views, reads shapes, and passes arrays on. What NumPy would
compute from an array that only the device has, the device computes.
"""

import ast
import contextlib
import functools
import inspect
import sys
import types
from collections.abc import Callable, ItemsView, Iterator, KeysView, Mapping, ValuesView
from typing import Any

import numpy as np

from offload_compiler.api.callables import builtin_name
from offload_compiler.jit.inputs import is_plain_attribute
from offload_compiler.jit.purity import only_reads
from offload_compiler.jit.residency import Opaque, Residency, arrays_within
from offload_compiler.jit.statements import PLACE, Statements
from offload_compiler.jit.syntax import (
    COMPREHENSIONS,
    FACTS_OF_ARRAYS,
    FUNCTIONS,
    PREFIX,
    expression,
    replaced,
    statements,
    with_children,
)


def _functions(names: str) -> frozenset[Any]:
    return frozenset(getattr(np, name) for name in names.split())


_READ_NO_ELEMENT = frozenset([len, isinstance, type, id, range, slice, hasattr]) | _functions("""
    shape ndim size result_type iscomplexobj isrealobj transpose swapaxes moveaxis flip flipud
    fliplr expand_dims squeeze broadcast_to real imag
""")
_VIEWS_OF_DENSE = _functions("reshape ravel asarray asanyarray ascontiguousarray")
_FILLINGS: dict[Any, Any] = {
    **dict.fromkeys([np.empty, np.empty_like], None),
    **dict.fromkeys([np.zeros, np.zeros_like], 0),
    **dict.fromkeys([np.ones, np.ones_like], 1),
}
_HAVE_KERNELS = frozenset([np.linalg.norm]) | _functions("""
    sum prod min max amin amax ptp mean var std any all argmin argmax count_nonzero cumsum dot vdot
    inner matmul tensordot trace copy astype sort argsort nonzero flatnonzero roll diff concatenate
    stack vstack hstack where clip allclose array_equal take reshape ravel
""")
_ONLY_READ = frozenset(
    [print, float, int, complex, bool, abs, min, max, sum, round, repr, str, format]
)
_DICT_VIEWS = (KeysView, ValuesView, ItemsView)
_ITERATORS: tuple[Any, ...] = (enumerate, zip, list, tuple)
_METHODS_IN_PLACE = ("sort", "put", "partition", "resize", "clip", "take")
"""Or with other parameters than the function of their name."""


def call(place: Residency, in_place: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if (placed := in_place(place, function)) is not function:
        return placed(*args, **kwargs)
    owner = getattr(function, "__self__", None)
    if type(owner) is np.ndarray:
        return _call_method(place, owner, function.__name__, args, kwargs)
    if type(owner) in (list, dict, set) and function.__name__ in ("append", "pop", "get", "items"):
        return function(*args, **kwargs)
    if isinstance(
        function, np.ufunc | type | type(np.sum) | types.FunctionType | types.BuiltinFunctionType
    ):
        is_numpys = (builtin_name(function) or "").startswith("numpy.")
        if function in _READ_NO_ELEMENT and not (is_numpys and args and _is_sequence(args[0])):
            return function(*args, **kwargs)
        if function in _ITERATORS:
            lazily: Any = (a if isinstance(a, int | np.integer) else items(place, a) for a in args)
            return function(*lazily, **kwargs)
        if function in _ONLY_READ:
            place.queue.synchronize()
            return function(*place.seen(args), **place.seen(kwargs))
        if is_numpys:
            return _call_numpy(place, function, args, kwargs)
    _before_unknown(place, function, (args, kwargs))
    return function(*args, **kwargs)


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple)


def _call_numpy(place: Residency, function: Any, args: Any, kwargs: Any) -> Any:
    first = args[0] if args else None
    if not only_reads(function, len(args), kwargs):
        if isinstance(function, type):  # an iterator writes later
            _before_unknown(place, function, (args, kwargs))
        return function(*place.changed(args), **place.changed(kwargs))
    if function in _FILLINGS:
        return place.made(function(*args, **kwargs), _FILLINGS[function])
    is_dense = type(first) is np.ndarray and first.flags.c_contiguous and not kwargs
    if function in _VIEWS_OF_DENSE and is_dense and len(args) == 1 + (function is np.reshape):
        return function(*args)
    if function is np.reshape and type(first) is np.ndarray and "copy" not in kwargs:
        with contextlib.suppress(ValueError):
            return function(*args, **kwargs, copy=False)
    may_be_view = "copy" in kwargs or (function is np.ravel and bool(args[1:] or kwargs))
    if (function in _HAVE_KERNELS or isinstance(function, np.ufunc)) and not may_be_view:
        given = [*(args[0] if _is_sequence(first) else ()), *args]
        arrays = [each for each in given if type(each) is np.ndarray]
        is_there = any(place.is_resident(a, is_alone=function is not np.copy) for a in arrays)
        are_plain = all(a.dtype.kind in "biufc" and a.size and a.ndim for a in arrays)
        if is_there and are_plain and not any(isinstance(v, np.ndarray) for v in kwargs.values()):
            return place.apply(function, *args, **kwargs)
    return function(*place.seen(args), **place.seen(kwargs))


def _call_method(place: Residency, array: Any, name: str, args: Any, kwargs: Any) -> Any:
    if name in ("transpose", "swapaxes", "squeeze", "view") or (
        name in ("reshape", "ravel") and array.flags.c_contiguous and not kwargs
    ):
        return getattr(array, name)(*args, **kwargs)
    if name == "fill" and len(args) == 1 and np.isscalar(args[0]):
        place.at(array)[...] = args[0]
        return None
    if name == "copy" and not (args or kwargs):
        return _call_numpy(place, np.copy, (array,), {"order": "C"})
    function = getattr(np, name, None)
    is_alike = name not in (*_METHODS_IN_PLACE, "reshape", "copy") and "out" not in kwargs
    if (
        function in _HAVE_KERNELS
        and is_alike
        and (name != "astype" or (len(args), kwargs) == (1, {}))
    ):
        return _call_numpy(place, function, (array, *args), kwargs)
    only_reads = name in ("item", "tolist", "flatten", "tobytes")
    (place.seen if only_reads else place.changed)((array, args, kwargs))
    return getattr(array, name)(*args, **kwargs)


def _before_unknown(place: Residency, function: Any, given: Any) -> None:
    """A library's function reaches what it is given, now or earlier. The user's may reach any."""
    owner = getattr(function, "__self__", None)
    module = sys.modules.get(getattr(function, "__module__", None) or type(owner).__module__)
    is_installed = "-packages" in str(getattr(module, "__file__", "")) or builtin_name(function)
    is_free = owner is None or isinstance(
        owner, types.ModuleType | np.ufunc | np.random.Generator | np.random.RandomState
    )
    try:
        if not (is_installed and is_free):
            raise Opaque
        for array in arrays_within(given):
            if array.size:
                place.mirrors.of(array).is_known_outside = True
    except Opaque:
        return place.release()
    place.queue.synchronize()
    return place.mirrors.write_on_host(m for m in place.mirrors.all if m.is_known_outside)


def attribute(place: Residency, holder: Any, name: str) -> Any:
    if type(holder) is np.ndarray:
        is_harmless = name in (*FACTS_OF_ARRAYS, "T", "real", "imag", "flags", "base")
        if not (is_harmless or callable(getattr(np.ndarray, name, None))):
            place.changed(holder)
    elif _is_computed(holder, name):
        place.changed(holder)
    return getattr(holder, name)


def _is_computed(holder: Any, name: str) -> bool:
    if isinstance(member := inspect.getattr_static(type(holder), name, None), property):
        return True
    is_asked_for = member is None and hasattr(type(holder), "__getattr__")
    is_lazy = is_asked_for or isinstance(member, functools.cached_property)
    return is_lazy and name not in getattr(holder, "__dict__", ())


class Assigned:
    """Stands for an object whose attribute is assigned. A setter may read the value."""

    def __init__(self, place: Residency, holder: Any) -> None:
        vars(self).update(place=place, holder=holder)

    def __setattr__(self, name: str, value: Any) -> None:
        place, holder = vars(self).values()
        if not is_plain_attribute(type(holder), name, is_stored=True):
            place.changed((holder, value))
        setattr(holder, name, value)


class Managed:
    """Stands for a context manager, whose methods may touch any array."""

    def __init__(self, place: Residency, manager: Any) -> None:
        self._manager, self._stack = manager, contextlib.ExitStack()
        self._ask = place.queue.synchronize if type(manager) is np.errstate else place.release

    def __enter__(self) -> Any:
        self._ask()
        value = self._stack.enter_context(self._manager)
        self._stack.callback(self._ask)
        return value

    def __exit__(self, *error: Any) -> Any:
        return self._stack.__exit__(*error)


def items(place: Residency, iterable: Any, depth: int = 0) -> Any:
    """`depth`: how far each item is unpacked."""
    if depth:
        return (unpacked(place, item, depth) for item in items(place, iterable))
    is_inert = type(iterable) in (range, tuple, list, dict, set, str, enumerate, zip)
    has_rows = type(iterable) is np.ndarray and iterable.ndim > 1
    return (
        iterable
        if is_inert or has_rows or isinstance(iterable, _DICT_VIEWS)
        else _each(place, iterable)
    )


def unpacked(place: Residency, value: Any, depth: int) -> Any:
    is_inert = depth == 1 and (isinstance(value, tuple | list) or getattr(value, "ndim", 0) > 1)
    return value if is_inert else place.seen(value)


def _depth_of(target: ast.AST) -> int:
    return (
        1 + max(map(_depth_of, target.elts), default=0)
        if isinstance(target, ast.Tuple | ast.List)
        else 0
    )


def _each(place: Residency, iterable: Any) -> Iterator[Any]:
    touch: Callable[[Any], Any] = place.seen if type(iterable) is np.ndarray else place.changed
    for item in touch(iterable):
        yield item
        touch(iterable)


def released(place: Residency, value: Any) -> Any:
    place.release()
    return value


def product(place: Residency, left: Any, right: Any) -> Any:
    if type(left) is type(right) is np.ndarray:
        return _call_numpy(place, np.matmul, (left, right), {})
    return place.seen(left) @ place.seen(right)


class WatchedStatements(Statements):
    tools: Mapping[str, Any] = dict(Statements.tools) | {
        f"{PREFIX}{tool.__name__}": tool
        for tool in (call, attribute, items, unpacked, released, product, Assigned, Managed)
    }
    always_fuses = True

    def is_worth_a_sweep(self, node: Any, target: ast.Subscript) -> bool:
        return isinstance(node, ast.AugAssign) or super().is_worth_a_sweep(node, target)

    def _with(self, tool: str, value: ast.expr) -> ast.expr:
        text = f"{PLACE}.{tool}(X)" if hasattr(Residency, tool) else f"{PREFIX}{tool}({PLACE}, X)"
        return expression(text, value, X=value)

    def _iterated(self, iterable: ast.expr, target: ast.expr) -> ast.expr:
        return expression(f"{PREFIX}items({PLACE}, X, {_depth_of(target)})", iterable, X=iterable)

    def statement(self, node: Any) -> list[ast.stmt]:
        found = super().statement(node)
        match copy := found[0]:
            case ast.If() | ast.While() | ast.Assert() if type(copy) is type(node):
                copy.test = self._with("seen", copy.test)
            case ast.For():
                copy.iter = self._iterated(copy.iter, node.target)
            case ast.With():
                for item in copy.items:
                    item.context_expr = self._with("Managed", item.context_expr)
            case ast.Match():
                copy.subject = self._with("seen", copy.subject)
            case ast.Assign() if depth := max(map(_depth_of, copy.targets)):
                text = f"{PREFIX}unpacked({PLACE}, X, {depth})"
                copy.value = expression(text, node, X=copy.value)
            case ast.AugAssign():
                copy.target = with_children(node.target, self.part)
                copy.value = self._with("released", copy.value)
                return [*statements(f"{PLACE}.release()", node), copy]
            case ast.Try() | ast.TryStar():  # a launch's fault must be raised within its own `try`
                wait = f"{PLACE}.queue.synchronize()"
                copy.body = [*copy.body, *statements(wait, node)]
                return [*statements(wait, node), copy]
        return found

    def other(self, node: ast.expr) -> ast.expr:
        if isinstance(node, FUNCTIONS):
            return node
        copy: Any = with_children(node, self.part)
        match node:
            case ast.Call() if self.around.callee(node) not in (locals, vars, eval, exec, super):
                first = [expression(name, node) for name in (PLACE, f"{PREFIX}in_place")]
                tool = expression(f"{PREFIX}call", node)
                return replaced(copy, func=tool, args=[*first, copy.func, *copy.args])  # type: ignore[no-any-return]
            case ast.Subscript():
                copy.value = self._with("at", copy.value)
            case ast.Attribute(ctx=ast.Load()) if self.around.resolve(node.value) is not np:
                text = f"{PREFIX}attribute({PLACE}, X, {node.attr!r})"
                return expression(text, node, X=copy.value)
            case ast.Attribute(ctx=ast.Store()):
                copy.value = self._with("Assigned", copy.value)
            case ast.BinOp():
                return expression(
                    f"{PREFIX}product({PLACE}, A, B)", node, A=copy.left, B=copy.right
                )
            case ast.Compare() if not all(isinstance(op, ast.Is | ast.IsNot) for op in node.ops):
                copy.left = self._with("seen", copy.left)
                copy.comparators = [self._with("seen", each) for each in copy.comparators]
            case ast.BoolOp():
                copy.values[:-1] = [self._with("seen", each) for each in copy.values[:-1]]
            case ast.UnaryOp(op=ast.Not()):
                copy.operand = self._with("seen", copy.operand)
            case ast.IfExp():
                copy.test = self._with("seen", copy.test)
            case ast.FormattedValue():
                copy.value = self._with("seen", copy.value)
            case ast.Starred(ctx=ast.Load()):
                copy.value = self._with("items", copy.value)
            case _ if isinstance(node, COMPREHENSIONS):
                for each in copy.generators:
                    each.iter = self._iterated(each.iter, each.target)
                    each.ifs = [self._with("seen", test) for test in each.ifs]
        return copy  # type: ignore[no-any-return]
