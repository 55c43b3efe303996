"""Sends a kernel whole, with its source and its helpers', to a process that cannot import it."""

import functools
import inspect
import linecache
import pickle
import sys
import types
from collections.abc import Callable
from typing import Any

from offload_compiler.api.captures import Captures
from offload_compiler.api.helpers import first_seen_sources


def dumps(pickler: Any, function: types.FunctionType, arguments: tuple[Any, ...]) -> bytes:
    """`pickler` is cloudpickle, which sends functions without their files' names or text."""
    captures, sources = Captures(), []
    captures.add(function)
    for each in captures.functions:
        code = each.__code__
        lines = first_seen_sources.get(code) or linecache.getlines(code.co_filename)
        sources.append((each, code.co_filename, lines))
    return bytes(pickler.dumps((arguments, sources)))


@functools.lru_cache(256)  # so that a worker keeps the compiled code from batch to batch
def loads(make: Callable[..., Any], data: bytes) -> Any:
    arguments, sources = pickle.loads(data)
    made = make(*arguments)
    for function, filename, lines in sources:
        if "__spec__" not in function.__globals__:  # it came by value, and not by an import
            function.__code__ = function.__code__.replace(co_filename=filename)
            first_seen_sources[function.__code__] = lines
    return made


def is_sent_whole(function: Any) -> bool:
    """Whether cloudpickle is in use, and a worker could not import the function."""
    function = inspect.unwrap(function)
    is_local = isinstance(function, types.FunctionType) and (
        function.__module__ == "__main__" or "<" in function.__qualname__
    )
    return is_local and "cloudpickle" in sys.modules


def reduce_wrapper(make: Callable[..., Any], function: Any, arguments: tuple[Any, ...]) -> Any:
    """The `__reduce__` of `make(*arguments)`, which wraps `function`."""
    if not is_sent_whole(function):
        return make, arguments
    return loads, (make, dumps(sys.modules["cloudpickle"], function, arguments))
