"""Applies the library's rules to the calls that differentiation meets."""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from offload_compiler import ir
from offload_compiler.frontend.builtins.registry import register
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.refusals import scalar
from offload_compiler.frontend.values import NONE, AnyValue, integer, leaves, rebuild
from offload_compiler.ir.types import BOOL
from offload_compiler.passes.differentiate import Call, total
from offload_compiler.stdlib.math.derivatives import RULES
from offload_compiler.stdlib.math.singularities import HIGH_ROOTS, SINGULARITIES, WITH_POLES

CHAINS = ("chain", "absorbing")
_CONSTANT = ("frozen", "slope", "forward_only")
_LEVEL_OFF = ("exp", "exp2", "expm1", "power", "tanh", "atan", "atan2", "erf", "erfc", "logaddexp")
"""They can be finite at an infinite argument, whose tangent may be anything."""

_STEEP = ("sqrt", "cbrt", "power", "asin", "acos", "acosh", *CHAINS)

Values = Sequence[ir.Value]
Tangents = Sequence[ir.Value | None]


@contextmanager
def emitting_into(frame: Frame, builder: ir.Builder) -> Iterator[None]:
    outer, frame.builder = frame.builder, builder
    try:
        yield
    finally:
        frame.builder = outer


class LibraryRules:
    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self._calls = frame.unit.library_calls

    def knows(self, callee: ir.Function) -> bool:
        name = self._calls.get(callee, ("",))[0]
        return bool(callee.body.results) and (name in RULES or name in (*_CONSTANT, *CHAINS))

    def name_of(self, callee: ir.Function) -> str:
        return self._calls[callee][0]

    def is_constant(self, callee: ir.Function) -> bool:
        return self.name_of(callee) in _CONSTANT

    def is_chain(self, callee: ir.Function) -> bool:
        return self.name_of(callee) in CHAINS

    def has_poles(self, callee: ir.Function) -> bool:
        return self.name_of(callee) in WITH_POLES

    def has_singularities(self, callee: ir.Function) -> bool:
        name = self.name_of(callee)
        return name.startswith("hypot") or name in SINGULARITIES

    def has_high_roots(self, callee: ir.Function) -> bool:
        name, (*_, last) = self._calls[callee]
        is_tame = name == "power" and isinstance(last, ir.Const) and not 0 < abs(last.value) < 1
        return name in HIGH_ROOTS and not is_tame

    def is_singular(
        self, builder: ir.Builder, callee: ir.Function, args: Values, results: Values
    ) -> ir.Value:
        return self._passes(SINGULARITIES, builder, callee, args, results)

    def is_high_root(
        self, builder: ir.Builder, callee: ir.Function, args: Values, results: Values
    ) -> ir.Value:
        return self._passes(HIGH_ROOTS, builder, callee, args, results)

    def _passes(
        self,
        tests: Mapping[str, object],
        builder: ir.Builder,
        callee: ir.Function,
        args: Values,
        results: Values,
    ) -> ir.Value:
        if (test := tests.get(self.name_of(callee))) is None:
            return ir.Const(BOOL, False)
        results, passed = self._all_results(callee, args, results), iter(args)
        args = [v if isinstance(v, ir.Const) else next(passed) for v in self._calls[callee][1]]
        with emitting_into(self._frame, builder):
            found = self._frame.call(test, *results, *args)
            return builder.cast(scalar(found, ""), BOOL)

    def is_steep(self, callee: ir.Function) -> bool:
        return self.name_of(callee).removeprefix("complex_") in _STEEP

    def chain(self, builder: ir.Builder, factor: ir.Value, tangent: ir.Value) -> ir.Value:
        if isinstance(tangent, ir.Const) and tangent.value == 0:
            return tangent
        if isinstance(factor, ir.Const) and factor.value == 0:
            return factor
        if any(isinstance(v, ir.Const) and math.isfinite(v.value) for v in (factor, tangent)):
            return builder.op("mul", factor, tangent)
        with emitting_into(self._frame, builder):
            return self._library("chain", factor, tangent)

    def apply(self, builder: ir.Builder, call: Call) -> tuple[Values, Values]:
        callee, (name, originals) = call.callee, self._calls[call.callee]
        # The callee lacks a parameter for each argument that was a constant.
        passed = zip(call.args, call.tangents, strict=True)
        pairs = [(v, None) if isinstance(v, ir.Const) else next(passed) for v in originals]
        args, tangents = [arg for arg, _ in pairs], [tangent for _, tangent in pairs]
        zeros = [builder.const(result.type, 0) for result in call.results]
        if name in ("frozen", "forward_only") or not any(tangents):
            return zeros if name == "slope" else call.results, zeros
        with emitting_into(self._frame, builder):
            if name == "slope":
                return [self._library("frozen", tangents[0] or zeros[0])], zeros
            if name in CHAINS:
                of_product = self._of_chain if name == "chain" else self._of_absorbing
                return call.results, [of_product(args, tangents)]
            results = self._all_results(callee, call.args, call.results)
            by_result, given = self._by_rule(name, results, args, tangents), self._given(callee)
            found = [by_result[given.index(result)] for result in callee.body.results]
            if name.startswith("hypot") and self._frame.unit.derivative_order > 1:
                return self._from_a_corner(call.results[0], found[0], args, tangents)
            return call.results, found

    def _all_results(self, callee: ir.Function, args: Values, results: Values) -> Values:
        ours = dict(zip([*callee.params, *callee.body.results], [*args, *results], strict=True))
        return [ours.get(value, value) for value in self._given(callee)]

    def _given(self, callee: ir.Function) -> list[ir.Value]:
        """All that it gives. It lacks a result for each constant or argument among those."""
        translations = self._frame.unit.translations.values()
        return leaves(next(t.result or NONE for t in translations if t.function is callee))

    def _library(self, name: str, *args: ir.Value) -> ir.Value:
        return scalar(self._frame.call_library(name, *args), "")

    def _sum_of_chains(self, factors: Values, tangents: Tangents, type: ir.Type) -> ir.Value:
        builder = self._frame.builder
        pairs = zip(factors, tangents, strict=True)
        terms = [self.chain(builder, builder.cast(f, type), t) for f, t in pairs if t is not None]
        return total(builder, terms, type)

    def _of_chain(self, args: Values, tangents: Tangents) -> ir.Value:
        (factor, tangent), (of_factor, of_tangent) = args, tangents
        factors = [of_factor or factor, factor]
        return self._sum_of_chains(factors, [of_factor and tangent, of_tangent], factor.type)

    def _of_absorbing(self, args: Values, tangents: Tangents) -> ir.Value:
        """A zero outweighs the other's tangent if its own is finite."""
        builder, type, terms = self._frame.builder, args[0].type, []
        for other, own, tangent in zip(args, tangents, tangents[::-1], strict=True):
            if tangent is not None:
                size = builder.op("abs", own or ir.Const(type, 0.0))
                is_finite = builder.op("lt", size, ir.Const(type, math.inf), type=BOOL)
                either = self._library("absorbing", other, tangent)
                terms.append(
                    builder.op("select", is_finite, either, self.chain(builder, other, tangent))
                )
        return total(builder, terms, type)

    def _by_rule(self, name: str, results: Values, args: Values, tangents: Tangents) -> Values:
        builder, count = self._frame.builder, len(args)
        factors = leaves(self._frame.call(RULES[name], *results, *args))
        is_a_slope = name.startswith("exp") and isinstance(tangents[0], ir.Const)
        if name in _LEVEL_OFF and not is_a_slope:
            return [self._levelled(results[0], args, factors, tangents)]
        return [
            self._sum_of_chains(factors[n * count : (n + 1) * count], tangents, result.type)
            if result.type.is_float
            else builder.const(result.type, 0)
            for n, result in enumerate(results)
        ]

    def _levelled(self, y: ir.Value, args: Values, factors: Values, tangents: Tangents) -> ir.Value:
        op, zero, infinity = (
            self._frame.builder.op,
            ir.Const(y.type, 0.0),
            ir.Const(y.type, math.inf),
        )
        is_finite, terms = op("lt", op("abs", y), infinity), []
        for arg, factor, tangent in zip(args, factors, tangents, strict=True):
            if tangent is not None:
                is_level = op("and", is_finite, op("eq", op("abs", arg), infinity))
                term = self._sum_of_chains([factor], [tangent], y.type)
                terms.append(op("select", is_level, zero, term))
        return total(self._frame.builder, terms, y.type)

    def _from_a_corner(
        self, length: ir.Value, tangent: ir.Value, sides: Values, tangents: Tangents
    ) -> tuple[Values, Values]:
        """At zero, a length becomes the distance along the tangent, whose square is as smooth."""
        builder, zero = self._frame.builder, ir.Const(length.type, 0.0)
        slopes = [each or zero for each in tangents]
        speed = self._library("hypot" if len(sides) == 2 else "hypot_of_3", *slopes)
        shares = leaves(self._frame.call(RULES["hypot_of_3"], speed, *[*slopes, zero][:3]))
        heading = [self._library("frozen", share) for share in shares]

        def along(parts: Values, otherwise: ir.Value) -> Values:
            terms = [builder.op("mul", *pair) for pair in zip(heading, parts, strict=False)]
            distance = total(builder, terms, length.type)
            return [builder.op("select", builder.op("eq", length, zero), distance, otherwise)]

        return along(sides, length), along(slopes, tangent)


def _on_each_part(frame: Frame, *values: AnyValue, name: str) -> AnyValue:
    """Of the last value, which is a number or an array."""

    def of_number(frame: Frame, number: AnyValue) -> AnyValue:
        plain = [frame.builder.cast(part, ir.types.plain(part.type)) for part in leaves(number)]
        others = [frame.builder.cast(scalar(v, ""), plain[0].type) for v in values[:-1]]
        return rebuild(number, (scalar(frame.call_library(name, *others, p), "") for p in plain))

    last = values[-1]
    return nd.apply(frame, of_number, last) if nd.is_array(last) else of_number(frame, last)


register(
    {
        **{
            f"primitive.{name}": functools.partial(_on_each_part, name=name)
            for name in (*_CONSTANT, "chain")
        },
        "primitive.derivative_order": lambda frame: integer(frame.unit.derivative_order),
    }
)
