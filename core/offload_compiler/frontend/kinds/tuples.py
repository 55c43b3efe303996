"""Tuples, whose items are values of their own, each with its own type."""

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from offload_compiler import ir
from offload_compiler.frontend import arrays, classes, dispatch, members
from offload_compiler.frontend.constants import dense_view
from offload_compiler.frontend.frame import Frame, Handler, Unreachable
from offload_compiler.frontend.kinds.protocol import Kind
from offload_compiler.frontend.list_types import List
from offload_compiler.frontend.merge import (
    all_or_any,
    choose,
    lifted_by_item,
    present,
    select,
    unify,
)
from offload_compiler.frontend.refusals import Refusal, constant_integer
from offload_compiler.frontend.values import (
    AnyValue,
    Iteration,
    Key,
    Slice,
    Struct,
    as_tuple,
    boolean,
    describe,
    integer,
    is_none,
)
from offload_compiler.ir import types
from offload_compiler.ir.types import I64, INT, WEAK_BOOL
from offload_compiler.stdlib import sequences

_LONGEST_CHAIN_OF_SELECTS = 4
_LONGEST_TUPLE = 1 << 16


def item_at(frame: Frame, items: Sequence[AnyValue], key: AnyValue, what: str) -> AnyValue:
    if isinstance(key, ir.Value) and key.type is WEAK_BOOL:
        key = frame.builder.cast(key, INT)
    index = arrays.as_index(frame, key)
    if isinstance(index, ir.Const) and -len(items) <= index.value < len(items):
        return items[int(index.value)]
    if isinstance(index, ir.Const):
        raise Refusal(f"the index is out of range for a {what} of {len(items)}")
    if not items:  # as in a loop over them, which never gets here
        frame.fail_if(boolean(True), "IndexError", "there are no items to index")
        raise Unreachable
    return _choose_item(frame, unify(frame, items, "an item chosen at run time"), index, what)


def _choose_item(frame: Frame, items: list[AnyValue], index: ir.Value, what: str) -> AnyValue:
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
            failed, "IndexError", "index ", index, f" is out of range for a {what} of {count}"
        )
    is_negative = builder.op("lt", index, integer(0))
    index = builder.op("select", is_negative, builder.op("add", index, integer(count)), index)
    chosen = items[0]
    for position in range(1, count):
        chosen = select(frame, builder.op("eq", index, integer(position)), items[position], chosen)
    return chosen


def one_key(keys: Sequence[Key]) -> Key:
    if len(keys) != 1:
        raise Refusal("a tuple or a list takes one index", "write t[i][j]")
    return keys[0]


def sliced(items: Sequence[AnyValue], key: Slice) -> Sequence[AnyValue]:
    bounds = [b if b is None else constant_integer(b, "a tuple's slice") for b in key]
    if bounds[2] == 0:
        raise Refusal("a slice's step cannot be zero")
    return items[slice(*bounds)]


def _joined_or_repeated(
    frame: Frame, name: str, left: Struct, right: AnyValue
) -> Sequence[AnyValue] | None:
    if name == "add" and isinstance(right, Struct) and right.kind is left.kind:
        return left.items + right.items
    repeats = (INT, I64 if frame.numba else None)
    if not (name == "mul" and isinstance(right, ir.Value) and right.type in repeats):
        return None
    frame.want_constants(right)
    count = constant_integer(right, "the number of repeats")
    if (length := len(left.items) * count) > _LONGEST_TUPLE:
        problem = f"a tuple of {length:,} items is over the limit of {_LONGEST_TUPLE:,}"
        raise Refusal(problem, "pass an array as an argument")
    return left.items * max(min(count, _LONGEST_TUPLE), 0)


def compare_items(
    frame: Frame, name: str, left: Sequence[AnyValue], right: Sequence[AnyValue]
) -> AnyValue:
    """The first pair of items that differ decides."""
    pairs = list(zip(left, right, strict=False))
    result: ir.Value = boolean(getattr(operator, name)(len(left), len(right)))

    def decided_by(first: AnyValue, second: AnyValue) -> ir.Value:
        return (
            boolean(name == "ne")
            if name in ("eq", "ne")
            else dispatch.condition(frame, name, first, second)
        )

    # A class's own method may fail or write, so it must not run for the pairs that follow.
    if pairs and any(isinstance(item, Struct | List) for pair in pairs for item in pair):
        rest = functools.partial(compare_items, frame, name, left[1:], right[1:])
        equal = dispatch.condition(frame, "eq", *pairs[0])
        return choose(frame, equal, rest, functools.partial(decided_by, *pairs[0]))
    for pair in reversed(pairs):
        result = frame.builder.op(
            "select", dispatch.condition(frame, "eq", *pair), result, decided_by(*pair)
        )
    return result


def has_among(frame: Frame, items: Sequence[AnyValue], item: AnyValue) -> ir.Value:
    tests = [functools.partial(dispatch.condition, frame, "eq", each, item) for each in items]
    return all_or_any(frame, tests, is_and=False)


def in_python(function: Any) -> Handler:
    """A method in the kernel language, which the interpreter leaves to Python."""

    def call(frame: Frame, /, *args: AnyValue, **kwargs: AnyValue) -> AnyValue:
        return frame.natively(lambda: frame.call_for_the_user(function, *args, **kwargs))

    return call


class Tuples(Kind[Struct], of=[tuple]):
    methods: ClassVar[Mapping[str, Handler]] = {
        name: in_python(each) for name, each in sequences.OF_TUPLES.items()
    }

    def python_class(self, value: Struct) -> type:
        return value.kind

    def hash(self, frame: Frame, value: Struct) -> ir.Value:
        return members.hash_together(frame, value.items)

    def truth(self, frame: Frame, value: Struct) -> ir.Value:
        return boolean(value.items)

    def length(self, frame: Frame, value: Struct) -> ir.Value:
        return integer(len(value.items))

    def get_item(self, frame: Frame, value: Struct, keys: Sequence[Key]) -> AnyValue:
        if isinstance(key := one_key(keys), Slice):
            return as_tuple(*sliced(value.items, key))
        return item_at(frame, value.items, key, "tuple")

    def set_item(self, frame: Frame, value: Struct, keys: Sequence[Key], new: AnyValue) -> None:
        raise Refusal(f"{describe(value)} cannot be changed", "use a list or an array")

    def contains(self, frame: Frame, value: Struct, item: AnyValue) -> ir.Value:
        return has_among(frame, value.items, item)

    def iterate(self, frame: Frame, value: Struct) -> Iteration:
        return members.by_index(frame, as_tuple(*self.unpack(frame, value, None)))

    def has_fixed_items(self, value: Struct) -> bool:
        return True

    def unpack(self, frame: Frame, value: Struct, count: int | None) -> Sequence[AnyValue]:
        return value.items

    def binary(self, frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue | None:
        """For a NamedTuple, joining or repeating is far more often a slip than a wish."""
        if name == "mul" and isinstance(right, Struct):
            left, right = right, left
        if not (isinstance(left, Struct) and left.kind is tuple):
            return None
        items = _joined_or_repeated(frame, name, left, present(frame, right))
        return None if items is None else as_tuple(*items)

    def compare(self, frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue | None:
        if isinstance(left, Struct) and isinstance(right, Struct):
            if classes.is_tuple(left) and classes.is_tuple(right):
                return compare_items(frame, name, left.items, right.items)
            are_unlike = left.kind is not right.kind
        else:
            are_unlike = is_none(left) or is_none(right)
        return boolean(name == "ne") if are_unlike and name in ("eq", "ne") else None

    def lifted(self, frame: Frame, values: Sequence[AnyValue]) -> Sequence[AnyValue] | None:
        return lifted_by_item(frame, values)
