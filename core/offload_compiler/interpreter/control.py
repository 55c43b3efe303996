"""Exceptions and recursion, where a kernel's differ from Python's."""

import contextlib
import contextvars
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from offload_compiler import ir
from offload_compiler.api.callables import raised_as
from offload_compiler.frontend.recursion import too_deep_in
from offload_compiler.interpreter.groups import running
from offload_compiler.interpreter.limits import Limit, TooDeep

UNCAUGHT = (Limit, MemoryError, GeneratorExit, KeyboardInterrupt)
"""What no handler of a kernel catches, and no `finally` block sees."""
_CALLS_FOR_A_THREAD = 32
_RAISED = "raised by a kernel"


def error(kind: type[Exception], *args: Any) -> Exception:
    """With the message that a device would report. The class's `__init__` is not run."""
    name, text = kind.__name__, str(Exception(*args))
    if name != raised_as(kind):
        text = f"{name}: {text}" if args else name
    made = kind.__new__(kind)
    made.args, made.__notes__ = (text,), [_RAISED]
    return made


def is_from_a_raise(error: Exception) -> bool:
    return _RAISED in getattr(error, "__notes__", ())


def message_of(error: Exception) -> str:
    return str(error.args[0] if is_from_a_raise(error) else error) or "assertion failed"


def is_stopping() -> bool:
    return isinstance(sys.exception(), UNCAUGHT)


def tried(function: Callable[..., Any], watched: frozenset[type], *args: Any) -> tuple[Any, ...]:
    """The arguments, unless Python raises one of these classes for them."""
    with contextlib.suppress(*{ZeroDivisionError, ValueError, OverflowError} - watched):
        function(*args)
    return args


class _Stack(threading.local):
    depth = 1


_stack = _Stack()


def one_call_deeper(find: Callable[[], Callable[..., Any]], name: str) -> Callable[..., Any]:
    """Every so many calls go on in a new thread, so that no stack of Python's runs out."""

    def call(*args: Any, **kwargs: Any) -> Any:
        depth, item = _stack.depth, running.item
        if depth == ir.MOST_CALLS:
            raise TooDeep(too_deep_in(name))

        def run() -> Any:
            _stack.depth, running.item = depth + 1, item
            try:
                return find()(*args, **kwargs)
            finally:
                _stack.depth = depth

        if depth % _CALLS_FOR_A_THREAD:
            return run()
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(contextvars.copy_context().run, run).result()

    return call
