"""A graph that is run tile by tile gives the bits of its launches one by one."""

import pickle

import numpy as np
import pytest

import offload as ol
from offload.backend.loader import Library
from offload.backend.target import ENTRY
from offload_host import skewing
from offload_host.description import describe
from offload_host.tiled_run import TiledRun
from offload_host.tuning.compile_candidates import compile_candidates


@ol.kernel
def guarded(old, new):
    i, j = ol.global_id(0), ol.global_id(1)
    if 1 < i < len(old) - 1:
        new[i, j] = 0.3 * (old[i - 2, j] + old[i + 1, j] + new[i, j])


@ol.kernel
def periodic(old, new):
    i, j = ol.global_id(0), ol.global_id(1)
    new[i, j] = 0.5 * (old[i - 1, j] + old[i, j])


@ol.kernel
def mirrored(old, new):
    i, j = ol.global_id(0), ol.global_id(1)
    new[i, j] = old[len(old) - 1 - i, j] + 1


@ol.kernel
def flat(old, new):
    new[ol.global_id()] += old[ol.global_id() + 1] / 3


@pytest.fixture(params=[1, 5])
def runs(request, monkeypatch):
    """Those that are planned, for caches so small that these arrays overfill them."""
    found, runs_of = [], skewing.runs_of.__wrapped__

    def plan(sweeps, _):
        found.extend(planned := runs_of(sweeps, request.param))
        assert all((run.bands > 1) == (request.param > 1) for run in planned)
        return planned

    for name, size in {"_ELEMENTWISE_TILE": 2000, "_TILE": 1000, "_LAGS_IN_A_BAND": 2}.items():
        monkeypatch.setattr(skewing, name, size)
    monkeypatch.setattr(skewing, "is_large", lambda *_: True)
    monkeypatch.setattr(skewing, "runs_of", plan)
    return found


def replayed(steps, start):
    queue, results = ol.device("host").queue(), []
    for is_captured in (False, True):
        results.append(arrays := start.copy())
        if is_captured:
            with queue.capture() as graph:
                steps(queue, arrays)
            graph.launch()
        else:
            steps(queue, arrays)
        queue.synchronize()
    assert results[0].tobytes() == results[1].tobytes()


@pytest.mark.parametrize(("kernel", "is_tiled"), [(guarded, 1), (periodic, 0), (mirrored, 0)])
def test_only_launches_whose_rows_are_near_each_other_are_tiled(kernel, is_tiled, runs):
    def steps(queue, pair):
        for step in range(6):
            kernel.over(pair.shape[1:], on=queue)(pair[step % 2], pair[1 - step % 2])

    replayed(steps, np.random.default_rng(0).random((2, 900, 20)))
    assert [len(run.lags) for run in runs] == [6] * is_tiled


@pytest.mark.parametrize("seed", range(8))
def test_views_that_overlap_anyhow_keep_their_order(seed, runs):
    def steps(queue, pair):
        rng = np.random.default_rng(seed)
        for step in range(8):
            old, new = (pair[n % 2][rng.integers(40) :] for n in (step, step + 1))
            if rng.random() < 0.5:
                flat.over(15_000, on=queue)(old[rng.integers(99) :], new)
            else:
                old, new = (each[:16_000].reshape(800, 20) for each in (old, new))
                guarded.over((rng.integers(700, 800), 20), on=queue)(old, new)
            if rng.random() < 0.3:
                flat.over(15_000, on=queue)(pair[step % 2], pair[1 - step % 2][5:])

    replayed(steps, np.random.default_rng(0).random((2, 17_000)))
    assert runs


@pytest.mark.parametrize("columns", [20, 64, 77])
def test_a_flat_launch_advances_with_the_rows_of_the_others(columns, runs):
    def steps(queue, pair):
        for _ in range(3):
            guarded.over(pair.shape[1:], on=queue)(*pair)
            flat.over(pair[0].size - 1, on=queue)(pair[1].ravel(), pair[0].ravel())

    replayed(steps, np.random.default_rng(0).random((2, 500, columns)))
    assert [list(run.stretches) for run in runs] == [[1, columns] * 3]


@pytest.mark.parametrize("shape", [(30_000,), (700, 37), (90, 7, 21)])
def test_each_schedule_for_tiles_runs_each_work_item_once(shape, runs, monkeypatch):
    def along(old, new):
        i, j, k = ol.global_id(0), ol.global_id(len(shape) // 2), ol.global_id(len(shape) - 1)
        at = [(i,), (i, k), (i, j, k)][len(shape) - 1]
        total = old[at] + old[(i + 1, *at[1:])] + old[(i + 2, *at[1:])]
        if len(shape) == 3:
            total += old[i, j + 1, k] + old[i, j + 2, k]
        new[at] += total

    def steps(queue, pair):
        for step in range(4):
            kernel.over([n - 2 for n in shape], on=queue)(pair[step % 2], pair[1 - step % 2])

    def use(run, _, numbers):
        recipe = pickle.loads(run._launches[0].kernel.pickled)
        libraries.extend(map(Library, compile_candidates(*recipe, in_tiles=True).values()))
        plain_use(run, [describe(each, ENTRY).variants[0] for each in libraries], numbers)
        run._stages["is_timed"] = True

    kernel, libraries, plain_use = ol.kernel(along), [], TiledRun._use
    monkeypatch.setattr(TiledRun, "_use", use)
    monkeypatch.setattr(skewing, "_TILE", 6000)
    replayed(steps, np.random.default_rng(0).random((2, *shape)))
    assert len(libraries) > 2


def test_a_launch_is_compared_with_few_others_however_long_the_graph(runs, monkeypatch):
    pairs, lag = [], skewing._lag
    monkeypatch.setattr(skewing, "_lag", lambda *pair: pairs.append(pair) or lag(*pair))

    def steps(queue, pair):
        for step in range(200):
            flat.over(4000 - step, on=queue)(*pair)

    replayed(steps, np.ones((2, 4001)))
    assert 0 < len(pairs) < 200 * 20


def test_a_fault_in_a_tile_has_its_line_and_the_later_launches_run(runs):
    queue, (x, y, z) = ol.device("host").queue(), np.ones((3, 20_000))
    with queue.capture() as graph:
        flat.over(len(x), on=queue)(x, y)
        flat.over(len(x) - 1, on=queue)(x, z)
    with pytest.raises(IndexError, match=r"test_skewing.py:\d+.* 20000"):
        graph.launch(), queue.synchronize()
    assert runs
    assert (z[:-1] == 1 + 1 / 3).all()
