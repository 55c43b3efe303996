"""`ol.custom_vjp` and `ol.stop_gradient`, as plain Python and kernels see them."""

import inspect
import sys
import types
from collections.abc import Callable
from typing import Any, TypeVar

from offload.errors import GradientError
from offload_compiler.api.callables import mark_intrinsic
from offload_compiler.api.helpers import Helper, remember_source
from offload_compiler.api.pickling import is_sent_whole, reduce_wrapper

T = TypeVar("T")
Function = Callable[..., Any]


class CustomVjp(Helper):
    """Made by `ol.custom_vjp`. Where no derivative is taken, it is the plain function."""

    __name__: str

    def __init__(self, function: Function) -> None:
        def forward(*args: Any, **kwargs: Any) -> Any:
            return function(*args, **kwargs)

        is_plain = isinstance(function, types.FunctionType)
        super().__init__(function if is_plain else forward, None)  # type: ignore[arg-type]
        self.__name__ = getattr(function, "__name__", type(function).__name__)
        self.function = function

    def vjp(self, rule: Function) -> Function:
        """A decorator for `rule(g, result, *args, **kwargs)`, which gives the args' cotangents."""
        _check_callable(rule)
        if isinstance(rule, types.FunctionType):
            remember_source(rule)
        self.rule = rule
        return self if getattr(rule, "__name__", None) == self.__name__ else rule

    def __reduce__(self) -> Any:
        named = getattr(sys.modules.get(self.__module__), self.__name__, None)
        if named is self and not is_sent_whole(self):
            return self.__name__
        return reduce_wrapper(custom_vjp, self.function, (self.function, self.rule))

    def __get__(self, owner: object, kind: type | None = None) -> Any:
        return self if owner is None else types.MethodType(self, owner)


def _check_callable(value: object) -> None:
    if not callable(value) or inspect.isclass(value):
        raise GradientError(f"ol.custom_vjp takes functions, not {value!r}")


def custom_vjp(f: Function, rule: Function | None = None) -> CustomVjp:
    """`f` with a derivative of its own: `rule`, or the function under `@f.vjp`.

    `rule(g, result, *args, **kwargs)` gets the cotangent of the result. It returns that of the
    argument, or for several positional arguments a tuple, with None for zero.
    """
    _check_callable(f)
    wrapped = CustomVjp(f)
    if rule is not None:
        wrapped.vjp(rule)
    return wrapped


def by_position(
    function: Function, args: Any, kwargs: Any, convert: Function = lambda default: default
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """With the defaults, so that a rule always gets as many arguments."""
    if not inspect.isfunction(function):
        return tuple(args), dict(kwargs)
    bound = inspect.signature(function).bind(*args, **kwargs)
    for name, parameter in bound.signature.parameters.items():
        if name not in bound.arguments and parameter.default is not parameter.empty:
            bound.arguments[name] = convert(parameter.default)
    return bound.args, bound.kwargs


def stop_gradient(x: T) -> T:
    """A copy of `x` that counts as a constant. It takes tuples, lists and dicts too."""
    return mapped(_copied, x)  # type: ignore[no-any-return]


def _copied(leaf: Any) -> Any:
    if hasattr(leaf, "strides"):
        return leaf.copy()
    if hasattr(leaf, "__dlpack__"):
        raise GradientError(
            f"ol.stop_gradient() cannot stop the gradient of a {type(leaf).__name__}; use its own "
            "library's way, such as .detach() or jax.lax.stop_gradient()"
        )
    return leaf


mark_intrinsic(stop_gradient, "primitive.frozen")


def mapped(change: Function, value: Any) -> Any:
    if isinstance(value, list | tuple):
        items = [mapped(change, item) for item in value]
        return getattr(value, "_make", type(value))(items)
    if type(value) is dict:
        return {key: mapped(change, item) for key, item in value.items()}
    return change(value)
