"""Products of vectors and matrices, and `np.linalg`."""

from typing import Any

import numpy as np

from offload_compiler import ir
from offload_compiler.frontend import arrays, complexes, dispatch, loops
from offload_compiler.frontend.convert import truth
from offload_compiler.frontend.frame import Frame, Handler
from offload_compiler.frontend.ndarrays import creation
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.ndarrays.reductions import accumulate, inexact
from offload_compiler.frontend.values import (
    AnyValue,
    Complex,
    Refusal,
    Static,
    Struct,
    View,
    integer,
    shape_of,
)

_WHOLE = arrays.Slice(None, None, None)


def _with_axes(frame: Frame, value: AnyValue, name: str, *ranks: int) -> nd.Array:
    array = nd.as_array(frame, value)
    if (rank := len(shape_of(array))) not in ranks:
        takes = " or ".join(map(str, ranks))
        raise Refusal(f"{name} takes {takes} axes in a kernel, not {rank}", "loop over the others")
    return array


def _product(frame: Frame, at: nd.Indices, a: nd.Array, b: nd.Array, length: ir.Value) -> AnyValue:
    row, column = at[: len(shape_of(a)) - 1], at[len(shape_of(a)) - 1 :]
    dtype = np.result_type(nd.dtype(a), nd.dtype(b))

    def terms(state: AnyValue, step: loops.Step) -> AnyValue:
        def visit(now: AnyValue, k: nd.Indices) -> AnyValue:
            factors = nd.element(frame, a, [*row, *k]), nd.element(frame, b, [*k, *column])
            return step(now, dispatch.binary(frame, "mul", *factors))

        return nd.over(frame, [length], state, visit)

    return accumulate(frame, terms, dtype)


def _matmul(frame: Frame, x1: AnyValue, x2: AnyValue, /) -> AnyValue:
    a, b = (_with_axes(frame, value, "a matrix product", 1, 2) for value in (x1, x2))
    length = nd.require_equal(frame, shape_of(a)[-1], shape_of(b)[0])
    if shape := [*shape_of(a)[:-1], *shape_of(b)[1:]]:
        return nd.generate(frame, shape, _product, a, b, length)
    return _product(frame, [], a, b, length)


def _dot(frame: Frame, a: AnyValue, b: AnyValue) -> AnyValue:
    if isinstance(a, ir.Value | Complex) or isinstance(b, ir.Value | Complex):
        return frame.call(np.multiply, a, b)
    return _matmul(frame, a, b)


def _vdot(frame: Frame, a: AnyValue, b: AnyValue, /) -> AnyValue:
    first, second = (_with_axes(frame, value, "vdot()", 1) for value in (a, b))
    return _matmul(frame, nd.apply(frame, complexes.conjugate, first), second)


def _outer(frame: Frame, a: AnyValue, b: AnyValue) -> AnyValue:
    def product(frame: Frame, at: nd.Indices, a: AnyValue, b: AnyValue) -> AnyValue:
        return dispatch.binary(
            frame, "mul", nd.element(frame, a, at[:1]), nd.element(frame, b, at[1:])
        )

    first, second = (_with_axes(frame, value, "outer()", 1) for value in (a, b))
    return nd.generate(frame, [*shape_of(first), *shape_of(second)], product, first, second)


def _trace(frame: Frame, a: AnyValue) -> AnyValue:
    matrix = _with_axes(frame, a, "trace()", 2)
    length = frame.builder.op("min", *shape_of(matrix))
    diagonal = nd.defer(frame, [length], lambda f, at, m: nd.element(f, m, [*at, *at]), matrix)
    return frame.call(np.sum, diagonal)


def _cross(frame: Frame, a: AnyValue, b: AnyValue) -> AnyValue:
    def component(frame: Frame, k: int) -> AnyValue:
        def term(m: int, n: int) -> AnyValue:
            pairs = zip(vectors, (m % 3, n % 3), strict=True)
            return dispatch.binary(
                frame, "mul", *(nd.element(frame, v, [integer(j)]) for v, j in pairs)
            )

        return dispatch.binary(frame, "sub", term(k + 1, k + 2), term(k + 2, k + 1))

    vectors = [_with_axes(frame, value, "cross()", 1) for value in (a, b)]
    for vector in vectors:
        nd.require_equal(frame, shape_of(vector)[0], integer(3))
    return nd.as_array(frame, Struct(tuple, tuple(component(frame, k) for k in range(3))))


def _square(frame: Frame, a: AnyValue, name: str, *others: np.dtype[Any]) -> View:
    """A copy, to work on."""
    matrix = _with_axes(frame, a, name, 2)
    dtype = np.result_type(*map(inexact, (nd.dtype(matrix), *others)))
    if dtype == np.float16:
        raise Refusal(f"{name} does not take float16", "convert it with .astype(ol.f32)")
    length = nd.require_equal(frame, *shape_of(matrix))
    return nd.filled(frame, [length, length], matrix, dtype)


def _eliminate(frame: Frame, a: View, b: View) -> tuple[AnyValue, ...]:
    result = creation.on_new_arrays(frame, "eliminate", a, b)
    assert isinstance(result, Struct)
    return result.items


def _solve_in_place(frame: Frame, a: View, b: View) -> None:
    frame.fail_if(truth(frame, _eliminate(frame, a, b)[1]), "ValueError", "the matrix is singular")


def _solve(frame: Frame, a: AnyValue, b: AnyValue) -> AnyValue:
    given = _with_axes(frame, b, "solve()", 1, 2)
    matrix = _square(frame, a, "solve()", nd.dtype(given))
    length = nd.require_equal(frame, shape_of(given)[0], matrix.shape[0])
    x = nd.filled(frame, [length, *shape_of(given)[1:]], given, matrix.dtype)
    _solve_in_place(
        frame, matrix, x if x.shape[1:] else arrays.subview(frame, x, [_WHOLE, Static(None)])
    )
    return x


def _inv(frame: Frame, a: AnyValue) -> AnyValue:
    matrix = _square(frame, a, "inv()")
    inverse = creation.eye(frame, matrix.shape[0], dtype=Static(matrix.dtype))
    _solve_in_place(frame, matrix, inverse)
    return inverse


def _det(frame: Frame, a: AnyValue) -> AnyValue:
    matrix = _square(frame, a, "det()")
    no_columns = arrays.subview(frame, matrix, [_WHOLE, arrays.Slice(None, integer(0), None)])
    return _eliminate(frame, matrix, no_columns)[0]


def _cholesky(frame: Frame, a: AnyValue, /) -> AnyValue:
    matrix = _square(frame, a, "cholesky()")
    has_failed = truth(frame, creation.on_new_arrays(frame, "cholesky", matrix))
    frame.fail_if(has_failed, "ValueError", "the matrix is not positive definite")
    return matrix


HANDLERS: dict[str, Handler] = {
    "numpy.matmul": _matmul,
    "numpy.dot": _dot,
    "numpy.vdot": _vdot,
    "numpy.outer": _outer,
    "numpy.trace": _trace,
    "numpy.cross": _cross,
    "numpy.linalg.solve": _solve,
    "numpy.linalg.inv": _inv,
    "numpy.linalg.det": _det,
    "numpy.linalg.cholesky": _cholesky,
}
