"""Python's operators: by rule between numbers and arrays, and by the methods of other classes."""

import collections
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from offload.runtime.array import Array
from offload_compiler.frontend.operator_names import BINARY_NAMES, COMPARISON_NAMES, UNARY_NAMES
from offload_compiler.gradients.levels import current
from offload_compiler.gradients.rules import find
from offload_compiler.gradients.tracing.calls import (
    SCALARS,
    are_plain,
    as_plain,
    by_rule,
    has_own,
    special,
    stands_in_for,
)
from offload_compiler.gradients.tracing.following import TOOLS, tool
from offload_compiler.gradients.tracing.memos import note_test
from offload_compiler.gradients.tracing.opaque import run_opaque
from offload_compiler.gradients.tracing.rewriting import TOOL
from offload_compiler.gradients.tracing.scopes import here
from offload_compiler.gradients.tracing.sites import Site
from offload_compiler.ir.ops import MIRRORED

_NUMERIC = SCALARS | {np.ndarray, Array}
_SEQUENCES = (tuple, list, dict, set, frozenset, collections.deque, range)


def _binary(function: Any, name: str, *, in_place: bool = False) -> Callable[..., Any]:
    handler = find(function)
    is_relation = name in MIRRORED
    reflected = f"__{MIRRORED[name]}__" if is_relation else f"__r{name}__"
    own = [f"__i{name}__"] * in_place + [f"__{name}__"]

    def operate(site: Site, left: Any, right: Any, /) -> Any:
        first, second = type(left), type(right)
        if (first is int and second is int) or (level := current()) is None:
            return function(left, right)
        if first in SCALARS and second in SCALARS:
            if is_relation or not (level.is_active(left) or level.is_active(right)):
                return function(left, right)
        elif not (first in _NUMERIC and second in _NUMERIC and are_plain((left, right))):
            return between_objects(site, left, right)
        return by_rule(site, function, handler, (left, right), {})

    def between_objects(site: Site, left: Any, right: Any) -> Any:
        steps = [(left, each, right) for each in own] + [(right, reflected, left)]
        if any(has_own(holder, method) for holder, method, _ in steps):
            return _by_methods(site, function, steps)
        if name == "ne" and (has_own(left, "__eq__") or has_own(right, "__eq__")):
            return not truth(site, TOOLS[f"{TOOL}eq"](site, left, right))
        is_extended = in_place and name == "add" and type(left) in (list, collections.deque)
        if is_extended and type(right) not in _NUMERIC:
            site.callee(left.extend)(right)
            return left
        if in_place and name == "or" and isinstance(left, dict) and not isinstance(right, dict):
            site.callee(left.update)(right)
            return left
        operands = as_plain(left), as_plain(right)
        if any(isinstance(each, np.ndarray | np.inexact | Array | float) for each in operands):
            if in_place and type(left) not in _NUMERIC:
                return TOOLS[TOOL + name](site, left, right)
            if are_plain(operands):
                return by_rule(site, function, handler, operands, {})
        elif all(isinstance(each, (*_SEQUENCES, int)) for each in (left, right)) or (
            is_relation and are_plain(operands)
        ):
            return function(left, right)
        return run_opaque(site, function, (left, right), {})

    return operate


def _testing(operate: Callable[..., Any], *, when_equal: bool) -> Callable[..., Any]:
    def test(site: Site, left: Any, right: Any, /) -> Any:
        result = operate(site, left, right)
        if type(result) not in SCALARS or bool(result) is when_equal:
            note_test(site, left, right, result, when_equal)
        return result

    return test


def _by_methods(site: Site, function: Any, steps: list[tuple[Any, str, Any]]) -> Any:
    """In Python's order. NumPy would take an object apart, unless that declines."""
    (left, *_), (right, reflected, _) = steps[0], steps[-1]
    if isinstance(left, np.ndarray | np.generic):
        declines = getattr(type(right), "__array_ufunc__", True) is None
        declines |= hasattr(right, "__array_priority__")
        is_whole = not any(hasattr(right, name) for name in ("__array__", "__array_ufunc__"))
        if not (declines or (is_whole and not left.ndim and not hasattr(right, "__len__"))):
            return run_opaque(site, function, (left, right), {})
    if type(left) is type(right) and not hasattr(operator, reflected):
        steps = steps[:-1]
    elif isinstance(right, type(left)) and getattr(type(right), reflected, None) is not getattr(
        type(left), reflected, None
    ):
        steps = [*steps[:-2], steps[-1], steps[-2]]
    for holder, name, other in steps:
        method = None if type(holder) in _NUMERIC else special(site, holder, name)
        if method is not None and (result := method(other)) is not NotImplemented:
            return result
    if function is operator.eq or function is operator.ne:
        return (left is right) is (function is operator.eq)
    raise TypeError(
        f"unsupported operand types for {function.__name__}: "
        f"{type(left).__name__!r} and {type(right).__name__!r}"
    )


def _unary(function: Any, name: str) -> Callable[..., Any]:
    handler = find(function)

    def operate(site: Site, /, *args: Any, **kwargs: Any) -> Any:
        if (level := current()) is None or not (args or kwargs):
            return function(*args, **kwargs)
        if kwargs and are_plain((*args, *kwargs.values())):
            return by_rule(site, function, handler, args, kwargs)
        if not args:
            return run_opaque(site, function, args, kwargs)
        if SCALARS.issuperset(map(type, args)) and not any(map(level.is_active, args)):
            return function(*args, **kwargs)
        if has_own(value := args[0], f"__{name}__"):
            return special(site, value, f"__{name}__")(*args[1:], **kwargs)  # type: ignore[misc]
        if are_plain(args) and not isinstance(value, str | bytes):
            return by_rule(site, function, handler, args, kwargs)
        return run_opaque(site, function, args, kwargs)

    return operate


@tool
def truth(site: Site, value: Any) -> bool:
    if type(value) is bool or current() is None:
        return bool(value)
    if has_own(value, "__bool__"):
        return bool(special(site, value, "__bool__")())  # type: ignore[misc]
    if has_own(value, "__len__") and not hasattr(type(value), "__bool__"):
        return bool(special(site, value, "__len__")())  # type: ignore[misc]
    return bool(value)


@stands_in_for(bool, operator.truth)
def _bool(site: Site, value: Any = False, /) -> bool:
    return truth(site, value)


@stands_in_for(pow)
def _pow(site: Site, base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return TOOLS[f"{TOOL}pow"](site, base, exp)
    return run_opaque(site, pow, (base, exp, mod), {})


class _Container:
    def __init__(self, contains: Callable[[Any], Any]) -> None:
        self._contains = contains

    def __contains__(self, item: Any) -> bool:
        return bool(self._contains(item))


@tool
def container(site: Site, holder: Any) -> Any:
    if current() is None or not has_own(holder, "__contains__"):
        return holder
    return _Container(special(site, holder, "__contains__"))  # type: ignore[arg-type]


@tool
def formatted(site: Site, value: Any, conversion: int, spec: str) -> str:
    convert = {ord("r"): repr, ord("s"): str, ord("a"): ascii}.get(conversion)
    value = value if convert is None else run_opaque(site, convert, (value,), {})
    return run_opaque(site, format, (value, spec), {})  # type: ignore[no-any-return]


@tool
def joined(site: Site, *parts: str) -> str:
    if not here.scope.marks:
        return "".join(parts)
    return run_opaque(site, "".join, (parts,), {})  # type: ignore[no-any-return]


def _register(name: str, function: Any, operate: Callable[..., Any]) -> None:
    TOOLS[TOOL + name] = stands_in_for(function)(operate)


for _name in (*BINARY_NAMES.values(), *COMPARISON_NAMES.values()):
    _register(_name, _function := getattr(operator, f"__{_name}__"), _binary(_function, _name))
for _name in ("eq", "ne", "sub"):
    TOOLS[f"{TOOL}test_{_name}"] = _testing(TOOLS[TOOL + _name], when_equal=_name == "eq")
for _name in BINARY_NAMES.values():
    _function = getattr(operator, f"__i{_name}__")
    _register(f"i{_name}", _function, _binary(_function, _name, in_place=True))
for _name in (*UNARY_NAMES.values(), "abs"):
    _register(_name, _function := getattr(operator, _name), _unary(_function, _name))
for _function in (abs, float, int, complex, round):
    stands_in_for(_function)(_unary(_function, _function.__name__))
stands_in_for(divmod)(_binary(divmod, "divmod"))
