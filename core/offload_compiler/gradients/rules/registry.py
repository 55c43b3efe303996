"""The one table from what a program calls to the handler that does it on a tape."""

import functools
import types
from collections.abc import Callable
from typing import Any, Protocol

from offload_compiler.gradients.differentiating import Differentiating
from offload_compiler.gradients.primitives import NoRule, Site

Level = Differentiating
Args = tuple[Any, ...]
Keywords = dict[str, Any]


class Caller(Site, Protocol):
    def follow(self, function: Callable[..., Any], args: Args, kwargs: Keywords) -> Any:
        """Runs it rewritten, with all its steps blamed on this site."""

    def reached(self, values: list[Any]) -> list[Any]:
        """The active numbers and arrays that they hold, through attributes and closures too."""


Handler = Callable[[Level, Caller, Args, Keywords], Any]
"""Does the whole call, or raises `NoRule` before it has changed anything."""
Finder = Callable[[Any], Handler | None]

FUNCTIONS: dict[int, tuple[Any, Handler]] = {}
"""By identity, since what a program calls need not have a hash."""
METHODS: dict[type, dict[str, Handler]] = {}
"""By the owner's class, and the name. The owner is the handler's first argument."""
INSTANCES: dict[type, Finder] = {}
"""For objects that are called."""

_BOUND = (types.BuiltinMethodType, types.MethodType, types.MethodWrapperType)


def register(function: Any, handler: Handler) -> None:
    """A function's second handler takes the calls that its first cannot."""
    if (known := FUNCTIONS.get(id(function))) is not None:
        handler = functools.partial(_either, known[1], handler)
    FUNCTIONS[id(function)] = function, handler


def _either(first: Handler, second: Handler, *call: Any) -> Any:
    try:
        return first(*call)
    except NoRule:
        return second(*call)


def handler_of(function: Any) -> Handler:
    return FUNCTIONS[id(function)][1]


def find(callee: Any) -> Handler | None:
    if (known := FUNCTIONS.get(id(callee))) is not None:
        return known[1]
    if (finder := INSTANCES.get(type(callee))) is not None:
        return finder(callee)
    if isinstance(callee, _BOUND):
        owner = callee.__self__
        if (method := METHODS.get(type(owner), {}).get(callee.__name__)) is not None:
            return lambda level, site, args, kwargs: method(level, site, (owner, *args), kwargs)
    return None


def name_of(function: Any) -> str:
    return f"{getattr(function, '__name__', type(function).__name__).lstrip('_')}()"
