"""Iteration and unpacking, and the statements that call methods: `with` and `match`."""

import collections
import itertools
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from offload.runtime.array import Array
from offload.runtime.graph import Graph
from offload_compiler.gradients.levels import PLAIN, current
from offload_compiler.gradients.tracing.calls import (
    as_plain,
    callee,
    has_own,
    special,
    stands_in_for,
)
from offload_compiler.gradients.tracing.following import tool
from offload_compiler.gradients.tracing.items import item
from offload_compiler.gradients.tracing.members import attribute
from offload_compiler.gradients.tracing.opaque import run_opaque
from offload_compiler.gradients.tracing.rewriting import MARK, Pattern
from offload_compiler.gradients.tracing.scopes import here
from offload_compiler.gradients.tracing.sites import Site
from offload_compiler.gradients.tracing.watches import Watch

_HAND_OUT_THEIR_ITEMS = (tuple, list, dict, set, frozenset, range, collections.deque, Array)
_OF_ITERATORS = ("builtins", "itertools", "collections", "_collections")
_MATCHED = (
    "the gradient would go through a value that a pattern computed",
    "read that attribute or item in the body of the case",
)
_END: Any = object()


def is_traced(iterator: Any) -> bool:
    """Whether what it gives has passed through the tools, or needs no tool."""
    if type(iterator) is types.GeneratorType:
        return MARK in iterator.gi_code.co_freevars or iterator.gi_code.co_filename == __file__
    kind = type(iterator)
    if isinstance(iterator, str | bytes | bytearray | memoryview):
        return type(iterator) is str and id(iterator) not in here.scope.marks
    return kind.__module__ in _OF_ITERATORS and id(iterator) not in here.scope.marks


@tool
def iterable(site: Site, value: Any) -> Any:
    """The same items, for any code to take."""
    if type(value) is Array and here.scope.keeps_arrays:
        return _elements(site, value)
    if type(value) in _HAND_OUT_THEIR_ITEMS or current() is None:
        return value
    if isinstance(value, np.ndarray | np.void) and type(as_plain(value)) in (np.ndarray, np.void):
        has_numbers = value.ndim == 1 and value.dtype.kind in "fc"
        return _elements(site, value) if has_numbers or type(value) is np.void else value
    if has_own(value, "__iter__"):
        iterator = special(site, value, "__iter__")()  # type: ignore[misc]
        return _steps(site, iterator) if has_own(iterator, "__next__") else iterable(site, iterator)
    if has_own(value, "__getitem__") and not hasattr(type(value), "__iter__"):
        return _until_refused(site, value)
    if isinstance(value, _HAND_OUT_THEIR_ITEMS) or is_traced(value):
        return value
    return _steps(site, run_opaque(site, iter, (value,), {}))


def _elements(site: Site, array: Any) -> Iterator[Any]:
    for index in range(len(array)):
        yield item(site, array, index)


def _until_refused(site: Site, sequence: Any) -> Iterator[Any]:
    for index in itertools.count():
        try:
            value = item(site, sequence, index)
        except IndexError:
            return
        yield value


def _steps(site: Site, iterator: Any) -> Iterator[Any]:
    while (value := _next(site, iterator, _END)) is not _END:
        yield value


@stands_in_for(next)
def _next(site: Site, iterator: Any, /, *default: Any) -> Any:
    if current() is None or is_traced(iterator) or not hasattr(iterator, "__next__"):
        return next(iterator, *default)
    try:
        if has_own(iterator, "__next__"):
            return special(site, iterator, "__next__")()  # type: ignore[misc]
        return run_opaque(site, iterator.__next__, (), {})
    except StopIteration:
        if not default:
            raise
    return default[0]


@stands_in_for(iter)
def _iter(site: Site, value: Any, /, *sentinel: Any) -> Any:
    if sentinel:
        return iter(callee(site, value), *sentinel)
    if has_own(value, "__iter__"):
        return special(site, value, "__iter__")()  # type: ignore[misc]
    return iter(iterable(site, value))


@tool
def unpacked(site: Site, value: Any, pattern: Pattern) -> Any:
    items = iterable(site, value)
    if tuple not in map(type, pattern):
        return items
    items = list(items if ... in pattern else itertools.islice(items, len(pattern) + 1))
    if ... in pattern:
        star = pattern.index(...)
        starred = [None] * (len(items) - len(pattern) + 1)
        pattern = (*pattern[:star], *starred, *pattern[star + 1 :])
    for number, inner in enumerate(pattern[: len(items)]):
        items[number] = items[number] if inner is None else unpacked(site, items[number], inner)
    return items


@tool
def each_unpacked(site: Site, value: Any, pattern: Pattern) -> Iterable[Any]:
    return (unpacked(site, each, pattern) for each in iterable(site, value))


@tool
def mapping(site: Site, value: Any) -> Any:
    if isinstance(value, dict) or current() is None or not hasattr(value, "keys"):
        return value
    keys = callee(site, attribute(site, value, "keys"))()
    return {key: item(site, value, key) for key in iterable(site, keys)}


class _Manager:
    def __init__(self, enter: Any, leave: Any) -> None:
        self._enter, self._leave = enter, leave
        self._is_capturing = False

    def __enter__(self) -> Any:
        if isinstance(value := self._enter(), Graph):
            graphs, self._is_capturing = here.scope.graphs, True
            graphs[value] = graphs[None] = []
        return value

    def __exit__(self, *exception: Any) -> Any:
        if self._is_capturing:
            here.scope.graphs.pop(None, None)
        return self._leave(*exception)


@tool
def managed(site: Site, manager: Any) -> Any:
    enter, leave = special(site, manager, "__enter__"), special(site, manager, "__exit__")
    return manager if enter is None or leave is None else _Manager(enter, leave)


class _Matched(Watch):
    subject: Any


@tool
def matched(site: Site, subject: Any) -> Watch:
    level: Any = current() or PLAIN
    watch = _Matched(level, site, _MATCHED, [subject])
    watch.subject = subject
    return watch


@tool
def evaluator(site: Site, function: Any, namespace: Any, variables: Mapping[str, Any]) -> Any:
    """`eval` and `exec` would see the variables of a tool."""
    if function is not eval and function is not exec:
        return callee(site, function)

    def evaluate(source: Any, *scopes: Any) -> Any:
        return run_opaque(site, function, (source, *(scopes or (namespace, variables))), {})

    return evaluate
