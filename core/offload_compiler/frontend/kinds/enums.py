"""The members of an Enum."""

from offload_compiler import ir
from offload_compiler.frontend import dispatch, members
from offload_compiler.frontend.constants import from_python
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.kinds.protocol import Kind
from offload_compiler.frontend.values import AnyValue, Member, boolean, is_none


class Members(Kind[Member], of=[Member]):
    def python_class(self, value: Member) -> type:
        return value.kind

    def hash(self, frame: Frame, value: Member) -> ir.Value:
        return members.hash_of(frame, value.items[0])

    def truth(self, frame: Frame, value: Member) -> ir.Value:
        return boolean(True)

    def get_attribute(self, frame: Frame, value: Member, name: str) -> AnyValue:
        if name != "value":
            return super().get_attribute(frame, value, name)
        return members.get_item(frame, from_python(tuple(m.value for m in value.kind)), value.items)

    def compare(self, frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue | None:
        if name not in ("eq", "ne") or not all(
            isinstance(v, Member) or is_none(v) for v in (left, right)
        ):
            return None
        if isinstance(left, Member) and isinstance(right, Member) and left.kind is right.kind:
            return dispatch.compare(frame, name, *left.items, *right.items)
        return boolean(name == "ne")

    def is_identical(self, frame: Frame, left: AnyValue, right: AnyValue) -> ir.Value | None:
        are_members = isinstance(left, Member) and isinstance(right, Member)
        return dispatch.condition(frame, "eq", left, right) if are_members else None
