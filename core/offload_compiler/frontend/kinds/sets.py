"""Sets. None can be looped over, since CPython's order follows from its hashes."""

import functools
from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.frontend import loops, members
from offload_compiler.frontend.builtins.registry import register
from offload_compiler.frontend.convert import truth
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.kinds import growing, lists
from offload_compiler.frontend.kinds.protocol import Keywords, Kind
from offload_compiler.frontend.values import NONE, AnyValue, Refusal, Set
from offload_compiler.stdlib import hashing, sets

OPERATORS = {"or": "union", "and": "intersection", "sub": "difference"}


def unordered(value: AnyValue) -> AnyValue:
    """For a use to which the order makes no difference: a set's list, or the value as it is."""
    return value.items[0] if isinstance(value, Set) else value


def make(frame: Frame, values: Sequence[AnyValue] | loops.Fold) -> Set:
    made = Set(items=(lists.make(frame, []), growing.chains(frame)))
    add = functools.partial(frame.call_unnoted, sets.add, *made.items)
    if callable(values):
        values(NONE, lambda _, item: add(item))
    else:
        for item in values:
            add(item)
    return made


def _set(frame: Frame, values: AnyValue | None = None, /) -> Set:
    if values is None:
        return make(frame, [])
    values = unordered(values)
    return make(frame, members.as_loop(frame, values) or members.unpack(frame, values))


def call_method(frame: Frame, receiver: Set, name: str, *args: AnyValue) -> AnyValue:
    if (method := sets.CHANGING.get(name) or sets.MAKING.get(name)) is None:
        raise Refusal(
            f"a set has no {name}() in a kernel",
            f"it has {', '.join(sorted(sets.CHANGING | sets.MAKING))}",
        )
    if name in sets.MAKING:
        return frame.call_unnoted(method, unordered(receiver), *args)
    return frame.call_unnoted(method, *receiver.items, *map(unordered, args))


register({"builtins.set": _set})


class Sets(Kind[Set], of=[Set]):
    def python_class(self, value: Set) -> type:
        return set

    def truth(self, frame: Frame, value: Set) -> ir.Value:
        return truth(frame, self.length(frame, value))

    def length(self, frame: Frame, value: Set) -> ir.Value:
        return members.length(frame, value.items[0])

    def call_method(
        self, frame: Frame, value: Set, name: str, args: Sequence[AnyValue], kwargs: Keywords
    ) -> AnyValue:
        if kwargs:
            return super().call_method(frame, value, name, args, kwargs)
        return call_method(frame, value, name, *args)

    def contains(self, frame: Frame, value: Set, item: AnyValue) -> ir.Value:
        return truth(frame, frame.call_unnoted(hashing.contains, *value.items, item))

    def binary(self, frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue | None:
        if isinstance(left, Set) and isinstance(right, Set) and name in OPERATORS:
            return call_method(frame, left, OPERATORS[name], right)
        return None

    def in_place(self, frame: Frame, name: str, left: Set, right: AnyValue) -> AnyValue:
        if not (isinstance(right, Set) and name == "or"):
            raise lists.not_in_place(name, left, right)
        call_method(frame, left, "update", right)
        return left
