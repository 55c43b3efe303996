"""Forward-mode differentiation: beside each active value, compute its tangent.

    %1 = mul %0, %0            %1 = mul %0, %0
    store %p, %1               %2 = add (mul %t0, %0), (mul %0, %t0)
                               store %p, %1
                               store %tp, %2

Branches and loops carry tangents as further values, and active memory gets a shadow.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from offload_compiler import ir
from offload_compiler.analysis.activity import active_values
from offload_compiler.ir.types import CONSTANT
from offload_compiler.passes.rewrite import ShadowRewriter
from offload_compiler.passes.singular_tangents import Singularities, SingularTangents


class Call(NamedTuple):
    callee: ir.Function
    args: Sequence[ir.Value]
    results: Sequence[ir.Value]
    tangents: Sequence[ir.Value | None]
    """Of the arguments. None for one that is constant."""


class Rules(Singularities, Protocol):
    """For the functions that are not differentiated as they are written."""

    def is_steep(self, callee: ir.Function) -> bool:
        """Whether its derivative may be infinite where its result is finite, as a root's is."""

    def apply(
        self, builder: ir.Builder, call: Call
    ) -> tuple[Sequence[ir.Value], Sequence[ir.Value]]:
        """What stands for the call's results from here on, and their tangents."""


LINEAR = frozenset({"add", "sub", "neg", "cast", "select", "shuffle", "group_sum", "group_scan"})
"""The tangent is the same operation on the tangents."""
STEPS = frozenset({"floor", "ceil", "trunc", "rint"})
_ARITHMETIC = frozenset(
    "add sub neg cast select mul fma div sqrt copysign min max abs call".split()  # noqa: SIM905
)

_REASONS = {
    "bitcast": "reads the bits of",
    "atomic": "makes an atomic update with",
    "procedure": "gives a recursive function",
    "recurse": "gives a recursive function",
    "end_procedure": "returns from a recursive function",
    "external": "calls compiled code on",
}


class NotDifferentiable(Exception):
    def __init__(self, problem: str, cure: str, where: tuple[str, int] | None = None) -> None:
        super().__init__(problem + (f", at {where[0]}:{where[1]}" if where else ""))
        self.cure = cure


def differentiate(
    function: ir.Function, by: ir.Value, rules: Rules, *, is_nested: bool = False
) -> ir.Function:
    """The result takes the same parameters, and gives the tangent of each float and pointer.

    The only calls left in `function` must be those that `rules` knows.
    """
    results = [r for r in function.body.results if r.type.is_float or r.type.is_pointer]
    active = active_values(function, [by, *results], rules.is_constant)
    inputs = (v for statement in ir.walk([function.body]) for v in ir.inputs(statement))
    outside = [
        *function.params,
        *(v for v in inputs if isinstance(v, ir.Const) and v.type is CONSTANT),
    ]
    if any(value.type.is_pointer and value in active for value in outside):
        raise NotDifferentiable(
            "it writes a value that depends on the argument to an array from outside, or gives "
            "such an array in place of one of its own",
            "make the array inside the function, and copy into it",
        )
    singular = SingularTangents(function, active, rules, is_whole=True, is_nested=is_nested)
    return Differentiator(function, active, rules, singular).derivative(function, by)


def _following_roots(function: ir.Function, active: set[ir.Value], rules: Rules) -> set[ir.Value]:
    roots = [
        result
        for op in ir.operations([function.body])
        if op.name == "sqrt" or (op.name == "call" and rules.is_steep(op.callee))
        for result in op.results
        if result in active
    ]
    return active_values(function, roots, rules.is_constant)


class Differentiator(ShadowRewriter):
    def __init__(
        self, function: ir.Function, active: set[ir.Value], rules: Rules, singular: SingularTangents
    ) -> None:
        super().__init__()
        self._singular = singular
        self._active = active
        self._steep = _following_roots(function, active, rules)
        self._rules = rules
        self._tangents: dict[ir.Value, ir.Value] = {}

    def derivative(self, function: ir.Function, by: ir.Value) -> ir.Function:
        self.define(function.params, function.params)
        self._tangents[by], results = ir.Const(by.type, 1.0), function.body.results
        with self.builder.block() as body:
            self.block(function.body)
            if self.builder.reachable:
                chosen = [self._tangent(r) if r in self._active else self.value(r) for r in results]
                self.builder.jump(body, chosen)
        body.results = [ir.Value(result.type) for result in results]
        return ir.Function(function.name, function.params, body)

    def define(self, old: Sequence[ir.Value], new: Sequence[ir.Value]) -> None:
        """The tangents may follow the values."""
        super().define(old, new[: len(old)])
        self._tangents.update(
            zip(filter(self._active.__contains__, old), new[len(old) :], strict=False)
        )

    def _tangent(self, value: ir.Value) -> ir.Value:
        if value.type.is_pointer and isinstance(value, ir.Const):  # which is to nothing
            return value
        return self._tangents[value] if value in self._active else ir.Const(value.type, 0.0)

    def with_shadows(
        self, values: Sequence[ir.Value], targets: Sequence[ir.Value]
    ) -> list[ir.Value]:
        pairs = zip(values, targets, strict=True)
        return [*self.all(values), *(self._tangent(v) for v, to in pairs if to in self._active)]

    def op(self, op: ir.Op) -> None:
        super().op(op)
        is_fed = any(arg in self._active for arg in op.args)
        if is_fed and op.name in _REASONS:
            raise NotDifferentiable(
                f"it {_REASONS[op.name]} a value that depends on the argument",
                "write that step with arithmetic and math functions",
                op.where,
            )
        if op.name in ir.ACCESSES:
            if is_fed and op.name != "locate" and (op.element.is_float or op.element.is_pointer):
                self._access_shadow(op)
        elif op.name == "call":
            self._call(op)
        elif op.results and op.result in self._active:
            self._tangents[op.result] = self._result_tangent(op)
        if op.name in _ARITHMETIC:
            for result in (r for r in op.results if r in self._active and r.type.is_float):
                self._tangents[result] = self._singular.corrected(
                    self.builder, op, result, self.value, self._tangent
                )

    def _access_shadow(self, op: ir.Op) -> None:
        old = ir.Address.of(op)
        args = self.all(op.args)
        args[0] = self._tangent(old.base)
        args[len(args) - len(old.operands) :] = map(self._tangent, old.operands)
        loaded = self.builder.emit(op.name, args, [r.type for r in op.results], op.access)
        self._tangents.update(zip(op.results, loaded, strict=True))

    def _result_tangent(self, op: ir.Op) -> ir.Value:
        builder, type = self.builder, op.result.type
        if op.name == "storage":
            return builder.op(op.name, type=type, info=ir.Storage(op.storage.size, op.storage.unit))
        if op.name == "allocate":
            return builder.emit(op.name, self.all(op.args), [type], op.info)[0]
        if op.name in STEPS:
            return ir.Const(type, 0.0)
        args, result = self.all(op.args), self.value(op.result)
        if op.name in LINEAR:
            is_carried = [arg.type.is_float or arg.type.is_pointer for arg in op.args]
            args = [
                self._tangent(old) if carried else new
                for old, new, carried in zip(op.args, args, is_carried, strict=True)
            ]
            if op.name in ir.PURE:
                return builder.op(op.name, *args, type=type)
            return builder.emit(op.name, args, [type], op.info)[0]
        if op.name in CHOICES:
            tangents = [self._tangent(arg) for arg in op.args]
            return CHOICES[op.name](builder, args, tangents)
        if op.name == "div":
            return _of_quotient(builder, result, args[1], *map(self._tangent, op.args))
        if op.name == "sqrt":
            factor = builder.op("div", _one(result, 0.5), result)
            return self._rules.chain(builder, factor, self._tangent(op.args[0]))
        if op.name not in FACTORS:
            raise NotDifferentiable(
                f"{op.name} has no derivative", "apply it outside the function", op.where
            )
        terms, steep = [], self._steep.intersection(op.args)
        for arg, factor in zip(op.args, FACTORS[op.name](builder, *args), strict=True):
            # A constant argument has no term at all, since its factor may be inf or nan.
            if (tangent := self._moving(arg)) is not None:
                term = builder.op("mul", factor, tangent)
                if steep == {arg} and op.args.count(arg) == 1:
                    term = _unless_flattened(builder, term, factor, tangent)
                terms.append(term)
        return total(builder, terms, type)

    def _moving(self, value: ir.Value) -> ir.Value | None:
        """Its tangent, unless that is known to be zero."""
        tangent = self._tangent(value)
        return None if isinstance(tangent, ir.Const) and tangent.value == 0 else tangent

    def _call(self, op: ir.Op) -> None:
        call = Call(
            op.callee, self.all(op.args), self.all(op.results), [*map(self._moving, op.args)]
        )
        results, tangents = self._rules.apply(self.builder, call)
        self.values.update(zip(op.results, results, strict=True))
        self._tangents.update(zip(op.results, tangents, strict=True))


def total(builder: ir.Builder, terms: Sequence[ir.Value], type: ir.Type) -> ir.Value:
    add = functools.partial(builder.op, "add")
    return functools.reduce(add, terms) if terms else ir.Const(type, 0.0)


def _unless_flattened(b: ir.Builder, term: ir.Value, factor: ir.Value, t: ir.Value) -> ir.Value:
    """A smooth factor that is zero outweighs a root's infinite slope, as in x * sqrt(x)."""
    zero, is_infinite = _one(term, 0.0), b.op("eq", b.op("abs", t), _one(t, math.inf))
    return b.op(
        "select", b.op("and", b.op("eq", factor, _one(factor, 0.0)), is_infinite), zero, term
    )


def _of_quotient(b: ir.Builder, r: ir.Value, y: ir.Value, tx: ir.Value, ty: ir.Value) -> ir.Value:
    """In this order, since r / y underflows long before the derivative does."""
    if isinstance(ty, ir.Const) and ty.value == 0:
        return b.op("div", tx, y)
    tangent = b.op("div", b.op("sub", tx, b.op("mul", r, ty)), y)
    return b.op("select", b.op("eq", b.op("abs", y), _one(y, math.inf)), _one(r, 0.0), tangent)


def _one(like: ir.Value, value: float = 1.0) -> ir.Value:
    return ir.Const(like.type, value)


def _sign(b: ir.Builder, x: ir.Value) -> ir.Value:
    return b.op("copysign", _one(x), x)


FACTORS: dict[str, Callable[..., Sequence[ir.Value]]] = {
    "mul": lambda b, x, y: (y, x),
    "fma": lambda b, x, y, z: (y, x, _one(x)),
    "copysign": lambda b, x, y: (b.op("mul", _sign(b, x), _sign(b, y)), _one(x, 0.0)),
}
"""From the arguments, the partial derivative by each."""

CHOICES: dict[str, Callable[[ir.Builder, list[ir.Value], list[ir.Value]], ir.Value]] = {
    "min": lambda b, x, t: b.op("select", b.op("lt", x[1], x[0]), t[1], t[0]),
    "max": lambda b, x, t: b.op("select", b.op("gt", x[1], x[0]), t[1], t[0]),
    "abs": lambda b, x, t: b.op("select", b.op("lt", x[0], _one(x[0], 0.0)), b.op("neg", *t), *t),
}
"""From the arguments and their tangents, the tangent of the one that is chosen."""
