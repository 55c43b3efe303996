"""How a function of elements gets its rule: from a vjp and a jvp, or from its partials."""

import cmath
import dis
import functools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from offload_compiler.gradients.primitives import RESULT, NoRule, Rule, Wanted
from offload_compiler.gradients.rules.algebra import (
    cast,
    conj,
    dtype_of,
    total,
)
from offload_compiler.gradients.rules.chain_rule import (
    chain,
    holds_anywhere,
    past_singularity,
    pushed,
    tangent_past_singularity,
)
from offload_compiler.gradients.rules.declaring import (
    Function,
    define,
    named,
)
from offload_compiler.gradients.rules.operands import holds_active, of_numbers, operands
from offload_compiler.gradients.rules.registry import (
    Args,
    Caller,
    Keywords,
    Level,
    name_of,
)

_UFUNC_OPTIONS = frozenset(["casting", "dtype", "order", "subok"])


def declare(functions: Iterable[Any], count: int, vjp: Function, jvp: Function, needs: Any) -> None:
    """For functions of `count` elements. Their rules need not know a ufunc's keywords."""
    for function in functions:
        define(function, _handler(Rule(function, vjp, jvp, needs), count, needs))


def _handler(rule: Rule, count: int, needs: Any) -> Any:
    vjp: Any = rule.vjp
    jvp: Any = rule.jvp
    with_options = Rule(
        rule.run, lambda *args, **_: vjp(*args), lambda *args, **_: jvp(*args), needs
    )

    def handle(level: Level, site: Caller, args: Args, kwargs: Keywords) -> Any:
        if len(args) == count and not kwargs:
            return level.apply(rule, operands(level, site, args), kwargs, site)
        if len(args) != count or kwargs.keys() - _UFUNC_OPTIONS or holds_active(level, kwargs):
            raise NoRule(
                f"{name_of(rule.run)} has no gradient with these arguments",
                f"give it {count} by position",
            )
        return of_numbers(level.apply(with_options, operands(level, site, args), kwargs, site))

    return handle


@functools.cache
def _read_by(partial: Function) -> frozenset[int]:
    """The positions whose names it mentions. Its first parameter is the result."""
    code = partial.__code__
    mentioned = {
        name
        for step in dis.get_instructions(code)
        for name in (step.argval if type(step.argval) is tuple else [step.argval])
    }
    names = code.co_varnames[: code.co_argcount]
    return frozenset(n for n, name in enumerate(names, RESULT) if name in mentioned)


def by_partials(
    functions: Iterable[Any], *partials: Function | None, is_singular: Function | None = None
) -> None:
    """Each partial takes the result and the operands, all of the result's type. None is zero.

    `is_singular` takes the same, and tells the roots and the poles.
    """
    reads = [frozenset() if partial is None else _read_by(partial) for partial in partials]
    also_read = frozenset() if is_singular is None else _read_by(is_singular)

    def factor(n: int, result: Any, args: Args) -> Any:
        dtype, partial = dtype_of(result), partials[n]
        values = [cast(v, dtype) if k in reads[n] else v for k, v in enumerate((result, *args), -1)]
        found = partial(*values)  # type: ignore[misc]
        return found[0] if type(found) is tuple else found

    def share(n: int, g: Any, result: Any, args: Args) -> Any:
        found = chain(g, conj(factor(n, result, args)))
        return past_singularity(is_singular(result, *args), g, found) if is_singular else found

    def vjp(g: Any, wanted: Wanted, result: Any, *args: Any) -> Any:
        return tuple(
            [
                share(n, g, result, args) if is_wanted and partials[n] else None
                for n, is_wanted in enumerate(wanted)
            ]
        )

    def term(n: int, tangent: Any, result: Any, args: Args) -> Any:
        found = pushed(tangent, factor(n, result, args), args[n], result)
        if is_singular is None:
            return found
        if not holds_anywhere(at := is_singular(result, *args)):
            return found
        return tangent_past_singularity(at, args[n], np.isinf(result) & (tangent != 0), found)

    def jvp(tangents: Any, result: Any, *args: Any) -> Any:
        moving = [n for n, t in enumerate(tangents) if t is not None and partials[n]]
        return total([term(n, tangents[n], result, args) for n in moving])

    def needs(wanted: Wanted) -> list[int]:
        return [k for n, is_wanted in enumerate(wanted) if is_wanted for k in reads[n] | also_read]

    declare(functions, len(partials), vjp, jvp, needs)


def everywhere(name: str) -> list[Any]:
    return [function for module in (np, math, cmath) for function in named(module, name)]
