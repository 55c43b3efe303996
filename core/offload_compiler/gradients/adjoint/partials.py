"""What the cotangent of an operation's result adds to those of its arguments."""

import math
from collections.abc import Callable, Iterator

from offload_compiler import ir
from offload_compiler.gradients.adjoint.sealing import Library
from offload_compiler.gradients.adjoint.tree import TRUE, TreeBuilder, index, zero
from offload_compiler.gradients.derivations import Zeros
from offload_compiler.ir.types import BOOL, F16, F32, I32, I64, U64
from offload_compiler.stdlib.math.singularities import CURE, PROBLEM

_LOGARITHMS = {"log": 1.0, "log2": 1 / math.log(2), "log10": 1 / math.log(10)}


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
        is_active: Callable[[ir.Value], bool],
        zeros: Zeros,
    ) -> None:
        self._builder, self._library, self._op, self._value = builder, library, op, value
        self._g, self._zero = cotangent, zero(cotangent.type)
        self._is_active, self._zeros = is_active, zeros
        self._absorbs = zeros in ("strict", "lenient")

    def shares(self) -> Iterator[tuple[ir.Value, ir.Value]]:
        args = self._op.args
        if self._op.name == "mul" and args[0] is args[1]:
            self._g, args = self._builder.op("add", self._g, self._g), args[:1]
        for place, arg in enumerate(args):
            if arg.type.is_float and self._is_active(arg):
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

    def _is_zero(self, value: ir.Value) -> ir.Value:
        return self._test("eq", value, zero(value.type))

    def _is_finite(self, value: ir.Value) -> ir.Value:
        return self._test("lt", self._builder.op("abs", value), ir.Const(value.type, math.inf))

    def _scaled(self, factor: ir.Value, change: ir.Value | None = None) -> ir.Value:
        return self._library.chain(self._builder, factor, change or self._g, absorbs=self._absorbs)

    def _reciprocal(self, value: ir.Value) -> ir.Value:
        """The kernel often has it, or can compute it ahead of a loop."""
        return self._builder.op("div", ir.Const(self._g.type, 1.0), self._wide(value))

    def _past_singularity(
        self, is_singular: ir.Value, plain: ir.Value, share: ir.Value
    ) -> ir.Value:
        """`plain` has no regard for zeros, and so is nan where the cotangent is zero."""
        is_doubted = self._is_doubted(is_singular)
        return self._builder.op("select", is_singular, plain, share) if is_doubted else share

    def _is_doubted(self, is_singular: ir.Value) -> bool:
        """Whether a cotangent of zero gives nan there. A probing sweep refuses the point."""
        if self._zeros == "probing":
            is_reached = self._test("ne", self._g, self._zero)
            self._refuse(self._builder.op("and", is_singular, is_reached))
        return self._zeros not in ("probing", "lenient")

    def _give_up_if_strict(self, is_high_root: ir.Value) -> None:
        if self._zeros == "strict":
            self._refuse(is_high_root)

    def _refuse(self, condition: ir.Value) -> None:
        where = self._op.where or ("<unknown>", 0)
        site = self._library.site("GradientError", where, f"{PROBLEM}; {CURE}")
        self._builder.check(condition, site)

    def of_add(self, place: int) -> ir.Value:
        return self._g

    of_cast = of_add

    def of_neg(self, place: int) -> ir.Value:
        return self._builder.op("neg", self._g)

    def of_sub(self, place: int) -> ir.Value:
        return self.of_neg(place) if place else self._g

    def of_mul(self, place: int) -> ir.Value:
        is_mask = self._zeros != "forward" and not self._is_active(self._op.args[1 - place])
        factor, absorbs = self._arg(1 - place), self._absorbs or is_mask
        return self._library.chain(self._builder, factor, self._g, absorbs=absorbs)

    def of_fma(self, place: int) -> ir.Value:
        return self._g if place == 2 else self.of_mul(place)

    def of_div(self, place: int) -> ir.Value:
        op, inverse = self._builder.op, self._reciprocal(self._arg(1))
        share = self._scaled(inverse)
        if not place:
            return share
        result = self._wide(self._value(self._op.result))
        is_pole = op("and", self._is_zero(self._arg(1)), self._test("eq", result, result))
        plain = op("mul", result, op("mul", inverse, self._g))
        return op("neg", self._past_singularity(is_pole, plain, self._scaled(result, share)))

    def of_sqrt(self, place: int) -> ir.Value:
        op, root = self._builder.op, self._value(self._op.result)
        inverse, half = self._reciprocal(root), op("mul", ir.Const(self._g.type, 0.5), self._g)
        plain = op("mul", inverse, half)
        return self._past_singularity(self._is_zero(root), plain, self._scaled(inverse, half))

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
        op, name = self._builder.op, self._library.name_of(self._op.callee)
        if name in _LOGARITHMS:
            return self._of_logarithm(_LOGARITHMS[name])
        args = [*map(self._value, self._op.args)]
        slope, is_singular, is_high_root = self._library.partial(
            self._builder, self._op.callee, args, place
        )
        share = self._scaled(slope)
        if name.startswith("hypot"):
            return self._of_length(self._wide(args[place]), share)
        self._give_up_if_strict(is_high_root)
        is_singular = op("and", is_singular, op("not", self._is_finite(slope)))
        return self._past_singularity(is_singular, op("mul", self._wide(slope), self._g), share)

    def _of_logarithm(self, scale: float) -> ir.Value:
        """It divides, so that x * log(x) has a gradient in a Gaussian's far tails."""
        op, x = self._builder.op, self._wide(self._arg(0))
        plain = op("div", self._scaled(ir.Const(x.type, scale)), x)
        adds_nothing = self._is_zero(self._g)
        is_pole, is_infinite = self._is_zero(x), self._test("eq", x, ir.Const(x.type, math.inf))
        self._give_up_if_strict(op("or", is_pole, is_infinite))
        if self._is_doubted(is_pole):
            adds_nothing = op("and", adds_nothing, op("not", is_pole))
        return self._where(adds_nothing, False, plain)

    def _of_length(self, side: ir.Value, share: ir.Value) -> ir.Value:
        """At its corner, a second derivative is nan unless the side and the cotangent stay zero."""
        if self._library.unit.derivative_order < 2:
            return share
        moved = self._builder.op("add", side, self._g)
        unknown = self._library.chain(
            self._builder, ir.Const(side.type, math.nan), moved, absorbs=False
        )
        is_corner = self._is_zero(self._value(self._op.result))
        return self._builder.op("select", is_corner, unknown, share)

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
