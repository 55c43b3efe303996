"""Arrays of any size give NumPy's results, and the passes of `lower/` change only their memory."""

import numpy as np
import pytest

import offload as ol
from differential import define

OFF = "fuse-maps,fuse-filters,in-place"
HEAD = """\
import numpy as np, offload as ol
TABLE, OTHER = np.arange(300.0), np.ones(300)
def total(v):
    return v.sum()
def scaled(v):
    return np.tanh(v) * 2
"""
NEED_NO_MEMORY = [
    "out[:] = x * 2 + np.sqrt(y)",
    "out += x * y",
    "x[:] = x * x + y",
    "out[0] = np.sum(x * y) + total(scaled(x))",
    "v = x + 1\nv = 0.5 * (v + x / v)\nv = 0.5 * (v + x / v)\nout[0] = v.max()",
    "out[0] = np.std(x * 2)",
    "out[0] = x[x > 0.5].sum() + np.mean(y[x < 0.5] ** 2) + len(x[y > 0.9])",
    "out[:] = x[k] + y[k]",
    "out[:] = np.tanh(m @ x) + m.sum(0)",
    "m[:] = np.exp(x)[:, None] * (y + 1)",
    "out[0] = (m * 2).T[3, -1] + np.exp(x)[-2]",
    "out[x > 0.5] = 3",
    "out[0] = sum(np.exp(x))",
    "v = x * 2\nout[:] = v\ny[:] = v",
    "out[k] = x",
    "v = TABLE if x[0] > 2 else OTHER if x[1] > 2 else x\nout[:] = v * 2",
]
NEED_MEMORY = [
    "v = x * 2\nout[0] = total(v)\nx[0] = 100\nout[1] = total(v)",
    "v = m * 2\nfor column in v.T: column -= column.mean()\nout[:] = v[0]",
    "x[:] = x[::-1]",
    "x[1:] += x[:-1]",
    "m -= m[0]",
    "m[:] = m.T * 2",
    "x[k] += 1",
    "x[:] = m @ x",
    "out[:] = np.tanh(m @ np.tanh(m @ x))",
    "v = np.exp(x)\nout[:] = v / v.sum()",
    "out[0] = np.max(np.cumsum(x))",
    "v = x[: k[0] + 5]\nfor _ in range(3): v = np.append(v, v[::2] + 1)\nout[0] = v.sum()",
    "out[:] = x[np.argsort(np.round(y, 1), stable=True)]",
    "out[:] = np.isin(k, k[::2] + 1)",
    "out[0] = np.concatenate([x[:n] for n in range(k[0] + 1)]).sum()",
    "out[:] = np.vstack([x * n for n in range(k[0] % 4 + 1)]).sum(0)",
    "out[:] = np.array([x + n for n in range(k[0] % 4 + 1)])[-1]",
    "out[:] = m.T.ravel()[:300] + m[:, :100].reshape(-1, 50)[:300, 1]",
    "n = k[0] % 3 + 2\nout[0] = np.linalg.qr(m[:n, : n * n].copy().reshape(n, n, n))[1].sum()",
    "a, b = np.mgrid[0 : len(x), 1:2:300j]\nm[:] = a * b\nout[:] = np.mgrid[:600:2]",
    "a, b = np.ogrid[: len(x), 0:3:0.01]\nm[:] = a - b",
]


def arguments(seed=0):
    rng = np.random.default_rng(seed)
    return [
        np.zeros(300),
        *rng.random((2, 300)).copy(),
        rng.random((300, 300)) / 99,
        rng.permutation(300),
    ]


def function_of(body):
    lines = "".join(f"    {line}\n" for line in body.split("\n"))
    return define(f"{HEAD}def kernel(out, x, y, m, k):\n{lines}")


def results_of(function):
    ol.kernel(function).over(1)(*(given := arguments()))
    return given


def allocates(function, *given):
    return "allocate" in ol.kernel(function).inspect(*given or arguments()).ir


@pytest.mark.parametrize("body", NEED_NO_MEMORY + NEED_MEMORY)
def test_the_results_are_numpys(body):
    (function := function_of(body))(*(wanted := arguments()))
    for got, want in zip(results_of(function), wanted, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-11, atol=1e-14)


@pytest.mark.parametrize("body", NEED_NO_MEMORY)
def test_fusion_spares_the_memory_and_changes_no_bit(body, monkeypatch):
    fused = results_of(function := function_of(body))
    assert not allocates(function)
    monkeypatch.setenv("OFFLOAD_DISABLE_PASSES", OFF)
    assert allocates(function)
    assert all(map(np.array_equal, results_of(function), fused))


@pytest.mark.parametrize("body", ["out[0] = x[k + 1][0]", "x[k + 1]", "out[0] = (x * 2)[300]"])
def test_an_element_that_nothing_reads_still_fails(body):
    with pytest.raises(IndexError, match="index 300 is out of bounds"):
        results_of(function_of(body))


def test_a_handler_sees_nothing_of_an_assignment_that_failed():
    out, *_ = results_of(function_of("try: out[:] = x[k + 1]\nexcept IndexError: out[0] = 1"))
    assert out.tolist() == [1] + [0] * 299


def test_arguments_that_overlap_get_code_of_their_own():
    @ol.kernel
    def shift(target, source):
        target[:] = source * 2

    launch, line = shift.over(1), np.arange(400.0)
    views = [np.s_[:300], np.s_[1:301], np.s_[7:307], np.s_[299::-1], np.s_[100:]]
    for target in views:
        for source in views:
            for _ in range(4):  # so that the fast path has learnt the launch that is apart
                launch(np.zeros(400)[target], line[source])
            got, want = line.copy(), line.copy()
            launch(got[target], got[source])
            want[target] = want[source] * 2
            assert (got == want).all()


def test_work_items_lose_no_update_of_a_whole_array():
    @ol.kernel
    def add(rows, first, second):
        first += rows[ol.global_id()]
        second[:] = second + rows[ol.global_id()]

    add.over(2000)(np.ones((2000, 300)), first := np.zeros(300), second := np.zeros(300))
    assert (first == 2000).all()
    assert (second == 2000).all()


def test_a_diagonal_is_a_view_that_cannot_be_written():
    out, *_, m, _ = results_of(function_of("v = m.diagonal()\nm *= 2\nout[:] = v"))
    assert (out == m.diagonal()).all()
    with pytest.raises(ValueError, match="read-only"):
        results_of(function_of("np.diag(m)[0] = 1"))


def test_a_small_array_that_starts_as_an_arguments_row_stays_out_of_the_arena():
    def step(states, F):
        x = states[ol.global_id()]
        for _ in range(len(states)):
            x = F @ x
        states[ol.global_id()] = x

    given = np.ones((20, 3)), np.eye(3) * 2
    ir = ol.kernel(step).inspect(*given).ir
    assert "allocate" not in ir
    assert "storage" not in ir
    ol.kernel(step).over(20)(*given)
    assert (given[0] == 2**20).all()


def test_a_kalman_filter_of_three_states_lies_in_registers():
    def update(states, covariances, F, H, measured):
        i = ol.global_id()
        x, C = states[i].copy(), covariances[i].copy()
        for z in measured[i]:
            x, C = F @ x, F @ C @ F.T + 0.01 * np.eye(3)
            gain = C @ H.T @ np.linalg.inv(H @ C @ H.T + np.eye(2))
            x, C = x + gain @ (z - H @ x), C - gain @ H @ C
        states[i], covariances[i] = x, C

    shapes = (50, 3), (50, 3, 3), (3, 3), (2, 3), (50, 40, 2)
    ir = ol.kernel(update).inspect(*map(np.ones, shapes)).ir
    assert "allocate" not in ir
    assert "storage" not in ir
