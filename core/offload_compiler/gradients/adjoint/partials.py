"""What the cotangent of an operation's result adds to those of its arguments."""

from collections.abc import Callable, Iterator

from offload_compiler import ir
from offload_compiler.gradients.adjoint.sealing import Library
from offload_compiler.gradients.adjoint.tree import TRUE, TreeBuilder, index, zero
from offload_compiler.ir.types import BOOL, F16, F32, I32, I64, U64


def cotangent_type(type: ir.Type) -> ir.Type:
    """Sums and reciprocals soon leave the range of float16."""
    return F32 if type is F16 else type


class Pullback:
    """Each method gives the share of one argument. It asks only for the values that it needs."""

    def __init__(
        self,
        builder: TreeBuilder,
        library: Library,
        op: ir.Op,
        cotangent: ir.Value,
        value: Callable[[ir.Value], ir.Value],
        *,
        is_steep: bool,
    ) -> None:
        """`is_steep`: the cotangent may have come through the infinite slope of a root."""
        self._builder, self._library, self._op, self._value = builder, library, op, value
        self._g, self._zero, self._is_steep = cotangent, zero(cotangent.type), is_steep

    def shares(self, is_active: Callable[[ir.Value], bool]) -> Iterator[tuple[ir.Value, ir.Value]]:
        args = self._op.args
        if self._op.name == "mul" and args[0] is args[1]:
            self._g, args = self._builder.op("add", self._g, self._g), args[:1]
        for place, arg in enumerate(args):
            if arg.type.is_float and is_active(arg):
                share = getattr(self, f"of_{self._op.name}")(place)
                yield arg, self._builder.cast(share, cotangent_type(arg.type))

    def _arg(self, place: int) -> ir.Value:
        return self._value(self._op.args[place])

    def _wide(self, value: ir.Value) -> ir.Value:
        return self._builder.cast(value, self._g.type)

    def _where(self, condition: ir.Value, holds: bool, share: ir.Value | None = None) -> ir.Value:
        arms = (share or self._g, self._zero)
        return self._builder.op("select", condition, *(arms if holds else arms[::-1]))

    def _test(self, name: str, first: ir.Value, second: ir.Value) -> ir.Value:
        return self._builder.op(name, first, second, type=BOOL)

    def _scaled(self, factor: ir.Value, change: ir.Value | None = None) -> ir.Value:
        change = change or self._g
        return self._library.chain(self._builder, factor, change, past_a_root=self._is_steep)

    def _over(self, value: ir.Value, change: ir.Value) -> ir.Value:
        """By its reciprocal, which the kernel often has, or can compute ahead of a loop."""
        inverse = self._builder.op("div", ir.Const(self._g.type, 1.0), self._wide(value))
        return self._library.chain(self._builder, inverse, change)

    def of_add(self, place: int) -> ir.Value:
        return self._g

    of_cast = of_add

    def of_neg(self, place: int) -> ir.Value:
        return self._builder.op("neg", self._g)

    def of_sub(self, place: int) -> ir.Value:
        return self.of_neg(place) if place else self._g

    def of_mul(self, place: int) -> ir.Value:
        return self._scaled(self._arg(1 - place))

    def of_fma(self, place: int) -> ir.Value:
        return self._g if place == 2 else self.of_mul(place)

    def of_div(self, place: int) -> ir.Value:
        share = self._over(self._arg(1), self._g)
        if not place:
            return share
        return self._builder.op("neg", self._scaled(self._value(self._op.result), share))

    def of_sqrt(self, place: int) -> ir.Value:
        half = self._builder.op("mul", ir.Const(self._g.type, 0.5), self._g)
        return self._over(self._value(self._op.result), half)

    def of_select(self, place: int) -> ir.Value:
        return self._where(self._arg(0), place == 1)

    def of_min(self, place: int) -> ir.Value:
        return self._where(self._test("lt", self._arg(1), self._arg(0)), place == 1)

    def of_max(self, place: int) -> ir.Value:
        return self._where(self._test("gt", self._arg(1), self._arg(0)), place == 1)

    def of_abs(self, place: int) -> ir.Value:
        is_negative = self._test("lt", x := self._arg(0), zero(x.type))
        return self._builder.op("select", is_negative, self.of_neg(place), self._g)

    def of_copysign(self, place: int) -> ir.Value:
        if place:
            return self._zero
        op, one = self._builder.op, ir.Const(self._g.type, 1.0)
        signs = (op("copysign", one, self._wide(self._arg(n))) for n in range(2))
        return op("mul", op("mul", *signs), self._g)

    def of_apply(self, place: int) -> ir.Value:
        args = [*map(self._value, self._op.args)]
        return self._scaled(self._library.partial(self._builder, self._op.callee, args, place))

    def _of_group(self, name: str, value: ir.Value) -> ir.Value:
        return self._builder.emit(name, [value], [value.type], self._op.info)[0]

    def of_group_sum(self, place: int) -> ir.Value:
        return self._of_group("group_sum", self._g)

    def of_group_scan(self, place: int) -> ir.Value:
        """The sum over this work-item and those after it."""
        op = self._builder.op
        later = op("sub", self.of_group_sum(place), self._of_group("group_scan", self._g))
        return op("add", later, self._g)

    def of_group_min(self, place: int) -> ir.Value:
        result = self._value(self._op.result)
        is_first = is_first_extreme(self._builder, self._arg(0), result, self._op.site)
        return self._where(is_first, True, self.of_group_sum(place))

    of_group_max = of_group_min

    def of_shuffle(self, place: int) -> ir.Value:
        """Each lane sums the cotangents of those that read it."""
        builder, op = self._builder, self._builder.op

        def from_lane(value: ir.Value, lane: ir.Value) -> ir.Value:
            return builder.emit("shuffle", [value, lane], [value.type])[0]

        asked, own = self._arg(1), op("lane_id", type=I64)
        source, (present,) = from_lane(own, asked), builder.emit("ballot", [TRUE], [U64])
        with builder.repeat(index(0), op("subgroup_size", type=I64)) as loop:
            total, lane = loop.carry(self._zero), loop.counter
            bit = op("and", op("shr", present, builder.cast(lane, U64)), ir.Const(U64, 1))
            is_reader = op(
                "and", builder.cast(bit, BOOL), self._test("eq", from_lane(source, lane), own)
            )
            loop.body.yields = [
                op("add", total, self._where(is_reader, True, from_lane(self._g, lane)))
            ]
        return loop.results[0]


def has_rule(op: ir.Op) -> bool:
    return hasattr(Pullback, f"of_{op.name}")


def is_first_extreme(
    builder: ir.Builder, own: ir.Value, extreme: ir.Value, site: ir.Site
) -> ir.Value:
    """Whether this is the first work-item of its group that has it."""
    has_it = builder.op("eq", own, extreme, type=BOOL)
    (so_far,) = builder.emit("group_scan", [builder.cast(has_it, I32)], [I32], site)
    return builder.op("and", has_it, builder.op("eq", so_far, ir.Const(I32, 1), type=BOOL))
