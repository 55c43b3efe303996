"""Indexing by masks and by arrays of indices."""

from collections.abc import Sequence
from typing import TypeGuard

import numpy as np

from offload_compiler import ir
from offload_compiler.frontend import arrays
from offload_compiler.frontend.convert import truth
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.merge import only_if
from offload_compiler.frontend.ndarrays import assignment
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.ndarrays.sweeps import (
    Candidate,
    Indices,
    filtered,
    for_each,
    generate,
)
from offload_compiler.frontend.refusals import Refusal
from offload_compiler.frontend.values import (
    AnyValue,
    Key,
    Number,
    Slice,
    View,
    describe,
    integer,
    is_none,
    is_sequence,
    shape_of,
)
from offload_compiler.stdlib import selections


def _is_array_key(key: Key) -> TypeGuard[AnyValue]:
    return not isinstance(key, Slice) and (nd.is_array(key) or is_sequence(key))


def _with_an_array_key(frame: Frame, array: View, keys: Sequence[Key]) -> tuple[View, View] | None:
    """If a key is an array: what the other keys select, whose first axis is that key's; and it."""
    found = [key for key in keys if _is_array_key(key)]
    if not (found and shape_of(array)):
        return None
    if len(keys) > 1:
        place = next(n for n, key in enumerate(keys) if key is found[0])
        is_first = all(isinstance(key, ir.Value) for key in keys[:place])
        if found[1:] or not is_first or any(map(is_none, keys)):
            raise Refusal(
                "arrays and integers must stand ahead of the slices in an index",
                "index twice, as in a.T[k].T, or write a loop",
            )
        others = [*keys[:place], Slice(None, None, None), *keys[place + 1 :]]
        array = arrays.subview(frame, array, others)
    key = nd.as_array(frame, found[0])
    if nd.dtype(key).kind == "b" and len(shape_of(key)) == 1 < len(shape_of(array)):
        nd.require_equal(frame, shape_of(array)[0], *shape_of(key))
        key = nd.as_array(frame, frame.call_unnoted(np.flatnonzero, key))
    return array, key


def _with_array_keys(
    frame: Frame, array: View, keys: Sequence[Key]
) -> tuple[View, list[AnyValue]] | None:
    """If several of the first keys are arrays: what the slices behind them select, and those."""
    first = [key for key in keys if not isinstance(key, Slice)]
    slices = keys[len(first) :]
    is_plain = all(isinstance(key, Slice) for key in slices) and not any(map(is_none, first))
    if sum(map(_is_array_key, first)) < 2 or not is_plain:
        return None
    if len(keys) > len(shape_of(array)):
        raise Refusal(f"{len(keys)} indices are too many for {describe(array)}")
    if slices:
        whole = [Slice(None, None, None)] * len(first)
        array = arrays.subview(frame, array, [*whole, *slices])
    for axis, key in enumerate(first):
        first[axis] = key = nd.operand(frame, key)
        if isinstance(key, View) and len(shape_of(key)) == 1 and nd.dtype(key).kind == "b":
            nd.require_equal(frame, shape_of(array)[axis], *shape_of(key))
            first[axis] = frame.call_unnoted(np.flatnonzero, key)
    return array, first


def _check_mask(frame: Frame, array: View, mask: View) -> None:
    if len(shape_of(mask)) != len(shape_of(array)):
        raise Refusal("a mask needs one axis, or as many as its array, in a kernel")
    for pair in zip(shape_of(array), shape_of(mask), strict=True):
        nd.require_equal(frame, *pair)


def checked_index(frame: Frame, key: AnyValue, extent: ir.Value) -> ir.Value:
    op, index = frame.builder.op, arrays.as_index(frame, key)
    wrapped = op("select", op("lt", index, integer(0)), op("add", index, extent), index)
    if frame.checked:
        failed = op("or", op("lt", wrapped, integer(0)), op("ge", index, extent))
        problem = ("index ", index, " is out of bounds for an axis of length ", extent)
        frame.fail_if(failed, "IndexError", *problem)
    return wrapped


def _shape_at(frame: Frame, array: AnyValue, keys: Sequence[AnyValue]) -> list[ir.Value]:
    return [*nd.broadcast(frame, *map(shape_of, keys)), *shape_of(array)[len(keys) :]]


def _place(frame: Frame, at: Indices, array: AnyValue, keys: Sequence[AnyValue]) -> Indices:
    """In the array, of an element of what keys on its first axes select."""
    rank, pairs = max(len(shape_of(key)) for key in keys), zip(keys, shape_of(array), strict=False)
    first = [checked_index(frame, nd.element(frame, key, at[:rank]), n) for key, n in pairs]
    return [*first, *at[rank:]]


def _gather(frame: Frame, array: View, keys: Sequence[AnyValue]) -> AnyValue:
    def element(at: Indices) -> AnyValue:
        return nd.element(frame, array, _place(frame, at, array, keys))

    return nd.marked_like(generate(frame, _shape_at(frame, array, keys), element), array, *keys)


def _selected(frame: Frame, array: View, mask: View) -> AnyValue:
    def candidate(at: Indices) -> Candidate:
        return truth(frame, nd.element(frame, mask, at)), lambda: nd.element(frame, array, at)

    _check_mask(frame, array, mask)
    return nd.marked_like(filtered(frame, array.shape, candidate, array.dtype), array, mask)


def _taken_along(frame: Frame, array: View, keys: Sequence[Key], axis: int) -> AnyValue:
    """For slices, and one line of indices that is not the first key."""
    with frame.unnoted():
        turned, first = frame.call(np.swapaxes, array, integer(0), integer(axis)), [*keys]
        first[0], first[axis] = keys[axis], keys[0]
        taken = get_item(frame, nd.as_array(frame, turned), first)
        return frame.call(np.swapaxes, taken, integer(0), integer(axis))


def get_item(frame: Frame, array: View, keys: Sequence[Key]) -> AnyValue:
    shape = shape_of(array)
    if points := _with_array_keys(frame, array, keys):
        return _gather(frame, nd.as_array(frame, points[0]), points[1])
    if nd.holds_records(array) and len(keys) == 1 and _is_array_key(keys[0]):
        return frame.call_unnoted(selections.records_at, array, nd.as_array(frame, keys[0]))
    match [(axis, key) for axis, key in enumerate(keys) if not isinstance(key, Slice)]:
        case [(axis, key)] if 0 < axis < len(shape) and _is_array_key(key):
            if len(shape_of(key := nd.as_array(frame, key))) == 1:
                return _taken_along(frame, array, [*keys[:axis], key, *keys[axis + 1 :]], axis)
    if pair := _with_an_array_key(frame, array, keys):
        array, key = nd.as_array(frame, pair[0]), pair[1]
        return (
            _selected(frame, array, key) if key.dtype.kind == "b" else _gather(frame, array, [key])
        )
    return arrays.get_item(frame, array, keys)


def set_item(frame: Frame, view: View, keys: Sequence[Key], value: AnyValue) -> None:
    if points := _with_array_keys(frame, view, keys):
        _scatter(frame, *points, value)
    elif pair := _with_an_array_key(frame, view, keys):
        target, key = pair
        if key.dtype.kind == "b":
            _set_selected(frame, target, key, value)
        else:
            _scatter(frame, target, [key], value)
    elif arrays.element_indices(frame, view, keys) is not None:
        arrays.set_item(frame, view, keys, value)
    else:
        assignment.assign(frame, arrays.subview(frame, view, keys), value)


def _scatter(frame: Frame, view: View, keys: Sequence[AnyValue], value: AnyValue) -> None:
    """NumPy reads the indices and the value before it writes."""
    value, shape = nd.operand(frame, value), _shape_at(frame, view, keys)
    shape = [*assignment.fitted(frame, shape, value, f"a selection with {len(shape)} axes")]
    value, *keys = (assignment.apart_from(frame, view, each) for each in (value, *keys))

    def put(at: Indices) -> None:
        place, number = _place(frame, at, view, keys), nd.element(frame, value, at)
        with frame.unchecked():
            arrays.set_item(frame, view, place, number)

    for_each(frame, shape, put)


def _set_selected(frame: Frame, view: View, mask: View, value: AnyValue) -> None:
    _check_mask(frame, view, mask)
    if not isinstance(value, Number):
        frame.call_unnoted(selections.put_selected, view, mask, value)
        return
    chosen = assignment.apart_from(frame, view, mask)

    def put(at: Indices) -> None:
        with only_if(frame, truth(frame, nd.element(frame, chosen, at))), frame.unchecked():
            arrays.set_item(frame, view, at, value)

    for_each(frame, view.shape, put)
