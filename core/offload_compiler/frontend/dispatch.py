"""Operators on values of any kind: numbers, tuples, and classes that define their own."""

import functools
import operator
from collections.abc import Callable, Sequence

import numpy as np

from offload_compiler import ir
from offload_compiler.api.callables import builtin_name
from offload_compiler.api.classes import Generated, is_kernel_class
from offload_compiler.frontend import (
    classes,
    complexes,
    dicts,
    lists,
    lookups,
    mixed,
    operators,
    ranges,
    sets,
    times,
)
from offload_compiler.frontend.convert import truth
from offload_compiler.frontend.distribute import Operation, distribute
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.list_items import is_list
from offload_compiler.frontend.merge import all_or_any, choose, in_its_memory, not_none
from offload_compiler.frontend.ndarrays import assignment
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    Complex,
    Dict,
    Either,
    GrowingList,
    Lookup,
    Maybe,
    Member,
    Mixed,
    Number,
    Range,
    Refusal,
    Set,
    Static,
    Struct,
    Time,
    as_tuple,
    boolean,
    constant_integer,
    describe,
    is_none,
    is_sequence,
    leaves,
    scalar,
    shape_of,
    skeleton,
    unusable,
)
from offload_compiler.ir.types import WEAK_BOOL
from offload_compiler.stdlib import hashing, sequences

_SYMBOLS = {"matmul": "@", **{name: entry.symbol for name, entry in operators.BINARY.items()}}
_REFLECTED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


_LONGEST_TUPLE = 1 << 16


class Reflected:
    """Notes that an operator went to its right operand's method."""

    def __init__(self, callee: object) -> None:
        self.callee = callee


def unary(frame: Frame, name: str, value: AnyValue, *, is_literal: bool = False) -> AnyValue:
    if isinstance(value := not_none(frame, value), Mixed):
        return _distributed(frame, unary, name, value)
    if (result := _call_operator(frame, name, value)) is not None:
        return result
    if isinstance(value, Complex):
        return complexes.unary(frame, name, value)
    if isinstance(value, Time):
        return times.unary(frame, name, value)
    if nd.is_array(value):
        return nd.apply(frame, lambda frame, number: unary(frame, name, number), value)
    operand = scalar(value, f"the operand of {operators.UNARY[name].symbol}")
    return operators.unary(frame, name, operand, is_literal=is_literal)


def _are_mixed(*operands: AnyValue) -> bool:
    return any(isinstance(each, Mixed) for each in operands) and not any(
        isinstance(each, Struct) for each in operands
    )


def _distributed(
    frame: Frame, translate: Callable[..., AnyValue], name: str, *operands: AnyValue
) -> AnyValue:
    apply = functools.partial(translate, frame, name)
    if mixed.are_numeric(operands):
        return distribute(
            frame, Operation(name, apply, getattr(operator, f"__{name}__")), *operands
        )
    dtypes = [nd.dtype(each) for each in operands if isinstance(each, nd.Array)]
    return apply(*(mixed.beside(frame, v, dtypes) if isinstance(v, Mixed) else v for v in operands))


def _call_operator(
    frame: Frame, name: str, *operands: AnyValue, is_reflected: bool = False
) -> AnyValue | None:
    """None if the first operand's class lacks the method, or declines."""
    result = classes.call_special(frame, f"__{name}__", *operands)
    if result is None or (isinstance(result, Static) and result.item is NotImplemented):
        return None
    callee = frame.notes[frame.node].methods.get(f"__{name}__")
    frame.note(callee=Reflected(callee) if is_reflected else callee)
    return result


def _is_subclass(right: AnyValue, left: AnyValue) -> bool:
    if not (isinstance(left, Struct) and isinstance(right, Struct)):
        return False
    return right.kind is not left.kind and issubclass(right.kind, left.kind)


def store_result(frame: Frame, out: AnyValue, result: AnyValue) -> AnyValue:
    """As a ufunc does, which will not put floats among integers."""
    if not isinstance(out, nd.Array) or not isinstance(result, nd.Array):
        raise unusable(out, f"cannot write {describe(result)} to {describe(out)}")
    if not np.can_cast(nd.dtype(result), nd.dtype(out), "same_kind"):
        problem = f"the result is {nd.dtype(result)}, and the array holds {nd.dtype(out)}"
        cure = "keep its .real" if nd.dtype(result).kind == "c" else "convert with .astype()"
        raise Refusal(problem, f"make a new array, as in a = a * b, or {cure}")
    if isinstance(out, Either):
        in_its_memory(frame, out, lambda view: assignment.assign(frame, view, result))
    else:
        assignment.assign(frame, nd.own_memory(frame, out), result)
    return out


def _are_complex(left: AnyValue, right: AnyValue) -> bool:
    return isinstance(left, ir.Value | Complex) and isinstance(right, ir.Value | Complex)


def _are_times(left: AnyValue, right: AnyValue) -> bool:
    are_numbers = isinstance(left, Number) and isinstance(right, Number)
    return are_numbers and (isinstance(left, Time) or isinstance(right, Time))


def _are_for_numpy(
    frame: Frame, name: str, reflected: str, left: AnyValue, right: AnyValue
) -> bool:
    """Whether one is an array, and the other has no method of its own for the operator."""
    if not (nd.is_array(left) or nd.is_array(right)):
        return False
    pairs = ((left, name), (right, reflected))
    return not any(classes.special(frame, side, f"__{method}__") for side, method in pairs)


def in_place(frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue:
    if nd.is_array(left := not_none(frame, left)):
        return store_result(frame, left, binary(frame, name, left, right))
    if is_list(left) and name == "add" and not nd.is_array(right):
        frame.call_unnoted(sequences.extend, left, not_none(frame, right))
        return left
    if isinstance(left, Set) and isinstance(right, Set) and name == "or":
        sets.call_method(frame, left, "update", right)
        return left
    if is_list(left) or isinstance(left, Set):
        raise Refusal(
            f"{describe(left)} has no {_SYMBOLS[name]}= with {describe(right)} in a kernel",
            f"make a new one, as in a = a {_SYMBOLS[name]} b",
        )
    return _call_operator(frame, f"i{name}", left, right) or binary(frame, name, left, right)


def binary(
    frame: Frame, name: str, left: AnyValue, right: AnyValue, *, is_literal: bool = False
) -> AnyValue:
    left, right = not_none(frame, left), not_none(frame, right)
    if _are_mixed(left, right):
        return _distributed(frame, binary, name, left, right)
    if isinstance(left, ir.Value) and isinstance(right, ir.Value) and name in operators.BINARY:
        return operators.binary(frame, name, left, right, is_literal=is_literal)
    if _are_times(left, right):
        return times.binary(frame, name, left, right)
    if _are_complex(left, right) and name != "matmul":
        return complexes.binary(frame, name, left, right)
    if _are_for_numpy(frame, name, f"r{name}", left, right):
        if name == "matmul":
            return frame.call(np.matmul, left, right)
        return nd.apply(frame, lambda frame, a, b: binary(frame, name, a, b), left, right)
    if isinstance(left, Set) and isinstance(right, Set) and name in sets.OPERATORS:
        return sets.call_method(frame, left, sets.OPERATORS[name], right)
    forward = functools.partial(_call_operator, frame, name, left, right)
    reflected = functools.partial(_call_operator, frame, f"r{name}", right, left, is_reflected=True)
    ours, theirs = (classes.special(frame, side, f"__r{name}__") for side in (left, right))
    if isinstance(left, Struct) and isinstance(right, Struct) and left.kind is right.kind:
        result = forward()
    elif _is_subclass(right, left) and theirs is not ours:
        result = reflected() or forward()
    else:
        result = forward() or reflected()
    if (result := result or _on_tuples(frame, name, left, right)) is not None:
        return result
    problem = f"{_SYMBOLS[name]} does not take {describe(left)} and {describe(right)}"
    raise unusable(right if isinstance(left, ir.Value) else left, problem)


def _on_lists_of_any_length(
    frame: Frame, name: str, left: AnyValue, right: AnyValue
) -> AnyValue | None:
    is_growing = isinstance(left, GrowingList) or isinstance(right, GrowingList)
    if name == "add" and is_growing and is_list(left) and is_list(right):
        return frame.call_unnoted(sequences.joined, left, right)
    is_count = isinstance(right, ir.Value) and right.type.is_integer
    if name == "mul" and is_list(left) and is_count:
        frame.want_constants(*leaves(right))
        if is_growing or not isinstance(right, ir.Const):
            return frame.call_unnoted(sequences.repeated, left, right)
    return None


def _on_tuples(frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue | None:
    """Joining and repeating. For a NamedTuple, that is far more often a slip than a wish."""
    if name == "mul" and is_sequence(right):
        left, right = right, left
    right = mixed.exact(frame, right) if isinstance(right, Mixed) else right
    if (grown := _on_lists_of_any_length(frame, name, left, right)) is not None:
        return grown
    left, right = lists.as_it_is_now(frame, left), lists.as_it_is_now(frame, right)
    if not (isinstance(left, Struct) and left.kind in (tuple, list)):
        return None
    repeats = (ir.types.INT, ir.types.I64 if frame.numba else None)
    if name == "add" and isinstance(right, Struct) and right.kind is left.kind:
        items = left.items + right.items
    elif name == "mul" and isinstance(right, ir.Value) and right.type in repeats:
        frame.want_constants(right)
        count = constant_integer(right, "the number of repeats")
        if (length := len(left.items) * count) > _LONGEST_TUPLE:
            problem = f"a tuple of {length:,} items is over the limit of {_LONGEST_TUPLE:,}"
            raise Refusal(problem, "pass an array as an argument")
        items = left.items * max(min(count, _LONGEST_TUPLE), 0)
    else:
        return None
    return lists.make(frame, items) if left.kind is list else as_tuple(*items)


def compare(frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue:
    if name in ("eq", "ne") and (isinstance(left, Maybe) or isinstance(right, Maybe)):
        return _compare_optional(frame, name, left, right)
    left, right = not_none(frame, left), not_none(frame, right)
    if _are_mixed(left, right):
        return _distributed(frame, compare, name, left, right)
    if isinstance(left, ir.Value) and isinstance(right, ir.Value):
        return operators.compare(frame, name, left, right)
    if _are_times(left, right):
        return times.compare(frame, name, left, right)
    if _are_complex(left, right):
        return complexes.compare(frame, name, left, right)
    if _are_for_numpy(frame, name, _REFLECTED[name], left, right):
        return nd.apply(frame, lambda frame, a, b: compare(frame, name, a, b), left, right)
    if isinstance(left, Member) and isinstance(right, Member) and name in ("eq", "ne"):
        is_alike = left.kind is right.kind
        return (
            compare(frame, name, *left.items, *right.items) if is_alike else boolean(name == "ne")
        )
    if is_list(left) and is_list(right) and GrowingList in (type(left), type(right)):
        return frame.call_unnoted(sequences.compare, left, right, Static(getattr(operator, name)))
    left, right = lists.as_it_is_now(frame, left), lists.as_it_is_now(frame, right)
    forward = functools.partial(_compare_by_class, frame, name, left, right, False)
    reflected = functools.partial(_compare_by_class, frame, _REFLECTED[name], right, left, True)
    first, second = (reflected, forward) if _is_subclass(right, left) else (forward, reflected)
    if (result := first() or second()) is not None:
        return result
    if name in ("eq", "ne") and (equal := _equal_by_default(left, right)) is not None:
        return boolean(equal == (name == "eq"))
    problem = f"cannot compare {describe(left)} with {describe(right)}"
    if isinstance(left, Struct) and isinstance(right, Struct) and left.kind is right.kind:
        raise Refusal(problem, f"give {left.kind.__name__} an __{name}__, or compare its fields")
    raise unusable(right if isinstance(left, ir.Value) else left, problem)


def _compare_optional(frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue:
    optional, other = (left, right) if isinstance(left, Maybe) else (right, left)
    assert isinstance(optional, Maybe)
    is_present, value = optional.items
    arms = (functools.partial(condition, frame, name, each, other) for each in (value, NONE))
    return choose(frame, is_present, *arms)


def _compare_by_class(
    frame: Frame, name: str, value: AnyValue, other: AnyValue, is_reflected: bool
) -> AnyValue | None:
    """`type(value).__name__(value, other)`, or None if that is NotImplemented."""
    if not isinstance(value, Struct):
        return None
    method = classes.special(frame, value, f"__{name}__")
    if isinstance(method, Generated):
        if not (isinstance(other, Struct) and other.kind is value.kind):
            return None
        sides = (classes.fields_of(frame, side, method.fields) for side in (value, other))
        return _compare_items(frame, name, *sides)
    if method is not None:
        return _call_operator(frame, name, value, other, is_reflected=is_reflected)
    if is_sequence(value):
        if isinstance(other, Struct) and is_sequence(other) and is_list(value) == is_list(other):
            return _compare_items(frame, name, value.items, other.items)
        return None
    if name == "ne" and (equal := _compare_by_class(frame, "eq", value, other, is_reflected)):
        frame.note(callee=None)
        return frame.builder.op("not", frame.builder.cast(truth(frame, equal), WEAK_BOOL))
    return None


def _equal_by_default(left: AnyValue, right: AnyValue) -> bool | None:
    """None where it would take the objects' identity, or NumPy would compare item by item."""
    if isinstance(left, Struct) and isinstance(right, Struct):
        return None if left.kind is right.kind else False
    if isinstance(left, Struct | Member) or isinstance(right, Struct | Member):
        other = right if isinstance(left, Struct | Member) else left
        return False if isinstance(other, Static) and other.item is None else None
    if not (_is_comparable(left) and _is_comparable(right)):
        return None
    return isinstance(left, Static) and isinstance(right, Static) and left.item == right.item


def _is_comparable(value: AnyValue) -> bool:
    """Whether the cache's key covers all that an equality test could see."""
    if not isinstance(value, Static):
        return isinstance(value, ir.Value | Mixed)
    item = value.item
    is_named = is_kernel_class(item) or builtin_name(item) is not None
    return item is None or item is NotImplemented or isinstance(item, str | np.dtype) or is_named


def _compare_items(
    frame: Frame, name: str, left: Sequence[AnyValue], right: Sequence[AnyValue]
) -> AnyValue:
    """The first pair of items that differ decides."""
    pairs = list(zip(left, right, strict=False))
    result: ir.Value = boolean(getattr(operator, name)(len(left), len(right)))

    def decided_by(first: AnyValue, second: AnyValue) -> ir.Value:
        return (
            boolean(name == "ne") if name in ("eq", "ne") else condition(frame, name, first, second)
        )

    # A class's own method may fail or write, so it must not run for the pairs that follow.
    if pairs and any(isinstance(item, Struct) for pair in pairs for item in pair):
        rest = functools.partial(_compare_items, frame, name, left[1:], right[1:])
        equal = condition(frame, "eq", *pairs[0])
        return choose(frame, equal, rest, functools.partial(decided_by, *pairs[0]))
    for pair in reversed(pairs):
        result = frame.builder.op(
            "select", condition(frame, "eq", *pair), result, decided_by(*pair)
        )
    return result


def condition(frame: Frame, name: str, left: AnyValue, right: AnyValue) -> ir.Value:
    result = frame.builder.cast(truth(frame, compare(frame, name, left, right)), WEAK_BOOL)
    frame.note(callee=None)  # the expression's value is not that of the method
    return result


def contains(frame: Frame, container: AnyValue, item: AnyValue) -> ir.Value:
    if isinstance(container, Set):
        return truth(frame, frame.call_unnoted(hashing.contains, *container.items, item))
    if isinstance(container, GrowingList):
        return truth(frame, frame.call_unnoted(sequences.contains, container, item))
    if isinstance(container, Dict):
        return truth(frame, dicts.contains(frame, container, item))
    if (own := classes.call_special(frame, "__contains__", container, item)) is not None:
        return frame.builder.cast(truth(frame, own), WEAK_BOOL)
    if shape_of(container):
        is_found = frame.call(np.any, compare(frame, "eq", container, item))
        return frame.builder.cast(truth(frame, is_found), WEAK_BOOL)
    if isinstance(container, Range):
        return ranges.contains(frame, container, item)
    if isinstance(container, Lookup):
        return lookups.contains(frame, container, item)
    if not isinstance(container := lists.as_it_is_now(frame, container), Struct):
        raise unusable(
            container, f"`in` takes a tuple, a list or a dict, not {describe(container)}"
        )
    items = container.items if classes.is_tuple(container) else classes.items_of(frame, container)
    tests = [functools.partial(condition, frame, "eq", candidate, item) for candidate in items]
    return all_or_any(frame, tests, is_and=False)


def is_identical(frame: Frame, left: AnyValue, right: AnyValue) -> ir.Value:
    if isinstance(left, Member) and isinstance(right, Member):
        return condition(frame, "eq", left, right)
    if all(isinstance(value, ir.Value) and value.type is WEAK_BOOL for value in (left, right)):
        return condition(frame, "eq", left, right)
    for optional, other in ((left, right), (right, left)):
        if isinstance(optional, Maybe) and is_none(other):
            return frame.builder.op("not", optional.items[0])
        if isinstance(optional, Maybe):
            raise unusable(optional, "`is` compares this only with None")
    statics = [v for v in (left, right) if isinstance(v, Static) and _is_comparable(v)]
    if not statics:
        raise unusable(left, "`is` takes None, a type or Python's own bools in a kernel; use ==")
    return boolean(skeleton(left) == skeleton(right))
