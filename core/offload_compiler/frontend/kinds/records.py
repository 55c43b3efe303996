"""NamedTuples and dataclasses, with the operators that their classes define. See `classes`."""

import functools
from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.api.classes import Generated
from offload_compiler.frontend import classes, members
from offload_compiler.frontend.convert import cast, truth
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.kinds import instances, tuples
from offload_compiler.frontend.kinds.protocol import Keywords, Kind, kind_of
from offload_compiler.frontend.refusals import Refusal
from offload_compiler.frontend.values import (
    AnyValue,
    Iteration,
    Key,
    Static,
    Struct,
    boolean,
    describe,
    is_none,
    is_sequence,
)
from offload_compiler.ir.types import INT, WEAK_BOOL


class Reflected:
    """Notes that an operator went to its right operand's method."""

    def __init__(self, callee: object) -> None:
        self.callee = callee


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
        return tuples.compare_items(frame, name, *sides)
    if method is not None:
        return _call_operator(frame, name, value, other, is_reflected=is_reflected)
    if is_sequence(value):
        if classes.is_tuple(value) and isinstance(other, Struct) and classes.is_tuple(other):
            return tuples.compare_items(frame, name, value.items, other.items)
        return None
    if name == "ne" and (equal := _compare_by_class(frame, "eq", value, other, is_reflected)):
        frame.note(callee=None)
        return frame.builder.op("not", frame.builder.cast(truth(frame, equal), WEAK_BOOL))
    return None


def _own_length(frame: Frame, value: Struct) -> ir.Value | None:
    """What `len` makes of the class's own `__len__`, if it has one."""
    if (length := classes.call_special(frame, "__len__", value)) is None:
        return None
    name = f"{value.kind.__name__}.__len__"
    if not (isinstance(length, ir.Value) and length.type.is_integer):
        raise Refusal(f"{name} returns {describe(length)}, not an integer")
    length = cast(frame, length, INT)
    is_negative = frame.builder.op("lt", length, ir.Const(INT, 0))
    frame.fail_if(is_negative, "ValueError", f"{name} returns ", length, ", which is negative")
    return length


def get_member(frame: Frame, holder: Struct | Static, name: str) -> AnyValue:
    """Of an instance, or of a class."""
    if isinstance(found := classes.look_up(frame, holder, name), classes.Method):
        raise Refusal(f"the method {name} can only be called here", f"write {name}(...)")
    return found


def call_member(
    frame: Frame, holder: Struct | Static, name: str, args: Sequence[AnyValue], kwargs: Keywords
) -> AnyValue:
    if not isinstance(found := classes.look_up(frame, holder, name), classes.Method):
        return kind_of(found).call(frame, found, args, kwargs)
    if isinstance(found.function, Generated) and isinstance(holder, Struct):
        return classes.replace(frame, holder, args, kwargs)
    result = frame.unit.call(frame, found.function, [found.receiver, *args], kwargs)
    frame.note(receiver=found.receiver)
    return result


class Records(tuples.Tuples, of=[Struct]):
    """What the class leaves to `tuple`, if it is one, is as for a tuple."""

    priority = 2
    holds_lists = True

    def hash(self, frame: Frame, value: Struct) -> ir.Value:
        if instances.is_instance(value):
            return Kind.hash(self, frame, value)
        if isinstance(equal := classes.special(frame, value, "__eq__"), Generated):
            return members.hash_together(frame, classes.fields_of(frame, value, equal.fields))
        return members.NO_HASH if equal else super().hash(frame, value)

    def truth(self, frame: Frame, value: Struct) -> ir.Value:
        if (own := classes.call_special(frame, "__bool__", value)) is not None:
            if not (isinstance(own, ir.Value) and own.type is WEAK_BOOL):
                problem = f"{value.kind.__name__}.__bool__ must return Python's own bool"
                raise Refusal(problem, "convert its result with bool()")
            return own
        length = _own_length(frame, value)
        return truth(frame, length) if length else boolean(value.items or not is_sequence(value))

    def get_attribute(self, frame: Frame, value: Struct, name: str) -> AnyValue:
        return get_member(frame, value, name)

    def set_attribute(self, frame: Frame, value: Struct, name: str, new: AnyValue) -> None:
        if not instances.is_instance(value):
            super().set_attribute(frame, value, name, new)
        instances.set_field(frame, value, name, new)

    def call(
        self, frame: Frame, value: Struct, args: Sequence[AnyValue], kwargs: Keywords
    ) -> AnyValue:
        if (own := classes.special(frame, value, "__call__")) is None:
            return super().call(frame, value, args, kwargs)
        return frame.unit.call(frame, own, [value, *args], kwargs)

    def call_method(
        self, frame: Frame, value: Struct, name: str, args: Sequence[AnyValue], kwargs: Keywords
    ) -> AnyValue:
        return call_member(frame, value, name, args, kwargs)

    def length(self, frame: Frame, value: Struct) -> ir.Value:
        own = _own_length(frame, value)
        return own or (tuples.Tuples if is_sequence(value) else Kind).length(self, frame, value)

    def get_item(self, frame: Frame, value: Struct, keys: Sequence[Key]) -> AnyValue:
        return (tuples.Tuples if is_sequence(value) else Kind).get_item(self, frame, value, keys)

    def contains(self, frame: Frame, value: Struct, item: AnyValue) -> ir.Value:
        if (own := classes.call_special(frame, "__contains__", value, item)) is not None:
            return frame.builder.cast(truth(frame, own), WEAK_BOOL)
        items = value.items if classes.is_tuple(value) else classes.items_of(frame, value)
        return tuples.has_among(frame, items, item)

    def iterate_for_reversal(self, frame: Frame, value: Struct) -> Iteration:
        own = ("__reversed__", "__len__", "__getitem__")
        classes.refuse_own(frame, value.kind, *own, cure="loop over a range, and index it")
        return self.iterate(frame, value)

    def unpack(self, frame: Frame, value: Struct, count: int | None) -> Sequence[AnyValue]:
        return classes.items_of(frame, value)

    def unary(self, frame: Frame, name: str, value: Struct) -> AnyValue | None:
        return _call_operator(frame, name, value)

    def binary(self, frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue | None:
        forward = functools.partial(_call_operator, frame, name, left, right)
        reflected = functools.partial(
            _call_operator, frame, f"r{name}", right, left, is_reflected=True
        )
        ours, theirs = (classes.special(frame, side, f"__r{name}__") for side in (left, right))
        if isinstance(left, Struct) and isinstance(right, Struct) and left.kind is right.kind:
            return forward()
        if _is_subclass(right, left) and theirs is not ours:
            return reflected() or forward()
        return forward() or reflected()

    def in_place(self, frame: Frame, name: str, left: Struct, right: AnyValue) -> AnyValue | None:
        return _call_operator(frame, f"i{name}", left, right)

    def compare(self, frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue | None:
        forward = functools.partial(_compare_by_class, frame, name, left, right, False)
        reflected = functools.partial(
            _compare_by_class, frame, ir.MIRRORED[name], right, left, True
        )
        first, second = (reflected, forward) if _is_subclass(right, left) else (forward, reflected)
        if (result := first() or second()) is not None:
            return result
        if isinstance(left, Struct) and isinstance(right, Struct) and left.kind is right.kind:
            problem = f"cannot compare {describe(left)} with {describe(right)}"
            raise Refusal(
                problem, f"give {left.kind.__name__} an __{name}__, or compare its fields"
            )
        are_unlike = all(isinstance(side, Struct) or is_none(side) for side in (left, right))
        return boolean(name == "ne") if are_unlike and name in ("eq", "ne") else None
