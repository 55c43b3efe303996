"""Sets. None can be looped over, since CPython's order follows from its hashes."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from offload_compiler.frontend import dispatch, loops, members
from offload_compiler.frontend.builtins.registry import builtin
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.kinds import tables
from offload_compiler.frontend.kinds.protocol import Keywords
from offload_compiler.frontend.refusals import Refusal
from offload_compiler.frontend.values import NONE, AnyValue, Composite
from offload_compiler.stdlib import hashing, sets

_OPERATORS = {"or": "union", "and": "intersection", "sub": "difference"}


@dataclass(frozen=True, eq=False)
class Set(Composite):
    kind: str = "a set"
    items: tuple[AnyValue, ...] = ()

    def cure(self) -> str:
        return "use sorted()"


def make(frame: Frame, values: Sequence[AnyValue] | loops.Fold) -> Set:
    made = Set(items=tables.new_table(frame, sets.key_of))
    add = functools.partial(tables.call, frame, sets.add, made)
    if callable(values):
        values(NONE, lambda _, item: add(item))
    else:
        for item in values:
            add(item)
    return made


@builtin("builtins.set")
def _set(frame: Frame, values: AnyValue | None = None, /) -> Set:
    if values is None:
        return make(frame, [])
    values = members.in_any_order(frame, values)
    return make(frame, members.as_loop(frame, values) or members.unpack(frame, values))


class Sets(tables.Tables[Set], of=[Set]):
    def python_class(self, value: Set) -> type:
        return set

    def in_any_order(self, frame: Frame, value: Set) -> AnyValue:
        tables.call(frame, hashing.close_up, value)
        return value.items[0]

    def call_method(
        self, frame: Frame, value: Set, name: str, args: Sequence[AnyValue], kwargs: Keywords
    ) -> AnyValue:
        if (method := sets.CHANGING.get(name) or sets.MAKING.get(name)) is None:
            raise Refusal(
                f"a set has no {name}() in a kernel",
                f"it has {', '.join(sorted(sets.CHANGING | sets.MAKING))}",
            )
        if name in sets.MAKING:
            return frame.call_unnoted(method, self.in_any_order(frame, value), *args, **kwargs)
        given = [members.in_any_order(frame, arg) for arg in args] if name == "update" else args
        return tables.call(frame, method, value, *given, **kwargs)

    def binary(self, frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue | None:
        if isinstance(left, Set) and isinstance(right, Set) and name in _OPERATORS:
            return self.call_method(frame, left, _OPERATORS[name], [right], {})
        return None

    def in_place(self, frame: Frame, name: str, left: Set, right: AnyValue) -> AnyValue:
        if not (isinstance(right, Set) and name == "or"):
            raise dispatch.not_in_place(name, left, right)
        self.call_method(frame, left, "update", [right], {})
        return left
