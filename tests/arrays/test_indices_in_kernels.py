"""Random indices of slices, integers, arrays and masks, read and written in a kernel.

All the axes are as long, so that taking the wrong one fails no check.
"""

import random

import numpy as np
import pytest

import offload as ol
from differential import define

AXES, LENGTH = 4, 3
PLAIN = [":", ":", "1:", "::-1", "0", "-1", "k[0]"]
PICKING = ["k", "k", "[2, 0]", "k[:, None]", "range(1, 3)", "line", "plane", "plane", "plane.T"]


def random_index(rng):
    parts = [rng.choice(PICKING), *rng.choices(PLAIN * 2 + PICKING, k=rng.randrange(3))]
    parts += rng.choice([[], [], ["None"], ["..."]])
    rng.shuffle(parts)
    return ", ".join(parts)


def given():
    line, plane = np.array([True, False, True]), np.zeros((LENGTH, LENGTH), bool)
    plane[[0, 2], [1, 0]] = True
    a = np.arange(LENGTH**AXES).reshape((LENGTH,) * AXES)
    return {"a": a, "k": np.array([-1, 1]), "line": line, "plane": plane}


def valid_indices(rng):
    while True:
        try:
            eval(f"a[{(index := random_index(rng))}]", given())
        except IndexError:
            continue
        yield index


@pytest.mark.parametrize("seed", range(2))
def test_indices_read_and_write_what_numpys_do(seed):
    lines, count = ["def kernel(a, k, line, plane, out):"], 5
    for row, index in zip(range(count), valid_indices(random.Random(seed)), strict=False):
        lines += [
            f"    taken = a[{index}]",
            f"    out[{row}, : taken.size + taken.ndim] = np.append(taken, taken.shape)",
            f"    a[{index}] = taken * 2 % 1009 + {row}",
        ]
    function = define("\n".join(["import numpy as np", *lines, ""]))
    expected, actual = ([*given().values(), np.zeros((count, 200), int)] for _ in range(2))
    function(*expected)
    ol.kernel(function, options={"host": {"lanes": 1}}).over(1, on="host")(*actual)
    assert actual[0].tolist() == expected[0].tolist(), lines
    assert actual[-1].tolist() == expected[-1].tolist(), lines
