"""`ol.grad`, `ol.value_and_grad`, `ol.vjp` and `ol.jvp`."""

import functools
import inspect
import itertools
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from offload.errors import GradientError
from offload.runtime.array import Array
from offload_compiler.api import pickling
from offload_compiler.api.captures import Captures
from offload_compiler.api.derivative import Derivative, positional
from offload_compiler.gradients import forms
from offload_compiler.gradients.forms import Loan, describe, has_floats, leaves_of
from offload_compiler.gradients.tangents import Tangents
from offload_compiler.gradients.tape import Tape
from offload_compiler.gradients.tracing import entry, scopes
from offload_compiler.gradients.tracing.calls import leave_alone, way_for
from offload_compiler.gradients.tracing.opaque import run_opaque
from offload_compiler.gradients.tracing.reach import Reach
from offload_compiler.gradients.tracing.sites import Site

Positions = int | tuple[int, ...]


def _name_of(function: Any) -> str:
    function = function.func if isinstance(function, functools.partial) else function
    return str(getattr(function, "__name__", type(function).__name__))


def _check_callable(function: Any, caller: str) -> None:
    if not callable(function):
        raise GradientError(f"ol.{caller}() takes a function, not {describe(function)}")


def _record(
    function: Any, given: dict[Any, Any], keys: Sequence[Any], *, again: bool
) -> tuple[Any, Tape]:
    """`given` are the arguments by position or name, and `keys` those to watch."""
    site, loan, given = entry.callers_site(), Loan(), dict(given)
    with Tape(entry.tracer(site)) as tape:
        for key in keys:
            given[key] = loan.lend(lambda x: tape.watch(x) if has_floats(x) else x, given[key])
        args = [value for key, value in given.items() if type(key) is int]
        kwargs = {key: value for key, value in given.items() if type(key) is str}
        try:
            result = entry.run(site, function, args, kwargs)
        finally:
            loan.settle()
        _check_result(site, function, result)
        tape.finish(list(leaves_of(result)), again)
    return result, tape


def _check_result(site: Site, function: Any, result: Any) -> None:
    for leaf in leaves_of(result):
        if not has_floats(leaf) and site.reached([leaf]):
            raise site.error(
                f"{_name_of(function)}() returns a {type(leaf).__name__} that depends on its "
                "arguments",
                "return numbers and arrays, or tuples, lists, dicts or dataclasses",
            )


def _in_the_form_of(values: Sequence[Any], gradients: Sequence[Any]) -> tuple[Any, ...]:
    each = iter(gradients)
    return tuple(forms.mapped(lambda x: next(each) if has_floats(x) else None, v) for v in values)


class Gradient:
    """Made by `ol.grad` and `ol.value_and_grad`."""

    __name__: str
    __qualname__: str
    takes_gradients = True

    def __init__(self, function: Callable[..., Any], wrt: Positions, with_value: bool) -> None:
        self._caller = "value_and_grad" if with_value else "grad"
        _check_callable(function, self._caller)
        positions = wrt if isinstance(wrt, tuple) else (wrt,)
        are_positions = all(type(each) is int and each >= 0 for each in positions)
        if not (positions and are_positions and len(set(positions)) == len(positions)):
            raise GradientError(
                "wrt is the position of an argument, counted from 0, or a tuple of different "
                f"positions; not {wrt!r}"
            )
        self.__name__ = self.__qualname__ = _name_of(function)
        functools.update_wrapper(self, function, updated=())
        self._function, self._wrt, self._with_value = function, wrt, with_value
        self._positions = positions

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        given: dict[Any, Any] = dict(enumerate(args)) | kwargs
        keys = [self._key_of(position, given) for position in self._positions]
        for position, key in zip(self._positions, keys, strict=True):
            given[key] = self._checked(position, given[key])
        forms_before = [forms.mapped(lambda leaf: leaf, given[key]) for key in keys]
        with entry.differentiating():
            value, tape = _record(self._function, given, keys, again=False)
            try:
                gradients = _in_the_form_of(forms_before, tape.pull([self._seed(value)]))
            finally:
                tape.release()
        gradient = gradients if isinstance(self._wrt, tuple) else gradients[0]
        return (value, gradient) if self._with_value else gradient

    def _key_of(self, position: int, given: dict[Any, Any]) -> int | str:
        """An argument may come by its name, or be left to its default."""
        if position in given:
            return position
        try:
            parameters = list(inspect.signature(self._function).parameters.values())
        except ValueError:  # some built-ins have none
            parameters = []
        for each in parameters[position : position + 1]:
            if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
                given.setdefault(each.name, each.default)
                if given[each.name] is not each.empty:
                    return each.name
        raise GradientError(
            f"the gradient of {self.__name__}() is by its argument {position}, and the call has "
            "no such argument"
        )

    def _checked(self, position: int, value: Any) -> Any:
        if isinstance(value, int | np.integer) and not isinstance(value, bool):
            return float(value)
        if isinstance(value, np.ndarray) and type(value) is not np.ndarray:
            cure = "convert it with np.asarray()"
        elif any(map(has_floats, leaves_of(value))):
            return value
        elif isinstance(value, np.ndarray | Array):
            cure = "convert it with .astype(float)"
        else:
            cure = "pass floats or arrays of them, alone or in tuples, lists, dicts or dataclasses"
        raise GradientError(
            f"{self.__name__}() has no gradient by its argument {position}, which is "
            f"{describe(value)}; {cure}"
        )

    def _seed(self, value: Any) -> Any:
        if isinstance(value, int | float | np.integer | np.floating):
            return 1.0
        is_array = isinstance(value, np.ndarray | Array)
        if is_array and not value.shape and value.dtype.kind in "biuf":
            return 1.0
        cure = "return one number, such as a sum, or use ol.vjp"
        if isinstance(value, complex | np.complexfloating) or (is_array and not value.shape):
            cure = "return its real part or its magnitude"
        raise GradientError(
            f"ol.{self._caller}() takes a function that returns a real number, and the result of "
            f"{self.__name__}() is {describe(value)}; {cure}"
        )

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        found: Any = sys.modules.get(self.__module__)
        for name in self.__qualname__.split("."):
            found = getattr(found, name, None)
        if found is self and not pickling.is_sent_whole(self._function):
            return self.__qualname__
        arguments = (self._function, self._wrt, self._with_value)
        if type(self._function) is not types.FunctionType:
            return Gradient, arguments
        return pickling.reduce_wrapper(Gradient, self._function, arguments)

    def __repr__(self) -> str:
        return f"ol.{self._caller}({self._function!r}, wrt={self._wrt})"


def grad(f: Callable[..., Any], wrt: Positions = 0) -> Callable[..., Any]:
    """The function that gives the gradient of `f`, which returns a number, by reverse mode.

    `wrt` is the position of an argument, or a tuple of them. A gradient has its argument's form.
    """
    return Gradient(f, wrt, False)


def value_and_grad(f: Callable[..., Any], wrt: Positions = 0) -> Callable[..., tuple[Any, Any]]:
    """As `grad`, but the function gives what `f` returns too, and runs it only once."""
    return Gradient(f, wrt, True)


class Pullback:
    """From a cotangent of the result to a tuple of the arguments'."""

    def __init__(self, tape: Tape, args: Sequence[Any], result: Any) -> None:
        self._tape, self._args, self._result = tape, args, forms.mapped(_form_of, result)

    def __call__(self, cotangent: Any, *, zeros_are_masks: bool = True) -> tuple[Any, ...]:
        given = [each for _, each in forms.paired(self._result, cotangent, "the cotangent")]
        with entry.differentiating():
            pulled = self._tape.pull(given, zeros_are_masks=zeros_are_masks)
            return _in_the_form_of(self._args, pulled)


def _form_of(leaf: Any) -> Any:
    """It keeps no memory alive."""
    if isinstance(leaf, np.ndarray | Array):
        return np.broadcast_to(np.zeros((), leaf.dtype), leaf.shape)
    return leaf


def vjp(f: Callable[..., Any], /, *args: Any) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """What `f(*args)` returns, and the function from its cotangent to a tuple of the arguments'."""
    _check_callable(f, "vjp")
    forms_before = [forms.mapped(_form_of, each) for each in args]
    with entry.differentiating():
        result, tape = _record(f, dict(enumerate(args)), range(len(args)), again=True)
    return result, Pullback(tape, forms_before, result)


def jvp(f: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """What `f(*primals)` returns, and its derivative along `tangents`, by forward mode.

    A tangent has its argument's form, or is None for zero.
    """
    _check_callable(f, "jvp")
    if not (isinstance(primals, tuple | list) and isinstance(tangents, tuple | list)):
        raise GradientError("ol.jvp() takes a tuple of arguments and one of tangents, as in (x,)")
    given = iter(list(forms.paired(tuple(primals), tuple(tangents), "the tangent")))
    site, loan = entry.callers_site(), Loan()

    def watch(leaf: Any) -> Any:
        return leaf if (tangent := next(given)[1]) is None else level.watch(leaf, tangent)

    with entry.differentiating(), Tangents(entry.tracer(site)) as level:
        args = [loan.lend(watch, each) for each in primals]
        try:
            result = entry.run(site, f, args, {})
        finally:
            loan.settle()
        _check_result(site, f, result)
        return result, forms.mapped(lambda x: level.tangent(x) if has_floats(x) else None, result)


def takes_gradients(function: Any) -> bool:
    """Whether `ol.derivative` must differentiate it on the tape, and not in a kernel."""
    (captures := Captures()).add(function)
    values = (v for each in captures.functions for v in captures.scope(each).values.values())
    reached = Reach(scopes.Scope(), [function]).seen.values()
    return any(isinstance(each, Gradient | Pullback) for each in reached) or any(
        value is driver for value in values for driver in _DRIVERS
    )


def derivative_at(derivative: Derivative, /, *args: Any) -> Any:
    """By a tuple it gives a tuple, as in a kernel."""
    wrt, count = derivative.wrt, itertools.count()
    if wrt >= len(args) or any(map(np.ndim, leaves_of(args[wrt]))):
        raise GradientError(
            f"{derivative.__name__} is by its argument {wrt}, which must be a number or a tuple of "
            "them; for a derivative along an array, use ol.jvp"
        )
    point = forms.mapped(lambda leaf: leaf if has_floats(leaf) else float(leaf), args[wrt])

    def partial_derivative(_: Any) -> Any:
        chosen, places = next(count), itertools.count()
        tangents: list[Any] = [None] * len(args)
        tangents[wrt] = forms.mapped(lambda _: 1.0 if next(places) == chosen else None, point)
        return jvp(derivative.function, (*args[:wrt], point, *args[wrt + 1 :]), tangents)[1]

    return forms.mapped(partial_derivative, point)


@way_for(Derivative)
def _of_derivative(site: Site, derivative: Any) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        if not site.reached([derivative, args, kwargs]):
            return run_opaque(site, derivative, args, kwargs)
        if kwargs:
            args = positional(derivative.__name__, derivative.parameters, args, kwargs)
        return derivative_at(derivative, *args)

    return call


@way_for(Gradient, Pullback)
def _as_it_is(site: Site, function: Any) -> Any:
    return function


_DRIVERS = (grad, value_and_grad, vjp, jvp)
leave_alone(*_DRIVERS)
