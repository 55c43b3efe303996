"""Gradual underflow for strict kernels, on a device that takes subnormals as zero.

Tiny numbers are scaled by 2**fraction, which makes the least subnormal the least normal number. A
subnormal's bits are then what it adds to the bits of `unit`, the least normal number so scaled.
"""

import functools
from collections.abc import Callable, Sequence

from offload_compiler import ir
from offload_compiler.gpu.lowering.base import Writer
from offload_compiler.gpu.printing import soft_floats
from offload_compiler.gpu.printing.soft_floats import Format
from offload_compiler.ir.expression import Expression
from offload_compiler.ir.types import F32, F64, U32

_Soft = Callable[[str, Sequence[Expression]], Expression]


class Subnormals:
    """For one type, within one function."""

    def __init__(self, writer: Writer, type: ir.Type, soft: _Soft) -> None:
        self._writer, self._type, self._soft = writer, type, soft
        self._format = Format.of(type)
        self._scale, self._least = 2.0**self._format.fraction, 2.0 ** (1 - self._format.bias)
        self._unit = self._least * self._scale
        self._is_never_one = functools.cache(self._find_is_never_one)

    def _is_ordinary(self, value: ir.Value) -> bool:
        """Whether it is a constant so large that no sum with it is subnormal."""
        return isinstance(value, ir.Const) and abs(value.value) >= self._unit * self._scale**2

    def _find_is_never_one(self, value: ir.Value) -> bool:
        if (op := value.source) is None:
            return isinstance(value, ir.Const) and not 0 < abs(value.value) < self._least
        if op.name in ("add", "sub", "fma"):
            return any(map(self._is_ordinary, op.args[2:] or op.args))
        if op.name == "cast":
            return not op.args[0].type.is_float or op.args[0].type.bits < self._type.bits
        return op.name in ("sqrt", "floor", "ceil", "trunc", "rint")

    def compute(self, op: ir.Op, args: Sequence[Expression]) -> Expression | None:
        """None if the device's own instruction is right."""
        name, x, y = op.name, args[0], args[-1]
        doubts = [not self._is_never_one(arg) for arg in op.args]
        has_ordinary = any(map(self._is_ordinary, op.args[2:] or op.args))
        if name in ("add", "sub"):
            y = self._negated(y) if name == "sub" else y
            return None if has_ordinary else self._sum(x, y)
        if name in ("mul", "fma"):
            factors = self._factors(args[:2], doubts)
            if name == "mul":
                return self._product(*factors)
            result = factors[0].apply("fma", factors[1], y)
            return result if has_ordinary else self._checked_fma(args, result)
        if name == "div":
            quotient = x.apply("div", y)
            has_vanished = (abs(quotient) <= self._least) & self._size(x).ne(0)
            is_wrong = self._is_one(x) | self._is_one(y) | has_vanished
            return self._writer.either(is_wrong, lambda: self._soft(name, args), quotient)
        if name == "cast" and op.result.type is F32 is self._type and x.type is F64:
            return self._narrowed(x)
        return self._of_subnormal(op, args) if any(doubts) and not has_ordinary else None

    def _of_subnormal(self, op: ir.Op, args: Sequence[Expression]) -> Expression | None:
        """The operations that go wrong only if they are given one."""
        name, x, y = op.name, args[0], args[-1]
        if name in ir.COMPARISONS:
            return soft_floats.compare(name, x.bits, y.bits, self._format)
        match name:
            case "min" | "max":
                order = "lt" if name == "min" else "gt"
                return soft_floats.compare(order, y.bits, x.bits, self._format).choose(y, x)
            case "neg":
                return self._negated(x)
            case "abs":
                return self._size(x).view(self._type)
            case "floor" | "ceil" | "trunc" | "rint":
                return self._is_one(x).choose(self._raised(x), x).apply(name)
            case "sqrt":
                odd, is_one = 1 + self._format.fraction % 2, self._is_one(x)
                root = is_one.choose(self._raised(x) * odd, x).apply(name)
                return is_one.choose(root * (self._scale * odd) ** -0.5, root)
            case "cast" if op.result.type.is_bool:
                return self._size(x).ne(0)
            case "cast" if op.result.type is F64:
                return self._is_one(x).choose(
                    self._raised(x).to(F64) * (1 / self._scale), x.to(F64)
                )
        return None

    def _size(self, x: Expression) -> Expression:
        return x.bits & self._format.sign - 1

    def _with_sign(self, size: Expression, of: Expression) -> Expression:
        return (size | of & self._format.sign).view(self._type)

    def _negated(self, x: Expression) -> Expression:
        return (x.bits ^ self._format.sign).view(self._type)

    def _is_one(self, x: Expression) -> Expression:
        return self._size(x) - 1 < (1 << self._format.fraction) - 1

    def _raised(self, x: Expression) -> Expression:
        """A subnormal, scaled."""
        unit = x.like(self._unit)
        return self._with_sign(((self._size(x) | unit.bits).view(self._type) - unit).bits, x.bits)

    def _sum(self, x: Expression, y: Expression) -> Expression:
        first, second = (self._is_one(z).choose(self._raised(z), z * self._scale) for z in (x, y))
        total, unit = first + second, x.like(self._unit)
        subnormal = self._with_sign((abs(total) + unit).bits - unit.bits, total.bits)
        tiny = (abs(total) < unit).choose(subnormal, total * (1 / self._scale))
        are_tiny = self._size(x).apply("max", self._size(y)) < x.like(8 * self._unit).bits
        return are_tiny.choose(tiny, x + y)

    def _factors(self, args: Sequence[Expression], doubts: Sequence[bool]) -> list[Expression]:
        """With no subnormal, and the same product unless that is far below the least of those."""
        pair = list(args)
        for own in (0, 1):
            if doubts[own]:
                is_one = self._is_one(args[own])
                pair[own] = is_one.choose(self._raised(args[own]), pair[own])
                pair[1 - own] = is_one.choose(pair[1 - own] * (1 / self._scale), pair[1 - own])
        return pair

    def _product(self, x: Expression, y: Expression) -> Expression:
        product, unit = x * y, x.like(self._unit)
        lesser, greater = (
            self._size(x).apply(pick, self._size(y)).view(self._type) for pick in ("min", "max")
        )
        size = (lesser * self._scale).apply("fma", greater, unit).bits - unit.bits
        return (abs(product) <= self._least).choose(self._with_sign(size, x.bits ^ y.bits), product)

    def _checked_fma(self, args: Sequence[Expression], result: Expression) -> Expression:
        """What cancels with a large addend leaves zero, or a normal number."""
        x, y, z = args
        is_small = (abs(result) <= self._least) & (abs(z) < 16 * self._unit * self._scale)
        is_wrong = self._is_one(z) | is_small & self._size(x).ne(0) & self._size(y).ne(0)
        return self._writer.either(is_wrong, lambda: self._soft("fma", args), result)

    def _narrowed(self, x: Expression) -> Expression:
        unit = x.like(self._least / self._scale * 2.0 ** Format.of(F64).fraction)
        size = ((abs(x) + unit).bits - unit.bits).to(U32)
        subnormal = self._with_sign(size, (x.bits >> 32).to(U32))
        return (abs(x) < self._least).choose(subnormal, x.to(F32))
