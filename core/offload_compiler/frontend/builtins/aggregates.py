"""Python's own `sum`, `min`, `max`, `any` and `all`, and `math.prod`."""

import ast
import functools
import operator
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from offload_compiler import ir
from offload_compiler.frontend import dispatch, loops, members, mixed, overflow
from offload_compiler.frontend.builtins.registry import register
from offload_compiler.frontend.carried import situation
from offload_compiler.frontend.convert import truth
from offload_compiler.frontend.frame import Frame, Unreachable
from offload_compiler.frontend.list_types import is_list
from offload_compiler.frontend.merge import all_or_any, choose, select, unify
from offload_compiler.frontend.refusals import Refusal, scalar
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    Mixed,
    Static,
    Struct,
    as_tuple,
    boolean,
    integer,
    leaves,
    rebuild,
)
from offload_compiler.ir.types import WEAK_BOOL
from offload_compiler.stdlib import sequences

_ZERO, _ONE = integer(0), integer(1)


def _accumulate(frame: Frame, values: AnyValue, start: AnyValue, name: str) -> AnyValue:
    def step(total: AnyValue, item: AnyValue) -> AnyValue:
        with overflow.as_python_does(frame, total, item):
            result = dispatch.binary(frame, name, total, item)
        frame.note(callee=None)  # the call's value is not that of a class's method
        return result

    if (fold := members.as_loop(frame, values)) is not None:
        total = fold(start, step)
    else:
        total = functools.reduce(step, members.unpack(frame, values), start)
    return total


def _sum(frame: Frame, values: AnyValue, /, start: AnyValue = _ZERO) -> AnyValue:
    return _accumulate(frame, values, start, "add")


def _prod(frame: Frame, values: AnyValue, /, *, start: AnyValue = _ONE) -> AnyValue:
    return _accumulate(frame, values, start, "mul")


def _better(frame: Frame, name: str, best: AnyValue, other: AnyValue) -> AnyValue:
    first, second = unify(frame, [other, best], f"the result of {name}()")
    if isinstance(first, ir.Value) and isinstance(second, ir.Value) and first.type.is_integer:
        return frame.builder.op(name, second, first)
    if not mixed.count_in(first):
        other, best = first, second
    is_better = dispatch.condition(frame, "lt" if name == "min" else "gt", other, best)
    chosen = select(frame, is_better, first, second)
    if isinstance(chosen, Mixed) and chosen.is_exact and leaves(chosen)[0].type.is_integer:
        extreme = frame.builder.op(
            name, leaves(second)[0], leaves(first)[0]
        )  # whose range is known
        return replace(chosen, items=(extreme, *chosen.items[1:]))
    return chosen


def _extreme(
    frame: Frame, *values: AnyValue, name: str, default: AnyValue | None = None
) -> AnyValue:
    if len(values) == 1:
        values = (members.in_any_order(frame, values[0]),)
    else:
        values = tuple(kept(frame, value) for value in values)
    if len(values) == 1 and (fold := members.as_loop(frame, values[0])) is not None:
        return _extreme_of_loop(frame, fold, _sample(frame, values[0], fold), name, default)
    items = members.unpack(frame, values[0]) if len(values) == 1 else values
    if default is not None and len(values) != 1:
        raise Refusal(f"{name}() takes a default only with one sequence")
    if not items and default is None:
        if not is_list(values[0] if values else NONE):
            raise Refusal(f"{name}() needs a value")
        frame.fail_if(boolean(True), "ValueError", f"{name}() got no items")
        raise Unreachable
    if not items and default is not None:
        return default
    best = functools.reduce(functools.partial(_better, frame, name), items)
    return _without_losers(frame, name, best, items) if isinstance(best, Mixed) else best


def _without_losers(frame: Frame, name: str, best: Mixed, items: Sequence[AnyValue]) -> AnyValue:
    """A constant that another beats is never the result.

    So a loop's `left = max(0, x[i], left - 2)` is 0 or narrow, and needs no 64-bit number.
    """
    beats = operator.lt if name == "min" else operator.gt
    rivals = [mixed.known(item) for item in items if isinstance(item, ir.Const)]

    def may_win(path: mixed.Path) -> bool:
        own = mixed.known(path.value)
        with np.errstate(over="ignore"):  # a Python float may be beyond its rival's range
            return own is None or not any(beats(rival, own) for rival in rivals)

    return mixed.make(frame, best.narrow, filter(may_win, mixed.paths(best)))


def _sample(frame: Frame, values: AnyValue, fold: loops.Fold) -> AnyValue | None:
    """A generator's is kept, or each level of a nest would double the work."""
    if not (_is_generator(values) and frame.loop_depth and isinstance(frame.node, ast.Call)):
        return loops.sample(frame, fold)
    if (key := situation(frame, frame.node, frame.variables)) in frame.samples:
        return frame.samples[key]
    if isinstance(found := loops.sample(frame, fold), ir.Value | Mixed):
        frame.samples[key] = found
    return found


def _extreme_of_loop(
    frame: Frame, fold: loops.Fold, like: AnyValue | None, name: str, default: AnyValue | None
) -> AnyValue:
    def step(state: AnyValue, item: AnyValue) -> AnyValue:
        assert isinstance(state, Struct)
        best, other = state.items[1], item
        has_any, better = scalar(state.items[0], ""), functools.partial(_better, frame, name)
        return as_tuple(
            boolean(True), choose(frame, has_any, lambda: better(best, other), lambda: other)
        )

    like = like or default or _ZERO
    blanks = (
        v if v.type.is_pointer and isinstance(v, ir.Const) else ir.Builder.const(v.type, 0)
        for v in leaves(like)
    )
    state = fold(as_tuple(boolean(False), rebuild(like, blanks)), step)
    assert isinstance(state, Struct)
    has_any, best = scalar(state.items[0], ""), state.items[1]
    if default is not None:
        return select(frame, has_any, *unify(frame, [best, default], f"the result of {name}()"))
    frame.fail_if(frame.builder.op("not", has_any), "ValueError", f"{name}() got no items")
    return best


def kept(frame: Frame, value: AnyValue) -> AnyValue:
    """A generator's items as a list, since our functions in Python cannot take one."""
    return frame.call_unnoted(list, value) if _is_generator(value) else value


def _is_generator(value: AnyValue) -> bool:
    return isinstance(value, Static) and isinstance(value.item, loops.Generator)


def with_a_key(frame: Frame, name: str, /, *values: AnyValue, **named: AnyValue) -> AnyValue:
    """`sorted`, `min` or `max`. The interpreter's Python could not call a nested function."""
    function = sequences.WITH_A_KEY[name]
    is_streamed = len(values) == 1 and _is_generator(values[0]) and function is not sequences.sorted
    if not is_streamed or frame.unit.interpreted or named.keys() - {"key", "default"}:
        return frame.call_for_the_user(function, *(kept(frame, v) for v in values), **named)
    is_better = Static(operator.lt if name == "builtins.min" else operator.gt)
    key = named.pop("key")
    fold = members.as_loop(frame, values[0])  # so that there may be more items than a list holds
    assert fold is not None
    best = fold(NONE, lambda b, v: frame.call_for_the_user(sequences.better, b, v, key, is_better))
    return frame.call_for_the_user(sequences.winner, best, **named)


def _quantify(frame: Frame, values: AnyValue, /, *, is_all: bool) -> AnyValue:
    if (fold := members.as_loop(frame, values)) is None:
        tests = [functools.partial(truth, frame, item) for item in members.unpack(frame, values)]
        return all_or_any(frame, tests, is_and=is_all)
    op = frame.builder.op

    def step(so_far: AnyValue, item: AnyValue) -> AnyValue:
        holds = frame.builder.cast(truth(frame, item), WEAK_BOOL)
        return op("and" if is_all else "or", scalar(so_far, ""), holds)

    return fold(boolean(is_all), step, lambda now: op("xor", scalar(now, ""), boolean(is_all)))


register(
    {
        "builtins.sum": _sum,
        "math.prod": _prod,
        "builtins.min": functools.partial(_extreme, name="min"),
        "builtins.max": functools.partial(_extreme, name="max"),
        "builtins.all": functools.partial(_quantify, is_all=True),
        "builtins.any": functools.partial(_quantify, is_all=False),
    }
)
