"""Products of vectors and matrices."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from offload_compiler import ir
from offload_compiler.frontend import arrays, dispatch, loops
from offload_compiler.frontend.blame import Misuse
from offload_compiler.frontend.frame import Frame, Handler
from offload_compiler.frontend.kinds import complexes
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.ndarrays.flat import unravelled
from offload_compiler.frontend.ndarrays.summation import accumulate, working
from offload_compiler.frontend.ndarrays.sweeps import Indices, generate, over
from offload_compiler.frontend.refusals import dtype_of
from offload_compiler.frontend.values import AnyValue, View, integer, shape_of

_Factors = Callable[[ir.Value], Sequence[AnyValue]]


def _common_type(*operands: View) -> np.dtype[Any]:
    for kind in map(nd.dtype, operands):
        if kind.kind not in "biufc":
            raise Misuse(f"this product does not take {kind} in a kernel", "pass numbers")
    return np.result_type(*map(nd.dtype, operands))


def _sum_of_products(
    frame: Frame, length: ir.Value, factors: _Factors, kind: np.dtype[Any]
) -> AnyValue:
    def terms(state: AnyValue, step: loops.Step) -> AnyValue:
        def visit(now: AnyValue, k: Indices) -> AnyValue:
            pair = (arrays.convert(frame, factor, working(kind)) for factor in factors(k[0]))
            product = dispatch.binary(frame, "mul", *pair)
            with frame.fusing():
                return step(now, product)

        return over(frame, [length], state, visit)

    return arrays.convert(frame, accumulate(frame, terms, working(kind), length=length), kind)


def _contracted(
    frame: Frame,
    a: View,
    b: View,
    shape: Indices,
    split: Callable[[Indices], tuple[Indices, Indices]],
) -> AnyValue:
    """Over the last axis of `a` and the rows of `b`. `split` gives each one's other indices."""
    has_columns, kind = len(shape_of(b)) > 1, _common_type(a, b)
    length = nd.require_equal(frame, shape_of(a)[-1], shape_of(b)[-1 - has_columns])

    def formula(at: Indices) -> AnyValue:
        def factors(k: ir.Value) -> Sequence[AnyValue]:
            right = [*of_b[:-1], k, of_b[-1]] if has_columns else [k]
            return nd.element(frame, a, [*of_a, k]), nd.element(frame, b, right)

        of_a, of_b = split(at)
        return _sum_of_products(frame, length, factors, kind)

    return nd.marked_like(generate(frame, shape, formula), a, b) if shape else formula([])


def _matmul(frame: Frame, x1: AnyValue, x2: AnyValue, /) -> AnyValue:
    a, b = nd.as_array(frame, x1), nd.as_array(frame, x2)
    stack = nd.broadcast(frame, shape_of(a)[:-2], shape_of(b)[:-2])
    rows, columns = shape_of(a)[-2:-1], shape_of(b)[1:][-1:]
    depth, middle = len(stack), len(stack) + len(rows)
    shape = [*stack, *rows, *columns]
    return _contracted(frame, a, b, shape, lambda at: (at[:middle], [*at[:depth], *at[middle:]]))


def _typed(frame: Frame, value: AnyValue) -> AnyValue:
    """NumPy makes an array of a Python number, so here that is not weak."""
    value = nd.operand(frame, value)
    return value if shape_of(value) else arrays.convert(frame, value, dtype_of(value))


def _dot(frame: Frame, a: AnyValue, b: AnyValue) -> AnyValue:
    a, b = _typed(frame, a), _typed(frame, b)
    if not (shape_of(a) and shape_of(b)):
        return frame.call(np.multiply, a, b)
    of_a, of_b = shape_of(a)[:-1], [*shape_of(b)[:-2], *shape_of(b)[1:][-1:]]
    first, second, cut = nd.as_array(frame, a), nd.as_array(frame, b), len(of_a)
    return _contracted(frame, first, second, [*of_a, *of_b], lambda at: (at[:cut], at[cut:]))


def _at_position(frame: Frame, array: AnyValue, position: ir.Value) -> AnyValue:
    return nd.element(frame, array, unravelled(frame, position, shape_of(array)))


def _vdot(frame: Frame, a: AnyValue, b: AnyValue, /) -> AnyValue:
    first, second = nd.at_least_1d(frame, a), nd.at_least_1d(frame, b)
    length = nd.require_equal(frame, *(arrays.size(frame, shape_of(v)) for v in (first, second)))

    def factors(k: ir.Value) -> Sequence[AnyValue]:
        left = complexes.conjugate(frame, _at_position(frame, first, k))
        return left, _at_position(frame, second, k)

    return _sum_of_products(frame, length, factors, _common_type(first, second))


def _outer(frame: Frame, a: AnyValue, b: AnyValue) -> AnyValue:
    def product(at: Indices) -> AnyValue:
        pair = (_at_position(frame, v, k) for v, k in zip(operands, at, strict=True))
        return dispatch.binary(frame, "mul", *pair)

    operands = nd.at_least_1d(frame, a), nd.at_least_1d(frame, b)
    return generate(frame, [arrays.size(frame, shape_of(v)) for v in operands], product)


def _cross(frame: Frame, a: AnyValue, b: AnyValue) -> AnyValue:
    def component(at: Indices) -> AnyValue:
        def term(*places: ir.Value) -> AnyValue:
            pairs = zip(vectors, places, strict=True)
            factors = (nd.element(frame, v, [*at[:-1], k]) for v, k in pairs)
            return dispatch.binary(frame, "mul", *factors)

        op = frame.builder.op
        after, before = (op("mod", op("add", at[-1], integer(n)), integer(3)) for n in (1, 2))
        return dispatch.binary(frame, "sub", term(after, before), term(before, after))

    vectors = nd.as_array(frame, a), nd.as_array(frame, b)
    if _common_type(*vectors).kind == "b":
        raise Misuse("bools cannot be subtracted", "convert them with .astype(int)")
    for *_, length in map(shape_of, vectors):
        if isinstance(length, ir.Const) and length.value != 3:
            raise Misuse(
                f"cross() takes vectors of 3 elements in a kernel, not {length.value}",
                "in a plane, write a[0] * b[1] - a[1] * b[0]",
            )
        nd.require_equal(frame, length, integer(3))
    stack = nd.broadcast(frame, *(shape_of(vector)[:-1] for vector in vectors))
    return generate(frame, [*stack, integer(3)], component)


HANDLERS: dict[str, Handler] = {
    "numpy.matmul": _matmul,
    "numpy.dot": _dot,
    "numpy.vdot": _vdot,
    "numpy.outer": _outer,
    "numpy.cross": _cross,
}
