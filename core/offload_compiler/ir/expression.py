"""Python's operators on values of the IR, for passes that write much arithmetic."""

from __future__ import annotations

from offload_compiler.ir import types
from offload_compiler.ir.builder import Builder
from offload_compiler.ir.nodes import Const, Info, Value
from offload_compiler.ir.ops import COMPARISONS
from offload_compiler.ir.types import Type


class Expression:
    """Each operator emits its operation at once. A plain number takes the other side's type."""

    __slots__ = ("builder", "value")

    def __init__(self, builder: Builder, value: Value) -> None:
        self.builder, self.value = builder, value

    @property
    def type(self) -> Type:
        return self.value.type

    @property
    def known(self) -> float | None:
        """Its number, if it is a constant."""
        return self.value.value if isinstance(self.value, Const) else None

    def like(self, other: Expression | float) -> Expression:
        if isinstance(other, Expression):
            return other
        return Expression(self.builder, self.builder.const(self.type, other))

    def apply(
        self, name: str, *others: Expression | float, type: Type | None = None, info: Info = None
    ) -> Expression:
        type = type or (types.BOOL if name in COMPARISONS else self.type)
        args = [self.like(other).value for other in others]
        result = self.builder.op(name, self.value, *args, type=type, info=info)
        return Expression(self.builder, result)

    def to(self, type: Type) -> Expression:
        return self.apply("cast", type=type)

    def view(self, type: Type) -> Expression:
        """The same bits, as a type of the same size."""
        if type is self.type or {type.kind, self.type.kind} <= set("iub"):
            return self.to(type)
        source = self.value.source
        if source is not None and source.name == "bitcast" and source.args[0].type is type:
            return Expression(self.builder, source.args[0])
        return self.apply("bitcast", type=type)

    @property
    def bits(self) -> Expression:
        """As an unsigned integer of its size in memory."""
        return self.view(types.unsigned(8 * self.type.size))

    def choose(self, first: Expression | float, second: Expression | float) -> Expression:
        """Of a condition. One of the two must have a type."""
        typed = first if isinstance(first, Expression) else second
        assert isinstance(typed, Expression)
        return self.apply("select", typed.like(first), typed.like(second), type=typed.type)

    def eq(self, other: Expression | float) -> Expression:
        return self.apply("eq", other)

    def ne(self, other: Expression | float) -> Expression:
        return self.apply("ne", other)

    def __lt__(self, other: Expression | float) -> Expression:
        return self.apply("lt", other)

    def __le__(self, other: Expression | float) -> Expression:
        return self.apply("le", other)

    def __gt__(self, other: Expression | float) -> Expression:
        return self.apply("gt", other)

    def __ge__(self, other: Expression | float) -> Expression:
        return self.apply("ge", other)

    def __add__(self, other: Expression | float) -> Expression:
        return self.apply("add", other)

    def __sub__(self, other: Expression | float) -> Expression:
        return self.apply("sub", other)

    def __rsub__(self, other: float) -> Expression:
        return self.like(other) - self

    def __mul__(self, other: Expression | float) -> Expression:
        return self.apply("mul", other)

    def __and__(self, other: Expression | int) -> Expression:
        return self.apply("and", other)

    def __or__(self, other: Expression | int) -> Expression:
        return self.apply("or", other)

    def __xor__(self, other: Expression | int) -> Expression:
        return self.apply("xor", other)

    def __lshift__(self, count: Expression | int) -> Expression:
        return self.apply("shl", self.like(count).to(self.type))

    def __rshift__(self, count: Expression | int) -> Expression:
        return self.apply("shr", self.like(count).to(self.type))

    def __invert__(self) -> Expression:
        return self.apply("not")

    def __neg__(self) -> Expression:
        return self.apply("neg")

    def __abs__(self) -> Expression:
        return self.apply("abs")

    def __bool__(self) -> bool:
        raise TypeError("an expression has no value yet; use choose(), or a jump")
