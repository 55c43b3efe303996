"""The arguments `axis` and `keepdims`, and functions that run along some axes of an array."""

from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.frontend import arrays
from offload_compiler.frontend.blame import Misuse
from offload_compiler.frontend.frame import Frame, Handler
from offload_compiler.frontend.kinds import lists
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.values import (
    AnyValue,
    Key,
    Selection,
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
        return 1 if isinstance(value, Selection) else len(nd.shape_as_array(frame, value))


def interleaved(along: Sequence[int], inner: nd.Indices, outer: nd.Indices) -> list[ir.Value]:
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

    def formula(frame: Frame, at: nd.Indices, result: AnyValue) -> AnyValue:
        return nd.element(frame, result, [k for n, k in enumerate(at) if n not in gone])

    shape = interleaved(gone, [integer(1)] * len(gone), shape_of(result))
    return nd.generate(frame, shape, formula, result)


def _part(frame: Frame, array: nd.Array, along: Sequence[int], outer: nd.Indices) -> AnyValue:
    if isinstance(array, View):
        keys: list[Key] = [*outer]
        for axis in along:
            keys.insert(axis, Slice(None, None, None))
        with frame.unchecked():
            return arrays.subview(frame, array, keys)

    def formula(frame: Frame, at: nd.Indices, array: AnyValue, *outer: ir.Value) -> AnyValue:
        return nd.element(frame, array, interleaved(along, at, outer))

    return nd.generate(frame, [shape_of(array)[axis] for axis in along], formula, array, *outer)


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

    def formula(frame: Frame, at: nd.Indices, array: nd.Array, *more: AnyValue) -> AnyValue:
        numbers = [nd.element(frame, each, at[: len(leading)]) for each in more]
        part, writes = _part(frame, array, along, at[len(leading) :]), frame.unit.writes.copy()
        result = frame.call_for_the_user(function.item, part, *numbers)
        frame.unit.writes = writes  # it writes only what nothing else has seen
        return result

    others = [extent for n, extent in enumerate(shape) if n not in along]
    return nd.generate(frame, [*leading, *others], formula, array, *more)


def _normalised(frame: Frame, axis: AnyValue, rank: ir.Const) -> AnyValue:
    return integer(one(frame, axis, rank.value))


def _flag(frame: Frame, value: AnyValue, name: Static) -> AnyValue:
    return ir.Const(ir.types.WEAK_BOOL, not is_none(value) and bool(known(frame, value, name.item)))


PRIMITIVES: dict[str, Handler] = {
    "primitive.along": _along,
    "primitive.normalised": _normalised,
    "primitive.flag": _flag,
}
