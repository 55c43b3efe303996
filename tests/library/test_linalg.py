"""`np.linalg` and the products against NumPy, for each type, shape, keyword and kind of matrix.

By default a seeded sample of the cases runs; EVERY_TARGET=1 runs them all.
"""

import itertools
import random
import warnings

import numpy as np
import pytest
from numpy import linalg

import offload as ol
from systems import IS_THOROUGH

DTYPES = ["?", "i1", "u1", "i4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]
SQUARE = [(3, 3), (1, 1), (2, 2), (6, 6), (0, 0), (2, 3, 3), (0, 2, 2)]
OBLONG = [*SQUARE, (5, 3), (2, 4), (40, 2), (0, 3), (3, 0), (2, 1, 3, 2)]


def _put(value, out):
    assert np.asarray(value).dtype == out.dtype, "the type differs"
    assert np.shape(value) == out.shape[1:], "the shape differs"
    out[0] = value


@ol.kernel
def _call(function, args, outs):
    result = function(*args)
    results = result if isinstance(result, tuple) else (result,)
    _ = [_put(results[k], outs[k]) for k in range(len(outs))]


def outcome(function, args):
    """NumPy's results as a list, or None if it raises."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            result = function(*args)
        except (TypeError, ValueError):
            return None
    return [np.asarray(each) for each in (result if isinstance(result, tuple) else [result])]


def in_a_kernel(function, args, like):
    outs = tuple(np.zeros((1, *each.shape), each.dtype) for each in like)
    _call.over(1)(function, args, outs)
    return [out[0] for out in outs]


def drawn(rng, dtype, shape):
    if dtype.kind in "biu":
        return rng.integers(
            0 if dtype.kind != "i" else -100, 2 if dtype.kind == "b" else 120, shape
        )
    return rng.normal(size=shape) + (1j * rng.normal(size=shape) if dtype.kind == "c" else 0)


def matrices(dtype, shape, *, is_singular):
    """By the name of their kind."""
    rng, (rows, columns) = np.random.default_rng(0), shape[-2:]
    eye = np.broadcast_to(np.eye(rows, columns, dtype=int), shape)
    plain = drawn(rng, dtype, shape)
    found = {"identity": eye, "exchanges": eye[..., ::-1], "triangle": np.triu(plain, 1) + eye}
    if dtype.kind != "b":
        found["plain"] = plain
    if dtype.kind in "fc":
        far = float(np.finfo(dtype).max) ** 0.6
        grades = np.geomspace(far, 1 / far, rows + 2)[1:-1, None]
        found |= {"large": plain * far, "small": plain / far, "graded diagonal": eye * grades}
        found["nan"] = np.where(eye[..., ::-1, :], np.nan, plain)
    found["zero"] = plain * 0
    if is_singular:
        whole = rng.integers(1, 6, shape)
        found["rank one"] = whole[..., :1] * whole[..., :1, :]
        found["zero column"] = plain * (np.arange(columns) != 0)
    with np.errstate(all="ignore"):
        return {name: each.astype(dtype) for name, each in found.items()}


def assert_close(got, want, label, slack=1.0, floor=0.0):
    """To the rounding of the result, and what an ill-conditioned step in float64 may add."""
    if want.dtype.kind in "biu":
        return np.testing.assert_array_equal(got, want, label)
    is_finite = np.isfinite(want)
    np.testing.assert_array_equal(np.isfinite(got), is_finite, label)
    limits = np.finfo(want.dtype)
    scale = max(float(np.abs(want[is_finite]).max(initial=0)), floor)
    allowed = (4 * slack * float(limits.eps) + 1e-12) * scale + float(limits.tiny)
    np.testing.assert_allclose(got[is_finite], want[is_finite], 0, allowed, err_msg=label)


def same(got, want, args, label):
    for ours, theirs in zip(got, want, strict=True):
        assert_close(ours, theirs, label)


def same_in_its_own_type(got, want, args, label):
    """For what NumPy too computes with no more precision than it is given."""
    for ours, theirs in zip(got, want, strict=True):
        assert_close(ours, theirs, label, slack=20)


def same_fit(got, want, args, label):
    """A solution or a residual may be nothing but rounding errors."""
    a, b = (float(np.abs(each * 1.0).max(initial=0)) for each in args)
    floors = [b / a if a else 0, min(b, 1e150) ** 2, 0, 0]
    for ours, theirs, floor in zip(got, want, floors, strict=True):
        assert_close(ours, theirs, label, floor=floor)


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def assert_orthonormal(vectors, label):
    eye = np.eye(vectors.shape[-1], dtype=vectors.dtype)
    gram = adjoint(vectors) @ vectors
    assert_close(gram, np.broadcast_to(eye, gram.shape), label, slack=4)


def same_eigenpairs(got, want, args, label):
    """The vectors have a choice of sign, and more where values are equal."""
    assert_close(got[0], want[0], label)
    assert_orthonormal(got[1], label)
    assert_close(*((v * w[..., None, :]) @ adjoint(v) for w, v in (got, want)), label, slack=4)


def same_triples(got, want, args, label):
    def whole(u, s, vh):
        return (u[..., : s.shape[-1]] * s[..., None, :]) @ vh[..., : s.shape[-1], :]

    assert_close(got[1], want[1], label)
    assert_orthonormal(got[0], label)
    assert_orthonormal(adjoint(got[2]), label)
    assert_close(whole(*got), whole(*want), label, slack=4)


def alone(a):
    return (a,)


def with_a_vector(a):
    return a, np.arange(1, a.shape[-2] + 1).astype(a.dtype)


def with_columns(a):
    return a, np.cos(np.arange(a.shape[-2] * 2, dtype="f4")).reshape(-1, 2)


def made_definite(a):
    """The other triangle holds what must not be read."""
    if a.dtype.kind not in "fc" or not a.size:
        return (a,)
    largest = np.abs(a).max()
    return ((a / 8 + largest * np.eye(a.shape[-1])).astype(a.dtype),)


# The call, its shapes, whether singular matrices have one answer, its arguments, and its judge.
OF_MATRICES = {
    "det": (lambda a: linalg.det(a), SQUARE, False, alone, same),
    "slogdet": (lambda a: linalg.slogdet(a), SQUARE, False, alone, same),
    "inv": (lambda a: linalg.inv(a), SQUARE, False, alone, same),
    "solve": (lambda a, b: linalg.solve(a, b), SQUARE, False, with_a_vector, same),
    "solve columns": (lambda a, b: linalg.solve(a, b), SQUARE, False, with_columns, same),
    "cholesky": (lambda a: linalg.cholesky(a), SQUARE, False, made_definite, same),
    "cholesky upper": (
        lambda a: linalg.cholesky(a, upper=True),
        SQUARE,
        False,
        made_definite,
        same,
    ),
    "power 0": (lambda a: linalg.matrix_power(a, 0), SQUARE, True, alone, same),
    "power 1": (lambda a: linalg.matrix_power(a, 1), SQUARE, True, alone, same),
    "power 2": (lambda a: linalg.matrix_power(a, 2), SQUARE, True, alone, same_in_its_own_type),
    "power -1": (lambda a: linalg.matrix_power(a, -1), SQUARE, False, alone, same),
    "qr": (lambda a: linalg.qr(a), OBLONG, False, alone, same),
    "qr r": (lambda a: linalg.qr(a, "r"), OBLONG, False, alone, same),
    "qr complete": (lambda a: linalg.qr(a, mode="complete"), OBLONG, False, alone, same),
    "eigh": (lambda a: linalg.eigh(a), SQUARE, True, alone, same_eigenpairs),
    "eigh upper": (lambda a: linalg.eigh(a, "U"), SQUARE, True, alone, same_eigenpairs),
    "eigvalsh": (lambda a: linalg.eigvalsh(a), SQUARE, True, alone, same),
    "svd": (lambda a: linalg.svd(a), OBLONG, True, alone, same_triples),
    "svd thin": (lambda a: linalg.svd(a, full_matrices=False), OBLONG, True, alone, same_triples),
    "svd values": (lambda a: linalg.svd(a, compute_uv=False), OBLONG, True, alone, same),
    "svd hermitian": (lambda a: linalg.svd(a, True, False, True), SQUARE, True, alone, same),
    "pinv": (lambda a: linalg.pinv(a), OBLONG, True, alone, same_in_its_own_type),
    "pinv rcond": (lambda a: linalg.pinv(a, 0.3), OBLONG, True, alone, same_in_its_own_type),
    "pinv rtol": (lambda a: linalg.pinv(a, rtol=None), OBLONG, True, alone, same_in_its_own_type),
    "rank": (lambda a: linalg.matrix_rank(a), OBLONG, True, alone, same),
    "rank tol": (lambda a: linalg.matrix_rank(a, 0.7), OBLONG, True, alone, same),
    "rank rtol": (lambda a: linalg.matrix_rank(a, rtol=0.3), OBLONG, True, alone, same),
    "lstsq": (lambda a, b: linalg.lstsq(a, b), OBLONG, True, with_a_vector, same_fit),
    "lstsq rcond": (lambda a, b: linalg.lstsq(a, b, 0.3), OBLONG, True, with_columns, same_fit),
    **{
        f"norm {order} {axis}": (
            lambda a, order=order, axis=axis: linalg.norm(a, order, axis),
            OBLONG,
            True,
            alone,
            same_in_its_own_type,
        )
        for order, axis in [
            (None, None),
            *((order, -1) for order in (None, 0, 1, 2, 3, -1, np.inf, -np.inf)),
            *((order, (-1, -2)) for order in ("fro", "nuc", 1, -1, 2, np.inf, -np.inf)),
        ]
    },
}

PAIRS = [((3,), (3,)), ((2, 3), (3,)), ((3,), (3, 2)), ((2, 3), (3, 4)), ((2, 0), (0, 2))]
PAIRS += [((2, 2, 3), (3,)), ((2, 1, 2, 3), (2, 3, 2)), ((3,), (2, 3, 2)), ((2, 3), (2, 3))]
PAIRS += [((32,), (32,)), ((33,), (33,)), ((20, 40), (40, 20)), ((3,), ()), ((), (2, 2)), ((), ())]
PRODUCTS = {
    "matmul": lambda a, b: a @ b,
    "dot": lambda a, b: np.dot(a, b),
    "dot with an int": lambda a, b: np.dot(a, 2),
    "dot with a float": lambda a, b: np.dot(2.5, b),
    "vdot": lambda a, b: np.vdot(a, b),
    "outer": lambda a, b: np.outer(a, b),
    "cross": lambda a, b: np.cross(a, b),
}


def sample(cases, count):
    return cases if IS_THOROUGH else random.Random(0).sample(cases, count)


def spanning(names, shapes_of):
    """Every type at one shape, and every shape in one real and one complex type."""
    for name in names:
        first, *others = shapes_of(name)
        yield from ((name, dtype, first) for dtype in DTYPES)
        for shape, dtype in zip(
            others, itertools.cycle(["f4", "c16", "f8", "c8"][hash_of(name) :])
        ):
            yield name, dtype, shape


def hash_of(name):
    return sum(name.encode()) % 2


def assert_refused(function, args):
    with pytest.raises((ol.CompileError, ValueError)):
        in_a_kernel(function, args, [])


@pytest.mark.parametrize(
    ("name", "dtype", "shape"),
    sample(list(spanning(OF_MATRICES, lambda name: OF_MATRICES[name][1])), 10),
    ids=str,
)
def test_a_function_of_matrices_gives_numpys_result(name, dtype, shape):
    function, _, is_singular, arguments, judge = OF_MATRICES[name]
    for label, matrix in matrices(np.dtype(dtype), shape, is_singular=is_singular).items():
        args = arguments(matrix)
        want = outcome(function, args)
        if label == "nan" and matrix.size:
            check_with_nan(function, args, want)
        elif want is not None:
            judge(in_a_kernel(function, args, want), want, args, label)
        elif matrix.size or dtype == "f2":
            assert_refused(function, args)


def check_with_nan(function, args, want):
    """LAPACK raises or spreads a nan as it happens to. We may do either, but never lose it."""
    if want is None or not any(np.isnan(each).any() for each in want):
        return
    try:
        got = in_a_kernel(function, args, want)
    except ValueError:
        return
    assert any(np.isnan(each).any() for each in got)


@pytest.mark.parametrize(
    ("name", "dtype", "shapes"), sample(list(spanning(PRODUCTS, lambda _: PAIRS)), 10), ids=str
)
def test_a_product_gives_numpys_result(name, dtype, shapes):
    rng = np.random.default_rng(0)
    args = tuple(np.asarray(drawn(rng, np.dtype(dtype), s)).astype(dtype)[()] for s in shapes)
    is_planar = name == "cross" and any(shape[-1:] == (2,) for shape in shapes)
    if (want := outcome(PRODUCTS[name], args)) is None or is_planar:
        assert_refused(PRODUCTS[name], args)
    else:
        same_in_its_own_type(in_a_kernel(PRODUCTS[name], args, want), want, args, name)
