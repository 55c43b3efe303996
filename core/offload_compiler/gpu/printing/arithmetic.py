"""Leave only the arithmetic of `offload.backend.lowered`, and of that only what the device has.

    %1: int64 = floordiv %a, %b         a division of the two sizes, and selects
    %2: float64 = mul %x, %y            call<soft_mul64> on their bits, if it has no float64

What a rule writes goes through the rules in turn. Values of types that the device lacks stay, but
are only moved: by `select`, `bitcast`, or a `cast` among integers.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from offload_compiler import ir
from offload_compiler.analysis.growth import safe_bounds
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.gpu.lowering.base import Lowering
from offload_compiler.gpu.printing import soft_floats
from offload_compiler.gpu.printing.integers import Native, on_integers, outside
from offload_compiler.gpu.printing.soft_floats import Format, SoftFloats
from offload_compiler.gpu.printing.subnormals import Subnormals
from offload_compiler.gpu.printing.traits import PrinterTraits
from offload_compiler.ir.expression import Expression
from offload_compiler.ir.fold import fold
from offload_compiler.ir.types import BOOL, F16, F32, F64, I32, I64, U32, U64

_ROUNDINGS = ("floor", "ceil", "trunc", "rint")
_ON_FLOATS = ir.COMPARISONS | {"add", "sub", "mul", "div", "fma", "sqrt", "cast", *_ROUNDINGS}
_ON_FLOATS |= {"min", "max", "neg", "abs"}
_IN_INTEGERS_WITHOUT = {
    "div": "exact division",
    "sqrt": "exact division",
    "fma": "fused multiply-add",
}
_Rule = Callable[[str, Sequence[Expression], ir.Type, ir.Info, Native], Expression]


class _RuledBuilder(ir.Builder):
    def __init__(self, rule: _Rule) -> None:
        super().__init__()
        self._rule = rule

    def op(
        self, name: str, *args: ir.Value, type: ir.Type | None = None, info: ir.Info = None
    ) -> ir.Value:
        result, plain = type or args[-1].type, super().op
        if not args or name == "select":
            return plain(name, *args, type=result, info=info)

        def native(*given: Expression) -> Expression:
            return Expression(self, plain(name, *(g.value for g in given), type=result, info=info))

        wrapped = [Expression(self, arg) for arg in args]
        return (
            fold(name, args, result, info) or self._rule(name, wrapped, result, info, native).value
        )


class Arithmetic(Lowering[PrinterTraits]):
    def has_work(self) -> bool:
        return True

    def lowered(self) -> ir.Function:
        self.builder = _RuledBuilder(self._apply)
        self._subnormals: dict[ir.Type, Subnormals] = {}
        return super().lowered()

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        if isinstance(loop, ir.For):
            self.uncounted(loop, inits)
        else:
            super().loop(loop, inits)

    def op(self, op: ir.Op) -> None:
        self.builder.exact = op.exact or self.source.math != "fast"
        args = list(map(self.of, op.args))
        if op.name in ("floordiv", "mod") and all(
            map(ranges_of(self.source).is_nonnegative, op.args)
        ):
            self.replace(op, args[0].bits.apply(op.name, args[1].bits).to(op.result.type))
        elif op.name in ir.OVERFLOW_TESTS and (known := safe_bounds(op)):
            self.replace(op, args[known[0]].apply("lies_outside", type=BOOL, info=known[1]))
        elif op.info == ir.FUSED and (fused := self._fused(op)) is not None:
            self.replace(op, fused)
        elif self.source.math == "strict" and (gradual := self._gradual(op, args)) is not None:
            self.replace(op, gradual)
        else:
            super().op(op)

    def _gradual(self, op: ir.Op, args: Sequence[Expression]) -> Expression | None:
        """If the device would flush subnormals, and the operation is not in integers anyway."""
        types = {value.type for value in (*op.args, *op.results)}
        if (
            op.name not in _ON_FLOATS
            or types.isdisjoint((F32, F64))
            or not all(map(self._has, types))
        ):
            return None
        type = F32 if F32 in types else F64
        if _IN_INTEGERS_WITHOUT.get(op.name) in self.traits.lacks or self.traits.has(
            f"{type} subnormals"
        ):
            return None
        if type not in self._subnormals:
            self._subnormals[type] = Subnormals(self, type, self._in_integers)
        return self._subnormals[type].compute(op, args) if args[0].type.is_float else None

    def _in_integers(self, name: str, args: Sequence[Expression]) -> Expression:
        type = args[0].type
        called = ("whole", type, args, name) if name in _ROUNDINGS else (name, type, args)
        return self._as_float(self._soft(*called), type)

    def _fused(self, op: ir.Op) -> Expression | None:
        type = op.result.type
        for side, term in enumerate(() if op.exact or self.source.math == "strict" else op.args):
            is_product = (product := term.source) and product.name == "mul" and not product.exact
            if product and is_product and self._has(type) and self.traits.has("fused multiply-add"):
                args = [*map(self.of, product.args), self.of(op.args[1 - side])]
                if op.name == "sub":
                    args[0 if side else 2] = -args[0 if side else 2]
                return args[0].apply("fma", *args[1:])
        return None

    def _has(self, type: ir.Type) -> bool:
        return type is not F16 and (type is not F64 or self.traits.has("float64"))

    def _apply(
        self, name: str, args: Sequence[Expression], type: ir.Type, info: ir.Info, native: Native
    ) -> Expression:
        x = args[0]
        if name in ("assume", "likely"):
            return x
        if name == "bitcast":  # a narrow signed integer is held with its sign extended
            if x.type.is_signed and x.type.bits < 32:
                return x.bits.view(type)
            return x.bits.to(type) if type.is_signed and type.bits < 32 else native(x)
        if name in ("cast", "truncate"):
            return self._converted(x, type, native if name == "cast" else None)
        if isinstance(info, ir.Bounds):
            return _float_outside(x, info) if x.type.is_float else outside(x, info)
        if x.type.is_float:
            return self._on_floats(name, args, native)
        return on_integers(name, args, native)

    def _soft(
        self, name: str, of: ir.Type, args: Sequence[Expression], *more: object
    ) -> Expression:
        if (key := (name, of, *more)) not in self.helpers:
            written = SoftFloats(Format.of(of)).function(name, len(args), *more)
            self.helpers[key] = self.helper(written)
        words = [(arg.bits if arg.type.is_float else arg).to(U64).value for arg in args]
        return self.wrap(self.call(self.helpers[key], words)[0])

    def _as_float(self, word: Expression, type: ir.Type) -> Expression:
        return word.to(ir.types.unsigned(type.bits)).view(type)

    def _converted(self, x: Expression, type: ir.Type, native: Native | None) -> Expression:
        source = x.type
        if type.is_bool:
            return x.ne(0)
        if source.is_bool:
            return x.choose(self.number(type, 1), 0)
        if source.is_float and type.is_integer:
            return self._saturated(x.to(F32) if source is F16 else x, type)
        assert native is not None
        if not type.is_float:
            return native(x)
        if source.bits < 32 and not source.is_float:
            return x.to(I32).to(type)
        if type is F16 and not source.is_float:
            return x.to(F32).to(type)
        is_exact = type is F64 and source.bits == 32
        if self._has(source) and self._has(type) and (is_exact or self._rounds("conversions")):
            return native(x)
        if source.is_float:
            return self._as_float(self._soft("convert", source, [x], Format.of(type)), type)
        return self._as_float(self._soft("from_integer", type, [x], source.is_signed), type)

    def _saturated(self, x: Expression, type: ir.Type) -> Expression:
        is_high, is_above_least = x >= float(type.max + 1), x > float(type.min)
        safe = (is_above_least & ~is_high).choose(x, 0.0)
        held = type if type.bits >= 32 else I32
        if self._has(x.type) and (held in (I32, U32) or self._rounds("conversions")):
            whole = self.emit("truncate", held, safe)
        else:
            whole = self._soft("to_integer", x.type, [safe]).to(I64)
        return is_high.choose(type.max, (x <= float(type.min)).choose(type.min, whole.to(type)))

    def _rounds(self, kind: str) -> bool:
        """Whether the device's own instruction will do."""
        return not self.builder.exact or self.traits.has(f"exact {kind}")

    def _on_floats(self, name: str, args: Sequence[Expression], native: Native) -> Expression:
        x, y, type = args[0], args[-1], args[0].type
        format, is_native = Format.of(type), self._has(type)
        if name in ("min", "max"):  # as Python's: the first, unless the second is beyond it
            return (y < x if name == "min" else y > x).choose(y, x)
        if name == "copysign":
            return (x.bits & format.sign - 1 | y.bits & format.sign).view(type)
        if name in ("neg", "abs") and not is_native:
            return (x.bits ^ format.sign if name == "neg" else x.bits & format.sign - 1).view(type)
        if name in ir.COMPARISONS and not is_native:
            return soft_floats.compare(name, x.bits.to(U64), y.bits.to(U64), format)
        if type is F16:
            self.builder.exact = True
            return x.to(F32).apply(name, *(arg.to(F32) for arg in args[1:])).to(F16)
        if name == "sub" and not is_native:
            return x + -y

        soft = functools.partial(self._in_integers, name, args)
        if not is_native or (name in _ROUNDINGS and not self._rounds("conversions")):
            return soft()
        if name == "fma" and self.builder.exact and not self.traits.has("fused multiply-add"):
            return soft()
        if name not in ("div", "sqrt") or self._rounds("division"):
            return native(*args)
        if self.source.math == "strict" or not self.traits.has("fused multiply-add"):
            return soft()
        is_usual, refined = _refined(name, args, native, functools.partial(self.emit, "div", type))
        return self.either(~is_usual, soft, refined)


def _refined(
    name: str, args: Sequence[Expression], native: Native, divide: Native
) -> tuple[Expression, Expression]:
    """Whether no step can leave the range; and the device's estimate after Newton's steps.

    An exact result comes out exact. Any other is the nearest, unless it lies within about a
    millionth of a unit of the middle between two floats.
    """
    x, y, limit = args[0], args[-1], 2.0 ** (Format.of(args[0].type).bias // 4)
    rough = result = native(*args)
    divisor = y if name == "div" else result + result
    inverse = divide(x.like(1), divisor)
    for _ in range(x.type.bits // 32):
        inverse = (-divisor).apply("fma", inverse, 1).apply("fma", inverse, inverse)
    for _ in range(1 + x.type.bits // 32):
        rest = (-result).apply("fma", y if name == "div" else result, x)
        result = rest.apply("fma", inverse, result)
    sizes = [abs(x), abs(y)] if name == "div" else [x, x]
    first, second = ((size > 1 / limit) & (size < limit) for size in sizes)
    is_zero = (x.bits << 1).eq(0)
    return (first | is_zero) & second, is_zero.choose(rough, result)


def _float_outside(x: Expression, bounds: ir.Bounds) -> Expression:
    x = x.to(F32) if x.type is F16 else x
    below = x.type.dtype.type(bounds.low - 1)
    if int(below) > bounds.low - 1:
        below = np.nextafter(below, x.type.dtype.type("-inf"))
    return ~((x > float(below)) & (x < float(bounds.high + 1)))
