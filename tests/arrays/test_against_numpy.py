"""Operations on Arrays of random shapes, layouts and indices, with NumPy as the judge."""

import operator

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import offload as ol
from array_cases import DTYPES, SHAPES, agree, examples, operands

pytestmark = pytest.mark.usefixtures("no_host_calls")

BINARY = "add sub mul truediv floordiv mod pow and or xor lshift rshift".split()
OPERATORS = [f"__{name}__" for name in (*BINARY, *(f"i{name}" for name in BINARY))]
OPERATORS += "__lt__ __le__ __eq__ __ne__ __gt__ __ge__".split()
SHAPE_PAIRS = hnp.mutually_broadcastable_shapes(num_shapes=2, max_dims=4, min_side=0, max_side=3)
AXES = st.none() | st.integers(-3, 3)


def dtypes_for(device, *few):
    return DTYPES if device.platform.name == "host" else few


def test_operators(device):
    @examples(device, 200, 15)
    @given(st.data(), st.sampled_from(OPERATORS), st.sampled_from(["both", "left", "right"]))
    def check(data, name, arrays):
        shapes = data.draw(SHAPE_PAIRS.map(lambda b: b.input_shapes) | st.tuples(SHAPES, SHAPES))
        a, b = (data.draw(operands(shape, DTYPES[:-2])) for shape in shapes)
        number = data.draw(st.sampled_from([2, -1, 300, 0.5, True, np.int8(3), np.float32(2)]))
        function = getattr(operator, name)
        if "pow" in name:  # NumPy stops partway at a negative power, and squares bools apart
            b = abs(b[0].astype("i1"))[...], b[1]
            a = a[0].astype(np.result_type(a[0], "i1")), a[1]
        if arrays == "both":
            agree(device, function, a, (np.asarray(b[0]), b[1]))
        elif arrays == "left":
            agree(device, lambda x: function(x, number), a)
        else:
            agree(device, lambda x: function(number, x), (np.asarray(b[0]), b[1]))

    check()


@st.composite
def keys(draw, shape):
    """Any index, and now and then a bad one. Its arrays are NumPy's."""
    parts, axis, picks = [], 0, draw(st.sampled_from([(), (3,), (3,), (2, 3), (0,)]))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    kinds = ["slice", "indices", "indices", "mask", "int", "list", "new", "rest", "bad"]
    for kind in draw(st.lists(st.sampled_from(kinds), min_size=1, max_size=len(shape) + 1)):
        extent = shape[axis] if axis < len(shape) else 1
        if kind == "mask":
            count = draw(st.integers(0, 2))
            parts.append(np.asarray(rng.random(shape[axis : axis + count]) < 0.6))
            axis += count
        elif kind in ("new", "rest"):
            parts.append(None if kind == "new" else ...)
        else:
            indices = np.asarray(rng.integers(-extent, max(extent, 1), picks))
            wrong = draw(st.sampled_from([indices + 2 * extent + 1, indices / 2, np.ones(9, "?")]))
            choices = {"indices": indices, "list": indices.tolist(), "bad": np.asarray(wrong)}
            choices |= {"int": extent // 2 - 1, "slice": draw(st.slices(extent))}
            parts.append(choices[kind])
            axis += 1
    return tuple(parts)


def placed_like(array, key, on_device):
    if isinstance(array, np.ndarray) or not on_device:
        return key
    return tuple(array.device.array(p) if isinstance(p, np.ndarray) else p for p in key)


INDEXED = hnp.array_shapes(min_dims=1, max_dims=4, min_side=1, max_side=4)


def test_indexing(device):
    @examples(device, 300, 150)
    @given(st.data(), INDEXED, st.booleans())
    def check(data, shape, on_device):
        a, key = data.draw(operands(shape, ("f8", "c16"))), data.draw(keys(shape))
        agree(device, lambda x: x[placed_like(x, key, on_device)], a)

    check()


def test_assignment(device):
    @examples(device, 300, 150)
    @given(st.data(), INDEXED, st.booleans())
    def check(data, shape, on_device):
        a = data.draw(operands(shape))
        key = data.draw(keys(shape) | hnp.basic_indices(shape).map(np.index_exp.__getitem__))
        try:
            selected = np.empty(shape)[key].shape
        except IndexError:
            selected = ()
        fitting = st.just(selected) | st.integers(0, 3).map(lambda n: selected[n:])
        value = data.draw(operands(fitting | st.just((7,))))

        def assign(x, v):
            x[placed_like(x, key, on_device)] = v if v.ndim else v.item()

        if value[0].size != 1 or not value[0].ndim:  # NumPy deprecates the others for one element
            agree(device, assign, a, value)

    check()


def test_overlapping_views(device):
    @examples(device, 100, 30)
    @given(st.slices(6), st.slices(6), st.sampled_from([operator.iadd, np.copyto]))
    def check(target, source, function):
        block = np.arange(36.0).reshape(6, 6), lambda whole: whole
        agree(device, lambda x: function(x[target], x.T[source]), block)

    check()


REDUCTIONS = "sum prod min max any all mean var std argmin argmax cumsum cumprod".split()


@pytest.mark.parametrize("name", REDUCTIONS)
def test_reductions(device, name):
    @examples(device, 30, 6)
    @given(operands(dtypes=dtypes_for(device, "f8")), st.data())
    def check(a, data):
        is_plain = name[:3] not in ("arg", "cum")
        options = {"axis": data.draw(AXES | st.sampled_from([(0, -1), ()]) if is_plain else AXES)}
        options |= {} if name[:3] == "cum" else {"keepdims": data.draw(st.booleans())}
        agree(device, lambda x: getattr(x, name)(**options), a)

    check()


def test_products(device):
    @examples(device, 60, 12)
    @given(st.data(), st.sampled_from([operator.matmul, np.dot, np.inner, np.vecdot]))
    def check(data, function):
        fitting = hnp.mutually_broadcastable_shapes(signature=np.matmul.signature, max_side=4)
        shapes = data.draw(fitting.map(lambda b: b.input_shapes) | st.tuples(SHAPES, SHAPES))
        agree(device, function, *(data.draw(operands(shape)) for shape in shapes))

    check()


SIZED_BY_DATA = """
    x.tolist(), x.tobytes(), str(x); 3 in x; x.item(); x.item(n); bool(x); float(x), f"{x:.1f}"
    np.repeat(x.ravel(), np.arange(x.size) % 3); np.sort(x, axis); np.argsort(x, axis, "stable")
    np.unique(x); np.unique(x, True, True, True); np.unique_counts(x[..., :0]); np.nonzero(x)
    np.searchsorted(np.sort(x, None), x, "right" if axis else "left"); np.flatnonzero(x); x.sort()
    np.allclose(x, x + 1e-9); np.array_equal(x, x + 0); np.concatenate([x, np.array(x), x], axis)
"""
RECORDABLE = """
    x.T; x.mT; x.reshape(-1); x.reshape(2, -1, order="F"); np.reshape(x, (1, 4)); x.ravel()
    x.flatten("F"); x.copy(), np.copy(x); x.astype("i4"); x.view("i8"); x.view("u1"); x.real, x.imag
    list(x), len(x); np.flip(x, axis); np.squeeze(x, axis); np.moveaxis(x, n, -1); np.diagonal(x)
    np.array_split(x, 2, n); np.unstack(x); np.atleast_2d(x)
    np.broadcast_arrays(x, x[..., None, :1]); x == 2**70
    np.zeros_like(x), np.ones_like(x, "i1"), np.full_like(x, 2.5); np.stack([x, x], n)
    np.hstack([x, x]); np.vstack([x, x]); np.append(x, x, axis); np.roll(x, -2, axis)
    np.tile(x, (2, 1, 2)); np.repeat(x, 2, axis); np.take(x, [[0, -1]], axis); np.meshgrid(x, x, x)
    np.diff(x, 2, n, prepend=1.0); np.tril(np.atleast_2d(x), n); np.triu(np.atleast_2d(x), n)
    np.take_along_axis(x, x.argmax(n, keepdims=True), n); np.where(x > 0, x, -1); x.clip(-1, 2)
    np.round(x / 3, 1); np.isclose(x, 1); np.linalg.norm(x, axis=axis); np.count_nonzero(x, axis)
    np.add.reduce(x, axis); np.maximum.accumulate(x, n); np.add.outer(x, x); divmod(x, 3); x.trace()
    np.multiply(x, 2, out=x, where=x > 0); np.add.at(x, [0, 0, -1], 1.5); np.outer(x, x); x**0.5
    np.cumulative_sum(x, axis=axis, include_initial=True); np.vdot(x, x); np.ptp(x, axis)
    x.__setitem__(x > 0, -1.5); x.__setitem__(np.s_[..., ::2], x[..., :1]); x.fill(x.sum()); -abs(x)
"""


def calls(text):
    return [call.strip() for line in text.strip().splitlines() for call in line.split(";")]


def check_call(device, call, settings, recorded=False):
    @settings
    @given(operands(), AXES)
    @example((np.array([[2.0, -1, 0], [3, 3, -4]]), lambda whole: whole.T), 1)
    def check(a, axis):
        names = {"np": np, "axis": axis, "n": axis or 0}
        agree(device, lambda x: eval(call, names | {"x": x}), a, recorded=recorded)

    check()


@pytest.mark.parametrize("call", calls(SIZED_BY_DATA) + calls(RECORDABLE))
def test_functions(device, call):
    check_call(device, call, examples(device, 10, 2))


@pytest.mark.parametrize("call", calls(RECORDABLE))
def test_functions_in_a_graph(call):
    """There even the host uses kernels."""
    check_call(device := ol.device("host"), call, examples(device, 1, 1), recorded=True)
