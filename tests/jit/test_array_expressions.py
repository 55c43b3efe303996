"""Array statements are fused into sweeps, and still give what NumPy does."""

import ctypes
import tracemalloc

import numpy as np
import pytest

import offload as ol

GENERATOR = np.random.default_rng(0)
M = GENERATOR.random((150, 160))


def check(function, *args, how="parallel"):
    """`how`: what becomes of its last line. The results must have NumPy's very bits."""
    ours, theirs = ([np.copy(a) if np.ndim(a) else a for a in args] for _ in range(2))
    jitted = ol.jit(function)
    for found, expected in zip((jitted(*ours), *ours), (function(*theirs), *theirs), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)
        assert getattr(found, "strides", None) == getattr(expected, "strides", None)
    report = jitted.inspect(*args)
    assert list(report.lines.values())[-1].how == how, report


@pytest.mark.parametrize("dtype", ["f8", "f4", "i4", "u1", "c16"])
def test_types_are_numpys(dtype):
    check(lambda a, s: (a + 3) * s - np.where(a == 2, a, 1), (M * 9).astype(dtype), 2)


def test_layouts_and_broadcasting():
    def combine(a, column, row):
        return a * 2 + np.sqrt(column + 1) * row

    check(combine, np.asfortranarray(M), M[:, :1], M[0])
    check(combine, M.reshape(10, 15, 4, 40), M[:15, :1, None], M[:10, None, None, :40])


def test_temporaries_take_no_memory():
    def distance(x, y):
        dx = x - y
        square = dx * dx
        return np.sqrt(square + 1) / (dx * 0 + 2)

    x, y = GENERATOR.random((2, 100_000))
    check(distance, x, y)
    (jitted := ol.jit(distance))(x, y)
    tracemalloc.start()
    jitted(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * x.nbytes


def test_repeated_sweep_sees_what_has_changed():
    def update(a, b, column, s):
        a[1:] = b[1:] * s + np.sqrt(column[1:]) * a[1:]

    def cases(m):
        other = m[:150] + 1
        yield from [(m[:150], other, other[:, :1], 2)] * 2
        yield m[1:], m[:-1], other[:, :1], 2
        yield m[:150], other, m[1:, :1], 2
        yield m[:150], other, other[:, :1], 2**70
        yield m[:150], other.astype(np.float32), other[:, :1], 0.1
        yield from [(m[:150], other, m[1:, :1], 0.5)] * 4
        yield m[1:], m[:-1], m[:-1, :1], 0.5

    jitted, (ours, theirs) = ol.jit(update), np.stack([np.vstack([M, M[0]])] * 2)
    for mine, plain in zip(cases(ours), cases(theirs), strict=True):
        jitted(*mine), update(*plain)
        np.testing.assert_array_equal(ours, theirs)


def test_large_histogram_is_numpys():
    def counts(x, w):
        return *np.histogram(x, 100), np.histogram(x, bins=7, range=(0.1, 0.5), weights=w)[0]

    x, w = np.round(GENERATOR.random((2, 70_000)) * [[1], [9]], 2)
    for found, expected in zip(ol.jit(counts)(x, w // 1), counts(x, w // 1), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)
    with pytest.raises(ValueError, match="not finite"):
        ol.jit(counts)(np.append(x, np.nan), w)


@pytest.mark.parametrize(("factor", "size"), [(1e-8, 1e20), (1e8, 1e-24)])
def test_scaled_product_keeps_its_range(factor, size):
    m = (M * size).astype(np.float32)
    product = ol.jit(lambda m, x: factor * m @ x)(m, m[0])
    np.testing.assert_allclose(product, factor * m @ m[0], rtol=1e-5)


def test_overlap_is_resolved_as_numpy_does():
    def in_place(a):
        a[1:] = a[:-1] * 2 + a[1:]
        a[:, 1:-1] += a[:, 2:] - a[:, :-2]
        a[...] = np.minimum(a, np.add.outer(a[:, 3], a[3]))

    check(in_place, M)


def test_assignment_through_a_mask():
    def clamp(a, b):
        low = b < 0.3
        a[low] = a[low] * 2 - b[low]

    check(clamp, M, M[::-1])


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda a: a.astype(np.uint8) * 2 + 300, OverflowError),
        (lambda a: a * 2 + a[1:], ValueError),
        (lambda a: (a + 1) & 3, TypeError),
    ],
)
def test_numpy_says_what_is_wrong(function, error):
    with pytest.raises(error) as caught:
        ol.jit(function)(M)
    assert not isinstance(caught.value, ol.OffloadError)


def test_update_keeps_numpys_rule_of_casting():
    def add(a):
        a += a * 0.5 + 1

    with pytest.raises(TypeError, match="same_kind"):
        ol.jit(add)(M.astype(int))


def test_other_classes_keep_their_operators():
    masked = np.ma.masked_less(M, 0.5)
    assert (ol.jit(lambda a: a * 2 + a)(masked).mask == masked.mask).all()
    assert ol.jit(lambda a, b: a * 2 + b)("x", "y") == "xxy"


def test_errstate_is_obeyed():
    def strict(a):
        with np.errstate(divide="raise"):
            return (a + 1) / (a * 0)

    with pytest.raises(FloatingPointError):
        ol.jit(strict)(M)


def test_products_agree():
    def products(alpha, a, stack):
        return alpha * a @ a[0], stack @ a[:40]

    args = 1.5, M, M.reshape(20, 30, 1, 40)
    for pair in zip(ol.jit(products)(*args), products(*args), strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-13, strict=True)


def unowned(array):
    """As f2py gives a module's array: it has no base, and its memory is not its own."""
    word = ctypes.c_void_p
    opened = ctypes.PYFUNCTYPE(ctypes.POINTER(word), ctypes.py_object, word)
    table = opened(("PyCapsule_GetPointer", ctypes.pythonapi))(
        np._core._multiarray_umath._ARRAY_API, None
    )
    new = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, *[word] * 8)(
        table[93]
    )  # PyArray_New
    shape, flags = array.ctypes.shape, array.flags.num & ~4
    return new(np.ndarray, 1, shape, array.dtype.num, None, array.ctypes.data, 0, flags, None)


def test_arrays_that_have_no_base_may_still_overlap():
    def shift(target, source):
        target[1:] = source[:-1] * 0.5 + 1

    jitted, ours, theirs = ol.jit(shift), M.flatten(), M.flatten()
    for _ in range(3):
        jitted(unowned(ours), unowned(ours))
        shift(theirs, theirs)
    np.testing.assert_array_equal(ours, theirs)
