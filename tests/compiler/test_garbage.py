import gc

import numpy as np
import pytest

import offload as ol
from offload_compiler.pipeline import compiling


@pytest.fixture
def set_threshold():
    usual = gc.get_threshold()
    yield gc.set_threshold
    gc.set_threshold(*usual)


def test_a_compilation_collects_seldom(set_threshold):
    set_threshold(700, 10, 10)
    gc.collect(0)
    with compiling("kernel"):
        before = gc.get_stats()
        made = [[] for _ in range(10_000)]
        assert made
        assert gc.get_stats() == before


@pytest.mark.parametrize("threshold", [(500, 7, 9), (0, 10, 10), (1_000_000, 10, 10)])
def test_the_programs_threshold_outlasts_a_refused_kernel(set_threshold, threshold):
    @ol.kernel
    def refused(x):
        x[0.5] = 1

    set_threshold(*threshold)
    with pytest.raises(ol.CompileError, match="index"):
        refused.over(1, on="host")(np.zeros(1))
    assert gc.get_threshold() == threshold
