"""First and second derivatives of each function in the manual's table, against differences.

By default a seeded sample of the functions runs; EVERY_TARGET=1 runs them all.
"""

import cmath
import math
import random
import re

import mpmath
import numpy as np
import pytest
from numpy import linalg

import offload as ol
from differences import derivatives
from systems import IS_THOROUGH


def sample(cases, count):
    return sorted(cases) if IS_THOROUGH else random.Random(0).sample(sorted(cases), count)


def both_derivatives(function):
    first = ol.derivative(function)
    second = ol.derivative(first)
    return lambda x: (first(x), second(x))


# Functions of a real number, to nearly all of their digits

mp = mpmath.mp.clone()
mp.dps = 400
REALS = [0.0, 1e-30, -1e-8, 1e-3, 0.3, -0.49, 0.51, -0.999, 1.0, 1.001, -2.5, 7.0, -20.25, 300.0]
OF_A_REAL = {
    **{
        name: (getattr(math, name), getattr(mp, name))
        for name in (
            "sqrt exp expm1 log log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh "
            "atanh erf erfc gamma degrees radians"
        ).split()
    },
    "cbrt": (np.cbrt, lambda x: mp.sign(x) * mp.cbrt(abs(x))),
    "exp2": (np.exp2, lambda x: 2**x),
    "log2": (np.log2, lambda x: mp.log(x, 2)),
    "lgamma": (math.lgamma, lambda x: mp.log(abs(mp.gamma(x)))),
    "sinc": (np.sinc, mp.sincpi),
    "reciprocal": (np.reciprocal, lambda x: 1 / x),
    "softplus": (lambda x: np.logaddexp(x, 0), lambda x: mp.log1p(mp.exp(x))),
    "logistic": (lambda x: 1 / (1 + np.exp(-x)), lambda x: 1 / (1 + mp.exp(-x))),
    "square": (lambda x: x**2, lambda x: x**2),
    "cube": (lambda x: np.power(x, 3), lambda x: x**3),
    "first power": (lambda x: x**1.0 + x**0, lambda x: x + 1),
    "power": (lambda x: x**2.5, lambda x: x**2.5),
    "exponent": (lambda x: 0.5**x, lambda x: 0.5**x),
    "base": (lambda x: math.log(3, x), lambda x: mp.log(3) / mp.log(x)),
    "atan2": (lambda x: math.atan2(x, 2), lambda x: mp.atan2(x, 2)),
    "hypot": (lambda x: math.hypot(x, 100, 50), lambda x: mp.sqrt(x * x + 12500)),
}


def exactly(function, x):
    """Both derivatives by central differences in 400 digits, or None if there are none."""
    step = mp.mpf(10) ** -90
    try:
        below, at, above = (function(mp.mpf(float(x)) + k * step) for k in (-1, 0, 1))
    except (ValueError, ZeroDivisionError):
        return None
    found = (above - below) / (2 * step), (above - 2 * at + below) / step**2
    is_real = all(isinstance(v, mp.mpf) and mp.isfinite(v) for v in (below, at, above))
    return [float(v) for v in (at, *found)] if is_real and abs(found[0]) < 1e50 else None


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", sample(OF_A_REAL, 4))
def test_a_function_of_a_real_number(name, dtype):
    ours, theirs = OF_A_REAL[name]
    points, limits = np.array(REALS, dtype), np.finfo(dtype)
    known = {x: found for x in points if (found := exactly(theirs, x))}
    known = {x: found for x, found in known.items() if max(map(abs, found)) < float(limits.max)}
    assert len(known) >= 3
    got = ol.elementwise(both_derivatives(ours))(np.array(list(known)))
    for (x, (_, first, second)), slope, bend in zip(known.items(), *got, strict=True):
        # What the rounding of x itself would change is forgiven too.
        allowed = 64 * float(limits.eps) * (abs(first) + abs(float(x) * second)) + 1e-37
        assert abs(float(slope) - first) <= allowed, (x, slope, first)
        is_differenced = name in ("logistic", "lgamma", "gamma", "sinc")
        allowed = 1000 * float(limits.eps) * (abs(second) + is_differenced * abs(first)) + 1e-37
        assert abs(float(bend) - second) <= allowed, (x, bend, second)


# Everything else. The values of x make zeros, ties, and diagonal and singular matrices.

POINTS = [0.0, 1.0, -1.0, 0.37, -2.3]


def vector(x):
    return np.array([x, 0.0, x * x - 0.5, 2.0, 1.5 - 3 * x])


def matrix(x):
    """It is diagonal at 0, and singular at 1."""
    return np.array([[2 - x, x, 0.5 * x], [x * x, 1.0, 0.5 * x * x], [0.0, x * (1 - x), 3 + x]])


def symmetric(x):
    return matrix(x) + matrix(x).T


def tied(x):
    """It has a double eigenvalue at 0, in a subspace that no axis lies in."""
    return 1 + np.eye(3) + x * symmetric(x)


def tall(x):
    return np.array([[6.0, x], [x * x, 1.0], [0.0, x], [0.0, 0.0]])


def tall_and_tied(x):
    return np.array([[1.0, x], [2 * x, 1 - x], [x, 0.0]])


def rank_one(x):
    return np.outer(np.array([1.0, x, 2.0]), np.array([x - 1, 3.0]))


def phased(a, x):
    return a * np.exp(1j * x * np.arange(a.size).reshape(a.shape))


def gaps(x):
    return vector(x) * np.array([1, 1, 1, np.nan, 1])


def number(x):
    return complex(x, 0.5 * x * x + 0.7 * x)


def of_eigenpairs(a):
    values, vectors = linalg.eigh(a)
    return (vectors * np.cos(values)) @ vectors.conj().T


def of_triples(a):
    left, values, right = linalg.svd(a, full_matrices=False)
    return (left * np.sin(values)) @ right


def rebuilt(a):
    q, r = linalg.qr(a)
    return joined(q @ r, np.abs(np.diag(r)))


def joined(first, second):
    return np.concatenate((np.array(first).ravel(), np.array(second).ravel()))


def fit(a, x):
    solution, residuals, _, values = linalg.lstsq(a, np.cos(np.arange(len(a)) + x))
    return joined(solution, np.array([residuals.sum(), values.sum()]))


def with_diagonal(x):
    np.fill_diagonal(a := matrix(x), x * x)
    return a


EACH_ELEMENT = (
    "absolute negative positive fabs sqrt cbrt square floor ceil trunc rint round around sign "
    "deg2rad rad2deg conjugate real imag angle nan_to_num sinc arcsinh arctan"
).split()
OF_TWO = (
    "add subtract multiply divide floor_divide remainder fmod power float_power copysign hypot "
    "arctan2 logaddexp maximum minimum fmax fmin nextafter append convolve correlate dot inner "
    "kron matmul outer vdot polyval"
).split()
OF_A_VECTOR = (
    "amax amin max min prod ptp sum trapezoid average mean median std var cumprod cumsum diff "
    "flip ravel sort unique array asarray ascontiguousarray atleast_1d atleast_2d copy diag"
).split()
SKIPPING_NAN = (
    "nancumprod nancumsum nanmax nanmean nanmedian nanmin nanprod nanstd nansum nanvar".split()
)
OF_A_MATRIX = "corrcoef cov diagonal fliplr flipud trace transpose tril triu".split()
OF_A_PAIR = "column_stack concatenate hstack stack vstack".split()
OF_A_COMPLEX = (
    "acos acosh asin asinh atan atanh cos cosh exp log log10 phase sin sinh sqrt tan tanh"
).split()


def applying(function, *makers):
    first, last = makers[0], makers[-1]
    if len(makers) == 1:
        return lambda x: function(first(x))
    return lambda x: function(first(x), last(x))


CASES = {
    **{n: applying(getattr(np, n), vector) for n in EACH_ELEMENT + OF_A_VECTOR},
    **{n: applying(getattr(np, n), vector, lambda x: vector(x)[::-1] + 1) for n in OF_TWO},
    **{n: applying(getattr(np, n), gaps) for n in SKIPPING_NAN},
    **{n: applying(getattr(np, n), matrix) for n in OF_A_MATRIX},
    **{n: applying(getattr(np, n), lambda x: (vector(x), vector(-x))) for n in OF_A_PAIR},
    **{f"cmath.{n}": applying(getattr(cmath, n), number) for n in OF_A_COMPLEX},
    **{
        f"cmath.{n} of a real": applying(getattr(cmath, n), lambda x: complex(x * 1.5, 0))
        for n in OF_A_COMPLEX
    },
    "cmath.polar": lambda x: cmath.polar(number(x)),
    "cmath.rect": lambda x: cmath.rect(x, x * x),
    "complex powers": lambda x: (number(x) ** 3, (number(x) + 2) ** number(x), 1 / (number(x) + 3)),
    "complex power at zero": lambda x: number(x) ** (2 + 0 * x),
    "squared lengths": lambda x: (abs(number(x)) ** 2, linalg.norm(x * vector(x)) ** 2),
    "roots of constants": lambda x: np.sqrt(np.array([x + 3, 0.0, x * 0.0])),
    "powers of constants": lambda x: np.array([-2.0, 0.0, x]) ** np.array([2.0, x + 4, 3.0]),
    "masked softmax": lambda x: np.exp((x + 3) * np.array([1.0, -np.inf])),
    "frexp": lambda x: (math.frexp(3 * x)[0], np.frexp(x * x)[0]),
    "ldexp": lambda x: (math.ldexp(x, 3), np.ldexp(x * x, -2)),
    "modf": lambda x: math.modf(x * x - 3.5 * x),
    "divmod": lambda x: (*divmod(x * 5.1, 2 + x * x), *np.divmod(x * 5.1, -1.3)),
    "built-ins": lambda x: (round(x + 0.01, 1), abs(x) ** 3, max(x, 0) ** 3, sum(sorted([x, 2.0]))),
    "fma": lambda x: (ol.fma(x, x, x), math.prod([x, x, 3.0])),
    "clip": lambda x: np.clip(vector(x), x - 0.7, 1 + x * x),
    "where": lambda x: np.where(vector(x) > 0, np.log(vector(x)), vector(x)),
    "astype": lambda x: vector(x).astype(np.complex128) * 1j,
    "arange": lambda x: np.arange(x, x + 2.5, 1 + x * x / 100),
    "linspace": lambda x: np.linspace(x, x * x, 4),
    "logspace": lambda x: np.logspace(x, x * x, 3, base=2 + x * x),
    "full": lambda x: np.full(2, x * x) + np.full_like(np.ones(2), x),
    "pad": lambda x: joined(np.pad(vector(x), 1, "edge"), np.pad(vector(x), 1, constant_values=x)),
    "repeat": lambda x: np.repeat(vector(x), 2) + np.tile(vector(x), 2),
    "weights": lambda x: np.average(vector(x), weights=vector(x) ** 2),
    "bincount": lambda x: np.bincount(np.array([0, 1, 1, 2, 0]), vector(x)),
    "histogram": lambda x: np.histogram(np.arange(5.0), 2, weights=vector(x))[0],
    "edges": lambda x: np.histogram(vector(x), 2)[1],
    "quantile": lambda x: (np.quantile(vector(x), 0.5 + x / 9), np.percentile(vector(x), 30)),
    "nanquantile": lambda x: (np.nanquantile(gaps(x), 0.4), np.nanpercentile(gaps(x), 30 + x)),
    "delete": lambda x: joined(np.delete(vector(x), 1), np.insert(vector(x), 1, x * x)),
    "extract": lambda x: joined(np.extract(np.arange(5) % 2, vector(x)), np.take(vector(x), [2])),
    "sets": lambda x: joined(np.union1d(vector(x), [7.0]), np.setdiff1d(vector(x), [2.0])),
    "intersect1d": lambda x: np.intersect1d(vector(x), vector(x)[2:]),
    "interp": lambda x: np.interp(vector(x), np.arange(5) - 2 + x / 9, vector(x) ** 2),
    "partition": lambda x: np.partition(vector(x), 2)[2],
    "roll": lambda x: np.roll(vector(x), 2) + np.split(vector(x), [1])[0],
    "axes": lambda x: np.moveaxis(np.expand_dims(matrix(x), 0), 0, 2).swapaxes(0, 1),
    "fill_diagonal": with_diagonal,
    "cross": lambda x: np.cross(matrix(x)[0], matrix(x)[1]),
    "long sum": lambda x: np.sum(np.cos(x * np.arange(70) / 20)),
    "det": lambda x: linalg.det(matrix(x)),
    "det of low rank": lambda x: linalg.det(1 + x * matrix(x)),
    "det of zero": lambda x: linalg.det(x * matrix(x)[:2, :2]),
    "det of complex": lambda x: linalg.det(phased(1 + x * matrix(x), x)),
    "slogdet": lambda x: linalg.slogdet(matrix(x)),
    "slogdet of complex": lambda x: linalg.slogdet(phased(matrix(x), x)),
    "inv": lambda x: linalg.inv(matrix(x) + np.eye(3)),
    "solve": lambda x: linalg.solve(phased(matrix(x), x), vector(x)[:3]),
    "cholesky": lambda x: linalg.cholesky(symmetric(x / 4)),
    "matrix_power": lambda x: linalg.matrix_power(matrix(x), 3),
    "qr": lambda x: rebuilt(tall(x)),
    "qr of complex": lambda x: rebuilt(phased(tall(x), x)),
    "qr of a triangle": lambda x: joined(*linalg.qr(np.triu(matrix(x)))),
    "eigvalsh": lambda x: linalg.eigvalsh(symmetric(x)),
    "eigvalsh at a tie": lambda x: np.cos(linalg.eigvalsh(tied(x))).sum(),
    "eigh": lambda x: linalg.eigh(symmetric(x)).eigenvectors ** 2,
    "eigh of complex": lambda x: of_eigenpairs(phased(symmetric(x), x)),
    "eigh at a tie": lambda x: of_eigenpairs(tied(x)),
    "svd": lambda x: of_triples(tall(x)),
    "svd of wide complex": lambda x: of_triples(phased(tall(x), x).T),
    "svd at a tie": lambda x: of_triples(tall_and_tied(x)),
    "svd at zero": lambda x: of_triples(x * matrix(x) + 1),
    "singular values at a tie": lambda x: linalg.norm(tall_and_tied(x), "nuc"),
    "pinv": lambda x: linalg.pinv(tall(x)),
    "pinv at a tie": lambda x: linalg.pinv(phased(tall_and_tied(x), x).T),
    "pinv of low rank": lambda x: linalg.pinv(rank_one(x), 1e-12),
    "pinv cut short": lambda x: linalg.pinv(tall(x), 0.3),
    "lstsq": lambda x: fit(tall(x), x),
    "lstsq at a tie": lambda x: fit(tall_and_tied(x), x),
    "norm": lambda x: (linalg.norm(vector(x)), linalg.norm(vector(x), 3), linalg.norm(tall(x), 2)),
    "norm by rows": lambda x: linalg.norm(tall(x), axis=1) ** 2,
}
QUICK_CASES = [name for name in CASES if not re.search("svd|singular|pinv|lstsq|eigh", name)]
"""A second derivative of the others takes tens of seconds to compile."""
NAN_AT_SECOND_ORDER = {"eigh at a tie": 0.0, "svd at a tie": 0.0, "svd at zero": 0.0}
"""Vectors that belong to equal values have one derivative, and say so of the next."""


@ol.kernel
def _differentiate(both, x, slopes, bends):
    slopes[:], bends[:] = both(x)


@pytest.mark.parametrize("name", sample(CASES if IS_THOROUGH else QUICK_CASES, 5))
def test_a_function_of_arrays_or_of_complex_numbers(name):
    case, checked = CASES[name], 0

    def function(x):
        result = case(x)
        return np.array(result).ravel() if np.ndim(result) else np.array([result])

    both = both_derivatives(function)
    for x in POINTS:
        if (wanted := derivatives(function, x)) is None or np.isnan(wanted[0]).all():
            continue
        got = np.zeros((2, len(wanted[0])), complex)
        _differentiate.over(1)(both, x, *got)
        if NAN_AT_SECOND_ORDER.get(name) == x:
            wanted[1][np.isnan(got[1])] = np.nan
        for order, (ours, theirs) in enumerate(zip(got, wanted, strict=True), 1):
            exists = ~np.isnan(theirs)
            label, tolerance = f"derivative {order} at {x}", 1e-8 * 100**order
            np.testing.assert_allclose(
                ours[exists], theirs[exists], tolerance, tolerance, err_msg=label
            )
        checked += 1
    assert checked >= 2
