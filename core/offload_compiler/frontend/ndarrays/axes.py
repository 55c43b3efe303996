"""The arguments `axis` and `keepdims`, and functions that run along some axes of an array."""

from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.frontend import arrays
from offload_compiler.frontend.blame import Misuse
from offload_compiler.frontend.frame import Frame, Handler
from offload_compiler.frontend.kinds import lists
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.ndarrays.sweeps import Indices, generate
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    Key,
    Slice,
    Static,
    Struct,
    View,
    as_tuple,
    describe,
    integer,
    is_none,
    shape_of,
)

_WHOLE = Slice(None, None, None)


def known(frame: Frame, value: AnyValue, what: str) -> int:
    """An integer or a flag that decides the form of the code. An argument gets its own code."""
    if not isinstance(value, ir.Value) or value.type.is_float:
        raise Misuse(f"{what} must be an integer, not {describe(value)}")
    frame.want_constants(value)
    if not isinstance(value, ir.Const):
        problem = f"{what} must be known at compile time"
        raise Misuse(problem, "use a literal or a captured constant")
    return int(value.exact)


def one(frame: Frame, axis: AnyValue, rank: int) -> int:
    if not -rank <= (number := known(frame, axis, "an axis")) < rank:
        raise Misuse(f"axis {number} does not exist in a {rank}-D array")
    return number % rank


def listed(frame: Frame, axis: AnyValue) -> Sequence[AnyValue]:
    axis = lists.as_it_is_now(frame, axis)
    return axis.items if isinstance(axis, Struct) else [axis]


def several(frame: Frame, axis: AnyValue, rank: int) -> list[int]:
    """None stands for all."""
    if is_none(axis):
        return list(range(rank))
    found = [one(frame, each, rank) for each in listed(frame, axis)]
    if len(set(found)) < len(found):
        raise Misuse(f"the axes {tuple(found)} do not name each axis once")
    return found


def rank_of(frame: Frame, value: AnyValue) -> int:
    with frame.dry_run():
        return len(nd.shape_as_array(frame, value))


def interleaved(along: Sequence[int], inner: Indices, outer: Indices) -> list[ir.Value]:
    """Indices that have `inner` on the axes `along`, which rise, and `outer` on the others."""
    found = list(outer)
    for axis, index in zip(along, inner, strict=True):
        found.insert(axis, index)
    return found


def kept(
    frame: Frame, result: AnyValue, a: AnyValue, axis: AnyValue, keepdims: AnyValue
) -> AnyValue:
    """The result of a reduction of `a`, with a length of 1 on each axis that has gone."""
    if not known(frame, keepdims, "keepdims") or not (rank := rank_of(frame, a)):
        return result
    if isinstance(result, Struct):
        return as_tuple(*(kept(frame, item, a, axis, keepdims) for item in result.items))
    gone = sorted(several(frame, axis, rank))
    gone = [each + len(shape_of(result)) + len(gone) - rank for each in gone]
    if not isinstance(result, View):
        return generate(frame, [integer(1)] * len(gone), lambda _: result)
    axes = range(len(result.shape) + len(gone))
    return arrays.subview(frame, result, [NONE if n in gone else _WHOLE for n in axes])


def part(frame: Frame, array: View, along: Sequence[int], outer: Indices) -> View:
    """That lies along these axes, which rise, at these indices on the others."""
    keys: list[Key] = [*outer]
    for axis in along:
        keys.insert(axis, _WHOLE)
    with frame.unchecked():
        return arrays.subview(frame, array, keys)


def _along(
    frame: Frame, function: Static, a: AnyValue, axis: AnyValue, *more: AnyValue
) -> AnyValue:
    array = nd.at_least_1d(frame, a)
    along = sorted(several(frame, axis, len(shape := shape_of(array))))
    if len(along) == len(shape):
        return frame.call(function.item, array, *more)
    if not along:
        raise Misuse("the axes cannot be an empty tuple in a kernel", "leave the call out")
    leading = shape_of(more[0]) if more else ()

    def formula(at: Indices) -> AnyValue:
        numbers = [nd.element(frame, each, at[: len(leading)]) for each in more]
        line = part(frame, array, along, at[len(leading) :])
        return frame.call_for_the_user(function.item, line, *numbers)

    others = [extent for n, extent in enumerate(shape) if n not in along]
    return generate(frame, [*leading, *others], formula)


def _normalised(frame: Frame, axis: AnyValue, rank: ir.Const) -> AnyValue:
    return integer(one(frame, axis, rank.value))


def _flag(frame: Frame, value: AnyValue, name: Static) -> AnyValue:
    return ir.Const(ir.types.WEAK_BOOL, not is_none(value) and bool(known(frame, value, name.item)))


PRIMITIVES: dict[str, Handler] = {
    "primitive.along": _along,
    "primitive.normalised": _normalised,
    "primitive.flag": _flag,
}
