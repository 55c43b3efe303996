"""As in NumPy, an assignment whose value raises leaves its target as it was."""

import numpy as np
import pytest

import offload as ol


def in_a_loop(x, out):
    for i in range(len(x)):
        out[i, :] = x[i][x[i]] + 1


def in_a_prange(x, out):
    for i in ol.prange(len(x)):
        out[i, :] = x[i][x[i]] + 1


def powers(x, out):
    out[:] = 2 ** (5 - x)


def added_powers(x, out):
    out += 2 ** (5 - x)


@pytest.mark.parametrize(
    ("function", "length", "error"),
    [
        (in_a_loop, 1000, IndexError),
        (in_a_prange, 1000, IndexError),
        (powers, 200_000, ValueError),
        (added_powers, 200_000, ValueError),
    ],
)
def test_nothing_is_written(function, length, error):
    x, jitted = np.arange(length)[None] % 5, ol.jit(function)
    jitted(x, out := np.ones_like(x))
    function(x, wanted := np.ones_like(x))
    assert (out == wanted).all()
    x[0, :9], x[0, -1] = 3, length
    with pytest.raises(error):
        jitted(x, out)
    assert (out == wanted).all()
