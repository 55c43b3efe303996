"""A use of each function that has a rule for gradients, as a line of Python.

Its free names are its arguments, with the shapes in `SHAPES`, and the last statement is its result.
"""

import math

import numpy as np

SHAPES = {
    **dict.fromkeys("stq"),  # Python's numbers
    "u": (3,),
    "v": (5,),
    "w": (5,),
    "m": (3, 4),
    "n": (3, 4),
    "k": (5, 3),
    "a": (3, 3),
    "b": (3, 3),
    "c": (2, 3, 4),
    "d": (2, 3, 3),
}
PREAMBLE = """
import cmath, math, operator
from random import Random
import numpy as np
import offload as ol
from numpy import fft, linalg as la
from numpy.lib.stride_tricks import as_strided, sliding_window_view

MASK = np.arange(12).reshape(3, 4) % 5 != 1
HOLES = np.where(MASK, 0, np.nan)
EYE = np.eye(3)
OFFSETS = np.array([0, 2, 2, 5])
rng = np.random.default_rng

def H(x):
    return x.conj().mT

def records(x):
    found = np.zeros(len(x), [("x", x.dtype), ("label", int), ("y", x.dtype)])
    found["x"], found["y"] = x, np.cos(9 * x)
    return found

def added_velocities(x, y):
    return (x + y) / (1 + x * y)

@ol.elementwise
def gauss(x, mean):
    return math.exp(-((x - mean) ** 2)) if x > 0.3 else x * mean

@ol.elementwise
def both(x, y):
    return x * y, x / y

@ol.elementwise("(n),(n)->()")
def distance(x, y):
    total = 0.0
    for i in range(len(x)):
        total += abs(x[i] - y[i]) ** 2
    return math.sqrt(total)
"""


def lines(text):
    return [line.strip() for line in text.strip().splitlines()]


def each(pattern, names, module=None):
    known = [name for name in names.split() if module is None or hasattr(module, name)]
    return [pattern.replace("?", name) for name in known]


_ROOTS = "sqrt exp log log10 sin cos tan asin acos atan sinh cosh tanh asinh atanh"
_REAL = "cbrt exp2 expm1 log2 log1p degrees radians"
_OPERATORS = "+ - * / ** %"
_STEPS = "ceil floor trunc isfinite isinf isnan"

ELEMENTS = [
    *each("np.?(v)", f"{_ROOTS} {_REAL} deg2rad rad2deg square reciprocal negative positive"),
    *each("np.?(v - 0.5)", "abs fabs sign angle real imag conj modf frexp"),
    *each("math.?(s)", f"{_ROOTS} {_REAL} erf erfc gamma lgamma fabs modf frexp"),
    *each("cmath.?(s)", f"{_ROOTS} phase polar"),
    *each("?(1 + s)", "np.acosh math.acosh cmath.acosh"),
    *each("np.emath.?(v - 2.5)", "sqrt log log2 log10 arcsin arccos arctanh"),
    *each("np.?(m, u[:, None])", "add subtract multiply divide power float_power hypot atan2"),
    *each("np.?(m, s)", "logaddexp logaddexp2 remainder fmod divmod nextafter"),
    *each("np.?(m, n)", "maximum minimum"),
    *each("np.?(m + HOLES, n)", "fmax fmin"),
    *each("math.?(3 * s, t)", "pow atan2 hypot fmod remainder copysign nextafter log"),
    *each("s ? t", _OPERATORS),
    *each("m ? s, t ? m, m ? n[0]", _OPERATORS),
    *each("m ?= n; s ?= t; m, s", _OPERATORS),
    *each("v * (v ? w), s * (s ? t)", "< <= > >= == != //"),
    *each("i = (9 * v).real.astype(int); i ?= 2; v * (i ? 1)", "& | ^ << >> //"),
    *each("v * np.?(9 * v)", f"{_STEPS} fix rint signbit around round iscomplex isreal isposinf"),
    *each("v * np.?(v)", "isneginf logical_not spacing"),
    *each("v * np.?(v, w)", "equal not_equal greater greater_equal less less_equal floor_divide"),
    *each("v * np.?(v, w)", "logical_and logical_or logical_xor isclose allclose array_equal"),
    *each("v * np.?(v, w)", "array_equiv isin shares_memory may_share_memory"),
    *each("v * np.?(np.arange(5), 2)", "bitwise_and bitwise_or bitwise_xor gcd lcm"),
    *each("v * np.?(np.arange(5), 2)", "left_shift right_shift"),
    *each("v * np.?(np.arange(5))", "bitwise_count invert"),
    *each("s * math.?(9 * s)", f"{_STEPS} ulp"),
    *each("s * cmath.?(s)", "isfinite isinf isnan"),
    *each("math.?(s, t, q)", "fma", math),
    *each("math.?([s, t], [t, q])", "dist sumprod", math),
    *lines("""
    v * np.isnat(np.arange(5).astype("m8[s]")), v * ~(v == w), s * (not s)
    s * math.isclose(s, t), s * cmath.isclose(s, t), s * int(9 * s), s * round(s, 1)
    -v, +v, abs(v - 0.5), -s, abs(s - 1), operator.abs(s), pow(s, t), divmod(s, 0.11)
    v**2, v**3, v**-1, v**0, v**1, v**0.5, v ** np.arange(5), 2**v, (v - 1) ** 2.0
    (s - 1) ** t, cmath.log(s, t), cmath.rect(s, t), complex(s, t), complex(s)
    float(s), float(v[1]), ol.fma(s, t, q), np.sinc(v.real - 0.5)
    s.real, s.imag, s.conjugate(), v[0].real, v[0].T, v[0][()], v[0][None], v[0].sum()
    math.hypot(s, t, q), math.fsum(v), math.prod([s, t, q]), sum(v), max(v), min(s, t)
    np.copysign(v - 0.5, w - 0.5), np.heaviside(np.arange(5.0) - 2, v)
    np.ldexp(v, [1, 2, 3, 0, -1]), math.ldexp(s, 3), np.angle(v + 1j * w, deg=True)
    np.where(MASK, m, s), np.where(m > n, 0, m), v[np.where(v > 0.4)]
    np.where(v > 0.5, np.sqrt(abs(v - 0.5) * (v > 0.5)), 0)
    np.clip(m, 0.3, 0.7), np.clip(m, s - 0.2, n), np.clip(m, None, s), m.clip(min=s)
    np.select([m > 0.7, m > 0.4], [m, n * n], s), np.choose([0, 1, 1, 0, 2], [v, w, s])
    np.piecewise(v, [v < 0.3, v > 0.7], [np.sin, s, lambda x: x * x * t])
    np.nan_to_num(m + HOLES, nan=0.5), np.unwrap(9 * v, period=2)
    np.multiply(m, n, out=n); np.sin(m, m); m, n
    np.divide(m, n * MASK, out=n, where=MASK); n
    np.add(v, w, dtype=complex), np.sqrt(v - 2, dtype=complex), np.multiply([s, t, 2], u)
    np.modf(9 * v, out=(v, w)); v, w
    """),
]

VALUES = [
    *each("np.?(m.T)", "array asarray asanyarray ascontiguousarray asfortranarray copy require"),
    *each("np.?([[s, 2], [t, s]])", "array asarray asarray_chkfinite"),
    *each("np.?(v[0])", "float64 complex128 longdouble clongdouble"),
    *each("v * np.?(9 * v[0].real)", "bool int8 int16 int32 int64 longlong"),
    *each("v * np.?(9 * v[0].real)", "uint8 uint16 uint32 uint64 ulonglong"),
    *each("x = np.?(v); x[:] = 1; x[1:] = v[:-1]; x", "empty_like zeros_like ones_like"),
    *each("x = np.?(3, dtype=u.dtype); x[:] = u; x", "empty zeros ones eye identity tri"),
    *each("v * np.?(5)", "bartlett blackman hamming hanning"),
    *each("a[np.?(3)]", "diag_indices tril_indices triu_indices"),
    *each("a[np.?(a)]", "diag_indices_from tril_indices_from triu_indices_from nonzero"),
    *each("v[np.?(v.real > 0.4)]", "argwhere flatnonzero"),
    *each("s * np.?(m)", "ndim size isscalar iterable iscomplexobj isrealobj isfortran"),
    *each("v.astype(np.?(v))", "result_type common_type min_scalar_type"),
    *lines("""
    np.array([u, [s, 1, t], u * s]), np.array(s, ndmin=2), np.array([(s, 1)], complex)
    v.astype(complex), np.astype(v, complex), v.copy(), v.__copy__(), np.ndarray.sum(v)
    np.full((2, 3), u), np.full(2, fill_value=s), np.full_like(m, s)
    np.arange(s, s + 1.05, 0.1 + t / 99), np.linspace(s, t, 4), np.linspace(u, s, 3, False, True)
    np.linspace(u, u * u, 4, axis=1), np.logspace(s, t, 3), np.geomspace(s, t, 4)
    fft.fftfreq(4, s), fft.rfftfreq(5, d=s)
    np.fromiter((x * s for x in v), v.dtype), np.fromfunction(lambda i, j: s * i + j, (2, 2))
    m.tolist(), v[0].tolist(), m.item(5), m.item(1, 2), v[:1].item(), v[0].item()
    m[np.ix_([0, 2], [1, 1])], m[np.unravel_index([1, 7], (3, 4))], a[tuple(np.indices((2, 2)))]
    v[np.ravel_multi_index(([0, 1], [1, 1]), (2, 2))], v[np.digitize(w, [0.3, 0.6])]
    np.zeros(np.broadcast_shapes(np.shape(m), (4,)), np.promote_types(np.dtype(float), int)) + m
    s * np.finfo(float).nmant * np.iinfo(np.int8).max * np.can_cast(int, float)
    s * np.isdtype(v.dtype, "numeric") * np.issubdtype(v.dtype, np.number)
    host = ol.device("host"); x = host.array(v) * host.array([s]); x.numpy(), x.to_device(host)
    host = ol.device("host"); x = host.empty(5, v.dtype); x.copy_from(v); x.copy_to(w); w * w
    x = ol.device("host").zeros(5, v.dtype); x.fill(v[0]); np.asarray(x)
    (v + 1j * w).view(float), (m + 0j).view(float).view(complex)
    rng(1).normal(u, s, (2, 3)), rng(1).uniform(high=2 + s, size=2), rng(1).uniform(u, 2)
    x = Random(1); x.gauss(s, t), x.gauss(0, s), x.uniform(s, t), x.expovariate(s)
    Random(1).normalvariate(s, t), Random(1).lognormvariate(s, t)
    rng(1).lognormal(s, t), rng(1).gamma(2.0, u), rng(1).permutation(m), s * rng(1).permutation(3)
    rng(1).shuffle(m); np.random.seed(1); np.random.shuffle(v); m, v, np.random.normal(s)
    complex(real=s, imag=t), complex(imag=t), complex(s, imag=t), np.complex128(s.real, t.real)
    x = v.__array_namespace__(); y = x.asarray(v); x.clip(y, 0.3, 0.6) * x.full((5,), s)
    x = records(v); np.repeat(x, 2)["x"], np.delete(x, 1)["y"], np.where(True, x, x[::-1])["x"]
    x = records(v.real); y = np.sort(x); x.sort(order="y"); x["x"], y["x"]
    x = records(v); x[0] = (s, 1, t); x["x"] * x["y"], np.array([(s, 1, t)], x.dtype)["y"]
    np.random.RandomState(1).normal(scale=u), rng(1).choice(v, 7), s * rng(1).choice(5)
    """),
    *each("rng(1).?(u, s)", "gumbel laplace logistic"),
    *each("rng(1).?(u)", "exponential rayleigh"),
]

SHAPING = [
    *each("np.?(c)", "fliplr flipud flip matrix_transpose rot90 squeeze transpose ravel"),
    *each("np.?(m)", "diagonal diag diagflat tril triu unstack"),
    *each("np.?(u)", "diag tril"),
    *each("np.?(s, u, [t, s])", "atleast_1d atleast_2d atleast_3d"),
    *each("np.?(c[:, :2], 2)", "array_split split dsplit hsplit vsplit"),
    *each("np.?([m, n])", "concatenate stack hstack vstack dstack column_stack block"),
    *each("np.?((u, [s, t, 1]))", "concatenate stack hstack vstack dstack column_stack"),
    *each("fft.?(m, 0)", "fftshift ifftshift"),
    *each("np.pad(m, ((1, 2), (5, 0)), '?')", "constant edge reflect symmetric wrap linear_ramp"),
    *each("np.pad(m, 2, '?', stat_length=3)", "maximum minimum mean median"),
    *each("np.pad(m, (1, 2), '?', reflect_type='odd')", "reflect symmetric"),
    *lines("""
    np.pad(m, 1, constant_values=(s, t)), np.pad(v, 3, "linear_ramp", end_values=s)
    la.diagonal(c), la.matrix_transpose(c), np.moveaxis(c, 0, -1), np.rollaxis(c, 2)
    np.swapaxes(c, 0, 2), np.expand_dims(s, 0), np.broadcast_to(u, (2, 3)), np.broadcast_to(s, 2)
    np.broadcast_arrays(u[:, None], m, s), np.meshgrid(u, v, s), np.meshgrid(u, v, indexing="ij")
    sliding_window_view(v, 3), as_strided(v, (2, 2), v.strides * 2)
    c.transpose(1, 0, 2).reshape(6, 4), np.reshape(m, (2, 6), order="F"), m.T.ravel(), c.mT
    m.T.flatten("A"), m.T.ravel("K"), m.flatten("F"), m.reshape((4, 3)), np.reshape(s, (1, 1))
    c.swapaxes(0, 1), c[:1].squeeze(), m.diagonal(1), m.real, m.imag, m.conj()
    np.concatenate([m, u], None), np.concatenate(c, -1), np.stack([m, n], axis=-1)
    np.r_[u, s, 2], np.c_[u, m], np.r_[v]
    np.r_[s:t:3j, s : s + 2.5], np.mgrid[0:s:3j], np.mgrid[s:t:2j, : 0.25 + t / 9 : 0.2]
    np.ogrid[s:t:3j, :2], np.roll(u, np.uint8(1)), np.stack(arrays=[u, u])
    x = m.copy(); x.resize(4, 3); x[1], np.full(shape=2, fill_value=s)
    np.append(m, s), np.append(m, n, 0), np.block([[a, m], [u, s, t, s, 1]])
    np.concatenate([v[:2], w[:3]], out=v); v
    np.roll(m, 5), np.roll(c, (1, -1), (0, 2)), np.flip(m, 1), np.triu(c, 1), np.diag(u, -1)
    np.tile(m, (2, 1, 2)), np.repeat(m, [1, 0, 2], 0), m.repeat(2), np.resize(v, (2, 4))
    np.delete(m, [0, 2], 1), np.insert(v, [1, 1], [s, t]), np.insert(m, 1, u, axis=1)
    np.compress([1, 0, 1], m, 0), m.compress([0, 1]), np.extract(MASK, m)
    np.take(m, [[1, 1], [7, 0]]), m.take(1, axis=1), np.take(v, [7, -9], mode="wrap")
    np.take(v, [7, -9], mode="clip"), np.take_along_axis(m, np.array([[0, 0, 3]]), 1)
    np.array([0, 1, 1]).choose([u, u * u]), m[[0, 0, 2], 1:], m[MASK], m.flat[5], m.T.flat[2:9]
    m[0] = [s, t, 1, s]; m[1, 1] = t; m[[2, 2], [0, 0]] = u[:2]; m.flat[::5] = u; m
    x = m + 0j; x.real = n.real; x.imag = u.real[:, None]; v.flat = [s, t]; x, v
    x = v.copy(); x.shape = (5, 1); x * u
    np.put(m, [0, 5, 5], u); v.put([1, 2], s); np.fill_diagonal(a, u); m, v, a
    np.place(m, MASK, u); np.putmask(n, MASK, v); m, n
    np.put_along_axis(m, np.array([[0], [3], [3]]), u[:, None], 1); m
    np.copyto(m, u[:, None], where=MASK); np.copyto(v, s); w.fill(t); m, v, w
    np.add.at(v, [0, 0, 3], u); np.subtract.at(w, [1, 1], s); v, w
    np.multiply.at(v, [0, 3, 0], u); np.sin.at(w, [1, 1]); np.maximum.at(m, (0, [1, 1]), s); v, w, m
    np.apply_along_axis(lambda r: np.outer(r, r) * s, 1, c)
    np.sort(m), np.sort(m, None), np.sort(c, axis=1), np.partition(v, 2), np.sort_complex(v)
    m.sort(0); v.partition(1); m, v
    v[np.argsort(v)], v[v.argsort()], v[np.lexsort([v.real])], v[np.argpartition(v, 1)[1]]
    v[v.argpartition(1)[1]], v * np.searchsorted([0.5], v), v[np.sort(v[:3]).searchsorted(s)]
    np.unique(m), np.unique(m, True, return_counts=True), np.unique(m, axis=0), v[v.nonzero()]
    """),
]

_SERIES = """
polynomial.poly chebyshev.cheb legendre.leg laguerre.lag hermite.herm hermite_e.herme
"""
_REDUCTIONS = "sum mean prod max min var std"
REDUCTIONS = [
    *each("np.?(c), c.?(1), np.?(c, (0, 2), keepdims=True), np.?(a=[s, t])", _REDUCTIONS),
    *each("np.?(m, 1), np.?(m, keepdims=True)", "amax amin ptp median average"),
    *each("np.?(m, 1, where=MASK, initial=s)", "sum prod max min"),
    *each("np.?(m, 1, where=MASK)", "mean var std"),
    *each("np.?(m, 0, ddof=1), np.?(m, 1, mean=u[:, None], correction=1)", "var std"),
    *each("np.nan?(m + HOLES), np.nan?(m + HOLES, 1, keepdims=True)", f"{_REDUCTIONS} median"),
    *each("np.?(m), m.?(0), np.nan?(m + HOLES, -1)", "cumsum cumprod"),
    *each("np.cumulative_?(m, axis=1, include_initial=True)", "sum prod"),
    *each("m.ravel()[np.?(m)]", "argmax argmin nanargmax nanargmin all any count_nonzero")[:4],
    *each("s * np.?(m)", "all any count_nonzero"),
    *each("s * m.?()", "all any argmax argmin"),
    *each("np.?.reduce(m), np.?.reduce(c, -1, initial=s)", "add multiply maximum hypot subtract"),
    *each("np.?.accumulate(m, 1), np.?.outer(u, m)", "add multiply minimum logaddexp divide"),
    *each("np.?.reduceat(m, [0, 3, 1], 1)", "add maximum"),
    *each("np.quantile(m, [0.2, 1], 1, method='?')", "linear lower midpoint hazen inverted_cdf"),
    *each("la.norm(v - 0.5, ?)", "None 2 1 0 3 -1.5 np.inf -np.inf"),
    *each("la.norm(m, ?), la.matrix_norm(c, ord=?)", "'fro' 'nuc' 1 -1 2 -2 np.inf -np.inf"),
    *each("np.?(v, [0.1, 0.5, 0.9], weights=w)", "histogram"),
    *lines("""
    la.norm(c), la.norm(c, axis=1, keepdims=True), la.norm(c, 1, (2, 0), True), la.norm([s, t])
    la.vector_norm(c), la.vector_norm(c, axis=(0, 1, 2)), la.vector_norm(c, axis=(0, 1), ord=1 + s)
    np.prod(v * [1, 0, 1, 1, 1] + w - w.real.round(99)), np.sum(m, 1, None, u); u
    np.average(m, 0, u), np.average(m, weights=n, returned=True), v * v.round(1)
    np.percentile(c, 90 * s.real, (0, 2), keepdims=True), np.nanpercentile(m + HOLES, [30, 60], 1)
    np.nanquantile(m + HOLES, 0.3, 0, method="higher"), np.median(v), np.median(m, 1)
    np.cov(m), np.cov(v, w), np.cov(m, n, rowvar=False, ddof=0), np.corrcoef(m)
    np.cov(m, fweights=[1, 2, 1, 3], aweights=n[0].real), np.cov(m[:1], rowvar=False, bias=True)
    np.bincount([0, 3, 3, 1, 0], v, minlength=6), np.bincount([0, 3, 3], weights=u)
    np.histogram(v, 3, weights=w, density=True), np.histogram(v, 2, (s / 99, 1 + t), True)
    np.histogram2d(v, w, 2, weights=v * w), np.histogram_bin_edges(v, 3)
    np.diff(m), np.diff(m, 2, 0, prepend=s, append=n), np.ediff1d(m, to_begin=s)
    np.gradient(m), np.gradient(v, s, edge_order=2), np.gradient(m, s, np.cumsum(n[0].real))
    np.gradient(v, np.cumsum(w.real), edge_order=2), np.gradient(c, axis=0)
    np.trapezoid(m, dx=s), np.trapezoid(m, u, axis=0), np.trapezoid(m, n)
    np.interp(4 * m.real - 0.5, np.cumsum(v.real), w), np.interp(s.real, [0, 1], [s, t])
    np.interp(4 * v.real, [1, 2], w[:2], s, t), np.interp(9 * v.real, 2 * u.real, w[:3], period=2)
    np.polyval(u, m), np.polyval([s, 2, t], q), np.polymul(u, v), np.polyint(u, 2)
    np.polyfit(v, w, 2), np.polyfit(v, k, 1, w=w.real), np.vander(u, 4), np.vander(u, None, True)
    np.polyder(v, 2), np.polyadd(u, v), np.polysub(u, s)
    """),
    *each("np.polynomial.?val(v, m), np.polynomial.?val(s, [t, 2, s])", _SERIES),
    *each("np.polynomial.?vander(u, 3)", _SERIES),
    *each("np.convolve(v, u, '?'), np.convolve(m[0], v, '?')", "full same valid"),
    *each("np.correlate(v, m[0], '?'), np.correlate(m[0], v, mode='?')", "full same valid"),
    *each("fft.?(m), fft.?(m, 5, 0, 'ortho')", "fft ifft rfft irfft hfft ihfft"),
    *each("fft.?(v, 4, norm='forward'), fft.?(v, 7)", "fft ifft rfft irfft"),
    *each("fft.?2(c), fft.?n(c), fft.?n(c, (3, 3), (2, 0))", "fft ifft rfft irfft"),
]

PRODUCTS = [
    *each("np.?(m, n[0])", "matvec", np),
    *each("np.?(u, c)", "vecmat", np),
    *lines("""
    a @ m, u @ m, k @ u, v @ w, d @ m, a @ c, d @ c, u @ c, d @ u, np.matmul(a, b), la.matmul(a, u)
    a @= b; np.dot(k, u, v); np.matmul(b, m, out=n); a, v, n
    np.dot(a, m), u.dot(m), np.dot(v, w), np.dot(s, m), np.dot(d, c), np.dot(d, u), np.dot([s], [t])
    np.tensordot(c, m), np.tensordot(c, d, ([1, 0], [2, 0])), la.tensordot(u, v, axes=0)
    np.inner(m, c), np.inner(s, u), np.vdot(m, n), np.vecdot(c, m), la.vecdot(m, n, axis=0)
    np.outer(m, u), la.outer(u, v), np.kron(m, u), np.kron(s, a)
    np.cross(k, u), np.cross(m, n, axis=0), la.cross(a, b), np.trace(c, 1, 1, 2), la.trace(d)
    a.trace(), la.multi_dot([k, a, m, n[0]]), la.multi_dot([u, a, m])
    np.einsum("ij,jk", a, m), np.einsum("...ij,j->...i", d, u), np.einsum("i,i,i->", u, u, u)
    np.einsum("ii", a), np.einsum("bii,ij->bj", d, m), np.einsum("ij->i", m), np.einsum("ii->i", a)
    np.einsum("ij,ij,->j", m, n[:1], s), np.einsum(a, [0, 1], c, [..., 1, 2], [..., 2, 0])
    np.einsum("ij,jk,kl", k, a, m, optimize=np.einsum_path("ij,jk,kl", k, a, m)[0])
    """),
]

_SPD = "x = d @ H(d) + EYE + a / 9; "
_PROJECTORS = "x, y = ?; x, y[..., :1] @ H(y[..., :1]), y * x[..., None, :] ** 2 @ H(y)"
LINALG = [
    *each("la.matrix_power(d + EYE, ?)", "0 1 5 -2"),
    *each("la.cond(a + EYE, ?)", "None -2 1 'fro'"),
    *each("la.qr(?), la.qr(?, 'r')", "k m d"),
    *each("la.pinv(?), la.svdvals(?), la.svd(?, compute_uv=False)", "k c a"),
    *each("x, y, z = la.svd(?, False); y, x @ z, x[..., :1] @ z[..., :1, :]", "k c a"),
    *each(_PROJECTORS, "la.eigh(d) la.eigh(a,'U')"),
    *lines(f"""
    la.solve(a + EYE, u), la.solve(d + EYE, u), la.solve(a + EYE, c), la.inv(d + EYE)
    la.tensorsolve((a + EYE).reshape(3, 3, 1), u), la.tensorinv((a + EYE).reshape(3, 1, 3))
    la.svd(a, compute_uv=False, hermitian=True)
    la.det(d), la.slogdet(d), la.slogdet(a).logabsdet, s * la.matrix_rank(m)
    {_SPD}la.cholesky(x), la.cholesky(x, upper=True)
    la.eigvalsh(d), la.eigvalsh(a, "U"), la.eigh(a.real), la.eigvals(d), la.svd(a.real)
    x, y = la.eig(d); x, y * np.exp(x)[..., None, :] @ la.inv(y), abs(y)
    la.lstsq(k, v), la.lstsq(m, n), la.lstsq(k, k * k)[1], la.pinv(a, hermitian=True)
    la.pinv(np.outer(v, u), 1e-12), la.pinv(k * [1, 1, 0.01], 0.03), la.qr(m, "complete")
    """),
]

OURS = [
    *each("ol.?(c), ol.?(c, axis=(0, 2)), ol.?(m, axis=-1, out=u), u", "sum max min"),
    *each("ol.?(v, offsets=OFFSETS, initial=s), ol.?(v, offsets=[1, 3, 4])", "max min"),
    *each("v[ol.?(v)]", "argmax argmin argsort nonzero"),
    *lines("""
    ol.sum(v, offsets=OFFSETS), ol.sum(v, offsets=[1, 3, 4])
    ol.cumsum(m), ol.cumsum(m, axis=0), ol.cumsum(v, offsets=OFFSETS)
    ol.sort(v), ol.sort(v, w), ol.sort(v, w, offsets=OFFSETS)
    ol.compress(MASK, m), ol.compress(MASK[0], m, axis=1), ol.histogram(v.real, 3, weights=w)
    ol.scan(np.multiply, m, axis=1), ol.scan(operator.mul, v, offsets=OFFSETS)
    ol.reduce(operator.mul, v, s, offsets=OFFSETS), ol.reduce(np.multiply, m, s, axis=1, out=u), u
    """),
]
KERNELS = lines("""
    ol.reduce(added_velocities, v, s), ol.scan(added_velocities, v)
    gauss(m, u[:, None]), gauss(v, mean=s, out=w), w
    both(v, s)
    distance(k[:, None] + 1, a)
""")

LIGHT = [*ELEMENTS, *VALUES, *SHAPING, *REDUCTIONS, *PRODUCTS, *LINALG]
"""These compile nothing."""
NARROW = lines("""
    np.float32(s) * np.float16(t), np.complex64(s), v.astype(np.float32) * 2.0
    np.sum(m, dtype=np.float32), np.array([s, t], np.float32) ** 2
""")
"""These lose too many digits for differences."""
