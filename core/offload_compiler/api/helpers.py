"""Functions that kernels call: `@ol.function`'s controls, and the source of each."""

import ast
import functools
import linecache
import types
import weakref
from collections.abc import Callable, MutableMapping
from typing import Any

first_seen_sources: MutableMapping[types.CodeType, list[str]] = weakref.WeakKeyDictionary()
"""Source files as they were when a kernel was defined; they may be edited while a job runs."""
given_syntax: dict[int, tuple[ast.FunctionDef, list[str]]] = {}
"""By the id of code that was compiled from a tree: that tree, and the lines that it points to."""


class Helper:
    """A function with `@ol.function`'s controls. It can still be called from plain Python."""

    dispatcher: Any = None
    """The function of Numba's whose meaning it keeps."""
    rule: Callable[..., Any] | None = None
    """What `ol.custom_vjp` has given it in place of its derivative."""

    def __init__(self, function: types.FunctionType, inline: bool | None) -> None:
        self._function = function
        self._inline = inline
        self._bodies: tuple[tuple[str, types.FunctionType], ...] = ()
        stand_in_for(function, self)
        remember_source(function)

    def on(self, backend: str) -> Callable[[Any], Any]:
        """A decorator that gives one backend its own body."""

        def register(body: Any) -> Any:
            self._bodies = (*self._bodies, (backend.lower(), body))
            remember_source(body)
            # So that the body may have the helper's own name.
            return self if body.__name__ == self._function.__name__ else body

        return register

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return body_for(self, "host")(*args, **kwargs)


def body_for(helper: Helper, backend: str) -> types.FunctionType:
    return dict(helper._bodies).get(backend, helper._function)


def own_bodies(helper: Helper) -> tuple[tuple[str, types.FunctionType], ...]:
    return helper._bodies


def backends_with_a_body(helper: Helper) -> list[str]:
    return [name for name, _ in helper._bodies]


def inlining_of(helper: Helper) -> bool | None:
    return helper._inline


def stand_in_for(function: types.FunctionType, wrapper: Any) -> None:
    """Not with its attributes, which may be another wrapper's state."""
    functools.update_wrapper(wrapper, function, updated=())
    # beartype's import hook replaces a callable by its __call__, and leaves that be if so marked.
    wrapper.__call__, wrapper.__no_type_check__ = wrapper, True


def give_syntax(code: types.CodeType, definition: ast.FunctionDef, lines: list[str]) -> None:
    given_syntax[id(code)] = definition, lines
    weakref.finalize(code, given_syntax.pop, id(code))


def remember_source(function: types.FunctionType) -> None:
    code = function.__code__
    first_seen_sources[code] = linecache.getlines(code.co_filename, function.__globals__)
