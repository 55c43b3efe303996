"""IEEE 754 arithmetic in integers, rounded to nearest. A float is its bits, in a uint64.

It is exact for every input, subnormals included. A significand's lowest bit may be *sticky*: it
then stands for anything below it that is not zero.
"""

from collections.abc import Callable
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.gpu.lowering.base import Writer
from offload_compiler.ir.expression import Expression
from offload_compiler.ir.types import BOOL, I32, I64, U32, U64

_HALF = 1 << 63
_Pair = tuple[Expression, Expression]
"""128 bits, the high half first."""


class Format(NamedTuple):
    bits: int
    fraction: int

    @classmethod
    def of(cls, type: ir.Type) -> "Format":
        return cls(type.bits, {16: 10, 32: 23, 64: 52}[type.bits])

    @property
    def sign(self) -> int:
        return 1 << self.bits - 1

    @property
    def infinity(self) -> int:
        return self.sign - (1 << self.fraction)

    @property
    def nan(self) -> int:
        return self.infinity | 1 << self.fraction - 1

    @property
    def bias(self) -> int:
        return self.infinity >> self.fraction + 1


class _Number(NamedTuple):
    """If it is finite, its size is `significand * 2**exponent`."""

    is_negative: Expression
    exponent: Expression
    significand: Expression

    def normalised(self, top: int) -> "_Number":
        """With that as its highest bit."""
        shift = self.significand.apply("leading_zeros").to(I32) - (63 - top)
        return _Number(self.is_negative, self.exponent - shift, self.significand << shift)


def _size(x: Expression, format: Format) -> Expression:
    return x & format.sign - 1


def _signed(size: Expression, is_negative: Expression, format: Format) -> Expression:
    return size | is_negative.to(U64) << format.bits - 1


def _unpack(x: Expression, format: Format) -> _Number:
    field, fraction = (_size(x, format) >> format.fraction).to(I32), x & (1 << format.fraction) - 1
    exponent = field.apply("max", 1) - (format.bias + format.fraction)
    significand = fraction | field.ne(0).to(U64) << format.fraction
    return _Number((x & format.sign).ne(0), exponent, significand)


def _pack(number: _Number, format: Format) -> Expression:
    is_negative, exponent, significand = number.normalised(63)
    field = exponent + (63 + format.bias)
    dropped = (1 - field).apply("max", 0) + (63 - format.fraction)
    kept = (dropped > 63).choose(0, significand >> dropped)
    rest = (dropped > 64).choose(0, significand << 64 - dropped)
    # The leading bit, and any carry of the rounding, go on into the exponent.
    size = ((field.apply("max", 1) - 1).to(U64) << format.fraction) + kept
    size += ((rest | kept & 1) > _HALF).to(U64)
    size = (field > 2 * format.bias).choose(format.infinity, size)
    return _signed(significand.eq(0).choose(0, size), is_negative, format)


def _sticky(high: Expression, low: Expression) -> Expression:
    return high | low.ne(0).to(U64)


def _shifted_down(pair: _Pair, count: Expression) -> _Pair:
    """With a sticky bit."""
    is_far, count = count > 63, count.apply("min", 127)
    high, low = is_far.choose(0, pair[0]), is_far.choose(_sticky(*pair), pair[1])
    return high >> count, _sticky(low >> count | high << 1 << ~count, low << 1 << ~count)


def wide_product(first: Expression, second: Expression) -> _Pair:
    (a, b), (c, d) = ((x >> 32, x.to(U32).to(U64)) for x in (first, second))
    middle = a * d + (b * d >> 32)
    return a * c + (middle >> 32) + (b * c + (middle & U32.max) >> 32), first * second


def compare(name: str, x: Expression, y: Expression, format: Format) -> Expression:
    def key(z: Expression) -> Expression:
        size = _size(z, format).to(I64 if z.type is U64 else I32)
        return (z & format.sign).ne(0).choose(-size, size)

    are_numbers = _size(x, format).apply("max", _size(y, format)) <= format.infinity
    holds = key(x).apply(name, key(y))
    return holds | ~are_numbers if name == "ne" else holds & are_numbers


class SoftFloats(Writer):
    """Each method writes the body of a function."""

    def __init__(self, format: Format) -> None:
        self.builder, self._format = ir.Builder(), format

    def function(self, name: str, count: int, *constants: object) -> ir.Function:
        params = [ir.Value(U64) for _ in range(count)]
        with self.builder.block() as body:
            self.leave(body, getattr(self, name)(*map(self.wrap, params), *constants))
        self.results(body, [U64])
        return ir.Function(f"soft_{name}{self._format.bits}", params, body)

    def add(self, x: Expression, y: Expression) -> Expression:
        format, spare = self._format, 61 - self._format.fraction
        is_swapped = _size(x, format) < _size(y, format)
        x, y = is_swapped.choose(y, x), is_swapped.choose(x, y)
        large, small = _unpack(x, format), _unpack(y, format)
        distance, term = (large.exponent - small.exponent).apply("min", 63), small.significand
        term = _sticky(term << spare >> distance, term << spare << 1 << ~distance)
        are_opposed = large.is_negative ^ small.is_negative
        total = (large.significand << spare) + are_opposed.choose(-term, term)
        is_negative = large.is_negative & ~(are_opposed & total.eq(0))
        finite = _pack(_Number(is_negative, large.exponent - spare, total), format)
        is_nan = (_size(x, format) > format.infinity) | (x ^ y).eq(format.sign)
        return (_size(x, format) < format.infinity).choose(finite, is_nan.choose(format.nan, x))

    def mul(self, x: Expression, y: Expression) -> Expression:
        format = self._format
        a, b = (_unpack(z, format).normalised(63) for z in (x, y))
        product = _sticky(*wide_product(a.significand, b.significand))
        finite = _Number(a.is_negative ^ b.is_negative, a.exponent + b.exponent + 64, product)
        least, most = (_size(x, format).apply(pick, _size(y, format)) for pick in ("min", "max"))
        infinite = _signed(x.like(format.infinity), finite.is_negative, format)
        special = ((most > format.infinity) | least.eq(0)).choose(format.nan, infinite)
        return (most < format.infinity).choose(_pack(finite, format), special)

    def fma(self, x: Expression, y: Expression, z: Expression) -> Expression:
        format = self._format
        a, b, c = (_unpack(w, format).normalised(top) for w, top in ((x, 62), (y, 62), (z, 61)))
        is_product_negative, own = a.is_negative ^ b.is_negative, a.exponent + b.exponent
        other = c.significand.eq(0).choose(own, c.exponent - 64)
        exponent = own.apply("max", other)
        first = _shifted_down(wide_product(a.significand, b.significand), exponent - own)
        second = _shifted_down((c.significand, z.like(0)), exponent - other)
        are_opposed = is_product_negative ^ c.is_negative
        second = _negated(second, are_opposed)
        low = first[1] + second[1]
        high = first[0] + second[0] + (low < first[1]).to(U64)
        has_turned = high >= _HALF
        high, low = _negated((high, low), has_turned)
        shift = high.apply("leading_zeros").to(I32).apply("min", 63)
        top = _sticky(high << shift | low >> 1 >> ~shift, low << shift)
        is_short, is_zero = high.eq(0), (high | low).eq(0)
        total = _Number(
            (is_product_negative ^ has_turned) & ~is_zero,
            is_short.choose(exponent, exponent + 64 - shift),
            is_short.choose(low, top),
        )
        finite = (_size(z, format) < format.infinity).choose(_pack(total, format), z)
        # Where a factor is zero or not finite, the product is not rounded.
        is_plain = (_size(x, format) - 1).apply("max", _size(y, format) - 1) < format.infinity - 1
        return self.either(~is_plain, lambda: self.add(self.mul(x, y), z), finite)

    def div(self, x: Expression, y: Expression) -> Expression:
        format, digits = self._format, self._format.fraction + 4
        a, b = (_unpack(z, format).normalised(format.fraction) for z in (x, y))

        def step(quotient: Expression, rest: Expression) -> list[Expression]:
            fits = rest >= b.significand
            return [quotient << 1 | fits.to(U64), fits.choose(rest - b.significand, rest) << 1]

        quotient = _sticky(*self._repeat(digits, step, x.like(0), a.significand)[:2])
        is_negative, above, below = (
            a.is_negative ^ b.is_negative,
            *(_size(z, format) for z in (x, y)),
        )
        result = _pack(
            _Number(is_negative, a.exponent - b.exponent - (digits - 1), quotient), format
        )
        is_infinite, is_zero = above.eq(format.infinity) | below.eq(0), below.eq(format.infinity)
        extreme = _signed(is_infinite.choose(format.infinity, x.like(0)), is_negative, format)
        is_nan = (above.apply("max", below) > format.infinity) | is_infinite & above.eq(below)
        return is_nan.choose(format.nan, (is_infinite | is_zero).choose(extreme, result))

    def sqrt(self, x: Expression) -> Expression:
        format, digits = self._format, self._format.fraction + 3
        _, exponent, significand = _unpack(x, format).normalised(63)
        odd = exponent & 1

        def step(root: Expression, rest: Expression, unread: Expression) -> list[Expression]:
            rest, trial = rest << 2 | unread >> 62, root << 2 | 1
            fits = rest >= trial
            return [root << 1 | fits.to(U64), fits.choose(rest - trial, rest), unread << 2]

        root, rest, _ = self._repeat(digits, step, x.like(0), x.like(0), significand >> odd)
        halved = (exponent + odd >> 1) - (digits - 32)
        result = _pack(_Number(self.number(BOOL, False), halved, _sticky(root, rest)), format)
        is_kept = _size(x, format).eq(0) | x.eq(format.infinity)
        return is_kept.choose(x, (x > format.infinity).choose(format.nan, result))

    def whole(self, x: Expression, mode: str) -> Expression:
        """`mode` is floor, ceil, trunc or rint."""
        is_negative, exponent, significand = _unpack(x, self._format)
        dropped = (-exponent).apply("min", 63)
        kept, rest = significand >> dropped, significand << -dropped
        is_up = (rest | kept & 1) > _HALF
        if mode != "rint":
            away = {"floor": is_negative, "ceil": ~is_negative}.get(mode, is_negative.like(False))
            is_up = rest.ne(0) & away
        rounded = _Number(is_negative, exponent.like(0), kept + is_up.to(U64))
        return (exponent >= 0).choose(x, _pack(rounded, self._format))

    def to_integer(self, x: Expression) -> Expression:
        """It must fit."""
        is_negative, exponent, significand = _unpack(x, self._format)
        cut = significand >> (-exponent).apply("min", 63)
        size = (exponent >= 0).choose(significand << exponent, cut)
        return is_negative.choose(-size, size)

    def from_integer(self, n: Expression, is_signed: bool) -> Expression:
        is_negative = (n >= _HALF) & is_signed
        size = is_negative.choose(-n, n)
        return _pack(_Number(is_negative, self.number(I32, 0), size), self._format)

    def convert(self, x: Expression, target: Format) -> Expression:
        format, number = self._format, _unpack(x, self._format)
        payload = x << 64 - format.fraction >> 64 - target.fraction
        special = (_size(x, format) > format.infinity).choose(payload | target.nan, target.infinity)
        special = _signed(special, number.is_negative, target)
        return (_size(x, format) < format.infinity).choose(_pack(number, target), special)

    def _repeat(
        self, count: int, step: Callable[..., list[Expression]], *starts: Expression
    ) -> list[Expression]:
        inits = [each.value for each in (self.number(U32, count), *starts)]
        with self.builder.block() as done, self.builder.loop(inits) as loop:
            left, *state = map(self.wrap, loop.params)
            self.leave(done, *state, when=left.eq(0))
            loop.nexts = [each.value for each in (left - 1, *step(*state))]
        return self.results(done, [start.type for start in starts])


def _negated(pair: _Pair, condition: Expression) -> _Pair:
    high, low = pair
    return condition.choose(~high + low.eq(0).to(U64), high), condition.choose(-low, low)
