"""New arrays are in C order. Where NumPy's other order would show, the kernel raises."""

import numpy as np
import pytest

import offload as ol
from differential import define

IN_ROWS = np.arange(6.0).reshape(2, 3)
IN_COLUMNS = np.asfortranarray(np.arange(600.0).reshape(20, 30))


def kernel_of(line):
    return define(f"import numpy as np\ndef kernel(m, out):\n    {line}\n")


@pytest.mark.parametrize(
    ("line", "m"),
    [
        ("t = m.T * 2; t.ravel()[0] = 7; out[0] = t[0, 0]", IN_ROWS),
        ("t = m * 2; t.ravel()[0] = 7; out[0] = t[0, 0]", IN_COLUMNS),
        ("t = np.abs(m.T) + 1; r = t.T.reshape(-1); t[0, 0] = 5; out[0] = r[0]", IN_ROWS),
        ("t = np.copy(m); np.ascontiguousarray(t)[0, 0] = 5; out[0] = t[0, 0]", IN_COLUMNS),
        ("out[0] = (m.T + 1).strides[0]", IN_ROWS),
    ],
)
def test_an_order_that_shows_is_refused(line, m):
    with pytest.raises(ValueError, match=r"not lay this array out in C order.*\.copy\(\)"):
        ol.kernel(kernel_of(line)).over(1)(m, np.zeros(1))


@pytest.mark.parametrize(
    ("line", "m"),
    [
        ("t = m * 2; t.ravel()[0] = 7; out[0] = t[0, 0]", IN_ROWS),
        ("t = (m.T * 2).copy(); t.ravel()[0] = 7; out[0] = t[0, 0]", IN_ROWS),
        ("t = m * 2; t[0, 1] = 3; out[0] = t.ravel()[1]", IN_COLUMNS),
        ("r = (m.T * 2).ravel(); r[0] = 1; out[0] = r[:2].sum()", IN_ROWS),
        ("for k in range(3): t = np.abs(m.T); out[0] += t.ravel()[k]", IN_ROWS),
    ],
)
def test_one_that_does_not_gives_numpys_result(line, m):
    (plain := kernel_of(line))(m, expected := np.zeros(1))
    ol.kernel(plain).over(1)(m, out := np.zeros(1))
    assert out == expected
