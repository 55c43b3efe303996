"""The functions of Python's own library that iterate, call back, or only pass values on."""

import bisect
import collections
import copy
import functools
import heapq
import itertools
import math
import operator
import types
from collections.abc import Callable, Container
from typing import Any

import numpy as np

from offload.runtime.array import Array
from offload_compiler.gradients.levels import current
from offload_compiler.gradients.rules import find
from offload_compiler.gradients.tracing import members
from offload_compiler.gradients.tracing.calls import (
    are_plain,
    call_by_rule,
    callee,
    has_own,
    leave_alone,
    special,
    stands_in_for,
    way_for,
)
from offload_compiler.gradients.tracing.items import item, looked_up
from offload_compiler.gradients.tracing.iteration import each_unpacked, is_traced, iterable, mapping
from offload_compiler.gradients.tracing.opaque import run_opaque
from offload_compiler.gradients.tracing.operators import truth
from offload_compiler.gradients.tracing.reach import ARRAYS, CONTAINERS, Reach
from offload_compiler.gradients.tracing.scopes import here
from offload_compiler.gradients.tracing.sites import Site
from offload_compiler.jit.loops import prange

_ALL, _REST = range(1 << 16), range(1, 1 << 16)
_TAKE_ITERABLES = frozenset(["extend", "extendleft", "__iadd__", "__init__"])
_COMBINE_SETS = ("difference", "intersection", "union", "update")
_LOOK_UP = frozenset(["get", "pop", "setdefault", "__getitem__"])
_COMPUTE = frozenset(["__repr__", "__str__", "__format__", "__reduce__", "__reduce_ex__"])

_function: Any
leave_alone(
    *(range, prange, slice, issubclass, type, id, callable, super, object),
    *(globals, locals, vars, dir, operator.is_, operator.is_not, operator.index),
    *(functools.partial, operator.itemgetter, operator.attrgetter, operator.methodcaller),
    *(property, staticmethod, classmethod, types.SimpleNamespace, itertools.repeat),
    *(object.__new__, list.__new__, dict.__new__, breakpoint),
)


def _iterating(function: Any, iterated: Container[int], called: Container[Any] = ()) -> Any:
    """Those are the positions of its iterables, and the positions and names of its callbacks."""

    def passed(site: Site, where: Any, value: Any) -> Any:
        if where in called and value is not None:
            return callee(site, value)
        is_iterated = where in iterated if type(where) is int else where == "iterable"
        return iterable(site, value) if is_iterated else value

    def stand_in(site: Site, /, *args: Any, **kwargs: Any) -> Any:
        given = [passed(site, *each) for each in enumerate(args)]
        return function(*given, **{key: passed(site, key, v) for key, v in kwargs.items()})

    return stand_in


for _function, _iterated, _called in (
    *((each, [0], ()) for each in (list, tuple, set, frozenset, collections.deque, enumerate)),
    *((each, [0], ()) for each in (any, all, itertools.islice, itertools.cycle, itertools.tee)),
    *((each, [0], ()) for each in (itertools.combinations, itertools.permutations)),
    *((each, [0], ()) for each in (itertools.pairwise, itertools.combinations_with_replacement)),
    *((each, _ALL, ()) for each in (zip, itertools.chain, itertools.product, itertools.compress)),
    *((each, _REST, [0]) for each in (map, filter, itertools.filterfalse)),
    *((each, [1], [0]) for each in (functools.reduce, itertools.takewhile, itertools.dropwhile)),
    (itertools.zip_longest, _ALL, ()),
    (itertools.groupby, [0], [1, "key"]),
    (tuple.__new__, [1], ()),
):
    stands_in_for(_function)(_iterating(_function, _iterated, _called))


@stands_in_for(sum)
def _sum(site: Site, items: Any, /, start: Any = 0) -> Any:
    items = list(iterable(site, items))
    if all(type(each) in (int, float, bool) for each in (start, *items)) and not any(
        map(current().is_active, (start, *items))
    ):
        return sum(items, start)
    return functools.reduce(callee(site, operator.add), items, start)


def _listing(function: Any) -> None:
    """Its rule takes a list."""

    @stands_in_for(function)
    def stand_in(site: Site, items: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (count := (*args[1:], kwargs.get("count", -1))[0]) >= 0:
            items = itertools.islice(iterable(site, items), count)
        given = list(iterable(site, items))
        return call_by_rule(site, function, find(function), given, *args, **kwargs)


for _function in (math.fsum, math.prod, np.fromiter):
    _listing(_function)


@stands_in_for(itertools.accumulate)
def _accumulate(site: Site, items: Any, func: Any = None, *, initial: Any = None) -> Any:
    step = callee(site, func or operator.add)
    return itertools.accumulate(iterable(site, items), step, initial=initial)


@stands_in_for(itertools.starmap)
def _starmap(site: Site, function: Any, items: Any, /) -> Any:
    return itertools.starmap(callee(site, function), each_unpacked(site, items, ()))


@stands_in_for(isinstance)
def _isinstance(site: Site, value: Any, kinds: Any, /) -> bool:
    stands_in = type(value) is Array and here.scope.keeps_arrays
    return isinstance(value, kinds) or (stands_in and isinstance(np.empty(0), kinds))


@stands_in_for(len)
def _len(site: Site, value: Any, /) -> int:
    is_own = not isinstance(value, ARRAYS) and has_own(value, "__len__")
    return special(site, value, "__len__")() if is_own else len(value)  # type: ignore[misc]


@stands_in_for(reversed)
def _reversed(site: Site, value: Any, /) -> Any:
    if has_own(value, "__reversed__"):
        return special(site, value, "__reversed__")()  # type: ignore[misc]
    if isinstance(value, (*CONTAINERS, range, collections.deque)) or is_traced(value):
        return reversed(value)
    read = functools.partial(item, site, value)
    return map(read, reversed(range(_len(site, value))))


class _Compared:
    """Stands for an object with comparisons of its own."""

    def __init__(self, site: Site, value: Any) -> None:
        self._site, self._value = site, value

    def _holds(self, relation: Any, other: Any) -> bool:
        other = other._value if isinstance(other, _Compared) else other
        return truth(self._site, callee(self._site, relation)(self._value, other))

    def __lt__(self, other: Any) -> bool:
        return self._holds(operator.lt, other)

    def __gt__(self, other: Any) -> bool:
        return self._holds(operator.gt, other)


def _key(site: Site, key: Any) -> Callable[[Any], Any]:
    compute = None if key is None else callee(site, key)

    def compared(value: Any) -> Any:
        value = value if compute is None else compute(value)
        return _Compared(site, value) if has_own(value, "__lt__") else value

    return compared


def _ordering(function: Any) -> None:
    @stands_in_for(function)
    def stand_in(site: Site, /, *args: Any, key: Any = None, **kwargs: Any) -> Any:
        given = [iterable(site, args[0])] if len(args) == 1 else args
        return function(*given, key=_key(site, key), **kwargs)


def _searching(function: Any) -> None:
    """To look at all of a long list would take longer than the search."""

    @stands_in_for(function)
    def stand_in(site: Site, /, *args: Any, **kwargs: Any) -> Any:
        if kwargs or not (args and type(args[0]) is list and are_plain([args[0][:1], *args[1:]])):
            return run_opaque(site, function, args, kwargs)
        return function(*args)


for _function in (min, max, sorted):
    _ordering(_function)
for _function in (heapq.heappush, heapq.heappop, bisect.bisect_left, bisect.bisect, bisect.insort):
    _searching(_function)


def _with_pairs(function: Any, site: Site, /, *args: Any, **kwargs: Any) -> Any:
    given = [mapping(site, a) if hasattr(a, "keys") else each_unpacked(site, a, ()) for a in args]
    return function(*given, **kwargs)


for _function in (dict, collections.OrderedDict):
    stands_in_for(_function)(functools.partial(_with_pairs, _function))


@stands_in_for(collections.defaultdict)
def _defaultdict(site: Site, factory: Any = None, /, *args: Any, **kwargs: Any) -> Any:
    return _with_pairs(functools.partial(collections.defaultdict, factory), site, *args, **kwargs)


@stands_in_for(copy.copy)
def _copy(site: Site, value: Any, /) -> Any:
    if isinstance(value, ARRAYS):
        return callee(site, value.copy)("K")
    if has_own(value, "__copy__"):
        return special(site, value, "__copy__")()  # type: ignore[misc]
    return value if are_plain([value]) and type(value) is not list else _opaque_copy(site, value)


def _opaque_copy(site: Site, value: Any) -> Any:
    return list(value) if type(value) is list else run_opaque(site, copy.copy, (value,), {})


@stands_in_for(copy.deepcopy)
def _deepcopy(site: Site, value: Any, memo: Any = None) -> Any:
    """Told of the traced copies beforehand, it need compute nothing."""
    reach, memo = Reach(here.scope, [value]), {} if memo is None else memo
    memo.update({id(number): number for number in reach.numbers})
    for array in reach.arrays:
        if id(array) in reach.seen and id(array) not in memo:
            memo[id(array)] = callee(site, array.copy)("K")
    return run_opaque(site, copy.deepcopy, (value, memo), {})


@way_for(operator.itemgetter, operator.attrgetter)
def _of_getter(site: Site, getter: Any) -> Any:
    def attribute(holder: Any, path: str) -> Any:
        return functools.reduce(functools.partial(members.attribute, site), path.split("."), holder)

    is_of_items = isinstance(getter, operator.itemgetter)
    read: Any = functools.partial(item, site) if is_of_items else attribute
    first, *others = keys = getter.__reduce__()[1]
    return lambda holder: tuple(read(holder, k) for k in keys) if others else read(holder, first)


@way_for(operator.methodcaller)
def _of_caller(site: Site, caller: Any) -> Any:
    kind, given = caller.__reduce__()
    if kind is not operator.methodcaller:  # it has keywords
        return None
    name, *args = given
    return lambda holder: callee(site, members.attribute(site, holder, name))(*args)


@way_for(types.MethodDescriptorType, types.WrapperDescriptorType)
def _of_unbound(site: Site, method: Any) -> Any:
    return lambda holder, /, *args, **kwargs: callee(site, method.__get__(holder))(*args, **kwargs)


@way_for(types.BuiltinMethodType, types.MethodWrapperType)
def _of_builtin_method(site: Site, method: Any) -> Any:
    owner, name = method.__self__, method.__name__
    if isinstance(owner, (*CONTAINERS, collections.deque)) and name not in _COMPUTE:
        if (found := _of_container(site, method, owner, name)) is not None:
            return found
    elif type(owner) is types.GeneratorType:
        return method if is_traced(owner) else None
    elif owner is itertools.chain:
        return lambda items: method(iterable(site, each) for each in iterable(site, items))
    elif isinstance(owner, ARRAYS) and not isinstance(owner, Array) and owner.dtype.hasobject:
        return method if name == "__setitem__" and owner.ndim == 1 else None
    if name == "as_integer_ratio" and current().is_active(owner):
        raise site.error("integers cannot carry this number's gradient", "use ol.stop_gradient")
    if name == "__setattr__":
        return functools.partial(members.set_plain_attribute, site, owner)
    if name == "__delattr__":
        return functools.partial(members.delete_plain_attribute, site, owner)
    if name == "__getattribute__":
        return functools.partial(members.plain_attribute, site, owner)
    return method if name == "__init__" and method.__objclass__ is object else None


def _of_container(site: Site, method: Any, owner: Any, name: str) -> Any:
    if name in ("__setattr__", "__delattr__", "__getattribute__"):
        return None
    if isinstance(owner, collections.defaultdict) and name == "__init__":
        return lambda factory=None, /, *args, **kwargs: method(
            factory, _with_pairs(dict, site, *args, **kwargs)
        )
    if isinstance(owner, dict) and name in ("update", "__init__"):
        return functools.partial(_with_pairs, method, site)
    if isinstance(owner, dict) and name in _LOOK_UP:
        return functools.partial(_look_up, site, method, owner)
    if name == "sort":
        return lambda *, key=None, reverse=False: method(key=_key(site, key), reverse=reverse)
    if isinstance(owner, list) and name == "__setitem__":
        return lambda key, v: method(key, iterable(site, v) if type(key) is slice else v)
    is_of_sets = isinstance(owner, set | frozenset) and name.endswith(_COMBINE_SETS)
    if name in _TAKE_ITERABLES or is_of_sets:
        return functools.partial(_iterating(method, _ALL), site)
    return method


def _look_up(site: Site, method: Any, owner: Any, key: Any, /, *default: Any) -> Any:
    if key in owner:
        return looked_up(site, owner, key, lambda key: method(key, *default))
    if method.__name__ == "__getitem__":
        if has_own(owner, "__missing__"):
            return special(site, owner, "__missing__")(key)  # type: ignore[misc]
        if (factory := getattr(owner, "default_factory", None)) is not None:
            owner[key] = callee(site, factory)()
    return method(key, *default)
