"""What sets and dicts share. The items of each are the parts of a table: see `stdlib.hashing`."""

import functools
from collections.abc import Sequence
from typing import Any, TypeVar

from offload_compiler import ir
from offload_compiler.frontend import dispatch, members, mixed
from offload_compiler.frontend.builtins.registry import builtin
from offload_compiler.frontend.convert import truth
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.kinds import lists
from offload_compiler.frontend.kinds.protocol import Kind
from offload_compiler.frontend.merge import all_or_any, lifted_by_item
from offload_compiler.frontend.refusals import scalar
from offload_compiler.frontend.values import (
    AnyValue,
    Composite,
    Form,
    Static,
    as_tuple,
    boolean,
    leaves,
)
from offload_compiler.ir.types import I32
from offload_compiler.stdlib import hashing

T = TypeVar("T", bound=Composite)


def new_table(frame: Frame, key_of: Any, like: AnyValue | None = None) -> tuple[AnyValue, ...]:
    """The list of holes is not known to grow, so that where none is made no code looks for one."""
    slots, holes = lists.empty(frame, "slots", ir.Value(I32)), lists.make(frame, [], "holes")
    return lists.empty(frame, "entries", like), slots, holes, Static(key_of)


def call(
    frame: Frame, function: Any, holder: Composite, /, *args: AnyValue, **kwargs: AnyValue
) -> AnyValue:
    """One of ours that takes the table first."""
    return frame.call_unnoted(function, as_tuple(*holder.items), *args, **kwargs)


@builtin("primitive.hash_of")
def _hash_of(frame: Frame, key: AnyValue, /) -> AnyValue:
    return members.hash_of(frame, key)


@builtin("primitive.is_same_key")
def _is_same_key(frame: Frame, first: AnyValue, second: AnyValue, /) -> AnyValue:
    return is_same_key(frame, first, second)


def is_same_key(frame: Frame, first: AnyValue, second: AnyValue) -> ir.Value:
    """NumPy rounds a Python number that meets a narrow float, and Python's hashes do not."""
    are_equal = dispatch.condition(frame, "eq", first, second)
    both = as_tuple(first, second)
    may_round = any(leaf.type.is_float and leaf.type.bits < 64 for leaf in leaves(both))
    if not may_round or (Form(first) == Form(second) and not mixed.count_in(both)):
        return are_equal
    for key, other in ((first, second), (second, first)):
        if isinstance(key, ir.Const) and key.type.weak and isinstance(other, ir.Value):
            is_held = float(mixed.item_as(key.exact, mixed.class_of(other))) == key.exact
            return are_equal if is_held else boolean(False)
    op, hashes = frame.builder.op, (members.hash_of(frame, key) for key in (first, second))
    return op("and", are_equal, op("eq", *hashes))


def is_among(frame: Frame, item: AnyValue, keys: Sequence[AnyValue]) -> ir.Value:
    """`item in {*keys}`, with no table."""
    tests = [functools.partial(is_same_key, frame, key, item) for key in keys]
    return all_or_any(frame, tests, is_and=False)


class Tables(Kind[T]):
    holds_lists = True

    def truth(self, frame: Frame, value: T) -> ir.Value:
        return truth(frame, self.length(frame, value))

    def length(self, frame: Frame, value: T) -> ir.Value:
        return scalar(call(frame, hashing.count, value), "")

    def contains(self, frame: Frame, value: T, item: AnyValue) -> ir.Value:
        return truth(frame, call(frame, hashing.contains, value, item))

    def lifted(self, frame: Frame, values: Sequence[AnyValue]) -> Sequence[AnyValue] | None:
        return lifted_by_item(frame, values)
