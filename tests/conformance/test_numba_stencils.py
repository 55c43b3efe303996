"""A `@stencil` that an `ol.jit` function calls is compiled here, and gives what Numba's does."""

import numpy as np
import pytest

import offload as ol

numba = pytest.importorskip("numba")
M = np.random.default_rng(0).integers(0, 9, (12, 10)).astype(np.float32)


@pytest.fixture(autouse=True)
def never_run_by_numba(monkeypatch):
    monkeypatch.delattr(numba.stencils.stencil.StencilFunc, "_stencil_wrapper")


def assert_same(ours, wanted):
    np.testing.assert_array_equal(ours, wanted, strict=True)


@numba.stencil(cval=np.nan, standard_indexing=("weights",))
def weighted(a, b, weights):
    down = 2
    return weights[0] * a[-1, 0] + weights[1] * a[down, 1] + b[0, 0]


@numba.stencil(neighborhood=((-2, 0),))
def trailing(a):
    total = 0
    for k in range(-2, 1):
        total += a[k]
    return total + a[-1:1].max()


def test_the_neighbourhood_is_inferred_and_the_border_filled():
    apply = ol.jit(numba.njit(lambda a, b, w: weighted(a, b, w)))
    wanted, w = np.full_like(M, np.nan), np.array([2, 3], np.float32)
    wanted[1:-2, :-1] = 2 * M[:-3, :-1] + 3 * M[3:, 1:] + M[1:-2, :-1]
    assert_same(apply(M, M, w), wanted)
    assert_same(apply(M[:2], M, w), np.full_like(M[:2], np.nan))
    with pytest.raises(ValueError, match="b is smaller than a"):
        apply(M, M[:3], w)


def test_it_is_compiled_into_a_loop_and_leaves_the_border_of_out():
    @ol.jit
    @numba.njit(parallel=True)
    def rows(m):
        out = np.full(m.shape, -1.0)
        for i in numba.prange(len(m)):
            trailing(m[i], out=out[i])
        return out, trailing(m[0])

    wanted = np.full(M.shape, -1.0)
    wanted[:, 2:] = M[:, :-2] + M[:, 1:-1] + M[:, 2:] + np.maximum(M[:, 1:-1], M[:, 2:])
    out, first = rows(M)
    assert_same(out, wanted)
    assert_same(first, np.maximum(wanted[0], 0))
    assert "parallel" in rows.inspect(M)


def test_an_inline_stencil_sees_the_variables_around_it():
    @ol.jit
    @numba.njit(parallel=True)
    def ahead(x, by, scale):
        return numba.stencil(lambda a: scale * a[by], cval=7)(x)

    for by, scale in [(1, 2), (3, 5)]:
        assert_same(ahead(np.arange(6), by, scale), np.r_[scale * np.arange(by, 6), [7] * by])


def test_an_index_that_varies_needs_a_neighbourhood():
    vague = numba.stencil(lambda a, k: a[k])
    with pytest.raises(ol.CompileError, match="give the stencil a neighborhood"):
        ol.jit(lambda x: vague(x, 1))(M[0])
