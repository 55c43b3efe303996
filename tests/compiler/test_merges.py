"""What it costs that a Python number keeps its value beside a narrower type."""

import math

import numpy as np
import pytest

import offload as ol


def running_sum(row):
    total = 0.0
    for value in row:
        total += value
    return total


def least(row):
    best = math.inf
    for value in row:
        best = min(best, value)
    return best


def smooth_step(row):
    t = min(max(row[0], 0.0), 1.0)
    return t * t * (3 - 2 * t)


def best_stretch(row):
    left = best = 0
    for value in row:
        left = max(0, left + value, left - 2)
        best = max(best, left)
    return best


@pytest.mark.parametrize(
    ("function", "dtype"),
    [(running_sum, "f4"), (least, "f4"), (smooth_step, "f4"), (best_stretch, "i4")],
)
def test_constants_that_change_no_result_leave_only_the_narrow_number(function, dtype):
    @ol.kernel(options={"host": {"lanes": 1}})
    def kernel(rows, out):
        out[ol.global_id()] = function(rows[ol.global_id()])

    rows, out = (np.arange(200).reshape(4, 50) % 7 - 3).astype(dtype), np.zeros(4, dtype)
    kernel.over(4)(rows, out)
    assert out.tolist() == [function(row) for row in rows]
    text = kernel.inspect(rows, out).ir
    carried = [line.partition(" with ")[2] for line in text.splitlines()]
    assert "float64" not in text
    assert not any("int64" in line for line in carried)
