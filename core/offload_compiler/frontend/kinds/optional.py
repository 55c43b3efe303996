"""Values that are None on some paths. Most uses first pass them through `merge.not_none`."""

import functools
from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.frontend import dispatch, members, mixed
from offload_compiler.frontend.convert import truth
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.kinds.protocol import Kind
from offload_compiler.frontend.merge import choose, lifted
from offload_compiler.frontend.refusals import scalar, unusable
from offload_compiler.frontend.values import NONE, AnyValue, Maybe, blank, boolean, is_none
from offload_compiler.ir.types import WEAK_BOOL


def as_optional(frame: Frame, values: Sequence[AnyValue]) -> list[AnyValue]:
    held = [v.items[1] if isinstance(v, Maybe) else v for v in values if not is_none(v)]
    if not held:
        return list(values)
    inner = lifted(frame, held)
    missing, fresh = Maybe(None, (boolean(False), blank(inner[0]))), iter(inner)
    return [
        missing
        if is_none(v)
        else Maybe(None, (v.items[0] if isinstance(v, Maybe) else boolean(True), next(fresh)))
        for v in values
    ]


def _in_order(left: AnyValue, right: AnyValue) -> tuple[Maybe, AnyValue]:
    optional, other = (left, right) if isinstance(left, Maybe) else (right, left)
    assert isinstance(optional, Maybe)
    return optional, other


class Optionals(Kind[Maybe], of=[Maybe]):
    priority = 9

    def hash(self, frame: Frame, value: Maybe) -> ir.Value:
        code = members.hash_of(frame, value.items[1])
        return frame.builder.op("select", value.items[0], code, members.NO_HASH)

    def truth(self, frame: Frame, value: Maybe) -> ir.Value:
        is_present, held = value.items

        def is_true() -> ir.Value:
            return frame.builder.cast(truth(frame, held), WEAK_BOOL)

        if mixed.are_numeric([held]):  # which needs no branch
            return frame.builder.op("and", is_present, is_true())
        return scalar(choose(frame, is_present, is_true, lambda: boolean(False)), "")

    def compare(self, frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue | None:
        optional, other = _in_order(left, right)
        is_present, value = optional.items
        arms = (
            functools.partial(dispatch.condition, frame, name, each, other)
            for each in (value, NONE)
        )
        return choose(frame, is_present, *arms)

    def is_identical(self, frame: Frame, left: AnyValue, right: AnyValue) -> ir.Value:
        optional, other = _in_order(left, right)
        if not is_none(other):
            raise unusable(optional, "`is` compares this only with None")
        return frame.builder.op("not", optional.items[0])

    def lifted(self, frame: Frame, values: Sequence[AnyValue]) -> Sequence[AnyValue] | None:
        return as_optional(frame, values)
