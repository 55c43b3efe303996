"""Judges an Array by NumPy: one function gets both, and must give, write and raise the same."""

import os
import warnings

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import offload as ol

DTYPES = "? i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8 c8 c16".split()
SHAPES = hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4)
_ERRORS = (np.exceptions.AxisError, IndexError, OverflowError, TypeError, ValueError)


def examples(device, on_host, with_kernels):
    """Each new kernel takes a third of a second. EVERY_TARGET=1 tries ten times as many."""
    count = on_host if device.platform.name == "host" else with_kernels
    return settings(
        max_examples=count * (10 if os.environ.get("EVERY_TARGET") else 1),
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.explicit, Phase.generate],
        suppress_health_check=list(HealthCheck),
    )


def hard_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        low, high, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, 8 * dtype.itemsize
        values = (0, 1, 2, 3, 7, bits - 1, bits, 100, -1, -2, -7, low, low + 1, high)
        return np.array([value for value in values if value >= low], dtype)
    if dtype.kind == "f":
        return np.array([0, -0.0, 0.5, 1, -1, 2.5, -3.25, 1e-3, 99, np.inf, -np.inf, np.nan], dtype)
    return np.array([0, 1, -2, 1j, 0.5 - 1.5j, -3 + 0.25j, np.inf, complex(0, np.nan)], dtype)


@st.composite
def operands(draw, shapes=SHAPES, dtypes=("f8",)):
    """A block of small numbers, and the function that makes a view of it in some layout."""
    shape = draw(shapes) if isinstance(shapes, st.SearchStrategy) else shapes
    dtype, seed = np.dtype(draw(st.sampled_from(dtypes))), draw(st.integers(0, 99))
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 2, -1])) for _ in shape]
    stored = [shape[axis] * abs(steps[axis]) for axis in order]
    numbers = np.random.default_rng(seed).integers(-4, 5, (2, *stored))
    block = np.array(numbers[0] + 1j * numbers[1] if dtype.kind == "c" else numbers[0]).astype(
        dtype
    )
    key = (*(slice(None, None, step) for step in steps), ...)
    return block, lambda whole: whole.transpose(np.argsort(order).tolist())[key]


def assert_close(found, expected):
    if expected.dtype.kind in "fc":
        tolerance = 4 if expected.dtype.char == "e" else 64
        tolerance *= np.finfo(expected.dtype).eps
        np.testing.assert_allclose(found, expected, tolerance, tolerance, strict=True)
    else:
        np.testing.assert_array_equal(found, expected, strict=True)


def _assert_alike(found, expected, device):
    if isinstance(expected, np.ndarray | np.generic):
        assert isinstance(found, ol.Array)
        assert found.device is device
        assert_close(found.numpy(), np.asarray(expected))
    elif isinstance(expected, tuple | list):
        assert type(found) is type(expected)
        for pair in zip(found, expected, strict=True):
            _assert_alike(*pair, device)
    else:
        assert (type(found), found) == (type(expected), expected)


def agree(device, function, *given, recorded=False):
    """`given` are from `operands`. With `recorded`, the Arrays' side is captured and replayed."""
    blocks, ours = [block.copy() for block, _ in given], [device.array(block) for block, _ in given]

    def call(wholes):
        return function(*(view(whole) for whole, (_, view) in zip(wholes, given, strict=True)))

    def run():
        if not recorded:
            return call(ours)
        with (queue := device.queue()).capture() as graph:
            result = call(ours)
        unrun = [array.numpy() for array in ours]
        assert all(np.array_equal(a, block) for a, (block, _) in zip(unrun, given, strict=True))
        graph.launch()
        queue.synchronize()
        return result

    with warnings.catch_warnings(action="ignore"):
        try:
            expected = call(blocks)
        except _ERRORS as error:
            with pytest.raises(next(kind for kind in _ERRORS if isinstance(error, kind))):
                run()
        else:
            _assert_alike(run(), expected, device)
    for array, block in zip(ours, blocks, strict=True):
        assert_close(array.numpy(), block)
