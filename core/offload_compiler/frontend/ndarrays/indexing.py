"""Indexing by masks and by arrays of indices."""

from collections.abc import Sequence
from typing import NamedTuple, TypeGuard

import numpy as np

from offload_compiler import ir
from offload_compiler.frontend import arrays, members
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
    Range,
    Slice,
    View,
    describe,
    integer,
    is_none,
    is_sequence,
)
from offload_compiler.stdlib import selections

_WHOLE = Slice(None, None, None)


class _Selection(NamedTuple):
    """What an index with arrays in it takes."""

    array: View
    """What its other keys leave, with the arrays' axes first."""
    keys: Sequence[View]
    """One mask for all of those axes, or else indices for each."""
    place: int
    """How many of the other axes stand ahead of the keys' own in the result."""

    @property
    def mask(self) -> View | None:
        return self.keys[0] if self.keys[0].dtype.kind == "b" else None


def _is_array_key(key: Key) -> TypeGuard[AnyValue]:
    if isinstance(key, Slice):
        return False
    return nd.is_array(key) or is_sequence(key) or isinstance(key, Range)


def _picks(key: Key) -> bool:
    """Beside an array, NumPy takes an integer as one too. Their axes lead if they stand apart."""
    return not (isinstance(key, Slice) or is_none(key))


def _axes_taken_by(key: Key) -> int:
    if isinstance(key, View) and key.dtype.kind == "b":
        return len(key.shape)
    return int(not is_none(key))


def takes_one_element(holder: AnyValue, keys: Sequence[Key]) -> TypeGuard[View]:
    are_integers = all(_picks(key) and not _is_array_key(key) for key in keys)
    return isinstance(holder, View) and len(keys) == len(holder.shape) and are_integers


def with_an_ellipsis(keys: Sequence[Key], gap: int, rank: int) -> list[Key]:
    """With slices at that place, for the axes that the keys leave."""
    count = rank - sum(map(_axes_taken_by, keys))
    is_between = 1 < gap < len(keys) and _picks(keys[gap - 1]) and _picks(keys[gap])
    if not count and is_between and not _picks(keys[0]) and any(map(_is_array_key, keys)):
        raise Refusal("this ... stands for no axis, and yet would move one", "leave it out")
    return [*keys[:gap], *[_WHOLE] * count, *keys[gap:]]


def _selection(frame: Frame, array: View, keys: Sequence[Key]) -> _Selection:
    keys = [nd.as_array(frame, key) if _is_array_key(key) else key for key in keys]
    if (count := sum(map(_axes_taken_by, keys))) > len(array.shape):
        raise Refusal(f"{count} indices are too many for {describe(array)}")
    plain: list[Key] = []
    axes: list[int] = []
    for key in keys:
        if isinstance(key, View):
            start = sum(isinstance(each, Slice) or is_none(each) for each in plain)
            axes += range(start, start + _axes_taken_by(key))
        plain += [_WHOLE] * _axes_taken_by(key) if isinstance(key, View) else [key]
    rest = arrays.subview(frame, array, plain)
    rest = arrays.permuted(rest, [*axes, *(n for n in range(len(rest.shape)) if n not in axes)])
    picking = [n for n, key in enumerate(keys) if _picks(key)]
    place = picking[0] if picking[-1] - picking[0] < len(picking) else 0
    given = [key for key in keys if isinstance(key, View)]
    return _Selection(rest, _resolved(frame, rest.shape, given), place)


def _resolved(frame: Frame, shape: Indices, keys: Sequence[View]) -> list[View]:
    """With indices for each mask that is not the only key, on all the axes."""
    found: list[View] = []
    for key in keys:
        if key.dtype.kind != "b":
            found.append(key)
            continue
        for pair in zip(shape[len(found) :], key.shape, strict=False):
            nd.require_equal(frame, *pair)
        if len(key.shape) == len(shape):
            return [key]
        lines = members.unpack(frame, frame.call_unnoted(np.nonzero, key))
        found += [nd.as_array(frame, line) for line in lines]
    return found


def checked_index(frame: Frame, key: AnyValue, extent: ir.Value) -> ir.Value:
    op, index = frame.builder.op, arrays.as_index(frame, key)
    wrapped = op("select", op("lt", index, integer(0)), op("add", index, extent), index)
    if frame.checked:
        failed = op("or", op("lt", wrapped, integer(0)), op("ge", index, extent))
        problem = ("index ", index, " is out of bounds for an axis of length ", extent)
        frame.fail_if(failed, "IndexError", *problem)
    return wrapped


def _shape_of(frame: Frame, selection: _Selection) -> tuple[list[ir.Value], list[int]]:
    """With the keys' own axes first; and the order that those axes have in the result."""
    array, keys, place = selection
    own = nd.broadcast(frame, *(key.shape for key in keys))
    others = range(len(own), len(own) + len(array.shape) - len(keys))
    return [*own, *array.shape[len(keys) :]], [*others[:place], *range(len(own)), *others[place:]]


def _source(frame: Frame, selection: _Selection, at: Indices) -> Indices:
    """In the array, of an element of the selection. The keys' own axes come first in `at`."""
    array, keys, _ = selection
    rank, pairs = max(len(key.shape) for key in keys), zip(keys, array.shape, strict=False)
    first = [checked_index(frame, nd.element(frame, key, at[:rank]), n) for key, n in pairs]
    return [*first, *at[rank:]]


def _gather(frame: Frame, selection: _Selection) -> View:
    """As in NumPy, the keys' own axes are the outermost in memory."""

    def element(at: Indices) -> AnyValue:
        return nd.element(frame, selection.array, _source(frame, selection, at))

    shape, order = _shape_of(frame, selection)
    return arrays.permuted(generate(frame, shape, element), order)


def _selected(frame: Frame, array: View, mask: View) -> View:
    def candidate(at: Indices) -> Candidate:
        return truth(frame, nd.element(frame, mask, at)), lambda: nd.element(frame, array, at)

    return filtered(frame, array.shape, candidate, array.dtype)


def get_item(frame: Frame, array: View, keys: Sequence[Key]) -> AnyValue:
    if not (array.shape and any(map(_is_array_key, keys))):
        return arrays.get_item(frame, array, keys)
    if nd.holds_records(array) and len(keys) == 1 and _is_array_key(keys[0]):
        return frame.call_unnoted(selections.records_at, array, nd.as_array(frame, keys[0]))
    selection = _selection(frame, nd.as_array(frame, array), keys)
    mask = selection.mask
    found = _selected(frame, selection.array, mask) if mask else _gather(frame, selection)
    return nd.marked_like(found, array, *selection.keys)


def set_item(frame: Frame, view: View, keys: Sequence[Key], value: AnyValue) -> None:
    if view.shape and any(map(_is_array_key, keys)):
        selection = _selection(frame, view, keys)
        if selection.mask:
            _set_selected(frame, selection.array, selection.mask, value)
        else:
            _scatter(frame, selection, value)
    elif arrays.element_indices(frame, view, keys) is not None:
        arrays.set_item(frame, view, keys, value)
    else:
        assignment.assign(frame, arrays.subview(frame, view, keys), value)


def _scatter(frame: Frame, selection: _Selection, value: AnyValue) -> None:
    """NumPy reads the indices and the value before it writes."""
    view, value = selection.array, nd.operand(frame, value)
    shape, order = _shape_of(frame, selection)
    target = f"a selection with {len(shape)} axes"
    shape = [*assignment.fitted(frame, [shape[n] for n in order], value, target)]
    value, *keys = (assignment.apart_from(frame, view, each) for each in (value, *selection.keys))
    selection = selection._replace(keys=[nd.as_array(frame, key) for key in keys])

    def put(at: Indices) -> None:
        place = _source(frame, selection, [at[order.index(n)] for n in range(len(at))])
        number = nd.element(frame, value, at)
        with frame.unchecked():
            arrays.set_item(frame, view, place, number)

    for_each(frame, shape, put)


def _set_selected(frame: Frame, view: View, mask: View, value: AnyValue) -> None:
    if not isinstance(value, Number):
        frame.call_unnoted(selections.put_selected, view, mask, value)
        return
    chosen = assignment.apart_from(frame, view, mask)

    def put(at: Indices) -> None:
        with only_if(frame, truth(frame, nd.element(frame, chosen, at))), frame.unchecked():
            arrays.set_item(frame, view, at, value)

    for_each(frame, view.shape, put)
