"""What a call comes to: a traced function, a rule, a launch, a stand-in, or opaque code."""

import collections
import contextlib
import functools
import math
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from offload.launch.launcher import Launcher
from offload.programs.foreign import ForeignLauncher
from offload.runtime.array import Array
from offload.runtime.graph import Graph
from offload.runtime.state import Placed
from offload.runtime.submit import capturing
from offload_compiler.api.callables import is_for_cpu
from offload_compiler.api.custom_rules import CustomVjp, stop_gradient
from offload_compiler.api.helpers import Helper, body_for
from offload_compiler.api.kernel import Kernel
from offload_compiler.gradients.levels import PLAIN, current
from offload_compiler.gradients.primitives import NoRule
from offload_compiler.gradients.rules import find
from offload_compiler.gradients.tracing import launches
from offload_compiler.gradients.tracing.devices import as_resident
from offload_compiler.gradients.tracing.following import followed, tool
from offload_compiler.gradients.tracing.opaque import run_opaque
from offload_compiler.gradients.tracing.programs import program_of
from offload_compiler.gradients.tracing.reach import INERT, is_numpys_text
from offload_compiler.gradients.tracing.rewriting import MARK
from offload_compiler.gradients.tracing.scopes import here, module_of
from offload_compiler.gradients.tracing.sites import Site

StandIn = Callable[..., Any]
"""Takes the site, and then the arguments of what it stands in for."""
Way = Callable[[Site, Any], Callable[..., Any] | None]
"""Gives what to call for a callable, or None if there is nothing special about it."""

_STAND_INS: dict[int, tuple[Any, StandIn | None]] = {}
"""By identity. With None it is called as it is, since it only passes values on."""
_WAYS: dict[type, list[Way]] = {}
"""By the class of the callable. The last to be added is the first to be asked."""

SCALARS = frozenset([bool, int, float, complex, *(np.dtype(c).type for c in "?bBhHiIlLqQefdgFDG")])
_ALWAYS_PLAIN = SCALARS | {Array, type(None), slice, type(...), type, range}
_PLAIN_BASES = (
    *(*INERT, type, Placed, np.generic, np.random.Generator, Helper),
    *(types.FunctionType, types.BuiltinFunctionType, types.MethodType, functools.partial),
)
_FOLLOWED = (
    *("offload_compiler.gradients.", "offload_compiler.jit.numba_"),
    *("offload_compiler.jit.formulas", "offload_compiler.api.forms", "contextlib"),
    *("offload_compiler.stdlib.math.derivatives", "offload_compiler.algorithms.arrays.namespace"),
)
_OF_RECORDS = {"dataclasses": ("replace", "asdict", "astuple"), "collections": ("make",)}
_NO_SOURCE = (
    "the gradient would go through {}(), whose source cannot be found",
    "define it in a file, or give it a rule with ol.custom_vjp",
)


def stands_in_for(*functions: Any) -> Callable[[StandIn], StandIn]:
    def register(stand_in: StandIn) -> StandIn:
        _STAND_INS.update({id(function): (function, stand_in) for function in functions})
        return stand_in

    return register


def leave_alone(*functions: Any) -> None:
    _STAND_INS.update({id(function): (function, None) for function in functions})


def way_for(*kinds: type) -> Callable[[Way], Way]:
    def register(way: Way) -> Way:
        for kind in kinds:
            _WAYS.setdefault(kind, []).insert(0, way)
        return way

    return register


@tool
def callee(site: Site, function: Any) -> Any:
    is_over = type(function) is types.MethodType and type(function.__self__) is Kernel
    if is_over or current() is None:
        return function
    if isinstance(function, Launcher):
        return functools.partial(launches.launch, site, function)
    if (known := _STAND_INS.get(id(function))) is not None:
        return function if known[1] is None else types.MethodType(known[1], site)
    if (made := here.scope.callees.get(id(function))) is not None:
        return made[1]
    if (handler := find(function)) is not None:
        return functools.partial(call_by_rule, site, function, handler)
    for kind in type(function).__mro__:
        for way in _WAYS.get(kind, ()):
            if (found := way(site, function)) is not None:
                return found
    if not callable(function):
        return function
    if is_traceable(method := type(function).__call__) and not is_for_cpu(function):
        return functools.partial(callee(site, method), function)
    return opaque(site, function)


def opaque(site: Site, function: Any, why: tuple[str, str] | None = None) -> Callable[..., Any]:
    return lambda *args, **kwargs: run_opaque(site, function, args, kwargs, why)


def is_traceable(function: Any) -> bool:
    if type(function) is not types.FunctionType:
        return isinstance(function, Helper)
    return here.scope.owns(module_of(function)) or _is_followed(function)


def _is_followed(function: types.FunctionType) -> bool:
    module, name = module_of(function), function.__name__.lstrip("_")
    return module.startswith(_FOLLOWED) or name.startswith(_OF_RECORDS.get(module, ()))


@way_for(types.FunctionType)
def _of_function(site: Site, function: Any) -> Any:
    if MARK in function.__code__.co_freevars:
        return function
    scope, module = here.scope, module_of(function)
    is_numpys_own = module.startswith("numpy.") and function.__name__.startswith("_")
    if module == "functools" and hasattr(function, "dispatch"):
        return lambda *args, **kwargs: callee(site, function.dispatch(type(args[0])))(
            *args, **kwargs
        )
    if is_numpys_own or _is_followed(function):
        made = followed(function)
        return made and types.MethodType(made, site)
    if not scope.owns(module):
        return None
    if (made := program_of(function, scope.options._replace(dialect=None))) is None:
        return opaque(site, function, (_NO_SOURCE[0].format(function.__name__), _NO_SOURCE[1]))
    if "<" not in function.__qualname__:  # any other would keep what it holds alive
        scope.callees[id(function)] = function, made
    return made


@way_for(types.MethodType)
def _of_method(site: Site, method: Any) -> Any:
    owner, function = method.__self__, method.__func__
    if isinstance(owner, Graph) and function is Graph.launch:
        return functools.partial(launches.launch_graph, site, owner)
    if is_traceable(function) or type(function) is not types.FunctionType:
        return functools.partial(callee(site, function), owner)
    return None


@way_for(functools.partial)
def _of_partial(site: Site, partial: Any) -> Any:
    return functools.partial(callee(site, partial.func), *partial.args, **partial.keywords)


@way_for(Helper)
def _of_helper(site: Site, helper: Any) -> Any:
    return callee(site, body_for(helper, "host")) if type(helper) is Helper else None


@way_for(ForeignLauncher)
def _of_foreign(site: Site, launcher: Any) -> Any:
    return functools.partial(launches.launch_foreign, site, launcher)


def are_plain(values: Any) -> bool:
    """Whether a rule sees all that they hold: numbers and arrays, perhaps in lists and tuples."""
    for value in values:
        if (kind := type(value)) in _ALWAYS_PLAIN:
            continue
        if kind is np.ndarray:
            if value.dtype.kind not in "fcib" and (value.dtype.hasobject or _is_marked(value)):
                return False
        elif isinstance(value, tuple | list):
            if not are_plain(value):
                return False
        elif isinstance(value, str | bytes | float | complex):
            if _is_marked(value):
                return False
        elif not isinstance(value, _PLAIN_BASES):
            return False
    return True


def _is_marked(value: Any) -> bool:
    scope = here.scope
    return id(value) in scope.marks or (scope.text is not None and is_numpys_text(value))


def as_plain(value: Any) -> Any:
    """The same to NumPy, where that is known."""
    if type(value) in (np.memmap, np.recarray):
        return np.asarray(value)
    return list(value) if type(value) is collections.deque else value


def call_by_rule(site: Site, function: Any, handler: Any, /, *args: Any, **kwargs: Any) -> Any:
    owner = getattr(function, "__self__", None)
    is_of_numbers = owner is math or type(function) is np.ufunc
    if is_of_numbers and not kwargs and SCALARS.issuperset(map(type, args)):
        if not any(map((current() or PLAIN).is_active, args)):
            return function(*args)
        return by_rule(site, function, handler, args, kwargs)
    takes_anything = function is stop_gradient or type(function) is CustomVjp
    takes_anything |= str(getattr(function, "__module__", "")).startswith(_FOLLOWED[0])
    others = (owner,) if type(owner) is np.ndarray else ()
    if not (takes_anything or are_plain((*args, *kwargs.values(), *others))):
        args = tuple(map(as_plain, args))
        if not are_plain((*args, *kwargs.values(), *others)):
            return run_opaque(site, function, args, kwargs)
    return by_rule(site, function, handler, args, kwargs)


def by_rule(
    site: Site, function: Any, handler: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """For plain arguments."""
    if (level := current()) is None:
        return function(*args, **kwargs)
    if capturing:
        _check_capture(site, function, args)
    try:
        if handler is not None:
            result = handler(level, site, args, kwargs)
            return as_resident(site, function, result) if here.scope.keeps_arrays else result
        why = None
    except NoRule as refusal:
        why = refusal.cause, refusal.cure
    return run_opaque(site, function, args, kwargs, why)


def _check_capture(site: Site, function: Any, args: Sequence[Any]) -> None:
    given = (*args, getattr(function, "__self__", None))
    if None in here.scope.graphs and Array in map(type, given):
        raise site.error(
            "under a gradient, a graph can capture only launches",
            "compute on the Arrays outside the graph, or in a kernel",
        )


def special(site: Site, holder: Any, name: str) -> Callable[..., Any] | None:
    """The method that Python's syntax would call, if the holder's class has one."""
    for kind in type(holder).__mro__:
        if (member := vars(kind).get(name, special)) is not special:
            with contextlib.suppress(AttributeError):
                member = member.__get__(holder, type(holder))
            return None if member is None else callee(site, member)
    return None


def has_own(holder: Any, name: str) -> bool:
    """Whether that special method is one that can be traced."""
    return is_traceable(getattr(type(holder), name, None))
