"""No block is freed while it is needed, even if the collector looks at every allocation."""

import numpy as np
import pytest

import against_python
import offload as ol
from eager_collector import collecting_eagerly
from offload.testing.language import test_arena
from offload_compiler.arena import lowering


@pytest.fixture
def session():
    """None is held, since the cache must be a new one."""


def agrees(work, lanes=None):
    @ol.kernel(options={"host": {"lanes": lanes}} if lanes else {})
    def run(rows, n, out):
        i = ol.local_id() if lanes else ol.global_id()
        out[i] = work(rows[i], i, n + i)

    rows, out = np.arange(55).reshape(11, 5), np.zeros(11, np.int64)
    run.over(11, group=11 if lanes else None)(rows, 8, out)  # only a group is given vectors
    return out.tolist() == [work(rows[i], i, 8 + i) for i in range(11)]


@pytest.mark.parametrize(("with_frames", "lanes"), [(True, None), (False, 4)])
@pytest.mark.parametrize("work", test_arena.WORKS)
def test_blocks_survive(work, with_frames, lanes):
    with collecting_eagerly(with_frames=with_frames):
        assert agrees(work, lanes)


def test_a_root_that_is_left_out_would_show(monkeypatch):
    mark = lowering._Lowering._mark
    monkeypatch.setattr(lowering._Lowering, "_mark", lambda self, live: mark(self, live[1:]))
    with collecting_eagerly(with_frames=False):
        assert not agrees(test_arena.three_generations)


@pytest.mark.parametrize("seed", range(6))
def test_random_kernels_agree_with_python(seed):
    with collecting_eagerly(with_frames=seed % 2):
        against_python.check(7000 + seed)
