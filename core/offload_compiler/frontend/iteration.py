"""What a `for` statement runs over, as a counter and the item for each of its values."""

import ast
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.api.callables import builtin_name
from offload_compiler.frontend import loops, members, overflow
from offload_compiler.frontend.arrays import as_index
from offload_compiler.frontend.expressions import (
    arguments,
    captured,
    evaluate,
    evaluate_for_items,
    sequence,
)
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.kinds import ranges
from offload_compiler.frontend.kinds.protocol import kind_of
from offload_compiler.frontend.loops import counted
from offload_compiler.frontend.refusals import Refusal, constant_integer, unusable
from offload_compiler.frontend.values import (
    AnyValue,
    Holds,
    Iteration,
    Static,
    as_tuple,
    describe,
    integer,
    is_sequence,
    shape_of,
)

_DEEPEST_NEST = 8
_ADAPTERS = ("builtins.enumerate", "builtins.zip", "builtins.reversed")


def iterate(
    frame: Frame, node: ast.expr, *, is_reversed: bool = False, is_copied: bool = False
) -> Iteration:
    with frame.at(node):
        if isinstance(node, ast.Call) and isinstance(callee := captured(frame, node.func), Static):
            if is_copied and builtin_name(callee.item) in _ADAPTERS:
                raise Refusal("itertools takes ranges, tuples, lists and arrays in a kernel")
            match builtin_name(callee.item):
                case "builtins.range":
                    return ranges.of_call(frame, *arguments(frame, node))
                case "builtins.enumerate" if node.args:
                    return _enumerate(frame, node)
                case "builtins.zip" if node.args:
                    return _zip(frame, node)
                case "builtins.reversed" if len(node.args) == 1:
                    return _reversed(frame, iterate(frame, node.args[0], is_reversed=True))
                case "numpy.ndindex" if not node.keywords:
                    extents = arguments(frame, node)[0]
                    if len(extents) == 1 and is_sequence(extents[0]):
                        extents = [*members.unpack(frame, extents[0])]
                    lengths = [as_index(frame, extent, "an extent") for extent in extents]
                    return _product([_Pool(length, lambda at: at) for length in lengths])
                case "numpy.ndenumerate" if len(node.args) == 1 and not node.keywords:
                    return _with_indices(frame, evaluate(frame, node.args[0]))
                case "itertools.product" | "itertools.combinations" as name:
                    return _of_itertools(frame, node, name)
        frame.consumed.discard(node)  # or a bad call of zip() would come straight back here
        value = evaluate_for_items(frame, node)
        return _over(frame, value, is_reversed=is_reversed, is_copied=is_copied)


def _over(
    frame: Frame, value: AnyValue, *, is_reversed: bool = False, is_copied: bool = False
) -> Iteration:
    if is_copied:  # as itertools does, so later writes must not show
        value = kind_of(value).snapshot(frame, value)
    kind = kind_of(value)
    found = (kind.iterate_for_reversal if is_reversed else kind.iterate)(frame, value)
    if found is None:
        raise unusable(value, f"a for loop cannot run over {describe(value)}")
    return found


class _Pool(NamedTuple):
    length: ir.Value
    item: Callable[[ir.Value], AnyValue]
    """At each position."""
    holds: Holds | None = None
    """As an Iteration's."""


def _reversed(frame: Frame, iteration: Iteration) -> Iteration:
    op, (length, item, own) = frame.builder.op, _by_position(frame, iteration)
    last = op("sub", length, integer(1))

    def holds(at: ir.Value) -> ir.Value | None:
        found = own and own(op("sub", last, at))
        return found and op("and", op("lt", at, length), found)

    return counted(length, lambda at: item(op("sub", last, at)), holds)


def _of_itertools(frame: Frame, node: ast.Call, name: str) -> Iteration:
    is_product = name == "itertools.product"
    given, counts = list(node.args), [keyword.value for keyword in node.keywords]
    if not is_product:
        given, counts = given[:1], given[1:] + counts
    is_misnamed = any(k.arg != ("repeat" if is_product else "r") for k in node.keywords)
    if is_misnamed or not given or not (is_product or len(counts) == 1):
        raise Refusal(f"bad call of {name}()")
    pools = [_by_position(frame, iterate(frame, arg, is_copied=True)) for arg in given]
    count = constant_integer(evaluate(frame, counts[0]), "the count") if counts else 1
    if not 1 <= count <= _DEEPEST_NEST:
        raise Refusal(f"{name}() takes a count from 1 to {_DEEPEST_NEST} in a kernel, not {count}")
    return _product(pools * count) if is_product else _combinations(frame, pools[0], count)


def _product(pools: Sequence[_Pool], chosen: Sequence[AnyValue] = ()) -> Iteration:
    if not pools:
        return counted(integer(1), lambda _: as_tuple())
    (length, item, _), *rest = pools

    def choose(at: ir.Value) -> AnyValue | Iteration:
        items = (*chosen, item(at))
        return _product(rest, items) if rest else as_tuple(*items)

    return counted(length, choose)


def _with_indices(frame: Frame, value: AnyValue, at: Sequence[ir.Value] = ()) -> Iteration:
    if not (shape := shape_of(value)):
        raise unusable(value, f"ndenumerate() takes an array, not {describe(value)}")

    def choose(index: ir.Value) -> AnyValue | Iteration:
        if len(indices := [*at, index]) < len(shape):
            return _with_indices(frame, value, indices)
        return as_tuple(as_tuple(*indices), members.get_item(frame, value, indices))

    return counted(shape[len(at)], choose)


def _combinations(
    frame: Frame,
    pool: _Pool,
    count: int,
    first: ir.Value | None = None,
    chosen: Sequence[AnyValue] = (),
) -> Iteration:
    def choose(at: ir.Value) -> AnyValue | Iteration:
        items, following = (*chosen, pool.item(at)), frame.builder.op("add", at, integer(1))
        if len(items) == count:
            return as_tuple(*items)
        return _combinations(frame, pool, count, following, items)

    return Iteration(first or integer(0), pool.length, integer(1), choose)


def _enumerate(frame: Frame, node: ast.Call) -> Iteration:
    length, item, holds = _by_position(frame, iterate(frame, node.args[0]))
    extra = [*node.args[1:], *(keyword.value for keyword in node.keywords)]
    if len(extra) > 1 or any(keyword.arg != "start" for keyword in node.keywords):
        raise Refusal("enumerate() takes a sequence and a start")
    first = as_index(frame, evaluate(frame, extra[0]), "the start") if extra else integer(0)

    def numbered(at: ir.Value) -> AnyValue:
        number = frame.builder.op("add", at, first)
        with frame.unnoted(), overflow.as_python_does(frame):
            number = overflow.checked(frame, "add", "+", number, at, first) if extra else number
        return as_tuple(number, item(at))

    return counted(length, numbered, holds)


def _iterations(frame: Frame, node: ast.expr) -> list[Iteration]:
    if not isinstance(node, ast.Starred):
        return [iterate(frame, node)]
    return [_over(frame, value) for value in sequence(frame, [node])]


def _zip(frame: Frame, node: ast.Call) -> Iteration:
    builder = frame.builder
    parts = [_by_position(frame, each) for arg in node.args for each in _iterations(frame, arg)]
    if not parts:
        return counted(integer(0), lambda _: as_tuple())
    for keyword in node.keywords:
        strict = evaluate(frame, keyword.value)
        if keyword.arg != "strict" or not isinstance(strict, ir.Const):
            raise Refusal("zip() takes sequences, and strict=True or False")
        for length, _, _ in parts[1:] if strict.value else ():
            message = ("zip() got lengths ", parts[0].length, " and ", length)
            frame.fail_if(builder.op("ne", length, parts[0].length), "ValueError", *message)
    shortest = functools.reduce(lambda a, b: builder.op("min", a, b), (p.length for p in parts))

    def holds(at: ir.Value) -> ir.Value | None:
        if not any(found := [part.holds and part.holds(at) for part in parts]):
            return None
        each = (own or builder.op("lt", at, p.length) for own, p in zip(found, parts, strict=True))
        return functools.reduce(functools.partial(builder.op, "and"), each)

    return counted(shortest, lambda at: as_tuple(*(part.item(at) for part in parts)), holds)


def _by_position(frame: Frame, iteration: Iteration) -> _Pool:
    op = frame.builder.op
    start, _, step, item, holds = iteration
    length = loops.length(frame, iteration)

    def item_at(position: ir.Value) -> AnyValue:
        if isinstance(found := item(op("add", start, op("mul", position, step))), Iteration):
            raise Refusal("this can only stand directly after `for ... in`", "count in the loop")
        return found

    return _Pool(length, item_at, holds)
