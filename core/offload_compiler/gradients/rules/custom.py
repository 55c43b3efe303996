"""The rules that users give: `ol.custom_vjp` and `ol.stop_gradient`."""

import inspect
from typing import Any

import numpy as np

from offload_compiler.api.custom_rules import CustomVjp, by_position, mapped, stop_gradient
from offload_compiler.gradients.levels import suspended
from offload_compiler.gradients.primitives import NoRule, Rule, Wanted
from offload_compiler.gradients.rules.algebra import shape_of
from offload_compiler.gradients.rules.chain_rule import zeros_are
from offload_compiler.gradients.rules.declaring import plain
from offload_compiler.gradients.rules.operands import is_leaf
from offload_compiler.gradients.rules.registry import (
    INSTANCES,
    Args,
    Caller,
    Handler,
    Keywords,
    Level,
    register,
)
from offload_compiler.gradients.shadows import holds_nan, nan_like


def _stop_gradient(level: Level, site: Caller, args: Args, kwargs: Keywords) -> Any:
    def stopped(value: Any) -> Any:
        if is_leaf(value):
            return level.constant(value)
        if site.reached([value]):
            raise site.error(
                f"ol.stop_gradient() cannot look inside a {type(value).__name__}",
                "call it on each of the numbers and arrays that this holds",
            )
        return value

    return mapped(stopped, inspect.signature(stop_gradient).bind(*args, **kwargs).args[0])


register(stop_gradient, _stop_gradient)


class _Tree:
    """Nested tuples, lists and dicts, whose numbers and arrays have been taken out."""

    def __init__(self, value: Any) -> None:
        self.others: list[Any] = []
        self._found: list[Any] = []
        self.form = mapped(self._take, value)

    def _take(self, item: Any) -> Any:
        if not is_leaf(item):
            self.others.append(item)
            return item
        self._found.append(item)
        return _Slot(len(self._found) - 1)

    def leaves(self) -> tuple[Any, ...]:
        """Once, so that the tape alone decides what is kept."""
        found, self._found = self._found, []
        return tuple(found)


class _Slot:
    def __init__(self, number: int) -> None:
        self.number = number


@plain
def _filled(form: Any, leaves: Any) -> Any:
    return mapped(lambda item: leaves[item.number] if type(item) is _Slot else item, form)


class _Use:
    """One call of a function that has a rule of its own."""

    def __init__(self, custom: CustomVjp, args: Args, kwargs: Keywords) -> None:
        self.name, self.function, self.rule = custom.__name__, custom.function, custom.rule
        self.given = _Tree((args, kwargs))
        self.returned = _Tree(None)


def _run(*leaves: Any, use: _Use) -> Any:
    args, kwargs = _filled(use.given.form, leaves)
    with suspended():
        use.returned = _Tree(use.function(*args, **kwargs))
    # A copy, since one that viewed an argument would go round the rule.
    return tuple([x.copy() if hasattr(x, "strides") else x for x in use.returned.leaves()])


def _vjp(g: Any, wanted: Wanted, result: Any, *leaves: Any, use: _Use) -> Any:
    if use.rule is None:
        raise NoRule(f"{use.name}() has no rule yet", f"write one under @{use.name}.vjp")
    if zeros_are("probing"):  # a user's rule may not take nans
        is_reached = any(each is not None and holds_nan(each) for each in g)
        return [
            nan_like(x) if is_reached and is_wanted else None
            for x, is_wanted in zip(leaves, wanted, strict=True)
        ]
    args, kwargs = _filled(use.given.form, leaves)
    given = [_zero_like(y) if each is None else np.copy(each)[()] for each, y in zip(g, result)]  # noqa: B905
    form = use.returned.form
    found = use.rule(_filled(form, given), _filled(form, result), *args, **kwargs)
    return _by_leaf(found, use, leaves)


def _zero_like(value: Any) -> Any:
    return np.zeros_like(value) if shape_of(value) else type(value)(0)


@plain
def _by_leaf(found: Any, use: _Use, leaves: Args) -> tuple[Any, ...]:
    forms, cotangents = use.given.form[0], [None] * len(leaves)

    def refuse(problem: str) -> NoRule:
        return NoRule(
            f"the rule of {use.name}() returns {problem}",
            "return a cotangent of the argument's form and shape, or a tuple with one for each "
            "positional argument, and None for zero",
        )

    def match(form: Any, value: Any, where: str) -> None:
        if value is None:
            return
        if type(form) is _Slot:
            if not is_leaf(value):
                raise refuse(f"a {type(value).__name__} for {where}")
            if shape_of(value) != (wanted := shape_of(leaves[form.number])):
                raise refuse(f"the shape {shape_of(value)} for {where}, whose shape is {wanted}")
            cotangents[form.number] = value
        elif isinstance(form, list | tuple | dict):
            keys = form.keys() if isinstance(form, dict) else range(len(form))
            fits = isinstance(value, dict if isinstance(form, dict) else list | tuple)
            if not fits or keys != (value.keys() if isinstance(value, dict) else range(len(value))):
                raise refuse(f"{_described(value)} for {where}, which is {_described(form)}")
            for key in keys:
                match(form[key], value[key], f"{where}[{key!r}]")

    if found is None:
        raise refuse("nothing")
    is_bare = len(forms) == 1 and not (
        type(found) is tuple and len(found) == 1 and not isinstance(forms[0], list | tuple)
    )
    given = (found,) if is_bare else found
    if not isinstance(given, tuple | list) or len(given) != len(forms):
        raise refuse(f"{_described(found)} for {len(forms)} positional arguments")
    for number, (form, value) in enumerate(zip(forms, given, strict=True)):
        match(form, value, f"argument {number}")
    return tuple(cotangents)


def _described(value: Any) -> str:
    if isinstance(value, dict):
        return f"a dict of {', '.join(map(repr, value))}"
    length = f" of {len(value)}" if isinstance(value, list | tuple) else ""
    return f"a {type(value).__name__}{length}"


_CUSTOM = Rule(_run, _vjp, replays=False)


def _handler(custom: CustomVjp) -> Handler:
    def handle(level: Level, site: Caller, args: Args, kwargs: Keywords) -> Any:
        args, kwargs = by_position(custom.function, args, kwargs)
        use = _Use(custom, args, kwargs)
        leaves = use.given.leaves()
        hidden = site.reached([custom.function, kwargs, *use.given.others])
        if hidden or not any(map(level.is_active, leaves)):
            raise NoRule(
                f"{use.name}() has a rule only for the numbers and arrays among its positional "
                "arguments, and can reach another value that has a gradient",
                "pass that value by position too",
            )
        with level.unseen(leaves) as changed:
            results = level.apply(_CUSTOM, leaves, {"use": use}, site)
        if changed:
            raise site.error(
                f"{use.name}() has a rule of its own, and changes an argument",
                "return a new array instead",
            )
        for other in use.returned.others:
            if other is not None and not isinstance(other, str):
                raise site.error(
                    f"{use.name}() has a rule of its own, and returns a {type(other).__name__}",
                    "return numbers and arrays, alone or in tuples, lists and dicts",
                )
        return _filled(use.returned.form, results)

    return handle


INSTANCES[CustomVjp] = _handler
