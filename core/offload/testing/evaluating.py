"""Running a plain function as a kernel, one element of its inputs to a work-item."""

import numpy as np

import offload as ol


def _apply(function, inputs, out):
    i = ol.global_id()
    if len(inputs) == 1:
        out[i] = function(inputs[0][i])
    elif len(inputs) == 2:
        out[i] = function(inputs[0][i], inputs[1][i])
    else:
        out[i] = function(inputs[0][i], inputs[1][i], inputs[2][i])


def each(function, *inputs, dtype=np.float64, on=None, **settings):
    inputs = tuple(map(np.ascontiguousarray, np.broadcast_arrays(*map(np.atleast_1d, inputs))))
    out = np.empty(len(inputs[0]), dtype)
    ol.kernel(_apply, **settings).over(len(out), on=on)(function, inputs, out)
    return out


def keeping_subnormals(dtype):
    """The mildest `math` that does so on the default device."""
    return "strict" if f"{np.dtype(dtype)} subnormals" in ol.device().info["lacks"] else "default"


def assert_same(actual, expected):
    """Equal, with nan matching nan and the signs of zeros told apart."""
    with np.errstate(invalid="ignore"):  # AArch64 flags the cast of a signalling nan
        actual, expected = np.asarray(actual), np.asarray(expected, actual.dtype)
    np.testing.assert_array_equal(actual, expected)
    if actual.dtype.kind == "f":
        np.testing.assert_array_equal(*(np.signbit(x[x == 0]) for x in (actual, expected)))
