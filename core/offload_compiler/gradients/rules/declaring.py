"""The ways to give a function its rule.

`primitive`  a `Rule`, from its vjp. The fastest
`composite`  a definition in other functions, which runs in its place and gives the same bits
`modelled`   a definition that gives only the derivative, while the function gives the value
`constant`   its results do not change with its arguments, but for steps
`plain`      the same, where the result is no new array

In a vjp or a definition, the parameters before `/` are the operands, and get arrays for lists. A
call with any argument that it does not name has no rule. `out=` is handled here for all.
"""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from offload.errors import GradientError
from offload_compiler.gradients.primitives import NoRule, Record, Rule, Wanted
from offload_compiler.gradients.rules.operands import (
    ARRAYS,
    flattened,
    holds_active,
    of_numbers,
    operands,
    rebuilt,
)
from offload_compiler.gradients.rules.registry import (
    Args,
    Caller,
    Handler,
    Keywords,
    Level,
    name_of,
    register,
)

F = TypeVar("F", bound=Callable[..., Any])
Function = Callable[..., Any]

LINEAR: Any = object()
"""As a `jvp`: the function itself, on the tangent of its one operand."""
OWN_RULE = "or give a function that makes this call its own rule with ol.custom_vjp"
OWN_METHODS: dict[str, Function] = {}


def named(module: Any, names: str) -> list[Any]:
    """Those of them that this version has."""
    return [getattr(module, name) for name in names.split() if hasattr(module, name)]


class Parameters:
    def __init__(self, definition: Function, skipped: int = 0) -> None:
        code = definition.__code__
        names, count = code.co_varnames, code.co_argcount
        self.operands = names[skipped : code.co_posonlyargcount]
        self._most = sys.maxsize if code.co_flags & inspect.CO_VARARGS else count - skipped
        self._options = frozenset(names[code.co_posonlyargcount : count + code.co_kwonlyargcount])
        self._usual = dict(
            zip(names[count - 1 :: -1], (definition.__defaults__ or ())[::-1], strict=False)
        )
        self._takes_any = bool(code.co_flags & inspect.CO_VARKEYWORDS)

    def fitted(self, function: Any, args: Args, kwargs: Keywords) -> tuple[Args, Keywords]:
        """With the operands given by position."""
        if kwargs.keys() & self.operands:
            kwargs = dict(kwargs)
            while kwargs.keys() & self.operands[len(args) :]:
                args = (*args, kwargs.pop(name := self.operands[len(args)], self._usual.get(name)))
        unknown = [] if self._takes_any else sorted(kwargs.keys() - self._options)
        if unknown or len(args) > self._most:
            what = f"{unknown[0]}=" if unknown else f"{len(args)} positional arguments"
            raise NoRule(
                f"{name_of(function)} has no gradient with {what}", f"do without, {OWN_RULE}"
            )
        return args, kwargs


def applying(rule: Rule, parameters: Parameters, function: Any) -> Handler:
    count = len(parameters.operands)

    def handle(level: Level, site: Caller, args: Args, kwargs: Keywords) -> Any:
        if len(args) == count and not kwargs:
            return level.apply(rule, operands(level, site, args), kwargs, site)
        args, kwargs = parameters.fitted(function, args, kwargs)
        if holds_active(level, (args[count:], kwargs)):
            raise NoRule(
                f"{name_of(function)} has a gradient only by {', '.join(parameters.operands)}",
                f"pass the other arguments through ol.stop_gradient, {OWN_RULE}",
            )
        args = operands(level, site, args[:count]) + args[count:]
        return of_numbers(level.apply(rule, args, kwargs, site))

    return handle


def linear_jvp(function: Function) -> Function:
    def jvp(tangents: Any, result: Any, operand: Any, /, *args: Any, **kwargs: Any) -> Any:
        return function(tangents[0], *args, **kwargs)

    return jvp


def primitive(*functions: Any, needs: Any = None, jvp: Any = None) -> Callable[[F], F]:
    def declare(vjp: F) -> F:
        for function in functions:
            rule = Rule(function, vjp, linear_jvp(function) if jvp is LINEAR else jvp, needs)
            define(function, applying(rule, Parameters(vjp, 3), function))
        return vjp

    return declare


def crosswise(wanted: Wanted) -> list[int]:
    """What a product of two operands needs."""
    return [1] * wanted[0] + [0] * wanted[1]


def following(definition: Function, function: Any, *, gives_value: bool) -> Handler:
    parameters = Parameters(definition)
    count = len(parameters.operands)

    def handle(level: Level, site: Caller, args: Args, kwargs: Keywords) -> Any:
        fitted, options = parameters.fitted(function, args, kwargs)
        leaves: list[Any] = []
        call = _Call(function, flattened((args, kwargs), leaves))
        if not any(map(level.is_active, leaves)):
            return level.apply(_PASSIVE, tuple(leaves), {"call": call}, site)
        fitted = operands(level, site, fitted[:count]) + fitted[count:]
        try:
            with np.errstate(all=None if gives_value else "ignore"):
                found = site.follow(definition, fitted, options)
        except GradientError:
            raise
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
            # If the call is a bad one, the function itself now runs, and says so in its own words.
            raise NoRule(
                f"{name_of(function)} has no gradient for these arguments ({error})",
                f"write it with simpler functions, {OWN_RULE}",
            ) from error
        if gives_value:
            return found
        models = tuple(found) if isinstance(found, tuple | list) else (found,)
        call.skipped = len(models)
        return of_numbers(level.apply(_MODELLED, (*models, *leaves), {"call": call}, site))

    return handle


class _Call(Record):
    """A call whose numbers and arrays have been taken out, to be the operands of a step."""

    __slots__ = ("form", "function", "skipped")

    def __init__(self, function: Function, form: Any) -> None:
        self.function, self.form, self.skipped = function, form, 0


def _run(*values: Any, call: _Call) -> Any:
    args, kwargs = rebuilt(call.form, iter(values[call.skipped :]))
    return call.function(*args, **kwargs)


def _to_models(g: Any, wanted: Wanted, result: Any, *values: Any, call: _Call) -> Any:
    given = tuple(g) if isinstance(g, tuple) else (g,)
    return given + (None,) * (len(values) - len(given))


def _from_models(tangents: Any, result: Any, *values: Any, call: _Call) -> Any:
    return tuple(tangents[: call.skipped]) if isinstance(result, tuple) else tangents[0]


_PASSIVE = Rule(_run)
_MODELLED = Rule(_run, _to_models, _from_models, needs=())


def composite(*functions: Any) -> Callable[[F], F]:
    def declare(definition: F) -> F:
        for function in functions:
            define(function, following(definition, function, gives_value=True))
        return definition

    return declare


def modelled(*functions: Any) -> Callable[[F], F]:
    """A model of several results gives a tuple, with None for each that is constant."""

    def declare(model: F) -> F:
        for function in functions:
            define(function, following(model, function, gives_value=False))
        return model

    return declare


def always_following(definition: Function, function: Any) -> Handler:
    """For what writes, or calls back: the tape must see that, even with nothing active."""
    parameters = Parameters(definition)
    count = len(parameters.operands)

    def handle(level: Level, site: Caller, args: Args, kwargs: Keywords) -> Any:
        args, kwargs = parameters.fitted(function, args, kwargs)
        return site.follow(definition, operands(level, site, args[:count]) + args[count:], kwargs)

    return handle


def procedure(*functions: Any) -> Callable[[F], F]:
    def declare(definition: F) -> F:
        for function in functions:
            register(function, always_following(definition, function))
        return definition

    return declare


def as_constant(function: Function) -> Handler:
    def handle(level: Level, site: Caller, args: Args, kwargs: Keywords) -> Any:
        leaves: list[Any] = []
        try:
            call = _Call(function, flattened((args, kwargs), leaves))
        except NoRule:
            return function(*args, **kwargs)
        return level.apply(_PASSIVE, tuple(leaves), {"call": call}, site)

    return handle


def constant(*functions: Any) -> None:
    for function in functions:
        define(function, as_constant(function))


def as_plain(function: Function) -> Handler:
    return lambda level, site, args, kwargs: function(*args, **kwargs)


def plain(function: F) -> F:
    register(function, as_plain(function))
    return function


def all_plain(functions: Iterable[Any]) -> None:
    for function in functions:
        plain(function)


def define(function: Any, handler: Handler) -> None:
    register(function, with_out(function, handler))


def with_out(function: Any, handler: Handler, casts: bool = False) -> Handler:
    """The result is computed apart, and then assigned."""
    is_ufunc = isinstance(function, np.ufunc)

    def handle(level: Level, site: Caller, args: Args, kwargs: Keywords) -> Any:
        if len(args) > 1 and len(args) > len(names := _names_before_out(function)) > 0:
            args, kwargs = _out_by_name(function, len(names), args, kwargs)
        if kwargs and _drops_imaginary_parts(args, kwargs.get("dtype")):
            raise NoRule(
                f"{name_of(function)} has no gradient with a real dtype= for complex numbers",
                "take their real parts first",
            )
        if not kwargs or not ("out" in kwargs or (is_ufunc and "where" in kwargs)):
            return handler(level, site, args, kwargs)
        kwargs = dict(kwargs)
        out, mask = kwargs.pop("out", None), kwargs.pop("where", True) if is_ufunc else True
        with np.errstate(all=None if mask is True else "ignore"):
            result = handler(level, site, args, kwargs)
        results = result if isinstance(result, tuple) else (result,)
        outs = out if isinstance(out, tuple) else (out,) * (len(results) if out is None else 1)
        if len(outs) != len(results) or not all(
            _fits(each, to, kwargs.get("casting", "same_kind") if is_ufunc or casts else None)
            for each, to in zip(results, outs, strict=True)
        ):
            raise NoRule(
                f"{name_of(function)} has no gradient with an out= of another shape or dtype",
                "assign its result instead",
            )
        given = [_deliver(level, site, *pair, mask) for pair in zip(results, outs, strict=True)]
        return tuple(given) if isinstance(result, tuple) else given[0]

    return handle


def _drops_imaginary_parts(args: Args, dtype: Any) -> bool:
    return dtype is not None and np.dtype(dtype).kind == "f" and any(map(np.iscomplexobj, args))


@functools.cache
def _names_before_out(function: Any) -> tuple[str, ...]:
    """None if it takes no `out` by position."""
    if isinstance(function, np.ufunc):
        return ("x",) * function.nin
    if function in (np.dot, np.concatenate):  # they have a signature only from NumPy 2.4 on
        return ("a", "b")
    names = _positional_names(function)
    return names[: names.index("out")] if "out" in names else ()


def _positional_names(function: Any) -> tuple[str, ...]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return ()
    return tuple(p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD)


def _out_by_name(function: Any, count: int, args: Args, kwargs: Keywords) -> tuple[Args, Keywords]:
    if isinstance(function, np.ufunc):
        return args[:count], {**kwargs, "out": args[count:]}
    names = _positional_names(function)[count:] or ("out",)
    if len(args) > count + len(names):
        return args, kwargs
    return args[:count], {**kwargs, **dict(zip(names, args[count:], strict=False))}


def _fits(result: Any, out: Any, casting: Any) -> bool:
    """A ufunc casts and broadcasts to its `out`. Another function might compute in that type."""
    if out is None:
        return True
    if type(out) not in ARRAYS:
        return False
    shape, dtype = np.shape(result), np.result_type(result)
    if casting is None:
        return bool((shape, dtype) == (out.shape, out.dtype))
    is_within = len(shape) <= out.ndim and all(
        n in (1, m) for n, m in zip(shape[::-1], out.shape[::-1], strict=False)
    )
    return is_within and np.can_cast(dtype, out.dtype, casting)


def _deliver(level: Level, site: Caller, result: Any, out: Any, mask: Any) -> Any:
    if mask is not True:
        result = site.follow(_masked, (mask, result, out), {})
    if out is None:
        return result
    level.set_item(out, ..., result, site)
    return out


def _masked(mask: Any, result: Any, out: Any) -> Any:
    return np.where(mask, result, np.zeros_like(result) if out is None else out)


@functools.cache
def method(name: str) -> Function:
    """A function that stands for the method of arrays and numbers, to declare its rule on."""

    def call(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(owner, name)(*args, **kwargs)

    call.__name__ = name
    OWN_METHODS[name] = call
    return call
