"""A derivative as kernels see it. The front end does the work, wherever one is called."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from offload.errors import CompileError, LaunchError
from offload.forks import cached_property
from offload_compiler.api.callables import is_constant
from offload_compiler.api.helpers import Helper


class Derivative(Helper):
    def __init__(self, function: Callable[..., Any], wrt: int) -> None:
        def identity() -> Any:  # what it captures is what the compiled code depends on
            return function, wrt

        super().__init__(identity, None)  # type: ignore[arg-type]
        self.function, self.wrt = function, wrt
        self.__name__ = self.__qualname__ = f"derivative({getattr(function, '__name__', '?')})"
        self.__doc__ = f"The derivative by argument {wrt}."
        vars(self)["__wrapped__"] = function

    @cached_property
    def parameters(self) -> inspect.Signature | None:
        try:
            return inspect.signature(self.function)
        except ValueError:  # some built-ins have none
            return None

    @property
    def parameter(self) -> str:
        """The name of the argument by which it is the derivative, if that has one."""
        names = list(self.parameters.parameters) if self.parameters else []
        return names[self.wrt] if self.wrt < len(names) else ""

    def __repr__(self) -> str:
        return f"ol.derivative({self.function!r}, wrt={self.wrt})"


def positional(
    name: str, parameters: inspect.Signature | None, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, ...]:
    try:
        if parameters is None:
            raise TypeError("it takes no keywords")
        bound = parameters.bind(*args, **kwargs)
        if kwargs.keys() & {
            n for n, p in parameters.parameters.items() if p.kind > p.VAR_POSITIONAL
        }:
            raise TypeError("outside a kernel, it cannot be given a keyword-only argument")
    except TypeError as error:
        raise LaunchError(f"bad call of {name}(): {error}") from None
    bound.apply_defaults()
    return bound.args


_shared = functools.lru_cache(256)(Derivative)  # so that equal calls are translated once


def derivative_in_kernel(f: Callable[..., Any], wrt: int) -> Derivative:
    check_differentiable(f, wrt)
    return _shared(f, wrt)


def check_differentiable(f: Callable[..., Any], wrt: int, *, needs_kernel: bool = True) -> None:
    if needs_kernel and not (callable(f) and is_constant(f)):
        raise CompileError(f"ol.derivative() takes a function that a kernel can call, not {f!r}")
    if isinstance(wrt, bool) or not isinstance(wrt, int) or wrt < 0:
        raise CompileError(f"wrt is the position of an argument, counted from 0; not {wrt!r}")
    code = (
        getattr(inspect.unwrap(f), "__code__", None)
        if isinstance(f, Helper)
        else getattr(f, "__code__", None)
    )
    if code and not code.co_flags & inspect.CO_VARARGS and wrt >= code.co_argcount:
        raise CompileError(
            f"wrt={wrt} is too large: {code.co_name}() takes {code.co_argcount} argument(s)"
        )
