"""Arrays and their records, and `.flat`. `ndarrays` does the work."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from offload.errors import did_you_mean
from offload_compiler import ir
from offload_compiler.frontend import arrays, classes, dispatch, fitting, members, mixed, signatures
from offload_compiler.frontend.builtins.registry import BUILTINS
from offload_compiler.frontend.convert import truth
from offload_compiler.frontend.distribute import Operation, distribute
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.kinds import complexes
from offload_compiler.frontend.kinds.protocol import Keywords, Kind
from offload_compiler.frontend.loops import counted
from offload_compiler.frontend.merge import not_none
from offload_compiler.frontend.ndarrays import (
    assignment,
    creation,
    flat,
    indexing,
    memory_order,
    ordering,
)
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.refusals import Refusal, dtype_of, unusable
from offload_compiler.frontend.values import (
    AnyValue,
    Flat,
    Iteration,
    Key,
    Mixed,
    Number,
    Static,
    View,
    as_tuple,
    describe,
    integer,
    shape_of,
)
from offload_compiler.ir.types import BOOL, FLOAT, I8, INT, WEAK_BOOL
from offload_compiler.stdlib import other_forms

A = TypeVar("A", bound=AnyValue)

ARRAY_ATTRIBUTES = ("shape", "ndim", "size", "dtype", "itemsize", "strides", "T", "real", "imag")
_METHODS = creation.METHODS | ordering.METHODS


def _array_attribute(frame: Frame, array: View, name: str) -> AnyValue:
    shape, dtype = array.shape, array.dtype
    fields = dtype.names or ()
    if name in fields and (not shape or name not in ARRAY_ATTRIBUTES):
        return arrays.read(frame, arrays.field(frame, array, name))
    match name:
        case "shape":
            return as_tuple(*shape)
        case "strides":
            memory_order.note_use(frame, array, "strides")
            return as_tuple(*array.strides)
        case "flat":
            return Flat(items=(array, arrays.size(frame, shape)))
        case "ndim":
            return integer(len(shape))
        case "size":
            return arrays.size(frame, shape)
        case "dtype":
            return Static(dtype)
        case "itemsize":
            return integer(dtype.itemsize)
        case "nbytes":
            return arrays.size(frame, [*shape, integer(dtype.itemsize)])
        case "T":
            return frame.call(np.transpose, array)
        case "real" if dtype.kind != "c":
            return array
        case "real" | "imag" if dtype.kind == "c":
            return arrays.parts_of_complex(frame, array)[name == "imag"]
        case "imag":
            return nd.apply(frame, functools.partial(complexes.part, position=1), array)
    raise Refusal(
        f"{describe(array)} has no attribute {name!r} in a kernel",
        did_you_mean(name, (*fields, *ARRAY_ATTRIBUTES)),
    )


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


def store_result(frame: Frame, out: AnyValue, result: AnyValue) -> AnyValue:
    """As a ufunc does, which will not put floats among integers."""
    if not (isinstance(out, View) and out.shape and isinstance(result, View | Number)):
        raise unusable(out, f"cannot write {describe(result)} to {describe(out)}")
    assignment.require_same_kind(nd.dtype(result), out.dtype)
    assignment.assign(frame, out, result)
    return out


def _are_for_numpy(
    frame: Frame, name: str, reflected: str, left: AnyValue, right: AnyValue
) -> bool:
    """Whether one is an array, and the other has no method of its own for the operator."""
    if not (nd.is_array(left) or nd.is_array(right)):
        return False
    pairs = ((left, name), (right, reflected))
    return not any(classes.special(frame, side, f"__{method}__") for side, method in pairs)


def _is_real(value: AnyValue) -> bool:
    return isinstance(value, View) and value.dtype.kind in "biuf"


def _operated(frame: Frame, function: Callable[..., AnyValue], *operands: AnyValue) -> AnyValue:
    return memory_order.of_operator(frame, nd.apply(frame, function, *operands), operands)


def _on_elements(frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue:
    """An array's power is not quite a number's: NumPy takes `sqrt` for 0.5, and `square` for 2."""
    is_numpys_power = name == "pow" and not frame.numba
    if is_numpys_power and isinstance(left, ir.Value) and isinstance(right, ir.Const):
        if right.type is FLOAT and right.value == 0.5 and left.type.is_float:
            return frame.call_unnoted(np.sqrt, left)
        if right.type is INT and right.value == 2 and left.type is BOOL:
            return frame.builder.cast(left, I8)
    return dispatch.binary(frame, name, left, right)


class Operands(Kind[A]):
    """What NumPy's operators and methods take."""

    priority = 4

    def call_method(
        self, frame: Frame, value: A, name: str, args: Sequence[AnyValue], kwargs: Keywords
    ) -> AnyValue:
        if not nd.is_array(value):
            return super().call_method(frame, value, name, args, kwargs)
        if name in _METHODS:
            given = [value if isinstance(value, View) else nd.as_array(frame, value), *args]
            return frame.natively(
                lambda: signatures.apply(frame, _METHODS[name], name, given, kwargs)
            )
        if name in ("reshape", "transpose") and len(args) > 1:
            args = [as_tuple(*args)]
        function = "conjugate" if name == "conj" else name
        if function == "conjugate" and not (args or kwargs) and _is_real(value):
            return value  # where NumPy's function gives a copy
        if not (hasattr(np.ndarray, name) and f"numpy.{function}" in BUILTINS):
            raise Refusal(f"an array's {name}() cannot be called in a kernel", "write it as a loop")
        return frame.call(getattr(np, function), value, *args, **kwargs)

    def unary(self, frame: Frame, name: str, value: A) -> AnyValue | None:
        if not nd.is_array(value):
            return None
        return _operated(frame, lambda frame, number: dispatch.unary(frame, name, number), value)

    def binary(self, frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue | None:
        if not _are_for_numpy(frame, name, f"r{name}", left, right):
            return None
        if name == "matmul":
            return frame.call(np.matmul, left, right)
        return _operated(frame, lambda frame, a, b: _on_elements(frame, name, a, b), left, right)

    def compare(self, frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue | None:
        if not _are_for_numpy(frame, name, ir.MIRRORED[name], left, right):
            return None
        return _operated(frame, lambda at, a, b: dispatch.compare(at, name, a, b), left, right)


class Arrays(Operands[View], of=[View]):
    """With no axes, a View is one record."""

    def python_class(self, value: View) -> type:
        return np.ndarray if shape_of(value) or not nd.dtype(value).names else np.void

    def get_attribute(self, frame: Frame, value: View, name: str) -> AnyValue:
        return _array_attribute(frame, value, name)

    def set_attribute(self, frame: Frame, value: View, name: str, new: AnyValue) -> None:
        if not (value.dtype.names):
            return super().set_attribute(frame, value, name, new)
        field = arrays.field(frame, value, name)
        return assignment.assign(frame, field, _to_store(frame, new, field.dtype))

    def call_method(
        self, frame: Frame, value: View, name: str, args: Sequence[AnyValue], kwargs: Keywords
    ) -> AnyValue:
        if name == "item" and not kwargs:
            return frame.natively(lambda: frame.call_for_the_user(other_forms.item, value, *args))
        return super().call_method(frame, value, name, args, kwargs)

    def length(self, frame: Frame, value: View) -> ir.Value:
        return shape_of(value)[0] if shape_of(value) else super().length(frame, value)

    def get_item(self, frame: Frame, value: View, keys: Sequence[Key]) -> AnyValue:
        return indexing.get_item(frame, value, keys)

    def set_item(self, frame: Frame, value: View, keys: Sequence[Key], new: AnyValue) -> None:
        indexing.set_item(frame, value, keys, _to_store(frame, new, nd.dtype(value)))

    def is_part_of(self, value: View, item: AnyValue) -> bool:
        return isinstance(item, View) and item.base is value.base

    def contains(self, frame: Frame, value: View, item: AnyValue) -> ir.Value:
        if not shape_of(value):
            return super().contains(frame, value, item)
        is_found = frame.call(np.any, dispatch.compare(frame, "eq", value, item))
        return frame.builder.cast(truth(frame, is_found), WEAK_BOOL)

    def iterate(self, frame: Frame, value: View) -> Iteration | None:
        return members.by_index(frame, value) if shape_of(value) else None

    def unpack(self, frame: Frame, value: View, count: int | None) -> Sequence[AnyValue]:
        if not value.shape:
            return [
                arrays.get_item(frame, value, [Static(name)]) for name in value.dtype.names or ()
            ]
        if count is None:
            (count,) = nd.sizes_of(frame, shape_of(value)[:1])
        return members.unpack_by_index(frame, value, count)

    def snapshot(self, frame: Frame, value: View) -> AnyValue:
        """Rows stay views, as in Python."""
        if len(value.shape) == 1 and not value.dtype.names:
            return nd.spread(frame, value.shape, value, value.dtype)
        return value

    def in_place(self, frame: Frame, name: str, left: View, right: AnyValue) -> AnyValue | None:
        if not left.shape:
            return None
        right = not_none(frame, right)
        if name == "matmul" or not _are_for_numpy(frame, name, f"r{name}", left, right):
            return store_result(frame, left, dispatch.binary(frame, name, left, right))
        right = mixed.beside(frame, right, [left.dtype]) if isinstance(right, Mixed) else right
        assignment.update(frame, left, right, functools.partial(_on_elements, frame, name))
        return left

    def lifted(self, frame: Frame, values: Sequence[AnyValue]) -> Sequence[AnyValue] | None:
        views = [value for value in values if isinstance(value, View)]
        is_writeable = all(view.is_writeable for view in views)
        unknown = integer(0) if any(view.identity for view in views) else None
        if len(views) < len(values) or (is_writeable and unknown is None):
            return None
        return [
            replace(view, is_writeable=is_writeable).identified(view.identity or unknown)
            for view in views
        ]


class Flats(Kind[Flat], of=[Flat]):
    def get_item(self, frame: Frame, value: Flat, keys: Sequence[Key]) -> AnyValue:
        return members.get_item(frame, value.items[0], flat.indices(frame, value, keys))

    def set_item(self, frame: Frame, value: Flat, keys: Sequence[Key], new: AnyValue) -> None:
        members.set_item(frame, value.items[0], flat.indices(frame, value, keys), new)

    def iterate(self, frame: Frame, value: Flat) -> Iteration:
        return counted(flat.size(value), lambda at: self.get_item(frame, value, [at]))

    def snapshot(self, frame: Frame, value: Flat) -> AnyValue:
        raise unusable(value, f"itertools cannot run over {describe(value)}")
