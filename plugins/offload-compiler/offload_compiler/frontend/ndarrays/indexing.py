"""Indexing by masks and by arrays of indices, and the elements of an array expression."""

from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.frontend import arrays
from offload_compiler.frontend.arrays import Key, Slice
from offload_compiler.frontend.convert import truth
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.merge import choose, in_its_memory, only_if, views_in_either
from offload_compiler.frontend.ndarrays import assignment
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.values import (
    AnyValue,
    Complex,
    Either,
    Refusal,
    Selection,
    View,
    integer,
    is_sequence,
    scalar,
    shape_of,
)


def _array_key(frame: Frame, keys: Sequence[Key]) -> nd.Array | None:
    found = [k for k in keys if not isinstance(k, Slice) and (shape_of(k) or is_sequence(k))]
    if found and len(keys) > 1:
        raise Refusal(
            "an array can only be the sole index in a kernel", "index twice, as in a[i][k]"
        )
    return nd.as_array(frame, found[0]) if found else None


def _check_mask(frame: Frame, array: nd.Array, mask: nd.Array) -> None:
    if len(shape_of(mask)) != len(shape_of(array)):
        raise Refusal("a mask needs as many axes as its array in a kernel")
    for pair in zip(shape_of(array), shape_of(mask), strict=True):
        nd.require_equal(frame, *pair)


def checked_index(frame: Frame, key: AnyValue, extent: ir.Value) -> ir.Value:
    op, index = frame.builder.op, arrays.as_index(frame, key)
    if frame.checked:
        failed = op("or", op("lt", index, op("neg", extent)), op("ge", index, extent))
        problem = ("index ", index, " is out of bounds for an axis of length ", extent)
        frame.fail_if(failed, "IndexError", *problem)
    return op("select", op("lt", index, integer(0)), op("add", index, extent), index)


def _gathered(frame: Frame, at: nd.Indices, array: AnyValue, indices: AnyValue) -> AnyValue:
    rank = len(shape_of(indices))
    index = checked_index(frame, nd.element(frame, indices, at[:rank]), shape_of(array)[0])
    return nd.element(frame, array, [index, *at[rank:]])


def _row(frame: Frame, at: nd.Indices, array: AnyValue, *first: ir.Value) -> AnyValue:
    return nd.element(frame, array, [*first, *at])


def _part_of_either(frame: Frame, array: Either, keys: Sequence[Key], first: int = 0) -> AnyValue:
    view, *rest = views_in_either(array)[first:]
    if not rest:
        return arrays.get_item(frame, view, keys)
    return choose(
        frame,
        frame.builder.op("eq", scalar(array.items[1], ""), integer(first)),
        lambda: arrays.get_item(frame, view, keys),
        lambda: _part_of_either(frame, array, keys, first + 1),
    )


def get_item(frame: Frame, array: nd.Array, keys: Sequence[Key]) -> AnyValue:
    nd.check_current(frame, array)
    shape = shape_of(array)
    if shape and (key := _array_key(frame, keys)) is not None:
        array = nd.as_array(frame, array)
        if nd.dtype(key).kind != "b":
            return nd.generate(frame, [*shape_of(key), *shape[1:]], _gathered, array, key)
        _check_mask(frame, array, key)
        # NumPy copies, so a later write must not show.
        return Selection(items=tuple(nd.apply(frame, lambda _, x: x, a) for a in (key, array)))
    if isinstance(array, View):
        return arrays.get_item(frame, array, keys)
    numbers = [key for key in keys if isinstance(key, ir.Value)]
    if isinstance(array, Either) and not len(keys) == len(numbers) == len(shape):
        return _part_of_either(frame, array, keys)
    if not len(keys) == len(numbers) <= len(shape):
        return arrays.get_item(frame, nd.own_memory(frame, array), keys)
    first = [checked_index(frame, *pair) for pair in zip(numbers, shape, strict=False)]
    if len(first) == len(shape):
        return nd.element(frame, array, first)
    return nd.defer(frame, shape[len(first) :], _row, array, *first)


def set_item(frame: Frame, array: nd.Array, keys: Sequence[Key], value: AnyValue) -> None:
    if isinstance(array, Either):
        in_its_memory(frame, array, lambda view: set_item(frame, view, keys, value))
        return
    view = nd.own_memory(frame, array)
    if view.shape and (key := _array_key(frame, keys)) is not None:
        _set_selected(frame, view, key, value)
    elif arrays.element_indices(frame, view, keys) is not None:
        arrays.set_item(frame, view, keys, value)
    else:
        assignment.assign(frame, arrays.subview(frame, view, keys), value)


def _set_selected(frame: Frame, view: View, mask: nd.Array, value: AnyValue) -> None:
    if nd.dtype(mask).kind != "b" or not isinstance(value, ir.Value | Complex):
        raise Refusal(
            "only a number can be assigned through an array, and that a mask", "write a loop"
        )
    _check_mask(frame, view, mask)

    def put(at: nd.Indices, mask: AnyValue) -> None:
        with only_if(frame, truth(frame, nd.element(frame, mask, at))), frame.unchecked():
            arrays.set_item(frame, view, at, value)

    assignment.write_safely(frame, view, mask, put)
