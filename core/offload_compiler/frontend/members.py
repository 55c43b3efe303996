"""Attributes and items of every kind of value."""

import functools
from collections.abc import Sequence
from typing import Any, TypeGuard

import numpy as np

from offload.errors import did_you_mean
from offload_compiler import ir
from offload_compiler.api.callables import builtin_name
from offload_compiler.api.classes import is_kernel_class
from offload_compiler.api.freezing import Unreadable
from offload_compiler.frontend import (
    arrays,
    classes,
    complexes,
    dicts,
    fitting,
    growing,
    instances,
    jagged,
    lists,
    lookups,
    mixed,
    ranges,
)
from offload_compiler.frontend.arrays import Key, Slice
from offload_compiler.frontend.distribute import Operation, distribute
from offload_compiler.frontend.frame import Frame, Unreachable
from offload_compiler.frontend.list_items import is_list
from offload_compiler.frontend.loops import Fold, Generator, Iteration, counted, fold, unrolled
from offload_compiler.frontend.merge import in_its_memory, not_none, present, select, unify
from offload_compiler.frontend.ndarrays import assignment, flat, indexing
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.values import (
    AnyValue,
    Complex,
    Dict,
    Either,
    Flat,
    GrowingList,
    Jagged,
    Lookup,
    Member,
    Mixed,
    MutableList,
    Number,
    Range,
    Refusal,
    Selection,
    Static,
    Struct,
    Time,
    View,
    as_tuple,
    boolean,
    constant_integer,
    dense_view,
    describe,
    dtype_of,
    from_python,
    integer,
    is_sequence,
    leaves,
    scalar,
    shape_of,
    unusable,
)
from offload_compiler.ir import types
from offload_compiler.stdlib import sequences

_LONGEST_CHAIN_OF_SELECTS = 4
ARRAY_ATTRIBUTES = ("shape", "ndim", "size", "dtype", "itemsize", "strides", "T", "real", "imag")
_OF_NUMPYS_NUMBERS = {"shape": (), "ndim": 0, "size": 1}
_OF_RANGES = ("start", "stop", "step")


class Facts:
    """What `np.finfo` or `np.iinfo` gave, at compile time."""

    def __init__(self, info: object) -> None:
        self.info = info


def has_members(value: AnyValue) -> TypeGuard[Struct | Static]:
    """Whether it is a NamedTuple or a dataclass, or the class of one."""
    is_instance = isinstance(value, Struct) and value.kind is not list
    return is_instance or (isinstance(value, Static) and is_kernel_class(value.item))


def get_attribute(frame: Frame, value: AnyValue, name: str) -> AnyValue:
    if isinstance(value := not_none(frame, value), Mixed):
        if name in ("real", "imag"):
            return mixed.part(frame, value, name == "imag")
        value = value.narrow
    if isinstance(value, Jagged):
        return jagged.field(frame, value, name)
    if isinstance(value, nd.Array):
        return _array_attribute(frame, value, name)
    if isinstance(value, Selection) and name in ("size", "shape"):
        return frame.call(len, value) if name == "size" else as_tuple(frame.call(len, value))
    if isinstance(value, ir.Value | Complex) and name in ("real", "imag"):
        return complexes.part(frame, value, position=int(name == "imag"))
    if isinstance(value, Complex) and name == "dtype" and not value.items[0].type.weak:
        return Static(dtype_of(value))
    is_number = isinstance(value, Number) and not leaves(value)[0].type.weak
    if is_number and name in _OF_NUMPYS_NUMBERS:
        return from_python(_OF_NUMPYS_NUMBERS[name])
    if isinstance(value, Range) and name in _OF_RANGES:
        return value.items[_OF_RANGES.index(name)]
    if isinstance(value, Time) and name == "dtype":
        return Static(value.kind)
    if has_members(value):
        if isinstance(found := classes.look_up(frame, value, name), classes.Method):
            raise Refusal(f"the method {name} can only be called here", f"write {name}(...)")
        return found
    if isinstance(value, Member) and name == "value":
        return get_item(frame, from_python(tuple(m.value for m in value.kind)), value.items)
    if isinstance(value, ir.Value) and name == "dtype" and not value.type.weak:
        return Static(value.type.dtype)
    if isinstance(value, Static):
        holder = value.item.info if isinstance(value.item, Facts) else value.item
        if isinstance(value.item, np.dtype | Facts) and hasattr(holder, name):
            return from_python(getattr(holder, name))
        is_array = isinstance(holder, np.ndarray | Unreadable) or hasattr(holder, "__dlpack__")
        if not is_array and holder is not None and builtin_name(holder) is None:
            raise Refusal(
                f"cannot read {name!r} of {describe(value)} here",
                "read it straight from the captured name, as in config.step, or use a frozen "
                "dataclass or a NamedTuple",
            )
    raise unusable(value, f"{describe(value)} has no attribute {name!r} in a kernel")


def _array_attribute(frame: Frame, array: nd.Array, name: str) -> AnyValue:
    shape, dtype = shape_of(array), nd.dtype(array)
    if isinstance(array, Either) and name in ("strides", "real", "imag"):
        return in_its_memory(frame, array, lambda view: _array_attribute(frame, view, name))
    fields = dtype.names or ()
    if isinstance(array, View) and name in fields and (not shape or name not in ARRAY_ATTRIBUTES):
        return arrays.read(frame, arrays.field(frame, array, name))
    match name:
        case "shape":
            return as_tuple(*shape)
        case "strides":
            return as_tuple(*nd.own_memory(frame, array).strides)
        case "flat":
            return Flat(items=(array, _array_attribute(frame, array, "size")))
        case "ndim":
            return integer(len(shape))
        case "size":
            one: ir.Value = integer(1)
            return functools.reduce(lambda a, b: frame.builder.op("mul", a, b), shape, one)
        case "dtype":
            return Static(dtype)
        case "itemsize":
            return integer(dtype.itemsize)
        case "nbytes":
            count = scalar(_array_attribute(frame, array, "size"), "")
            return frame.builder.op("mul", count, integer(dtype.itemsize))
        case "T":
            return frame.call(np.transpose, array)
        case "real" if dtype.kind != "c":
            return array
        case "real" | "imag" if isinstance(array, View) and dtype.kind == "c":
            return arrays.parts_of_complex(frame, array)[name == "imag"]
        case "real" | "imag":
            return nd.apply(
                frame, functools.partial(complexes.part, position=name == "imag"), array
            )
    raise Refusal(
        f"{describe(array)} has no attribute {name!r} in a kernel",
        did_you_mean(name, (*fields, *ARRAY_ATTRIBUTES)),
    )


def set_attribute(frame: Frame, holder: AnyValue, name: str, value: AnyValue) -> None:
    holder = present(frame, holder)
    if isinstance(holder, Struct) and instances.is_instance(holder):
        instances.set_field(frame, holder, name, value)
    elif isinstance(holder, View) and holder.dtype.names:
        field = arrays.field(frame, holder, name)
        assignment.assign(frame, field, _to_store(frame, value, field.dtype))
    else:
        raise Refusal(f"cannot assign to an attribute of {describe(holder)}", "build a new value")


def _to_store(frame: Frame, value: AnyValue, dtype: np.dtype[Any]) -> AnyValue:
    if not isinstance(value := not_none(frame, value), Mixed):
        return value
    if dtype.kind not in "iu":
        return mixed.for_dtype(frame, value, dtype)
    if dtype == dtype_of(value.narrow) and all(case.kind in (bool, int) for case in value.kind):
        return fitting.stored_as_narrow(frame, value)

    def stored(item: object) -> object:
        (element := np.zeros(1, dtype))[0] = item
        return element[0]

    convert = functools.partial(arrays.convert, frame, dtype=dtype)
    with frame.unnoted():
        return distribute(frame, Operation("convert", convert, stored, promotes=False), value)


def _only(keys: Sequence[Key]) -> AnyValue:
    (key,) = keys
    assert not isinstance(key, Slice)
    return key


def get_item(frame: Frame, value: AnyValue, keys: Sequence[Key]) -> AnyValue:
    if jagged.is_indexed_by(value, keys):
        return jagged.get_item(frame, value, keys)
    if isinstance(value, nd.Array):
        return indexing.get_item(frame, value, keys)
    if isinstance(value, Flat):
        return get_item(frame, value.items[0], flat.indices(frame, value, keys))
    indices = [key for key in keys if not isinstance(key, Slice)]
    if isinstance(value, Range) and len(indices) == len(keys) == 1:
        return ranges.get_item(frame, value, indices[0])
    if isinstance(value, Lookup):
        return lookups.get_item(frame, value, _only(keys))
    if isinstance(value, Dict) and dicts.is_whole(value):
        return dicts.get_item(frame, value, _only(keys))
    if not is_sequence(value):
        raise unusable(value, f"{describe(value)} cannot be indexed")
    if len(keys) != 1:
        raise Refusal("a tuple or a list takes one index", "write t[i][j]")
    if isinstance(value, MutableList | GrowingList) and indices:
        return lists.get_item(frame, value, indices[0])
    if is_list(value) and isinstance(cut := keys[0], Slice):
        is_known = all(bound is None or isinstance(bound, ir.Const) for bound in cut)
        if isinstance(value, GrowingList) or not is_known:
            span = arrays.resolve_slice(frame, cut, scalar(frame.call_unnoted(len, value), ""))
            return frame.call_unnoted(sequences.part, value, *span)
    key, items = keys[0], value.items if isinstance(value, Struct) else unpack(frame, value)
    if isinstance(key, Slice):
        bounds = [b if b is None else constant_integer(b, "a tuple's slice") for b in key]
        if bounds[2] == 0:
            raise Refusal("a slice's step cannot be zero")
        part = items[slice(*bounds)]
        return lists.make(frame, part) if is_list(value) else as_tuple(*part)
    if isinstance(key, ir.Value) and key.type is types.WEAK_BOOL:
        key = frame.builder.cast(key, types.INT)
    index = arrays.as_index(frame, key)
    if isinstance(index, ir.Const) and -len(items) <= index.value < len(items):
        return items[int(index.value)]
    if isinstance(index, ir.Const) and is_list(value):
        raise frame.refuse_unless_it_grows(f"the index is out of range for a list of {len(items)}")
    if isinstance(index, ir.Const):
        raise Refusal(f"the index is out of range for a tuple of {len(items)}")
    if not items:  # as in a loop over them, which never gets here
        frame.fail_if(boolean(True), "IndexError", "there are no items to index")
        raise Unreachable
    return _choose_item(frame, unify(frame, items, "an item chosen at run time"), index)


def _choose_item(frame: Frame, items: list[AnyValue], index: ir.Value) -> AnyValue:
    builder, count = frame.builder, len(items)
    constants = [item for item in items if isinstance(item, ir.Const)]
    if len(constants) == count > _LONGEST_CHAIN_OF_SELECTS:
        type = constants[0].type
        table = np.array([item.value for item in constants], type.dtype)
        base = builder.op("table", type=types.CONSTANT, info=table.tobytes())
        (item,) = arrays.access(frame, "load", dense_view(base, table.dtype, [count]), [index])
        return builder.cast(item, type)
    if frame.checked:
        too_low = builder.op("lt", index, integer(-count))
        failed = builder.op("or", too_low, builder.op("ge", index, integer(count)))
        frame.fail_if(
            failed, "IndexError", "index ", index, f" is out of range for a tuple of {count}"
        )
    is_negative = builder.op("lt", index, integer(0))
    index = builder.op("select", is_negative, builder.op("add", index, integer(count)), index)
    chosen = items[0]
    for position in range(1, count):
        chosen = select(frame, builder.op("eq", index, integer(position)), items[position], chosen)
    return chosen


def set_item(frame: Frame, holder: AnyValue, keys: Sequence[Key], value: AnyValue) -> None:
    if is_list(holder):
        lists.set_item(frame, holder, keys, value)
    elif isinstance(holder, Dict) and dicts.is_whole(holder):
        dicts.set_item(frame, holder, _only(keys), value)
    elif isinstance(holder, Lookup):
        raise Refusal(
            "a dict cannot be changed if it is captured, or its keys are text",
            "make one in the kernel whose keys are numbers, or use a mutable dataclass",
        )
    elif isinstance(holder, Struct):
        raise Refusal(f"{describe(holder)} cannot be changed", "use a list or an array")
    elif isinstance(holder, nd.Array):
        indexing.set_item(frame, holder, keys, _to_store(frame, value, nd.dtype(holder)))
    elif isinstance(holder, Flat):
        set_item(frame, holder.items[0], flat.indices(frame, holder, keys), value)
    else:
        raise unusable(holder, f"cannot assign to an item of {describe(holder)}")


def delete_item(frame: Frame, holder: AnyValue, keys: Sequence[Key]) -> None:
    if isinstance(holder, Dict) and dicts.is_whole(holder):
        dicts.call_method(frame, holder, "pop", _only(keys))
    elif is_list(holder) and len(keys) == 1 and not isinstance(index := keys[0], Slice):
        frame.call_unnoted(sequences.pop, holder, arrays.as_index(frame, index))
    else:
        raise Refusal(
            f"cannot delete that from {describe(holder)}",
            "del takes one item of a list or a dict that the kernel has made",
        )


def unpack(frame: Frame, value: AnyValue, count: int | None = None) -> Sequence[AnyValue]:
    """The items of a tuple, a record, or an array whose length is `count`."""
    if isinstance(value, Static) and isinstance(value.item, Generator):
        return value.item.items()
    if isinstance(value, Range):
        return list(unrolled(frame, ranges.iteration(value)))
    if isinstance(value := present(frame, value), GrowingList) and count is not None:
        shape: Sequence[ir.Value] = [growing.length(frame, value)]
    elif isinstance(value := lists.as_it_is_now(frame, value), Struct):
        return classes.items_of(frame, value)
    else:
        shape = shape_of(value) or jagged.lengths(value)
    if isinstance(value, View) and not value.shape and value.dtype.names:
        return [arrays.get_item(frame, value, [Static(name)]) for name in value.dtype.names]
    if shape:
        if count is None:
            (count,) = nd.sizes_of(frame, shape[:1])
        differs = frame.builder.op("ne", shape[0], integer(count))
        problem = ("cannot unpack ", shape[0], f" elements into {count} names")
        frame.fail_if(differs, "ValueError", *problem)
        return [get_item(frame, value, [integer(index)]) for index in range(count)]
    raise unusable(value, f"cannot unpack {describe(value)}")


def snapshot(frame: Frame, value: AnyValue) -> AnyValue:
    """A sequence whose items later writes cannot change. Rows stay views, as in Python."""
    if isinstance(value, View) and len(value.shape) == 1 and not value.dtype.names:
        return nd.apply(frame, lambda _, number: number, value)
    if isinstance(value, GrowingList | Dict):
        return frame.call_unnoted(sequences.copy, value)
    return lists.as_it_is_now(frame, value)


def changing_items(frame: Frame, value: AnyValue) -> Iteration | None:
    """Of a list or a dict that can grow."""
    if isinstance(value, GrowingList):
        return growing.iteration(frame, value)
    return dicts.iteration(frame, value) if isinstance(value, Dict) else None


def as_loop(frame: Frame, values: AnyValue) -> Fold | None:
    """None for a tuple or a list of fixed length, whose items may each have a type of their own."""
    if isinstance(values, Static) and isinstance(values.item, Generator):
        return values.item.fold
    if isinstance(values, Range):
        items: Iteration | None = ranges.iteration(values)
    elif shape_of(values):
        items = rows(frame, values)
    elif jagged.lengths(values):
        items = jagged.iteration(frame, values)
    else:
        items = changing_items(frame, values)
    return items and functools.partial(fold, frame, items)


def rows(frame: Frame, array: AnyValue) -> Iteration:
    return counted(shape_of(array)[0], lambda at: get_item(frame, array, [at]))
