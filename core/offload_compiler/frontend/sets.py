"""Sets. None can be looped over, since CPython's order follows from its hashes."""

import functools
from collections.abc import Sequence

from offload_compiler.frontend import growing, lists, loops, members
from offload_compiler.frontend.frame import Frame, Handler
from offload_compiler.frontend.values import NONE, AnyValue, Refusal, Set
from offload_compiler.stdlib import sets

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


HANDLERS: dict[str, Handler] = {"builtins.set": _set}
