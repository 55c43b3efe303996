"""`np.linalg`: the shapes and types of its calls. The algorithms are in `stdlib/linalg`.

Like NumPy, it works in double precision whatever it is given, and rounds the results. Only
`math="fast"` keeps to float32.
"""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from offload_compiler import ir
from offload_compiler.frontend import arrays, dispatch
from offload_compiler.frontend.blame import Misuse
from offload_compiler.frontend.constants import from_python
from offload_compiler.frontend.convert import truth
from offload_compiler.frontend.frame import Frame, Handler
from offload_compiler.frontend.ndarrays import axes, creation, products
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.ndarrays.reductions import inexact
from offload_compiler.frontend.ndarrays.stacks import for_each_in_stack
from offload_compiler.frontend.ndarrays.summation import working
from offload_compiler.frontend.refusals import scalar
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    Slice,
    Static,
    Struct,
    View,
    as_tuple,
    boolean,
    integer,
    is_none,
    leaves,
    shape_of,
)
from offload_compiler.stdlib.linalg import (
    basics,
    elimination,
    householder,
    least_squares,
    norms,
    spectra,
)

_WHOLE = Slice(None, None, None)
_TRUE, _FALSE, _LOWER, _REDUCED = boolean(True), boolean(False), Static("L"), Static("reduced")
_UNSET = Static(Ellipsis)


def _matrices(frame: Frame, a: AnyValue) -> View:
    array = nd.as_array(frame, a)
    if len(shape_of(array)) < 2:
        raise Misuse("this takes a matrix or a stack of them, not a vector")
    return array


def _result_type(*operands: View) -> np.dtype[Any]:
    kinds = [inexact(nd.dtype(operand)) for operand in operands]
    if np.float16 in kinds:
        raise Misuse("NumPy's linear algebra lacks float16", "convert it with .astype(ol.f32)")
    return np.result_type(*kinds)


def _copy(frame: Frame, array: View, kind: np.dtype[Any], *shape: ir.Value) -> View:
    """To work on, for a result of this type."""
    wide = kind if frame.unit.math == "fast" else np.result_type(kind, np.float64)
    return nd.filled(frame, shape or shape_of(array), array, wide)


def _side(frame: Frame, matrix: View) -> ir.Value:
    rows, columns = shape_of(matrix)
    if isinstance(rows, ir.Const) and isinstance(columns, ir.Const) and rows.value != columns.value:
        raise Misuse(f"the matrix is not square: it has {rows.value} by {columns.value} elements")
    return nd.require_equal(frame, rows, columns)


def _square(frame: Frame, matrix: View, kind: np.dtype[Any]) -> View:
    return _copy(frame, matrix, kind, *[_side(frame, matrix)] * 2)


def _rounded(frame: Frame, value: AnyValue, kind: np.dtype[Any]) -> AnyValue:
    """Its floats, to the precision of this type."""
    if isinstance(value, Struct):
        return replace(value, items=tuple(_rounded(frame, item, kind) for item in value.items))
    own = nd.dtype(value)
    wanted = {"c": kind, "f": np.finfo(kind).dtype}.get(own.kind, own)
    if not isinstance(value, View):
        return arrays.convert(frame, value, wanted)
    return value if wanted == own else nd.copy(frame, value, wanted)


def _run(frame: Frame, function: Any, *args: AnyValue, is_exact: bool = False) -> AnyValue:
    """The eliminations need no checks."""
    if is_exact:
        return frame.call_library(f"linalg.elimination.{function.__name__}", *args)
    return frame.call_for_the_user(function, *args)


def _for_each_matrix(
    frame: Frame, a: AnyValue, work: Callable[[View, Static], AnyValue], *, is_square: bool = False
) -> AnyValue:
    """`work` gets a copy of it, and the type of the real results."""
    array = _matrices(frame, a)
    kind = _result_type(array)

    def one(matrix: View) -> AnyValue:
        copy = (_square if is_square else _copy)(frame, matrix, kind)
        return _rounded(frame, work(copy, Static(np.finfo(kind).dtype)), kind)

    return for_each_in_stack(frame, one, [array], [2])


def _choice(value: AnyValue, name: str, *allowed: object) -> Any:
    known = value.item if isinstance(value, Static) else getattr(value, "value", Ellipsis)
    if known not in allowed:
        listed = ", ".join(map(repr, allowed))
        raise Misuse(f"{name}= must be a constant in a kernel, and one of {listed}")
    return known


def _solve_in_place(frame: Frame, a: View, b: View, method: Any = elimination.solve) -> View:
    sides = b if b.shape[1:] else arrays.subview(frame, b, [_WHOLE, Static(None)])
    is_singular = _run(frame, method, a, sides, is_exact=True)
    frame.fail_if(truth(frame, is_singular), np.linalg.LinAlgError, "the matrix is singular")
    return b


def _right_side(frame: Frame, b: View, height: ir.Value, kind: np.dtype[Any]) -> View:
    rows, *others = shape_of(b)
    return _copy(frame, b, kind, nd.require_equal(frame, rows, height), *others)


def _solve(frame: Frame, a: AnyValue, b: AnyValue) -> AnyValue:
    def one(a: View, b: View) -> AnyValue:
        matrix = _square(frame, a, kind)
        x = _solve_in_place(frame, matrix, _right_side(frame, b, matrix.shape[0], kind))
        return _rounded(frame, x, kind)

    operands = _matrices(frame, a), nd.as_array(frame, b)
    kind = _result_type(*operands)
    return for_each_in_stack(frame, one, operands, [2, min(len(shape_of(operands[1])), 2)])


def _inv(frame: Frame, a: AnyValue) -> AnyValue:
    def work(matrix: View, _: Static) -> AnyValue:
        identity = creation.eye(frame, matrix.shape[0], dtype=Static(matrix.dtype))
        if nd.known_sizes(matrix.shape) == [2, 2] and not frame.unit.derivative_order:
            return _solve_in_place(frame, matrix, identity, elimination.invert_two_by_two)
        return _solve_in_place(frame, matrix, identity)

    return _for_each_matrix(frame, a, work, is_square=True)


def _determinant(frame: Frame, a: AnyValue, *, function: Any) -> AnyValue:
    def work(matrix: View, _: Static) -> AnyValue:
        return _run(frame, function, matrix, is_exact=True)

    return _for_each_matrix(frame, a, work, is_square=True)


def _cholesky(frame: Frame, a: AnyValue, /, *, upper: AnyValue = _FALSE) -> AnyValue:
    def work(matrix: View, _: Static) -> AnyValue:
        lower = arrays.permuted(matrix, [1, 0]) if _choice(upper, "upper", False, True) else matrix
        has_failed = _run(frame, elimination.cholesky, lower, is_exact=True)
        frame.fail_if(
            truth(frame, has_failed), np.linalg.LinAlgError, "the matrix is not positive definite"
        )
        return matrix

    return _for_each_matrix(frame, a, work, is_square=True)


def _matrix_power(frame: Frame, a: AnyValue, n: AnyValue) -> AnyValue:
    def one(matrix: View) -> AnyValue:
        copy = nd.filled(frame, [_side(frame, matrix)] * 2, matrix, nd.dtype(matrix))
        return _run(frame, elimination.matrix_power, copy, exponent)

    exponent = arrays.as_index(frame, n, "the exponent")
    if isinstance(exponent, ir.Const) and exponent.value == 1 and not frame.numba:
        _side(frame, replace(stack := _matrices(frame, a), shape=stack.shape[-2:]))
        return stack  # itself, as in NumPy
    if isinstance(exponent, ir.Const) and exponent.value < 0:
        a, exponent = _inv(frame, a), integer(-exponent.value)
    return for_each_in_stack(frame, one, [_matrices(frame, a)], [2])


def _qr(frame: Frame, a: AnyValue, mode: AnyValue = _REDUCED) -> AnyValue:
    _choice(mode, "mode", "reduced", "complete", "r")
    return _for_each_matrix(frame, a, lambda m, _: _run(frame, householder.qr, m, mode))


def _eigenvalues(frame: Frame, a: AnyValue, UPLO: AnyValue = _LOWER, *, function: Any) -> AnyValue:
    def work(matrix: View, real: Static) -> AnyValue:
        return _run(frame, function, matrix, boolean(is_upper), real)

    is_upper = _choice(UPLO, "UPLO", "L", "U", "l", "u").upper() == "U"
    return _for_each_matrix(frame, a, work, is_square=True)


def _by_singular_values(
    frame: Frame, a: AnyValue, hermitian: AnyValue, function: Any, *more: AnyValue
) -> AnyValue:
    def work(matrix: View, real: Static) -> AnyValue:
        whole = _run(frame, basics.mirrored, matrix) if is_hermitian else matrix
        return _run(frame, function, whole, *more, real)

    is_hermitian = bool(_choice(hermitian, "hermitian", False, True))
    return _for_each_matrix(frame, a, work, is_square=is_hermitian)


def _svd(
    frame: Frame,
    a: AnyValue,
    full_matrices: AnyValue = _TRUE,
    compute_uv: AnyValue = _TRUE,
    hermitian: AnyValue = _FALSE,
) -> AnyValue:
    if _choice(compute_uv, "compute_uv", False, True):
        return _by_singular_values(frame, a, hermitian, spectra.svd, full_matrices)
    return _by_singular_values(frame, a, hermitian, spectra.singular_values)


def _tolerance(value: AnyValue, name: str) -> AnyValue:
    return value if is_none(value) else scalar(value, f"{name}=")


def _pinv(
    frame: Frame,
    a: AnyValue,
    rcond: AnyValue = NONE,
    hermitian: AnyValue = _FALSE,
    *,
    rtol: AnyValue = _UNSET,
) -> AnyValue:
    a = _matrices(frame, a)
    if rtol is _UNSET:
        share = from_python(1e-15) if is_none(rcond) else _tolerance(rcond, "rcond")
    elif is_none(rcond):
        if is_none(share := _tolerance(rtol, "rtol")) and nd.dtype(a).kind not in "fc":
            raise Misuse(f"rtol=None takes floats, not {nd.dtype(a)}", "give rtol= a number")
    else:
        raise Misuse("rcond= and rtol= cannot both be given")
    return _by_singular_values(frame, a, hermitian, least_squares.pinv, share)


def _matrix_rank(
    frame: Frame,
    A: AnyValue,
    tol: AnyValue = NONE,
    hermitian: AnyValue = _FALSE,
    *,
    rtol: AnyValue = NONE,
) -> AnyValue:
    if not (is_none(tol) or is_none(rtol)):
        raise Misuse("tol= and rtol= cannot both be given")
    if len(shape_of(array := nd.at_least_1d(frame, A))) == 1:
        return frame.call(int, frame.call(np.any, array))
    limits = _tolerance(tol, "tol"), _tolerance(rtol, "rtol")
    return _by_singular_values(frame, array, hermitian, least_squares.matrix_rank, *limits)


def _lstsq(frame: Frame, a: AnyValue, b: AnyValue, rcond: AnyValue = NONE) -> AnyValue:
    matrix, sides = _matrices(frame, a), nd.as_array(frame, b)
    if len(shape_of(matrix)) > 2 or len(shape_of(sides)) > 2:
        raise Misuse("lstsq() takes one matrix, not a stack of them", "loop over them")
    kind = _result_type(matrix, sides)
    copies = _copy(frame, matrix, kind), _right_side(frame, sides, shape_of(matrix)[0], kind)
    options = _tolerance(rcond, "rcond"), Static(np.finfo(kind).dtype)
    return _rounded(frame, _run(frame, least_squares.lstsq, *copies, *options), kind)


def _each(frame: Frame, function: Callable[[Frame, AnyValue], AnyValue], x: AnyValue) -> AnyValue:
    return nd.apply(frame, function, x) if nd.is_array(x) else function(frame, x)


def _euclidean(frame: Frame, x: AnyValue, kind: np.dtype[Any], axis: AnyValue) -> AnyValue:
    def square(frame: Frame, number: AnyValue) -> AnyValue:
        op, parts = frame.builder.op, leaves(arrays.convert(frame, number, working(kind)))
        return functools.reduce(functools.partial(op, "add"), (op("mul", v, v) for v in parts))

    def root(frame: Frame, total: AnyValue) -> AnyValue:
        return frame.call(np.sqrt, arrays.convert(frame, total, np.finfo(kind).dtype))

    length = _each(frame, root, frame.call(np.sum, nd.apply(frame, square, x), axis))
    if frame.unit.derivative_order < 2 or kind == np.float16:
        return length
    floats = nd.apply(frame, lambda frame, number: arrays.convert(frame, number, kind), x)
    return frame.call_for_the_user(norms.from_a_corner, length, floats, axis)


def _norm(frame: Frame, x: AnyValue, ord: AnyValue = NONE, axis: AnyValue = NONE) -> AnyValue:
    def size(frame: Frame, number: AnyValue) -> AnyValue:
        return dispatch.unary(frame, "abs", arrays.convert(frame, number, kind))

    x = whole = nd.at_least_1d(frame, x)
    rank = len(whole.shape)
    kind, along = inexact(nd.dtype(whole)), axes.several(frame, axis, rank)
    if len(along) not in (1, 2) and not (is_none(ord) and is_none(axis)):
        raise Misuse(f"a norm is over one or two axes, not {len(along)}", "give axis=")
    known = ord.item if isinstance(ord, Static) else getattr(ord, "value", Ellipsis)
    if known is None or (len(along), known) in ((1, 2), (2, "fro"), (2, "f")):
        return _euclidean(frame, x, kind, axis)
    if len(along) == 1:
        order = scalar(ord, "the order of a vector's norm")
        return frame.call_for_the_user(norms.of_vectors, nd.apply(frame, size, x), order, axis)

    def of_a_matrix(matrix: View) -> AnyValue:
        floats = nd.apply(frame, lambda frame, number: arrays.convert(frame, number, kind), matrix)
        return _run(frame, norms.of_a_matrix, floats, ord)

    _choice(ord, "ord", "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)
    turned = [*(n for n in range(rank) if n not in along), *along]
    if turned != sorted(turned):
        whole = nd.as_array(frame, frame.call(np.transpose, whole, as_tuple(*map(integer, turned))))
    return for_each_in_stack(frame, of_a_matrix, [whole], [2])


_partial = functools.partial
_LINALG: dict[str, Handler] = {
    "solve": _solve,
    "inv": _inv,
    "det": _partial(_determinant, function=elimination.det),
    "slogdet": _partial(_determinant, function=elimination.slogdet),
    "cholesky": _cholesky,
    "matrix_power": _matrix_power,
    "qr": _qr,
    "eigh": _partial(_eigenvalues, function=spectra.eigh),
    "eigvalsh": _partial(_eigenvalues, function=spectra.eigvalsh),
    "svd": _svd,
    "pinv": _pinv,
    "matrix_rank": _matrix_rank,
    "lstsq": _lstsq,
    "norm": _norm,
}
HANDLERS = products.HANDLERS | {f"numpy.linalg.{name}": each for name, each in _LINALG.items()}
