"""A graph whose launches are fused gives the bits of its launches one by one."""

import pickle

import numpy as np
import pytest

import offload as ol
from offload_host import chains, driver
from offload_host.compile_kernels import compile_tunable
from offload_host.options import Options
from offload_host.tuning.compile_fused import fuse

SIDE = 130


@ol.kernel
def scale(gain, x, y):
    i, j = ol.global_id(0), ol.global_id(1)
    y[i, j] = gain * x[i, j]


@ol.kernel
def add(gain, x, y):
    i, j = ol.global_id(0), ol.global_id(1)
    y[i, j] += x[i, j] - gain


@ol.kernel
def clip(gain, x, y):
    i, j = ol.global_id(0), ol.global_id(1)
    if gain < 0:
        raise ValueError
    if x[i, j] > gain:
        y[i, j] = gain


@ol.kernel
def slope(gain, x, y):
    i, j = ol.global_id(0), ol.global_id(1)
    y[i, j] = gain * (x[i + 1, j] - x[i, j + 1])


@ol.kernel
def pick(gain, x, y):
    i, j = ol.global_id(0), ol.global_id(1)
    y[i, j] = x[i, int(gain * x[i, j])]


class Ready:
    """A Fusion that is compiled at once, in this process."""

    has_failed = False

    def __init__(self, context, chain):
        kernels, schedules = zip(*(pickle.loads(k.pickled) for k in chain.kernels), strict=True)
        fused = fuse(kernels, dict(chain.same))
        self.result = context._load_fused(compile_tunable(fused, Options(schedules[0].level, None)))

    def note(self, nanoseconds):
        pass


@pytest.fixture
def lengths(monkeypatch):
    """Of the chains that are fused."""
    found, graph = [], driver.HostContext._graph

    def fusion_of(context, chain):
        found.append(len(chain.kernels))
        return Ready(context, chain)

    def tuning(context, **options):
        monkeypatch.setattr(context, "_tunes", True)
        made = graph(context, **options)
        monkeypatch.setattr(context, "_tunes", False)
        return made

    monkeypatch.setattr(driver.HostContext, "_fusion_of", fusion_of)
    monkeypatch.setattr(driver.HostContext, "_graph", tuning)
    monkeypatch.setattr(chains, "_LEAST_BYTES", 0)
    return found


def replayed(steps):
    queue, results = ol.device("host").queue(), []
    for is_captured in (False, True):
        results.append(arrays := np.random.default_rng(0).random((3, SIDE + 1, SIDE + 1)))
        if is_captured:
            with queue.capture() as graph:
                steps(queue, *arrays)
        for _ in range(3):
            graph.launch() if is_captured else steps(queue, *arrays)
        queue.synchronize()
    assert results[0].tobytes() == results[1].tobytes()


def test_launches_are_fused_until_one_needs_a_neighbours_result(lengths):
    def steps(queue, a, b, c):
        for kernel, *arrays in [
            *((slope, a, b), (scale, b, c), (add, c, b), (clip, b, c), (add, c, c)),
            *((slope, c, a), (scale, a, b)),  # it reads its neighbours' c
            *((add, b, c), (scale, c, c)),  # these write what that one's neighbours read
            *((add, c.T, b), (add, b[1:], a)),  # other work-items' elements
        ]:
            kernel.over((SIDE, SIDE), on=queue)(0.3, *arrays)

    replayed(steps)
    assert lengths == [5, 2, 2]


@pytest.mark.parametrize("seed", range(3))
def test_any_launches_keep_their_bits(seed, lengths):
    def steps(queue, *arrays):
        rng = np.random.default_rng(seed)
        for _ in range(8):
            kernel, (x, y) = rng.choice([scale, add, clip, slope]), rng.permutation(3)[:2]
            kernel.over((SIDE, SIDE), on=queue)(rng.random(), arrays[x], arrays[y])

    replayed(steps)
    assert lengths


@pytest.mark.parametrize(("kernel", "rows"), [(scale, SIDE + 1), (pick, SIDE)])
def test_a_launch_that_fails_or_may_do_so_keeps_its_checks(kernel, rows, lengths):
    queue, y = ol.device("host").queue(), np.zeros((SIDE, SIDE))
    with queue.capture() as graph:
        add.over((rows, SIDE), on=queue)(
            -50.0, np.zeros((rows, SIDE)), big := np.zeros((rows, SIDE))
        )
        kernel.over((rows, SIDE), on=queue)(1.0, big, y)
    if kernel is pick:
        graph.launch(), graph.launch(), queue.synchronize()
    for _ in range(2):
        with pytest.raises(IndexError, match=r"test_fused_launches.py:\d+"):
            graph.launch(), queue.synchronize()


STEPS = """
    import time, numpy as np
    from offload_host import graph as graphs
    from offload_host.tuning import tuner

    @ol.kernel
    def blend(x, y):
        y[ol.global_id()] = 0.5 * (x[ol.global_id()] + y[ol.global_id()]) + 1

    @ol.kernel
    def smooth(x, y):
        y[ol.global_id() + 1] = 0.5 * (x[ol.global_id()] + x[ol.global_id() + 2])

    built, plan = [], graphs.HostGraph._plan
    graphs.HostGraph._plan = lambda self: built.append(self) or plan(self)
    queue, (x, y) = ol.device("host").queue(), np.ones((2, 300_000))
    with queue.capture() as graph:
        for kernel, *arrays in [(blend, x, y), (blend, y, x), (smooth, x, y), (smooth, y, x)]:
            kernel.over(len(x) - 2, on=queue)(*arrays)

    def is_settled():
        graph.launch(), queue.synchronize()
        winners = [each.in_tiles.winners for each in tuner._tuners.values()]
        return not built[0]._awaited and sum(map(len, winners)) == 2
"""


def test_a_graph_is_fused_and_its_tiles_are_tuned_while_it_runs_and_a_warm_start_knows(
    python, tmp_path
):
    variables = {"OFFLOAD_TUNE": 1, "OFFLOAD_THREADS": 1, "OFFLOAD_CACHE": tmp_path / "cache"}
    python(STEPS + "    while not is_settled(): time.sleep(0.002)", **variables)
    warm = "    is_settled()\n    assert is_settled() and not imported('llvmlite')"
    python(STEPS + warm, **variables)
