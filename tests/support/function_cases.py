"""Calls of each function in the manual's table. `against_numpy.py` runs them for every dtype.

| name | of the dtype under test |
|---|---|
| `x`, `y`, `o` | vectors of one length, which varies; `o` is sorted |
| `m`, `n`, `q`, `c` | two matrices of 3 by 4, one of 3 by 3, and an array of 2 by 3 by 4 |
| `p` | a matrix of 3 by 3 that is positive definite, and far from singular |
| `s`, `t` | numbers |
| `e` | the dtype's extreme values |
| `u`, `v` | each of those in turn, as numbers |
| `two`, `many` | 2 and 100, known only at run time. The call is made for integers alone |
| `T` | the dtype's class |

`b`, `h`, `g` and `f` are vectors like `x` of bool, int16, float32 and float64, and `k` has indices.
"""

import heapq

import numpy as np

CASES = {}


def changed(act, a):
    made = a.copy()
    act(made)
    return made


def on_a_heap(act, x):
    heap = list(x)
    heapq.heapify(heap)
    return act(heap), np.array(sorted(heap)), heap[0]


def add(package, names, *forms):
    """A form is the arguments, or with `F` in it, a whole expression in which that is the name."""
    for name in names.split():
        spelled = {"numpy": f"np.{name}", "builtins": name}.get(package, f"{package}.{name}")
        for form in forms:
            whole = form if "F(" in form else f"F({form})"
            call = whole.replace(".F(", f".{name}(").replace("F(", f"{spelled}(")
            CASES.setdefault(f"{package}.{name}", []).append(call)


def numpy(names, *forms):
    add("numpy", names, *forms)


_ELEMENTARY = "cos cosh exp exp2 expm1 log log10 log1p log2 sin sinh sqrt tan tanh cbrt"
_ROUNDING = "ceil floor trunc fabs degrees radians isfinite isinf isnan frexp modf"
_INVERSES = "acos acosh asin asinh atan atanh"

add("math", f"{_ELEMENTARY} {_ROUNDING} {_INVERSES} erf erfc gamma lgamma", "u.real")
add("math", "copysign fmod hypot nextafter atan2 pow log", "float(u.real), float(v.real)")
add("math", "copysign fmod hypot atan2 isclose gcd", "u.real, v.real")
add("math", "isclose", "s.real, t.real, rel_tol=0.5", "s.real, t.real, abs_tol=3")
add("math", "ldexp", "u.real, 3", "float(u.real), -1070", "1.5, int(many)")
add("math", "hypot fma", "float(s.real), float(t.real), 2.0")
add("math", "prod", "x[:3]", "(s, t), start=2.0")
add("cmath", f"{_INVERSES} cos cosh exp log log10 sin sinh sqrt tan tanh phase polar", "u")
add("cmath", "isfinite isinf isnan", "u")
add("cmath", "log", "s, 10")
add("cmath", "rect", "s.real, t.real", "float(u.real), 0.0")
add("operator", "abs invert neg pos", "u", "e")
add("operator", "add and_ eq floordiv ge gt le lshift lt mod mul ne or_ pow rshift sub", "u, v")
add("operator", "truediv xor", "u, v")
add("operator", "matmul", "m, n.T")
add("heapq", "heapify heappop", "on_a_heap(lambda heap: F(heap), m[0])")
add("heapq", "heappush heappushpop heapreplace", "on_a_heap(lambda heap: F(heap, s), m[0])")
add("heapq", "nlargest nsmallest", "np.array(F(2, m[0]))", "np.array(F(two, m[0], key=abs))")
add("builtins", "abs bool complex", "u")
add("builtins", "float int round", "u.real")
add("builtins", "round", "s.real, 1", "float(u.real), 2")
add("builtins", "all any len max min", "x", "(s, t)")
add("builtins", "max min", "u, v", "x, default=s", "x, key=abs")
add("builtins", "sum", "x[:2]", "x[:2], 0.5")
add("builtins", "divmod pow", "u, v")
add("builtins", "dict", "F(a=s, b=t)['b']")
add("builtins", "isinstance", "s, np.floating", "s, (int, float)", "x, np.ndarray")
add("builtins", "list tuple sorted", "np.array(F(m[0]))")
add("builtins", "sorted", "np.array(F(m[0], key=abs, reverse=True))")
add("builtins", "ord", "'a'")
add("builtins", "print", "end=''")
add("builtins", "range", "np.array(F(2, int(many), many // 3))", "len(F(int(many), 2, -7))")
add("builtins", "set", "len(F(h)) + (s in F((t, s)))")
add("builtins", "slice", "x[F(two)]", "x[F(None, many, two)]")
add("builtins", "type", "F(s)(1)")

_INTEGERS = "int8 int16 int32 int64 longlong uint8 uint16 uint32 uint64 ulonglong"
numpy(f"bool {_INTEGERS} float16 float32 float64 complex64 complex128", "u", "x")
numpy("datetime64 timedelta64", "F(int(many), 's')", "F(3, 'D') + np.timedelta64(int(two), 'h')")
numpy("finfo", "F(T).eps", "F(x.dtype).tiny", "F(s).max")
numpy("iinfo", "F(T).bits", "F(x.dtype).min")
numpy("dtype", "F(T).itemsize", "F(x.dtype).num")
numpy("promote_types", "F(T, np.int16).num", "F(x.dtype, np.float16).num")
numpy("result_type", "F(x, 1.0).num", "F(s, h).num", "F(T, 1j).num", "F(x, 1, True).num")

_UNARY = f"""{_ELEMENTARY} absolute invert logical_not negative positive arccos arccosh arcsin
    arcsinh arctan arctanh bitwise_count conjugate deg2rad rad2deg reciprocal rint sign signbit
    square ceil floor trunc fabs degrees radians isfinite isinf isnan"""
_BINARY = """add bitwise_and bitwise_or bitwise_xor divide equal floor_divide greater greater_equal
    left_shift less less_equal logical_and logical_or logical_xor multiply not_equal power remainder
    right_shift subtract arctan2 copysign float_power fmax fmin fmod gcd hypot lcm logaddexp maximum
    minimum nextafter"""
numpy(_UNARY, "u", "x", "changed(lambda a: F(h, out=a), x)")
numpy(_BINARY, "u, v", "m, 2", "h, x", "0.5, x", "changed(lambda a: F(a, y, out=a), x)")
numpy("frexp modf angle imag real iscomplex isreal isneginf isposinf sinc", "u", "x", "2")
numpy("divmod", "u, v", "x, 2")
numpy("ldexp", "e, 3", "s, h", "1.5, u", "changed(lambda a: F(a, 1, out=a), x)")
numpy("angle", "x, deg=True")
numpy("around round", "e", "u", "x, 1", "x, decimals=-1", "changed(lambda a: F(y, 0, out=a), x)")
numpy("round", "x.F(1)")
numpy("astype", "e, bool", "x, np.complex64", "x, np.int16", "s, float", "x.F(T, copy=False)")
numpy("astype", "x, T, copy=False")
numpy("clip", "e, s, t", "u, v, s", "x, -1, 300", "x, None, 2", "m, a_min=n, a_max=3", "x, max=2.5")
numpy("clip", "x.F(min=1)", "x.F(1, 3)", "changed(lambda a: F(y, s, t, out=a), x)", "x, min=1")
numpy("isclose", "u, v", "x, y, rtol=0.5, atol=1", "e, e, equal_nan=True", "x, 1")
numpy("nan_to_num", "e", "u", "e, nan=2, posinf=3, neginf=-4", "x, copy=True")
numpy("where", "x, m[0, 0], y", "b, x, h", "b, x, 0", "b, 0.5, x", "u, s, t", "m", "b, x, 1j")
numpy("digitize", "x, o", "s, o[::-1]", "m, o, right=True", "0.1, o")
numpy("iscomplexobj isrealobj isscalar ndim shape size", "s", "m", "(s, t)", "2.0")
numpy("size", "c, axis=1")
numpy("isin", "x, m", "s, x", "m, (1, 2), invert=True", "x, h, assume_unique=False")
numpy("isnat", "k.astype('m8[s]')", "np.timedelta64('NaT')", "x")
numpy("isnat", "changed(lambda a: F(h.astype('m8[s]'), out=a), b)")
numpy("polyval", "m[0], x", "x[:4], 0.5", "(1, 2), s", "q, m[:, 0]", "x[:0], s")

numpy("append", "x, y", "m, s", "x, 1.0", "m, n, axis=1", "m, x[:2], 0", "x, [1, 2]")
numpy("arange", "s.real", "two, many, two", "many, two, -7", "1, 3, 0.3, dtype=T", "5, dtype=T")
numpy("arange", "t.real, 9, 0.7", "1, stop=8, step=3", "np.float32(0), np.float32(1), g[0] / 50")
numpy("arange", "-(2**63) + int(two), 2**63 - 1, 2**62")
numpy("array asarray ascontiguousarray", "m.T", "[s, 1]", "(x[:2], y[:2])", "x, dtype=float", "s")
numpy("array asarray", "[s, t], bool", "x, bool", "range(3), T")
numpy(
    "array", "[1, 300], T", "[u.real], np.int16", "[float(u.real)], T", "x, ndmin=3", "s, ndmin=1"
)
numpy("atleast_1d atleast_2d", "s", "x", "c", "x, 1.5", "[s, t]")
numpy("bartlett blackman hamming hanning", "many", "len(x)", "1", "-1")
numpy("column_stack hstack vstack row_stack", "(x, h)", "(m, n)", "(s, t, 1)", "m", "(c, c)")
numpy("hstack vstack row_stack stack concatenate", "(x, y), dtype=np.complex128", "(m, q)")
numpy("stack", "(x, h)", "(m, n), axis=-1", "(s, t)", "(m, n), 1", "(x, x[1:])")
numpy("concatenate", "(x, h, [1])", "(m, q), axis=-1", "(m, x), None", "(m, x)", "c", "(x, y), 1")
numpy("concatenate hstack", "(k.astype('M8[D]'), h.astype('M8[h]'))")
numpy("stack array", "(h.astype('m8[s]'), b.astype('m8[m]'))")
numpy("where", "b, h.astype('M8[D]'), h.astype('M8[h]')")
numpy("append maximum fmin union1d", "h.astype('m8[m]'), h.astype('m8[s]')")
numpy("copy", "m.T", "s", "[s, t]", "x.F()")
numpy("diag", "m[0]", "m", "m[0], k=-1", "m, two", "m[0], two", "m, -many.astype(np.int8)", "c")
numpy("diagonal trace", "m", "m, two", "m, offset=-1", "c", "c, 1, axis1=2, axis2=0", "m.F()", "x")
numpy("trace", "q, dtype=np.complex128")
numpy("zeros ones", "3, T", "(two, 3), dtype=T", "many", "k[:2] % 3", "(), T", "0, T", "-1")
numpy("empty", "F((two, 3), dtype=T).shape", "F(3, T)[:0]")
numpy("zeros_like ones_like", "m", "s", "[s, 1]", "x, dtype=bool", "x, shape=(2, 2)")
numpy("empty_like", "F(m)[:0]", "F(x, dtype=bool, shape=(2, 2))[:0]")
numpy("full", "3, s", "(two, 4), m[0]", "3, 2.7, dtype=T", "(2, 3), x[:2]", "3, 300, T")
numpy("full_like", "m, 2.7", "x, fill_value=y", "x, s, dtype=complex, shape=2", "x, -1")
numpy("eye", "3, dtype=T", "two, M=4, k=two", "3, 4, -many.astype(np.int8)")
numpy("identity", "3, dtype=T", "two")
numpy("linspace", "s, t, 5", "m[0], m[1], 3", "s, 9, many", "t, s, 4, endpoint=False", "s, t, 1")
numpy("linspace", "s, t, num=0", "0, m[0], 3, axis=-1", "s, 9, 4, retstep=True", "s, t, -1")
numpy("linspace", "0, 10, 7, dtype=T", "0.0, 5e-324, 4", "(0, 1), s, 3", "e.max(), e.min(), 2")
numpy("logspace", "0, s, 3", "0, 2, num=many, base=2", "0, m[0], 2, endpoint=False, axis=1")
numpy("logspace", "0, 1, 3, dtype=np.float32")
numpy("pad", "x, 2", "m, (two, 1), constant_values=s", "m, ((1, 0), (2, 3)), mode='edge'")
numpy("pad", *(f"x, (many, 3), '{mode}'" for mode in ("reflect", "symmetric", "wrap")))
numpy("pad", "m, 1, constant_values=((1, 2), (3, 4))", "c, [(0, 1)]", "x, -1", "m, k[:2] % 2")
numpy("repeat", "x, 2", "m[0], many", "m, (1, 0, 2), axis=0", "m, two, 1", "s, 3", "x, b", "x, -1")
numpy("repeat", "m.F(2)", "m[0], np.full(4, many)", "m[0], np.full(4, 2**61)")
numpy("tile", "x, 2", "m[0], many", "m, two", "m[0], (2, two)", "s, 3", "m, (2, 1, 1)", "x, -1")
numpy("indices", "(2, 3)", "(two, 1, 3), dtype=T", "(two,), sparse=True", "(2, -1)")
numpy("meshgrid", "m[0], q[0]", "m[0], (1, 2), s, indexing='ij'", "m, q[0], sparse=True", "x")
numpy("tri", "3, dtype=T", "two, M=4, k=two", "3, 4, -1")
numpy("tril triu", "m", "m, two", "m, k=-1", "c", "m[0]", "m, many")
numpy("tril_indices triu_indices", "3", "two, k=two, m=5", "4, -1")

_ALONG = ("x", "m, axis=0", "c, -1, keepdims=True", "s", "c", "m, 2")
_EXTREMES = "min max amin amax"
_SPREADS = "std var nanstd nanvar"
numpy(f"all any count_nonzero {_EXTREMES} ptp sum prod mean {_SPREADS}", *_ALONG, "c, axis=(0, 2)")
numpy("nansum nanprod nanmean nanmin nanmax median nanmedian average", *_ALONG, "c, axis=(0, 2)")
numpy("argmin argmax nanargmin nanargmax", *_ALONG)
numpy("all any min max argmin argmax sum prod mean std var", "m.F(1)", "x[b].F()")
numpy("sum prod mean nansum nanprod nanmean", "x, dtype=np.complex128")
numpy("sum", "x, dtype=np.int8", "x, dtype=bool", "[s, 1]", "m, ()", "h.astype('m8[s]')")
numpy("mean max ptp", "h.astype('m8[s]')")
numpy(f"sum prod nansum nanprod {_EXTREMES}", "x, initial=1")
numpy(_SPREADS, "x, ddof=1", "m, 1, ddof=0.5", "x, ddof=many")
numpy("std var", "x.real, dtype=np.float64")
numpy("median nanmedian", "x.copy(), overwrite_input=True")
numpy("allclose", "x, y", "x, x, equal_nan=True", "m, n, rtol=1, atol=9", "s, s")
numpy("array_equal", "x, y", "x, x", "x, x, equal_nan=True", "m, x", "x, x[1:]", "s, s", "m, m.T")
numpy("trapezoid", "x", "x, y", "m, dx=0.5, axis=0", "m, x=n", "m, q[0], axis=0")
numpy("average", "x, weights=y", "x, weights=h", "m, 0, q[0]", "m, weights=m[0]", "m, 1, q[0]")
numpy("average", "m, 1, n, returned=True", "x, returned=True", "c, (2, 1), m.T", "m, weights=m[:1]")
numpy("bincount", "x % 7", "k % 3, weights=x[: len(k)]", "k % 3, minlength=many", "b", "h - 99")
numpy("cov corrcoef", "m", "x, y", "x", "m, rowvar=False", "m[:1]", "m, y=n[0]", "c")
numpy("cov", "m, bias=True", "x, ddof=int(two)")
numpy("histogram", "x", "m, 4, range=(-1, 3)", "x, bins=(0, 1, 4)", "x, many", "x, 3, density=True")
numpy("histogram", "h, 3, weights=x", "x.real, np.sort(f)")
numpy("cumsum cumprod nancumsum nancumprod", "x", "m", "m, axis=0", "c, -1", "s", "x, dtype=T")
numpy("cumsum cumprod", "m.F(1)")
numpy("quantile nanquantile", "x, 0.3", "x, (0, 0.5, 1.0)", "m, 0.6, axis=0", "x, 1", "x, 1.5")
numpy("quantile nanquantile", "c, (0.2, 0.9), (0, 2), keepdims=True", "x, np.float32(0.25)")
numpy("percentile nanpercentile", "x, 30", "x, many", "m, (10, 75), axis=1, keepdims=True")
numpy("quantile nanquantile percentile nanpercentile", "x.copy(), 0.5, overwrite_input=True")

numpy("argwhere flatnonzero nonzero", "x", "m", "c", "[s, t]")
numpy("delete", "x, 0", "m, (0, -1), axis=1", "x, b", "x, slice(1, None, 2)", "m, two", "m, 3, 0")
numpy("insert", "x, 0, s", "x, -1, (1, 0)", "m, 1, q[0], axis=1", "m[0], (3, 0, 3), q[0]")
numpy("insert", "m, two, 1, 0", "m[0], slice(2), s", "m, 13, s", "m, (0, 2), n[0], 0")
numpy("extract", "b, x", "m, n")
numpy("intersect1d setdiff1d union1d", "x, y", "m, h", "x, s")
numpy("intersect1d setdiff1d", "np.unique(x)[::-1], np.unique(y), assume_unique=True")
numpy("ix_", "k, b", "m[F(k[:2] % 3, (1, 0))]")
numpy("take", "x, k", "m, two", "c, k[:2, None] % 3, axis=1", "m, b", "x, many, mode='wrap'")
numpy("take", "x, k, mode='clip'", "m.F(-1, 1)", "m, 12", "x, []")
numpy("unique", "x", "m", "x, return_counts=True", "m, return_index=True, return_inverse=True")
numpy("unique", "x, equal_nan=False")
numpy("convolve correlate", "x, y", "x, m[0], 'same'", "m[0], h, mode='full'", "x, s", "m, x")
numpy("cross", "q[0], q[1]", "q[0], (1, 2, 3)")
numpy("dot inner vdot", "x, y", "x, h")
numpy("dot inner kron", "x, 2", "m, n[0]", "s, t")
numpy("dot matmul", "m, n.T", "q, m", "changed(lambda a: F(q, q, out=a), q)")
numpy("inner kron", "m, n", "c, m[:2]")
numpy("outer", "m[0], h[:9]", "changed(lambda a: F(q[0], n[0], out=a), m)")
numpy("fill_diagonal", *(f"changed(lambda a: F(a, {v}), m)" for v in ("s", "(1, 0)", "q", "x")))
numpy("fill_diagonal", "changed(lambda a: F(a, 1), c[:, :2, :2])", "changed(lambda a: F(a, 1), c)")

numpy(
    "linalg.cholesky linalg.det linalg.eigvalsh linalg.inv linalg.slogdet",
    "p",
    "np.stack((p, p.T))",
)
numpy("linalg.cholesky", "p, upper=True")
numpy("linalg.eigh", "F(p)[0]", "abs(F(p, UPLO='U')[1])")
numpy("linalg.eigvalsh", "p, UPLO='U'")
numpy("linalg.lstsq", "p[:, :2], p[0]", "p, p, rcond=1e-3")
numpy("linalg.matrix_power", "p, 3", "p, 0", "p, -2")
numpy("linalg.matrix_rank", "p", "np.outer(p[0], p[0] != 0)", "p, tol=0.5", "p, hermitian=True")
numpy("linalg.matrix_rank", "p, rtol=0.01")
numpy("linalg.norm", "x", "m", "x, 1", "x, ord=np.inf", "m, 1", "p, 2", "m, axis=0, keepdims=True")
numpy("linalg.pinv", "p[:2]", "p, rcond=1e-3", "p, hermitian=True", "p, rtol=1e-3")
numpy("linalg.qr", "p[:, :2]", "p, mode='r'")
numpy("linalg.solve", "p, p[0]", "p, p[::-1]")
numpy("linalg.svd", "p[:2], compute_uv=False", "abs(F(p[:2], full_matrices=False)[2])")
numpy("linalg.svd", "F(p, hermitian=True)[1]")

numpy("sort", "x", "m", "c, axis=0", "m, None", "x, kind='stable'", "x, stable=True")
numpy(
    "sort", "changed(lambda a: a.F(), m)", "changed(lambda a: a.F(axis=0), m)", "F(x)[len(x) // 2]"
)
numpy("argsort", "x, kind='stable'", "m, stable=True", "c, axis=1, stable=True")
numpy("argsort", "m, None, 'stable'")
numpy("partition", "F(x, 2)[2]", "F(m, 1, axis=0)[1]", "F(m, (0, 3))[:, 3]", "m, 4")
numpy("partition", "changed(lambda a: a.F(2), m)[:, 2]")
numpy("argpartition", "x[F(x, two)[2]]", "m[F(m, 1, axis=0)[1], np.arange(4)]")
numpy("array_split split", "m, 2, axis=1", "x, (1, 3)", "m, 2", "m, 0", "x, (many,)")
numpy("diff", "x", "x, n=2", "m, axis=0", "m, two", "x, prepend=0", "m, append=q", "x, 0", "x, -1")
numpy("expand_dims", "x, 0", "m, axis=(0, -1)", "s, 0", "m, 3")
numpy("flip", "x", "c", "c, axis=(0, 2)", "m, -1", "s")
numpy("fliplr flipud", "m", "c", "x")
numpy("interp", "x, np.unique(h), np.unique(h) ** 2", "f, np.arange(4), m[0]", "s, (0, 3), (t, 1)")
numpy(
    "interp", "f, np.arange(len(x)), x, left=s, right=1", "np.arange(-1, 5), np.arange(4), e[-4:]"
)
numpy("moveaxis", "c, 0, -1", "c, (0, 1), (2, 0)", "c, 3, 0")
numpy("ravel", "m", "s", "m.copy().T", "c.F()", "[s, t]", "c.flatten()")
numpy("reshape", "m, (2, -1)", "m.F(two, 6)", "m, 5", "s, (1, 1)", "m[0, :1], ()", "x, (-1, 1)")
numpy("reshape", "m.F(4, 2**62 + 3)", "m.F(4, int(two) * 2**61 + 3)", "m[:0], (0, -1)")
numpy("roll", "x, 2", "x, (1, 2)", "m, many", "m, -1, axis=0", "c, (1, two), (2, 1)", "x, k")
numpy("roll", "m, 1, (0, 1)", "m, (1, 2), (1, 1)", "x, -(2**63)")
numpy("searchsorted", "o, x", "o, s, side='right'", "o, m", "o, 0.1", "o.F(h)", "np.sort(e), e")
numpy("swapaxes", "c, 0, -1", "m.F(1, 0)")
numpy("transpose", "c", "c, axes=(1, 2, 0)", "c.F(2, 0, 1)", "x", "s", "m + n", "c, (0, 1)")
