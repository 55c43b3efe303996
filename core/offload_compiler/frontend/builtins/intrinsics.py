"""offload's own functions: positions, storage, atomics, group operations and bits."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from offload.launch.arguments import MOST_AXES
from offload_compiler import ir
from offload_compiler.analysis.pointers import is_allocated
from offload_compiler.frontend import arrays, fitting, overflow
from offload_compiler.frontend.builtins.registry import register
from offload_compiler.frontend.convert import cast, truth
from offload_compiler.frontend.frame import Frame, Handler
from offload_compiler.frontend.ndarrays import creation
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.refusals import Refusal, as_dtype, constant_integer, scalar, unusable
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    Complex,
    Static,
    Struct,
    View,
    describe,
    integer,
    is_none,
    leaves,
)
from offload_compiler.ir import types
from offload_compiler.ir.types import INT

_FIRST_AXIS = integer(0)


def _group(frame: Frame, name: str) -> tuple[int, ...]:
    if frame.unit.grid.group is None:
        frame.unit.wanted_grids.append(frame.unit.grid._replace(group=(0,) * frame.unit.grid.rank))
        raise Refusal(
            f"ol.{name}() needs groups, and this launch has none",
            "launch with kernel.over(shape, group=...)",
        )
    return frame.unit.grid.group


def _position(frame: Frame, axis: AnyValue = _FIRST_AXIS, *, name: str) -> AnyValue:
    builder, rank = frame.builder, frame.unit.grid.rank
    number = constant_integer(axis, "an axis")
    if not -rank <= number < rank:
        if (needed := max(number + 1, -number)) <= 3:
            group = frame.unit.grid.group and (0,) * needed
            frame.unit.wanted_grids.append(frame.unit.grid._replace(rank=needed, group=group))
        raise Refusal(
            f"axis {number} does not exist in a {rank}-D launch",
            "give over() a shape with more axes",
        )
    number %= rank
    if name not in ("global_id", "global_size"):
        fixed = _group(frame, name)[number]
        size = integer(fixed) if fixed else builder.op("group_size", type=INT, info=number)
        if name == "group_size":
            return size
        if name == "group_count":
            total = builder.op("global_size", type=INT, info=number)
            rounded = builder.op("add", total, builder.op("sub", size, integer(1)))
            return builder.op("floordiv", rounded, size)
    return builder.op(name, type=INT, info=number)


def _storage(frame: Frame, shape: AnyValue, dtype: AnyValue, *, name: str) -> AnyValue:
    given, element = shape.items if isinstance(shape, Struct) else [shape], as_dtype(dtype)
    extents = [arrays.as_index(frame, extent, f"the shape of a {name} array") for extent in given]
    known = tuple(extent.value for extent in extents if isinstance(extent, ir.Const))
    if name == "shared" and known == (0,) and len(extents) == 1:
        return _launchs_shared_array(frame, element)
    if not 1 <= len(extents) <= MOST_AXES or min(known, default=1) < 1:
        raise Refusal(f"a {name} array needs 1 to {MOST_AXES} axes of at least 1, not {known}")
    if name == "private":
        return nd.empty(frame, creation.checked_shape(frame, extents), element)
    _group(frame, name)
    frame.want_constants(*extents)
    sizes = [constant_integer(extent, "the shape of a shared array") for extent in extents]
    return arrays.shared(frame, sizes, element)


def _launchs_shared_array(frame: Frame, dtype: np.dtype[Any]) -> View:
    """As in CUDA, all such arrays start at the same place."""
    unit, _ = frame.unit, _group(frame, "shared")
    if not unit.shared_bytes:
        raise Refusal(
            "a shared array of length 0 takes its size from the launch, which gives none",
            "launch with kernel.over(shape, group=..., shared_bytes=...), or give it a length",
        )
    with frame.dry_run():  # for its limit, and for the size of its numbers
        made = arrays.shared(frame, [unit.shared_bytes // dtype.itemsize], dtype)
    assert made.base.source is not None
    own, size = made.base.source.storage.unit, unit.shared_bytes + -unit.shared_bytes % 8
    storage = unit.launchs_storage = unit.launchs_storage or ir.Storage(
        size, own, is_the_launchs=True
    )
    storage.unit = storage.unit if storage.unit == own else 1
    frame.note(callee=storage)
    return replace(made, base=frame.builder.op("storage", type=types.SHARED, info=storage))


def _barrier(frame: Frame) -> AnyValue:
    _group(frame, "barrier")
    frame.builder.emit("barrier", [], info=frame.site("collective"))
    return NONE


def _fence(frame: Frame) -> AnyValue:
    frame.builder.emit("fence", [])
    return NONE


def _group_sort(frame: Frame, keys: AnyValue, values: AnyValue = NONE) -> AnyValue:
    _group(frame, "group_sort")
    lengths = []
    for array in [keys] if is_none(values) else [keys, values]:
        is_line = isinstance(array, View) and len(array.shape) == 1 and array.dtype.kind in "biuf"
        if not (is_line and isinstance(array, View) and not is_allocated(array.base)):
            raise Refusal(
                f"group_sort() takes shared arrays of real numbers, not {describe(array)}",
                "give it one axis of ol.shared(), or of an argument",
            )
        lengths.append(array.shape[0])
        if array.base.type is types.GLOBAL:  # a helper's argument may be a new array all the same
            address = frame.builder.cast(array.base, types.I64)
            ends = [_group_operation(frame, address, name=f"group_{n}") for n in ("min", "max")]
            differs = frame.builder.op("ne", *(scalar(end, "") for end in ends))
            frame.fail_if(differs, "ValueError", "group_sort() needs a shared array")
    differ = frame.builder.op("ne", lengths[0], lengths[-1])
    frame.fail_if(differ, "ValueError", lengths[0], " keys have ", lengths[-1], " values")
    _barrier(frame)
    return frame.call_for_the_user(frame.unit.library("array.group_sort"), keys, values)


def _group_operation(frame: Frame, v: AnyValue, *, name: str) -> AnyValue:
    _group(frame, name)
    value = scalar(v, f"the argument of {name}()")
    result = value.type
    if result.is_bool and name in ("group_sum", "group_scan"):
        result = INT if result.weak else types.I64
    working = {types.F16: types.F32}.get(result, types.U8 if result.is_bool else result)
    overflow.check_group_sum(frame, name, value)
    (combined,) = frame.builder.emit(
        name, [cast(frame, value, working)], [working], frame.site("collective")
    )
    return frame.builder.cast(combined, result)


def _subgroup_position(frame: Frame, *, name: str) -> AnyValue:
    _group(frame, name)
    return frame.builder.op(name, type=INT)


def _shuffle(frame: Frame, v: AnyValue, lane: AnyValue) -> AnyValue:
    _group(frame, "shuffle")
    value = scalar(v, "the value of shuffle()")
    source = arrays.as_index(frame, lane, "a lane")
    return frame.builder.emit("shuffle", [value, source], [value.type])[0]


def _ballot(frame: Frame, p: AnyValue) -> AnyValue:
    _group(frame, "ballot")
    return frame.builder.emit("ballot", [truth(frame, p)], [types.U64])[0]


def _atomic_on(
    frame: Frame, kind: str, array: AnyValue, index: AnyValue, *operands: AnyValue
) -> AnyValue:
    if not isinstance(array, View):
        raise unusable(array, f"atomic_{kind}() takes an array first, not {describe(array)}")
    keys = index.items if isinstance(index, Struct) else [index]
    indices = arrays.element_indices(frame, array, keys)
    if indices is None:
        raise Refusal(f"the index must select one number of {describe(array)}", "give a tuple")
    if array.dtype.kind == "c" and kind == "add":  # each part is atomic by itself
        parts = zip(
            arrays.parts_of_complex(frame, array),
            leaves(arrays.convert(frame, operands[0], array.dtype)),
            strict=True,
        )
        real, imaginary = (scalar(_atomic_on(frame, kind, part, index, v), "") for part, v in parts)
        return Complex(None, (real, imaginary))
    type = arrays.type_of(array.dtype)
    if type.is_bool or (type.is_float and kind in ("and", "or", "xor")):
        raise Refusal(f"atomic_{kind}() does not take an array of {type}", "use integers")
    if array.base.type is types.PRIVATE:
        raise Refusal("a private array needs no atomics", "update the element directly")
    values = [scalar(value, "an atomic's value") for value in operands]
    # An integer that is added or masked with is right modulo the width, as -1 is.
    if kind in ("min", "max", "exchange", "cas") or values[-1].type.is_float:
        with fitting.storing(frame, values[-1]):
            values[-1] = fitting.stored(frame, values[-1], type)
    values = [cast(frame, value, type) for value in values]
    (old,) = arrays.access(frame, "atomic", array, indices, values, kind)
    if kind == "add" and frame.raises_on_overflow:
        overflow.checked(frame, "add", "+", frame.builder.op("add", old, *values), old, *values)
    return old


def _atomic(
    frame: Frame, array: AnyValue, index: AnyValue, value: AnyValue, *, kind: str
) -> AnyValue:
    return _atomic_on(frame, kind, array, index, value)


def _compare_and_swap(
    frame: Frame, array: AnyValue, index: AnyValue, expected: AnyValue, value: AnyValue
) -> AnyValue:
    return _atomic_on(frame, "cas", array, index, expected, value)


def _host_call(frame: Frame, name: AnyValue, *scalars: AnyValue) -> AnyValue:
    if not (isinstance(name, Static) and isinstance(name.item, str)):
        raise Refusal("host_call() takes a name first", 'as in ol.host_call("log", i)')
    values = [scalar(value, "an argument of host_call()") for value in scalars]
    site, _ = frame.register("host_call", name.item, *values)
    frame.builder.emit("message", values, info=site)
    return NONE


def bitcast(frame: Frame, value: AnyValue, dtype: AnyValue) -> AnyValue:
    number, type = scalar(value, "the value of a bit cast"), types.of_dtype(as_dtype(dtype))
    if type is None or type.is_bool or number.type.bits != type.bits:
        raise Refusal(f"cannot view {number.type} as {as_dtype(dtype)}", "choose one of its size")
    return frame.builder.op("bitcast", number, type=type)


def count_bits(frame: Frame, value: AnyValue, *, name: str) -> ir.Value:
    number = scalar(value, "the argument of a bit count")
    if not number.type.is_integer:
        raise Refusal(f"bits are counted in integers, not {number.type}", "use ol.bitcast() first")
    return frame.builder.cast(frame.builder.op(name, number), INT)


def count_bits_of_magnitude(frame: Frame, value: AnyValue, /, *, name: str) -> ir.Value:
    """Python and NumPy count the bits of the absolute value."""
    number = scalar(value, "the argument of a bit count")
    magnitude = frame.builder.op("abs", number) if number.type.is_signed else number
    return count_bits(frame, magnitude, name=name)


def _bitwise_count(frame: Frame, value: AnyValue, /) -> AnyValue:
    return frame.builder.cast(count_bits_of_magnitude(frame, value, name="popcount"), types.U8)


def _family(handler: Handler, *names: str) -> dict[str, Handler]:
    return {f"offload.{name}": functools.partial(handler, name=name) for name in names}


register(
    {
        **_family(_position, "global_id", "global_size", "local_id", "group_id"),
        **_family(_position, "group_size", "group_count"),
        **_family(_storage, "shared", "private"),
        **_family(_group_operation, "group_sum", "group_min", "group_max", "group_scan"),
        **_family(_subgroup_position, "lane_id", "subgroup_size"),
        **_family(count_bits, "popcount", "leading_zeros", "trailing_zeros"),
        **{
            f"offload.atomic_{kind}": functools.partial(_atomic, kind=kind)
            for kind in ("add", "min", "max", "and", "or", "xor", "exchange")
        },
        "offload.atomic_cas": _compare_and_swap,
        "offload.barrier": _barrier,
        "offload.fence": _fence,
        "offload.group_sort": _group_sort,
        "offload.shuffle": _shuffle,
        "offload.ballot": _ballot,
        "offload.host_call": _host_call,
        "offload.bitcast": bitcast,
        "numpy.bitwise_count": _bitwise_count,
    }
)
