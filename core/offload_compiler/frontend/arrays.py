"""Arrays: elements, views, slices and the fields of records."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from offload.backend.target import alignment_of
from offload.errors import did_you_mean
from offload_compiler import ir
from offload_compiler.frontend import allocation, classes, fitting, mixed, time_units
from offload_compiler.frontend.constants import dense_view
from offload_compiler.frontend.convert import to_complex
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.refusals import Refusal, constant_integer, scalar, unusable
from offload_compiler.frontend.values import (
    AnyValue,
    Complex,
    Key,
    Mixed,
    Slice,
    Static,
    Struct,
    Table,
    Time,
    View,
    as_tuple,
    boolean,
    describe,
    integer,
    is_none,
    leaves,
)
from offload_compiler.ir import types
from offload_compiler.ir.types import INT, U64

_LARGEST_SHARED = 1 << 20
_LONGEST_STEP = 1 << 61


def as_index(frame: Frame, value: AnyValue, what: str = "an index") -> ir.Value:
    value = mixed.plain(frame, value)
    if not isinstance(value, ir.Value):
        raise unusable(value, f"{what} must be an integer, not {describe(value)}")
    if not value.type.is_integer:
        cure = "convert it with int()" if value.type.is_bool else "use // to divide integers"
        name = types.plain(value.type)
        raise Refusal(f"{what} must be an integer, not {name}", cure)
    if isinstance(value, ir.Const):
        return integer(min(max(value.exact, INT.min), INT.max))
    if value.type is U64:  # or its upper half would count from the end
        value = frame.builder.op("min", value, ir.Const(U64, INT.max))
    return frame.builder.cast(value, INT)


def access(
    frame: Frame,
    name: str,
    view: View,
    indices: Sequence[ir.Value],
    operands: Sequence[ir.Value] = (),
    atomic: str = "",
    *,
    is_in_bounds: bool = False,
) -> Sequence[ir.Value]:
    """Emit an access on the view's first axes."""
    rank, site = len(indices), None
    extents, strides = view.shape[:rank], view.strides[:rank]
    if frame.checked and rank and not is_in_bounds:
        index = _listed(indices) if rank > 1 else indices
        parts = ("index ", *index, " is out of bounds for shape ", *_listed(extents))
        if rank < len(view.shape):
            parts = ("index ", *index, " is out of bounds for an axis of length ", extents[0])
        site, _ = frame.register("IndexError", *parts)
    element = None if name == "locate" else element_type(view)
    results = [] if name == "store" else [element or INT]
    base = view.base
    if name in ("store", "atomic"):
        if base.type is types.CONSTANT:
            raise Refusal("a kernel cannot write to a captured array", "pass it as an argument")
        if not view.is_writeable:
            problem = "a diagonal is read-only; use np.fill_diagonal(), or write to its .copy()"
            frame.fail_if(boolean(True), "ValueError", problem)
    if isinstance(base, Table):
        base = frame.builder.op("table", type=base.type, info=base.value)
    address = ir.Address(base, view.offset, indices, extents, strides, operands)
    info = ir.Access(element, rank, site, atomic, proven=frozenset(range(rank * is_in_bounds)))
    return frame.builder.emit(name, address.flatten(), results, info)


def shared(frame: Frame, sizes: Sequence[int], dtype: np.dtype[Any]) -> View:
    if (size := math.prod(sizes) * dtype.itemsize) > _LARGEST_SHARED:
        raise Refusal(
            f"a shared array of {size:,} bytes is over the limit of {_LARGEST_SHARED:,}",
            "make it smaller, or pass an array as an argument",
        )
    unit = 1 if dtype.names else _unit(dtype)
    base = frame.builder.op("storage", type=types.SHARED, info=ir.Storage(max(size, unit), unit))
    return dense_view(base, dtype, sizes)


def _unit(dtype: np.dtype[Any]) -> int:
    """The size of the numbers in it."""
    return (
        (alignment_of(dtype) or 1) if dtype.names else dtype.itemsize // (1 + (dtype.kind == "c"))
    )


def new(frame: Frame, shape: Sequence[ir.Value], dtype: np.dtype[Any]) -> View:
    """Its elements are not set. No extent may be negative."""
    base = allocation.allocate(frame, shape, dtype.itemsize, unit=_unit(dtype))
    return View(dtype, base, integer(0), tuple(shape), dense_strides(frame, shape, dtype.itemsize))


def size(frame: Frame, shape: Sequence[ir.Value]) -> ir.Value:
    return functools.reduce(functools.partial(frame.builder.op, "mul"), shape or [integer(1)])


def dense_strides(frame: Frame, shape: Sequence[ir.Value], itemsize: int) -> tuple[ir.Value, ...]:
    strides: list[ir.Value] = [integer(itemsize)]
    for extent in shape[:0:-1]:
        strides.insert(0, frame.builder.op("mul", strides[0], extent))
    return tuple(strides)


def initialise(frame: Frame, view: View, indices: Sequence[AnyValue], value: AnyValue) -> None:
    """Set an element of a new array, at indices that are in bounds."""
    with frame.unchecked():
        set_item(frame, view, indices, value)


def _listed(values: Sequence[ir.Value]) -> list[Any]:
    parts = [part for value in values for part in (value, ", ")]
    return ["(", *parts[:-1], ",)" if len(values) == 1 else ")"]


def element_type(view: View) -> ir.Type:
    return types.I64 if view.dtype.kind in "Mm" else type_of(view.dtype)


def type_of(dtype: np.dtype[Any]) -> ir.Type:
    if (type := types.of_dtype(dtype)) is None:
        raise Refusal(f"a kernel cannot compute with {dtype}", "use a field that is a number")
    return type


def element_indices(frame: Frame, view: View, keys: Sequence[Key]) -> list[ir.Value] | None:
    """The indices, if the keys select one number."""
    if any(map(is_none, keys)):
        return None
    if len(keys) > len(view.shape) and not _is_field(view, keys):
        raise Refusal(f"{len(keys)} indices are too many for {describe(view)}")
    indices = [key for key in keys if not isinstance(key, Slice)]
    if view.dtype.names or not len(indices) == len(keys) == len(view.shape):
        return None
    return [as_index(frame, index) for index in indices]


def _is_field(view: View, keys: Sequence[Key]) -> bool:
    return (
        bool(view.dtype.names)
        and len(keys) == 1
        and (not view.shape or (isinstance(keys[0], Static) and isinstance(keys[0].item, str)))
    )


def subview(frame: Frame, view: View, keys: Sequence[Key]) -> View:
    if _is_field(view, keys):
        return field(frame, view, _field_name(view, keys[0]))
    for new in (position for position, key in enumerate(keys) if is_none(key)):
        shape = (*view.shape[:new], integer(1), *view.shape[new:])
        view = replace(
            view, shape=shape, strides=(*view.strides[:new], integer(0), *view.strides[new:])
        )
    if len(keys) > len(view.shape):
        raise Refusal(f"{len(keys)} indices are too many for {describe(view)}")
    keys = [Slice(None, None, None) if is_none(key) else key for key in keys]
    kept: list[tuple[ir.Value, ir.Value]] = []
    offset = view.offset
    for key, extent, stride in zip(keys, view.shape, view.strides, strict=False):
        if isinstance(key, Slice):
            start, length, step = resolve_slice(frame, key, extent)
            offset = frame.builder.op("add", offset, frame.builder.op("mul", start, stride))
            kept.append((length, frame.builder.op("mul", stride, step)))
        else:
            rest = (extent,) * len(view.shape)  # only the first is read; the rest word the message
            axis = View(view.dtype, view.base, offset, rest, (stride,))
            (offset,) = access(frame, "locate", axis, [as_index(frame, key)])
    kept += zip(view.shape[len(keys) :], view.strides[len(keys) :], strict=True)
    shape, strides = tuple(n for n, _ in kept), tuple(s for _, s in kept)
    return replace(view, offset=offset, shape=shape, strides=strides)


def permuted(view: View, order: Sequence[int]) -> View:
    shape, strides = (tuple(each[n] for n in order) for each in (view.shape, view.strides))
    return replace(view, shape=shape, strides=strides)


def resolve_slice(frame: Frame, key: Slice, extent: ir.Value) -> tuple[ir.Value, ...]:
    """The start, the length and the step, clamped as Python clamps them."""
    op, zero, one = frame.builder.op, integer(0), integer(1)
    if key == (None, None, None):
        return zero, extent, one
    step = one if key.step is None else as_index(frame, key.step, "a slice's step")
    if isinstance(step, ir.Const) and step.value == 0:
        raise Refusal("a slice's step cannot be zero")
    frame.fail_if(op("eq", step, zero), "ValueError", "a slice's step cannot be zero")
    rises = op("gt", step, zero)
    lowest = op("select", rises, zero, integer(-1))
    highest = op("add", extent, lowest)

    def bound(given: AnyValue | None, default: ir.Value) -> ir.Value:
        if given is None:
            return default
        index = as_index(frame, given, "a slice's bound")
        wrapped = op("select", op("lt", index, integer(0)), op("add", index, extent), index)
        return op("max", op("min", wrapped, highest), lowest)

    start = bound(key.start, op("select", rises, lowest, highest))
    stop = bound(key.stop, op("select", rises, highest, lowest))
    distance = op("sub", op("select", rises, stop, start), op("select", rises, start, stop))
    size = op("min", op("abs", op("max", step, integer(-_LONGEST_STEP))), integer(_LONGEST_STEP))
    length = op("floordiv", op("add", distance, op("sub", size, one)), size)
    length = op("max", length, zero)
    return start, op("min", length, one) if _spans_one(key) else length, step


def _spans_one(key: Slice) -> bool:
    """Whether it is as `k : k + 1`, which is written to be broadcast."""
    if not (isinstance(key.start, ir.Value) and isinstance(key.stop, ir.Value)):
        return False
    (first, low), (second, high) = _less_a_constant(key.start), _less_a_constant(key.stop)
    return first is second and high - low == 1 and key.step is None


def _less_a_constant(value: ir.Value) -> tuple[ir.Value, int]:
    match value.source:
        case ir.Op(name="unwrapped" | "cast", args=[inner, *_]) if inner.type.is_integer:
            return _less_a_constant(inner) if inner.type.bits == value.type.bits else (value, 0)
        case ir.Op(name="add" | "sub" as name, args=[inner, ir.Const(value=number)]):
            rest, constant = _less_a_constant(inner)
            return rest, constant + (number if name == "add" else -number)
    return value, 0


def _field_name(view: View, key: Key) -> str:
    if isinstance(key, Static) and isinstance(key.item, str):
        return key.item
    names = view.dtype.names or ()
    position = None if isinstance(key, Slice) else constant_integer(key, "a field's position")
    if position is None or not -len(names) <= position < len(names):
        raise Refusal(
            f"a record with {len(names)} fields has no such field", "use the field's name"
        )
    return names[position]


def field(frame: Frame, view: View, name: str) -> View:
    fields: Mapping[str, Any] = view.dtype.fields or {}
    if name not in fields:
        raise Refusal(f"the record has no field {name!r}", did_you_mean(name, fields))
    dtype, position = fields[name][:2]
    frame.unit.aligned &= alignment_of(view.dtype) is not None
    inner = dense_view(view.base, dtype.base, dtype.shape)
    offset = frame.builder.op("add", view.offset, integer(position))
    shape, strides = view.shape + inner.shape, view.strides + inner.strides
    return replace(view, dtype=inner.dtype, offset=offset, shape=shape, strides=strides)


def parts_of_complex(frame: Frame, view: View) -> tuple[View, View]:
    real = replace(view, dtype=np.finfo(view.dtype).dtype)
    return real, replace(
        real, offset=frame.builder.op("add", view.offset, integer(real.dtype.itemsize))
    )


def load(
    frame: Frame, view: View, indices: Sequence[ir.Value], *, is_in_bounds: bool = False
) -> AnyValue:
    parts = parts_of_complex(frame, view) if view.dtype.kind == "c" else [view]
    first, *rest = (access(frame, "load", p, indices, is_in_bounds=is_in_bounds)[0] for p in parts)
    if view.dtype.kind in "Mm":
        return Time(view.dtype, (first,))
    return Complex(None, (first, rest[0])) if rest else first


def convert(frame: Frame, value: AnyValue, dtype: np.dtype[Any]) -> AnyValue:
    """As a store does."""
    if isinstance(value, Mixed):
        value = mixed.for_dtype(frame, value, dtype)
    if dtype.kind in "Mm":
        return time_units.convert(frame, value, dtype)
    if isinstance(value, Time):
        value = value.items[0]
    if dtype.kind == "c":
        return to_complex(frame, value, types.F32 if dtype.char == "F" else types.F64)
    return fitting.stored(frame, scalar(value, "an element"), type_of(dtype))


def read(frame: Frame, view: View) -> AnyValue:
    """The number that a view with no axes holds. Any other view is its own value."""
    return view if view.shape or view.dtype.names else load(frame, view, [])


def get_item(frame: Frame, view: View, keys: Sequence[Key]) -> AnyValue:
    if (indices := element_indices(frame, view, keys)) is not None:
        return load(frame, view, indices)
    return read(frame, subview(frame, view, keys))


def set_item(frame: Frame, view: View, keys: Sequence[Key], value: AnyValue) -> None:
    if (indices := element_indices(frame, view, keys)) is None:
        write(frame, subview(frame, view, keys), value)
        return
    parts = parts_of_complex(frame, view) if view.dtype.kind == "c" else [view]
    for part, number in zip(parts, leaves(convert(frame, value, view.dtype)), strict=True):
        access(frame, "store", part, indices, [number])


def write(frame: Frame, view: View, value: AnyValue) -> None:
    """Assign a number, a record, or one of a record's small arrays."""
    if not view.shape and not view.dtype.names:
        set_item(frame, view, [], value)
        return
    parts = _parts(frame, view)
    if isinstance(value, View):
        value = _snapshot(frame, value)
    items: Sequence[AnyValue] = [value]
    if isinstance(value, Struct) and (not view.shape or _depth(value) >= _axes(view)):
        classes.refuse_own(frame, value.kind, "__len__", "__getitem__", cure="assign a tuple")
        items = classes.items_of(frame, value) if classes.is_tuple(value) else value.items
    if len(items) == 1 and (view.shape or not isinstance(value, Struct)):  # NumPy broadcasts
        items = [*items] * len(parts)
    if len(items) != len(parts):
        raise Refusal(f"cannot assign {describe(value)} to {describe(view)} of {len(parts)} parts")
    for part, item in zip(parts, items, strict=True):
        write(frame, part, item)


def _depth(value: AnyValue) -> int:
    if isinstance(value, View):
        return _axes(value)
    return 1 + _depth(value.items[0]) if isinstance(value, Struct) and value.items else 0


def _axes(view: View) -> int:
    """As deep as tuples must nest to give each number its own value. A record counts as one."""
    axes, dtype = len(view.shape), view.dtype
    while dtype.names:
        axes, dtype = axes + 1 + len(dtype[0].shape), dtype[0].base
    return axes


_MOST_ASSIGNED_AT_ONCE = 64


def _parts(frame: Frame, view: View) -> list[View]:
    if not view.shape:
        return [field(frame, view, name) for name in view.dtype.names or ()]
    count = 1
    for extent in view.shape:
        count *= extent.value if isinstance(extent, ir.Const) else _MOST_ASSIGNED_AT_ONCE + 1
    if count > _MOST_ASSIGNED_AT_ONCE:
        raise Refusal(f"cannot assign {describe(view)} at once", "assign its elements in a loop")
    length = constant_integer(view.shape[0], "a length")
    return [subview(frame, view, [integer(index)]) for index in range(length)]


def _snapshot(frame: Frame, view: View) -> AnyValue:
    """Read all of it first, since it may overlap what it is assigned to."""
    if not view.shape and not view.dtype.names:
        return read(frame, view)
    return as_tuple(*(_snapshot(frame, part) for part in _parts(frame, view)))
