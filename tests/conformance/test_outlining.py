"""Stretches of a long function become functions of their own, with the same results and faults."""

import numpy as np
import pytest

import differential
import offload as ol
from offload_compiler.llvm import outlining

SEARCH = """\
def search(xs, value):
    low, high = 0, len(xs) - 1
    while high - low > 1:
        middle = (low + high) // 2
        if xs[middle] > value:
            high = middle
        else:
            low = middle
    return low
"""


def test_a_kernel_with_many_inlined_loops_is_split():
    steps = "".join(f"    at += search(xs, ys[(at + {k}) % 7])\n" for k in range(120))
    source = f"{SEARCH}def kernel(xs, ys, out):\n    at = 0\n{steps}    out[0] = at\n"
    function = differential.define(source)
    kernel = ol.kernel(function, options={"host": {"lanes": 1}})
    xs, ys = np.arange(50.0), np.random.default_rng(0).uniform(0, 50, 7)
    function(xs, ys, expected := np.zeros(1))
    assert kernel.inspect(xs, ys, expected, on="host").llvm.count("define internal") > 3
    kernel.over(1, on="host")(xs, ys, out := np.zeros(1))
    assert out == expected
    with pytest.raises(IndexError, match=r"index 4 is out of bounds for shape \(4,\)"):
        kernel.over(1, on="host")(xs, ys[:4], out)


@pytest.mark.parametrize("seed", range(3))
def test_random_kernels_in_the_shortest_stretches(seed, monkeypatch, tmp_path):
    monkeypatch.setenv("OFFLOAD_CACHE", str(tmp_path))
    for name, blocks in {"LONG": 0, "SHORTEST": 2, "LONGEST": 12}.items():
        monkeypatch.setattr(outlining, name, blocks)
    differential.check(seed, 6, [{"lanes": 1}, {"lanes": 8}])
