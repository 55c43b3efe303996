"""A call of what `ol.custom_vjp` gives, in code that is being differentiated.

The function runs on frozen arguments. What each argument differs by from its frozen self is zero in
value and has all of its derivatives, so the rule adds them to the result:

    f(x)        becomes        f(frozen(x)) + rule(1, ...) * (x - frozen(x))

For a second derivative the rule is taken half way, as in the midpoint method. No pass then needs
to know of rules.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

from offload_compiler import ir
from offload_compiler.analysis.activity import active_values
from offload_compiler.api.custom_rules import CustomVjp, by_position
from offload_compiler.frontend import mixed
from offload_compiler.frontend.constants import from_python
from offload_compiler.frontend.derivative_rules import LibraryRules
from offload_compiler.frontend.derivatives import as_one_function
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.refusals import Refusal, scalar
from offload_compiler.frontend.values import (
    AnyValue,
    Complex,
    Mixed,
    Static,
    Struct,
    as_tuple,
    describe,
    is_none,
    leaves,
    rebuild,
)
from offload_compiler.ir.types import plain
from offload_compiler.passes.differentiate import total

_NOT_LINEAR = frozenset(["abs", "call", "copysign", "ge", "gt", "le", "lt", "max", "min", "sqrt"])


def call(
    frame: Frame, callee: CustomVjp, args: Sequence[AnyValue], kwargs: Mapping[str, AnyValue]
) -> AnyValue:
    unit, name, order = frame.unit, callee.__name__, frame.unit.derivative_order
    if callee.rule is None:
        raise Refusal(f"{name}() has no rule yet", f"write one under @{name}.vjp")
    if order > 2:
        raise Refusal(
            f"a kernel has only two derivatives of {name}()", "call it outside the kernel"
        )
    try:
        args, kwargs = by_position(callee.function, args, kwargs, from_python)
    except TypeError as error:
        raise Refusal(f"bad call of {name}(): {error}") from None
    if any(_is_computed_float(leaf) for value in kwargs.values() for leaf in leaves(value)):
        raise Refusal(f"the rule of {name}() is not for keywords", "pass that float by position")
    try:
        unit.derivative_order = 0
        use = _Use(frame, callee, as_tuple(*args), kwargs)
        point, value = use.point, use.value
        if order == 2:
            point, value = use.half_way(), use.moved(point, value, 0.5)
            unit.derivative_order = 1
        return use.moved(point, value, 1.0)
    finally:
        unit.derivative_order = order


def _is_computed_float(leaf: ir.Value) -> bool:
    return leaf.type.is_float and not isinstance(leaf, ir.Const)


class _Use:
    def __init__(
        self, frame: Frame, callee: CustomVjp, args: Struct, kwargs: Mapping[str, AnyValue]
    ) -> None:
        self._frame, self._callee, self._kwargs = frame, callee, kwargs
        self._lags: dict[ir.Value, ir.Value] = {}
        """By each frozen number: that, less the number itself."""
        self.point = self._each_float(args, self._frozen_argument)
        given = frame.call(callee.function, *self._items(self.point), **kwargs)
        self.value = self._each_float(given, self._frozen, is_result=True)
        self._check_linear()

    def half_way(self) -> AnyValue:
        return self._each_float(self.point, lambda x: self._less(x, self._lags[x], 0.5))

    def moved(self, point: AnyValue, value: AnyValue, share: float) -> AnyValue:
        """The frozen result, after that share of the way at the slope that the rule gives there."""
        frame, parts, found = self._frame, leaves(self.value), []
        for n, part in enumerate(parts):
            if not part.type.is_float:
                found.append(part)
                continue
            unit = (ir.Const(leaf.type, float(k == n)) for k, leaf in enumerate(parts))
            cotangents = self._by_rule(rebuild(self.value, unit), point, value)
            builder, type = frame.builder, plain(part.type)
            terms = [
                LibraryRules(frame).chain(builder, builder.cast(g, type), builder.cast(lag, type))
                for g, lag in self._pairs(cotangents, self.point)
            ]
            found.append(self._less(part, total(builder, terms, type), share))
        return rebuild(self.value, iter(found))

    def _by_rule(self, g: AnyValue, point: AnyValue, value: AnyValue) -> AnyValue:
        args = self._items(point)
        found = self._frame.call(self._callee.rule, g, value, *args, **self._kwargs)
        if is_none(found):
            raise self._misfit(found, point)
        is_wrapped = isinstance(found, Struct) and not isinstance(args[0], Struct)
        return as_tuple(found) if len(args) == 1 and not is_wrapped else found

    def _pairs(self, g: AnyValue, arg: AnyValue) -> Iterator[tuple[ir.Value, ir.Value]]:
        """Each part of a cotangent, with the lag of its argument."""
        g = mixed.exact(self._frame, g) if isinstance(g, Mixed) else g
        if isinstance(g, Struct) and isinstance(arg, Struct) and len(g.items) == len(arg.items):
            for pair in zip(g.items, arg.items, strict=True):
                yield from self._pairs(*pair)
        elif isinstance(g, ir.Value | Complex) and isinstance(arg, ir.Value | Complex):
            parts = zip(leaves(g), leaves(arg), strict=False)
            yield from ((part, self._lags[x]) for part, x in parts if x in self._lags)
        elif not is_none(g):
            raise self._misfit(g, arg)

    def _misfit(self, g: AnyValue, arg: AnyValue) -> Refusal:
        return Refusal(
            f"the rule of {self._callee.__name__}() returns {describe(g)} for {describe(arg)}",
            "in a kernel, return a number for each number among the arguments, and else None",
        )

    def _check_linear(self) -> None:
        """The rule is asked only about a cotangent of 1."""
        seeds = [ir.Value(leaf.type) for leaf in leaves(self.value)]
        g = rebuild(self.value, iter(seeds))
        rule = as_one_function(
            self._frame, "rule", seeds, lambda: self._by_rule(g, self.point, self.value)
        )[0]
        scaled = active_values(
            rule, (p for p in rule.params[: len(seeds)] if p.type.is_float), lambda _: False
        )
        for op in ir.operations([rule.body]):
            is_scaled = [arg in scaled for arg in op.args]
            is_product = op.name in ("mul", "fma") and all(is_scaled[:2])
            is_quotient = op.name == "div" and is_scaled[1]
            if is_product or is_quotient or (op.name in _NOT_LINEAR and any(is_scaled)):
                raise Refusal(
                    f"in a kernel, the rule of {self._callee.__name__}() must be linear in the "
                    "cotangent",
                    "apply it to whole arrays, outside the kernel",
                )

    def _each_float(
        self, value: AnyValue, change: Callable[[ir.Value], ir.Value], is_result: bool = False
    ) -> AnyValue:
        value = mixed.exact(self._frame, value) if isinstance(value, Mixed) else value
        if isinstance(value, Struct):
            items = (self._each_float(item, change, is_result) for item in value.items)
            return Struct(value.kind, tuple(items))
        if isinstance(value, ir.Value | Complex):
            return rebuild(
                value, (change(x) if _is_computed_float(x) else x for x in leaves(value))
            )
        if is_result and not isinstance(value, Static):
            raise Refusal(
                f"{self._callee.__name__}() has a rule of its own, and returns {describe(value)}",
                "in a kernel, return a number or a tuple of them",
            )
        return value

    def _frozen(self, x: ir.Value) -> ir.Value:
        cast = self._frame.builder.cast
        return cast(scalar(self._frame.call_library("frozen", cast(x, plain(x.type))), ""), x.type)

    def _frozen_argument(self, x: ir.Value) -> ir.Value:
        op, frozen = self._frame.builder.op, self._frozen(x)
        is_finite = op("lt", op("abs", frozen), ir.Const(x.type, math.inf))
        self._lags[frozen] = op("select", is_finite, op("sub", frozen, x), ir.Const(x.type, 0.0))
        return frozen

    def _less(self, x: ir.Value, lag: ir.Value, share: float) -> ir.Value:
        builder = self._frame.builder
        lag = builder.cast(lag, x.type)
        return builder.op("sub", x, builder.op("mul", lag, ir.Const(x.type, share)))

    @staticmethod
    def _items(point: AnyValue) -> Sequence[AnyValue]:
        assert isinstance(point, Struct)
        return point.items
